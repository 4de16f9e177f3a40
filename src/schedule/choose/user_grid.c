/* The schedule of a user's block kernel. Its grid is a launch already, so this decides how each
 * statement is dealt out, and which products have their operands staged. */
#include "schedule/choose/choose.h"

/* With fewer rows than this, a transposed copy of the other operand is not used often enough to
 * pay. A CPU still gains by a straight one, which converts it once and keeps many of its loads in
 * flight. */
enum { FEWEST_ROWS = 8 };

typedef struct Dealer {
    Chooser *c;
    Schedule *schedule;
    LiveRows live;
} Dealer;

/* The rows of the first product of two narrow operands, or 0. */
static int64_t first_product_rows(const Scheduler *s, Block block)
{
    EACH (stmt, block) {
        Contraction product;
        if ((*stmt)->kind == STMT_ASSIGN && find_matrix_product(s, *stmt, &product) &&
            is_exact_in(product.left, matrix_type(s, &product)))
            return product.row.end->low;
        int64_t rows = first_product_rows(s, (*stmt)->body);
        if (rows)
            return rows;
    }
    return 0;
}

static void choose_fragments(Chooser *c, const Stmt *grid, Schedule *schedule)
{
    int64_t rows = first_product_rows(c->s, grid->body);
    int workers = (int)rows / FRAGMENT * WARP;
    if (!rows || workers > c->machine->max_workers || !choose_matrix_instructions(c))
        return;
    schedule->workers = workers;
    schedule->grid.fragment_rows = rows;
    schedule->grid.terms = 2;
    Exprs writes = block_accesses(c->ctx, grid->body).writes;
    EACH (write, writes)
        if ((*write)->tensor->role != ROLE_LOCAL && !type_is_narrow((*write)->stored))
            schedule->grid.terms = 3;
    schedule->grid.copy =
        CHOOSE(c, "async", "such copies take no registers", 1, 0) ? STORE_ASYNC : STORE_SET;
}

static bool is_worth_staging(const Dealer *dealer, const Stmt *stmt, const Contraction *product)
{
    Expr *rows = product->row.end;
    return stmt->ranges.count == 2 && stmt->mode == STORE_SET &&
           (rows->op == OP_CONST || rows == dealer->live.end) &&
           product->column.end->op == OP_CONST && product->sum->args[2]->op == OP_CONST &&
           rows->high >= (has_vectors(dealer->c->s) ? 2 : FEWEST_ROWS) &&
           product->column.end->low >= FEWEST_ROWS;
}

static GridStep choose_staged(const Dealer *dealer, const Contraction *product, bool is_in_loop)
{
    Chooser *c = dealer->c;
    UserGrid *grid = &dealer->schedule->grid;
    grid->prefetches |= is_in_loop && has_vectors(c->s) && choose_prefetching(c);
    if (product->row.end->high < FEWEST_ROWS &&
        runs_along(c->ctx, product->right, product->sum->var, product->column.index))
        return STEP_STAGED_DOTS;
    if (!c->s->is_gpu)
        product->column.index->spread =
            choose_register_tile(c, product, grid->style.width, &product->row.index->spread.tiles);
    return STEP_STAGED;
}

/* On a CPU, a range of one element is no loop, and would waste the lanes. */
static Stmt without_single_ranges(Context *ctx, Stmt stmt)
{
    Ranges ranges = stmt.ranges;
    stmt.ranges = (Ranges){0};
    EACH (range, ranges)
        if (!expr_is_int(range->end, 1))
            PUSH(ctx, stmt.ranges, *range);
    EACH (range, ranges)
        if (expr_is_int(range->end, 1))
            stmt = *substitute_in(ctx, (Block){&(Stmt *){&stmt}, 1, 1}, range->index, range->start)
                        .items[0];
    return stmt;
}

/* A plain assignment becomes a nest that is dealt out already. */
static void add_plain(const Dealer *dealer, Block *out, const Stmt *stmt,
                      const Contraction *product)
{
    Scheduler *s = dealer->c->s;
    Stmt *nest = assign_add(s->ctx, out, stmt->ranges, stmt->target, stmt->value);
    nest->body.items[0]->mode = can_add_atomically(s, stmt) ? STORE_ATOMIC : stmt->mode;
    Style style = dealer->schedule->grid.style;
    style.tiles = product && !s->is_gpu ? 2 : style.tiles;
    spread_inside(s, (Block){&nest, 1, 1}, style);
    /* A few rows still share what they load of the other operand. */
    if (product && !s->is_gpu && product->row.end->op == OP_CONST &&
        spread_span(product->row.index->spread) == 1)
        product->row.index->spread.tiles =
            (int)smaller_of(4, product->row.end->high < 1 ? 1 : product->row.end->high);
}

