/* A user's block kernel. Its grid is the launch, and a matrix product among its statements gets its
 * operands staged in locals. */
#include "schedule/build/build.h"

/* Has a copy's loop along memory ask for what it will read in the next turn of the loop around. */
static void prefetch_next_turn(Context *ctx, const Level *level, Expr *operand, Var *along)
{
    Var *turn = level->index;
    Exprs loads =
        turn ? expr_find(ctx, with_checked_loads(ctx, operand, (Vars){&turn, 1, 1}), OP_LOAD)
             : (Exprs){0};
    EACH (load, loads)
        if (tensor_is_param((*load)->tensor) && expr_uses(*load, turn) &&
            is_contiguous(ctx, *load, along))
            PUSH(ctx, along->ahead,
                 expr_substitute(ctx, *load, turn,
                                 expr_add(ctx, expr_var(ctx, turn), expr_int(ctx, 1))));
}

/* Gives an operand as the load of a local that is laid out by `ranges`, unless it is as good as
 * that already. */
static Expr *stage(Scheduler *s, const UserGrid *grid, const Level *level, Expr *operand,
                   Range ranges[2], bool must_be_contiguous)
{
    Context *ctx = s->ctx;
    const Expr *step = operand->op == OP_LOAD ? load_step(ctx, operand, ranges[1].index) : NULL;
    if (step && operand->tensor->role == ROLE_LOCAL && !operand->detail &&
        (!must_be_contiguous || expr_is_int(step, 1)))
        return operand;
    const char *name = name_after(ctx, operand, "tile");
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
    Style style = grid->style;
    if (transposes && s->is_gpu) {
        nest->ranges.items[0] = own[1];
        nest->ranges.items[1] = own[0];
    } else if (transposes) {
        own[0].index->spread.tiles = style.width;
        style.tiles = 1;
    }
    deal_nest(s, nest, style);
    if (!transposes && grid->prefetches)
        prefetch_next_turn(ctx, level, nest->body.items[0]->value, own[1].index);
    return staged;
}

static void add_product(Scheduler *s, const UserGrid *grid, const Level *level, const Stmt *stmt,
                        bool has_dots)
{
    Context *ctx = s->ctx;
    Contraction product;
    find_contraction(ctx, stmt->ranges, expr_find(ctx, stmt->value, OP_REDUCE).items[0], &product);
    Range depth = reduction_range(product.sum);
    Expr *left = stage(s, grid, level, product.left, (Range[]){product.row, depth}, has_dots);
    Range order[] = {has_dots ? product.column : depth, has_dots ? depth : product.column};
    Expr *right = stage(s, grid, level, product.right, order, true);
    Rewriter rewriter = {ctx};
    map_put(ctx, &rewriter.done, product.sum, contraction_sum(ctx, &product, depth, left, right));
    Stmt *nest = assign_add(ctx, level->out, (Ranges){(Range[]){product.row, product.column}, 2, 2},
                            stmt->target, rewrite(&rewriter, stmt->value));
    if (s->is_gpu)
        deal_nest(s, nest, grid->style);
    else if (has_dots)
        spread_inside(s, (Block){&nest, 1, 1}, grid->style);
}

/* Beside tensor cores, the workers need not be a power of two. A statement of another shape then
 * goes to those that are one, and the rest repeat it without storing. */
static Level beside_fragments(Context *ctx, const Schedule *schedule, const Level *level)
{
    Range part = range_to(ctx, "part", expr_int(ctx, 1),
                          (Spread){schedule->workers / schedule->grid.style.team, 1, 1});
    return (Level){.out = &nest_add(ctx, level->out, (Ranges){&part, 1, 1}, (Block){0})->body};
}

static void add_assignment(Scheduler *s, const Schedule *schedule, const Level *level, Stmt *stmt)
{
    const GridStep *step = map_get(&schedule->grid.steps, stmt);
    if (step && *step == STEP_FRAGMENTS) {
        add_in_fragments(s, schedule, level, stmt);
        return;
    }
    Level own = schedule->grid.fragment_rows ? beside_fragments(s->ctx, schedule, level) : *level;
    if (step)
        add_product(s, &schedule->grid, &own, stmt, *step == STEP_STAGED_DOTS);
    else
        PUSH(s->ctx, *own.out, stmt);
}

static void add_statements(Scheduler *s, const Schedule *schedule, Level *level, Block block)
{
    level->writes = block_accesses(s->ctx, block).writes;
    EACH (item, block) {
        Stmt stmt = **item;
        if (stmt.kind == STMT_ASSIGN || stmt.kind == STMT_NEST) {
            add_assignment(s, schedule, level, *item);
            continue;
        }
        stmt.body = (Block){0};
        if (stmt.kind == STMT_FOR) {
            add_statements(s, schedule, &(Level){level, &stmt.body, stmt.ranges.items[0].index},
                           (*item)->body);
            start_copies_early(s->ctx, level->out, &stmt);
        }
        block_add(s->ctx, level->out, stmt);
    }
}

void build_user_grid(Scheduler *s, const Schedule *schedule, Stmt *launch)
{
    grid_each(s->ctx, launch, schedule->axes);
    add_statements(s, schedule, &(Level){.out = &launch->body}, schedule->body);
}
