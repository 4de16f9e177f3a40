/* A user's block kernel. Its grid is already a pass; each statement becomes a nest, and a matrix
 * product among them gets its operands copied into locals and a tile of registers. */
#include "schedule/scheduler.h"

/* With fewer rows than this, a transposed copy of the other operand is not used often enough to
 * pay. A CPU still gains by a straight one, which converts it once and keeps many of its loads in
 * flight. */
enum { FEWEST_ROWS = 8 };

typedef struct Tiler {
    Scheduler *s;
    Style style;
    Fragments fragments;
    LiveRows live;
} Tiler;

Block *invariant_block(Context *ctx, const Level *level, Expr *value)
{
    Accesses accesses = {expr_find(ctx, value, OP_LOAD)};
    while (level->outer && !expr_uses(value, level->index) && !uses_variables(ctx, value) &&
           !accesses_conflict(&(Accesses){.writes = level->writes}, &accesses))
        level = level->outer;
    return level->out;
}

/* Has a copy's loop along memory ask for what it will read in the next turn of the loop around. */
static void prefetch_next_turn(Scheduler *s, const Level *level, Expr *operand, Var *along)
{
    Context *ctx = s->ctx;
    Var *turn = level->index;
    Exprs loads =
        turn ? expr_find(ctx, with_checked_loads(ctx, operand, (Vars){&turn, 1, 1}), OP_LOAD)
             : (Exprs){0};
    EACH (load, loads)
        if (tensor_is_param((*load)->tensor) && expr_uses(*load, turn) &&
            is_contiguous(ctx, *load, along) && CHOOSE(s, "prefetch", 1, 0))
            PUSH(ctx, along->ahead,
                 expr_substitute(ctx, *load, turn,
                                 expr_add(ctx, expr_var(ctx, turn), expr_int(ctx, 1))));
}

/* Gives an operand as the load of a local that is laid out by `ranges`, unless it is as good as
 * that already. */
static Expr *stage(const Tiler *tiler, const Level *level, Expr *operand, Range ranges[2],
                   bool must_be_contiguous)
{
    Scheduler *s = tiler->s;
    Context *ctx = s->ctx;
    const Expr *step = operand->op == OP_LOAD ? load_step(ctx, operand, ranges[1].index) : NULL;
    if (step && operand->tensor->role == ROLE_LOCAL && !operand->detail &&
        (!must_be_contiguous || expr_is_int(step, 1)))
        return operand;
    Exprs loads = expr_find(ctx, operand, OP_LOAD);
    const char *name = format_text(
        ctx, "%s_tile", loads.count ? loads.items[loads.count - 1]->tensor->name : "operand");
    int64_t dims[] = {ranges[0].end->high, ranges[1].end->high};
    Tensor *local = local_new(ctx, name, operand->type, 2, dims, s->is_gpu ? 4 : 0);
    Expr *staged = expr_load(
        ctx, local, (Expr *[]){expr_var(ctx, ranges[0].index), expr_var(ctx, ranges[1].index)}, 0);
    Rewriter rename = {ctx};
    Range own[2];
    for (int d = 0; d < 2; d++) {
        own[d] = range_new(ctx, ranges[d].index->name, ranges[d].start, ranges[d].end);
        map_put(ctx, &rename.done, expr_var(ctx, ranges[d].index), expr_var(ctx, own[d].index));
    }
    bool transposes = runs_along(ctx, operand, ranges[0].index, ranges[1].index);
    Stmt *nest = assign_add(ctx, invariant_block(ctx, level, operand), (Ranges){own, 2, 2},
                            rewrite(&rename, staged), rewrite(&rename, operand));
    Style style = tiler->style;
    if (transposes && s->is_gpu) {
        nest->ranges.items[0] = own[1];
        nest->ranges.items[1] = own[0];
    } else if (transposes) {
        own[0].index->spread.tiles = style.width;
        style.tiles = 1;
    }
    deal_nest(s, nest, style);
    if (!transposes && has_vectors(s))
        prefetch_next_turn(s, level, nest->body.items[0]->value, own[1].index);
    return staged;
}

static bool is_worth_staging(const Tiler *tiler, const Stmt *stmt, const Contraction *product)
{
    Expr *rows = product->row.end;
    return stmt->ranges.count == 2 && stmt->mode == STORE_SET &&
           (rows->op == OP_CONST || rows == tiler->live.end) &&
           product->column.end->op == OP_CONST && product->sum->args[2]->op == OP_CONST &&
           rows->high >= (has_vectors(tiler->s) ? 2 : FEWEST_ROWS) &&
           product->column.end->low >= FEWEST_ROWS;
}

static void add_product(const Tiler *tiler, const Level *level, const Stmt *stmt,
                        const Contraction *product)
{
    Scheduler *s = tiler->s;
    Context *ctx = s->ctx;
    Range depth = reduction_range(product->sum);
    bool has_dots = product->row.end->high < FEWEST_ROWS &&
                    runs_along(ctx, product->right, depth.index, product->column.index);
    Expr *left = stage(tiler, level, product->left, (Range[]){product->row, depth}, has_dots);
    Range order[] = {has_dots ? product->column : depth, has_dots ? depth : product->column};
    Expr *right = stage(tiler, level, product->right, order, true);
    Rewriter rewriter = {ctx};
    map_put(ctx, &rewriter.done, product->sum, contraction_sum(ctx, product, depth, left, right));
    Stmt *nest =
        assign_add(ctx, level->out, (Ranges){(Range[]){product->row, product->column}, 2, 2},
                   stmt->target, rewrite(&rewriter, stmt->value));
    if (s->is_gpu)
        deal_nest(s, nest, tiler->style);
    else if (has_dots)
        spread_inside(s, (Block){&nest, 1, 1}, tiler->style);
    else
        product->column.index->spread =
            register_tile(s, product, tiler->style.width, &product->row.index->spread.tiles);
}