static void add_assignment(const Dealer *dealer, Block *out, Stmt stmt, bool is_in_loop)
{
    Chooser *c = dealer->c;
    Context *ctx = c->ctx;
    UserGrid *grid = &dealer->schedule->grid;
    if (stmt.ranges.count && map_get(&dealer->live.indices, stmt.ranges.items[0].index)) {
        stmt.ranges.items =
            duplicate(ctx, stmt.ranges.items, (size_t)stmt.ranges.count * sizeof(Range));
        stmt.ranges.items[0].end = dealer->live.end;
    }
    Contraction product;
    Exprs sums = expr_find(ctx, stmt.value, OP_REDUCE);
    bool is_product = sums.count == 1 && !stmt.target->reduces &&
                      find_contraction(ctx, stmt.ranges, sums.items[0], &product);
    GridStep step = STEP_FRAGMENTS;
    if (!grid->fragment_rows || !can_lie_in_fragments(ctx, grid->fragment_rows, &stmt)) {
        if (!is_product || !is_worth_staging(dealer, &stmt, &product) ||
            !CHOOSE(c, "pack", "each staged element is used many times", 1,
                    c->s->is_gpu ? 0 : -1)) {
            stmt = is_product || c->s->is_gpu ? stmt : without_single_ranges(ctx, stmt);
            add_plain(dealer, out, &stmt, is_product ? &product : NULL);
            return;
        }
        step = choose_staged(dealer, &product, is_in_loop);
    }
    map_put(ctx, &grid->steps, block_add(ctx, out, stmt), duplicate(ctx, &step, sizeof step));
}

static Block dealt_out(const Dealer *dealer, Block block, bool is_in_loop)
{
    Scheduler *s = dealer->c->s;
    const UserGrid *grid = &dealer->schedule->grid;
    Block out = {0};
    block = remove_hazards(s, hoist_reductions(s->ctx, block, ROLE_LOCAL), ROLE_LOCAL);
    EACH (item, block) {
        Stmt stmt = **item;
        if (stmt.kind == STMT_ASSIGN) {
            add_assignment(dealer, &out, stmt, is_in_loop);
            continue;
        }
        stmt.body = (Block){0};
        spread_inside(s, (Block){&(Stmt *){&stmt}, 1, 1},
                      grid->fragment_rows ? (Style){1, 0, 1} : grid->style);
        if (stmt.kind == STMT_FOR)
            stmt.body = dealt_out(dealer, (*item)->body, true);
        block_add(s->ctx, &out, stmt);
    }
    return out;
}

void choose_user_grid(Chooser *c, const Stmt *grid, Schedule *schedule)
{
    EACH (range, grid->ranges)
        if (!is_fixed(c->ctx, *range))
            fail_with_note(c->ctx, grid->position,
                           "use a `for` inside the grid for a bound that is loaded or varies",
                           "the size of a grid must follow from the kernel's sizes and scalars");
    schedule->form = FORM_GRID;
    schedule->axes = grid->ranges;
    choose_fragments(c, grid, schedule);
    Style *style = &schedule->grid.style;
    *style = (Style){.tiles = 1, .width = PAIR};
    if (!c->s->is_gpu) {
        style->width = choose_vector_width(c, grid->body);
        style->tiles = (int)CHOOSE(c, "tiles", "enough vectors to hide their latency", 4, 2);
    } else if (!schedule->grid.fragment_rows) {
        schedule->workers = choose_workers(c);
        style->width = (int)CHOOSE(c, "width", "a worker loads 16 bytes at once", 4, 1);
    }
    style->team = schedule->workers & -schedule->workers;
    Dealer dealer = {
        c, schedule,
        find_live_rows(c->s, grid, style->width > FEWEST_ROWS ? style->width : FEWEST_ROWS)};
    schedule->body = dealt_out(&dealer, grid->body, false);
}