static void add_assignment(const Tiler *tiler, const Level *level, const Stmt *stmt)
{
    Scheduler *s = tiler->s;
    Context *ctx = s->ctx;
    Contraction product;
    Exprs sums = expr_find(ctx, stmt->value, OP_REDUCE);
    bool is_product = sums.count == 1 && !stmt->target->reduces &&
                      find_contraction(ctx, stmt->ranges, sums.items[0], &product);
    if (is_product && is_worth_staging(tiler, stmt, &product) &&
        CHOOSE(s, "pack", 1, s->is_gpu ? 0 : -1)) {
        add_product(tiler, level, stmt, &product);
        return;
    }
    Stmt *nest = assign_add(ctx, level->out, stmt->ranges, stmt->target, stmt->value);
    nest->body.items[0]->mode = can_add_atomically(s, stmt) ? STORE_ATOMIC : stmt->mode;
    Style style = tiler->style;
    style.tiles = is_product && !s->is_gpu ? 2 : style.tiles;
    spread_inside(s, (Block){&nest, 1, 1}, style);
    /* A few rows still share what they load of the other operand. */
    if (is_product && !s->is_gpu && product.row.end->op == OP_CONST &&
        spread_span(product.row.index->spread) == 1)
        product.row.index->spread.tiles =
            (int)smaller_of(4, product.row.end->high < 1 ? 1 : product.row.end->high);
}

/* Beside tensor cores, the workers need not be a power of two. A statement of another shape then
 * goes to those that are one, and the rest repeat it without storing. */
static void add_beside_fragments(const Tiler *tiler, const Level *level, const Stmt *stmt)
{
    Context *ctx = tiler->s->ctx;
    if (add_in_fragments(tiler->s, &tiler->fragments, level, stmt))
        return;
    Range part = range_new(ctx, "part", expr_int(ctx, 0), expr_int(ctx, 1));
    part.index->spread.workers = tiler->fragments.workers / tiler->style.team;
    Stmt *nest = nest_add(ctx, level->out, (Ranges){&part, 1, 1}, (Block){0});
    add_assignment(tiler, &(Level){.out = &nest->body}, stmt);
}

static void add_statements(const Tiler *tiler, Level *level, Block block)
{
    Scheduler *s = tiler->s;
    Context *ctx = s->ctx;
    block = remove_hazards(s, hoist_reductions(s->ctx, block, ROLE_LOCAL), ROLE_LOCAL);
    level->writes = block_accesses(ctx, block).writes;
    EACH (item, block) {
        Stmt stmt = **item;
        if (stmt.kind == STMT_ASSIGN) {
            if (stmt.ranges.count && map_get(&tiler->live.indices, stmt.ranges.items[0].index)) {
                stmt.ranges.items =
                    duplicate(ctx, stmt.ranges.items, (size_t)stmt.ranges.count * sizeof(Range));
                stmt.ranges.items[0].end = tiler->live.end;
            }
            (tiler->fragments.rows ? add_beside_fragments : add_assignment)(tiler, level, &stmt);
            continue;
        }
        stmt.body = (Block){0};
        spread_inside(s, (Block){&(Stmt *){&stmt}, 1, 1},
                      tiler->fragments.rows ? (Style){1, 0, 1} : tiler->style);
        if (stmt.kind == STMT_FOR)
            add_statements(tiler, &(Level){level, &stmt.body, stmt.ranges.items[0].index},
                           (*item)->body);
        block_add(ctx, level->out, stmt);
    }
}

void tile_user_grid(Scheduler *s, const Stmt *grid)
{
    Tiler tiler = {s, .fragments = plan_fragments(s, grid)};
    int workers = tiler.fragments.workers;
    if (!workers)
        workers = s->is_gpu ? choose_workers(s) : 1;
    tiler.style.team = workers & -workers;
    tiler.style.width = tiler.fragments.rows ? 2
                        : s->is_gpu          ? (int)CHOOSE(s, "width", 4, 1)
                                             : choose_vector_width(s, grid->body);
    tiler.style.tiles = s->is_gpu ? 1 : (int)CHOOSE(s, "tiles", 4, 2);
    tiler.live =
        find_live_rows(s, grid, tiler.style.width > FEWEST_ROWS ? tiler.style.width : FEWEST_ROWS);
    Stmt *pass = pass_add(s, workers);
    pass->ranges = grid->ranges;
    EACH (range, grid->ranges)
        if (!is_fixed(s->ctx, *range))
            fail_with_note(s->ctx, grid->position,
                           "use a `for` inside the grid for a bound that is loaded or varies",
                           "the size of a grid must follow from the kernel's sizes and scalars");
    add_statements(&tiler, &(Level){.out = &pass->body}, grid->body);
}
