/* A CPU's schedule for short rows. Such a row is one chain of folds and scalar steps, which leaves
 * the core waiting. So several rows go through each link of the chain before the next begins, in
 * loops too small to need unrolling. */
#include "schedule/scheduler.h"

enum {
    SHORT_ROW = 128,
    ROWS_IN_A_BATCH = 16,
    ROWS_IN_A_PROGRAM = 256,
    LIGHT_TERM = 12,
    FEWEST_FOLDED = 8
};

typedef LIST(Block) Links;

/* The end that all the loops with no others inside share; else NULL. */
static Expr *shared_length(Context *ctx, Block body)
{
    Ranges loops = innermost_loops(ctx, body);
    EACH (loop, loops)
        if (!is_fixed(ctx, *loop) || loop->end != loops.items[0].end)
            return NULL;
    return loops.count ? loops.items[0].end : NULL;
}

static Expr *capped(Context *ctx, Expr *length)
{
    return expr_binary(ctx, OP_MIN, length, expr_int(ctx, SHORT_ROW));
}

static Expr *cap_reduction(Rewriter *rewriter, Expr *expr)
{
    if (expr->op != OP_REDUCE || expr->args[2] != rewriter->data)
        return expr;
    Expr *args[] = {expr->args[0], expr->args[1], capped(rewriter->ctx, expr->args[2])};
    return expr_rebuild(rewriter->ctx, expr, args);
}

/* The body, with the loops' bounds showing that they are short. */
static Block with_short_loops(Context *ctx, Block body, Expr *length)
{
    body = block_rewrite(&(Rewriter){ctx, cap_reduction, length}, body);
    EACH (stmt, body)
        EACH (range, (*stmt)->ranges)
            range->end = range->end == length ? capped(ctx, length) : range->end;
    return body;
}

/* A link ends where a loop would have to wait for a reduction's result. */
static Links cut_into_links(Context *ctx, Block body)
{
    Links links = {0};
    bool has_reduced = false;
    EACH (stmt, body) {
        Block one = {stmt, 1, 1};
        bool reduces = is_named_reduction(*stmt);
        bool waits = has_reduced && has_inner_loops(one) &&
                     (!reduces || uses_results(ctx, one, links.items[links.count - 1]));
        if (!links.count || waits)
            PUSH(ctx, links, (Block){0});
        PUSH(ctx, links.items[links.count - 1], *stmt);
        has_reduced = reduces || (has_reduced && !waits);
    }
    return links;
}

/* Takes a variable to the later links that use it, through a local with a slot for each row. */
static void carry(Context *ctx, Stmt *let, Expr *slot, Block *link, const Block *end)
{
    Expr *element = NULL;
    for (Block *later = link + 1; later < end; later++) {
        if (!uses_results(ctx, *later, (Block){&let, 1, 1}))
            continue;
        if (!element) {
            Tensor *local = local_new(ctx, format_text(ctx, "%ss", let->var->name), let->var->type,
                                      1, (int64_t[]){ROWS_IN_A_BATCH}, 0);
            element = expr_load(ctx, local, &slot, 0);
            block_add(ctx, link,
                      (Stmt){STMT_ASSIGN, .target = element, .value = expr_var(ctx, let->var)});
        }
        *later = substitute_in(ctx, *later, let->var, expr_named(ctx, let->var->name, element));
    }
}

static Block in_batches(Scheduler *s, const Group *group, Range rows, Block body, Style style)
{
    Context *ctx = s->ctx;
    Expr *size = expr_int(ctx, ROWS_IN_A_BATCH);
    Range slots = range_new(ctx, "slot", expr_int(ctx, 0), size);
    Expr *count = expr_binary(ctx, OP_MAX, range_extent(ctx, rows), slots.start);
    Range batch = range_new(ctx, "batch", slots.start, expr_ceil_div(ctx, count, size));
    rows.start = expr_add(ctx, rows.start, expr_mul(ctx, expr_var(ctx, batch.index), size));
    rows.end = expr_binary(ctx, OP_MIN, rows.end, expr_add(ctx, rows.start, size));
    Expr *slot = expr_sub(ctx, expr_var(ctx, rows.index), rows.start);
    keep_rows(s, group, &body, &slots, SHORT_ROW);
    body = substitute_in(ctx, body, slots.index, slot);
    spread_inside(s, body, style);

    Block out = {0};
    Stmt *loop = block_add(ctx, &out, (Stmt){STMT_FOR});
    PUSH(ctx, loop->ranges, batch);
    Links links = cut_into_links(ctx, body);
    EACH (link, links) {
        for (int i = 0; i < link->count; i++)
            if (link->items[i]->kind == STMT_LET)
                carry(ctx, link->items[i], slot, link, links.items + links.count);
        Range own = range_new(ctx, rows.index->name, rows.start, rows.end);
        nest_add(ctx, &loop->body, (Ranges){&own, 1, 1},
                 substitute_in(ctx, *link, rows.index, expr_var(ctx, own.index)));
    }
    return out;
}

static void add_pass(Scheduler *s, const Group *group, Ranges axes, Block body, Expr *length)
{
    Context *ctx = s->ctx;
    Style style = {1, length->op == OP_CONST ? 4 : 1, choose_width(s, body)};
    Stmt *pass = pass_add(s, 1);
    Ranges ranges = tile_axes(s, pass, axes, &body,
                              lengths_for_work(ctx, axes, expr_int(ctx, ROWS_IN_A_PROGRAM)));
    if (cut_into_links(ctx, body).count > 1) {
        body = in_batches(s, group, ranges.items[--ranges.count], body, style);
    } else {
        keep_rows(s, group, &body, NULL, SHORT_ROW);
        spread_inside(s, body, style);
    }
    nest_add(ctx, &pass->body, ranges, body);
}

/* What does not change with the index, such as the pivot of a mean, is computed before the loop. */
static int cost_of_a_term(Scheduler *s, const Expr *reduction)
{
    Context *ctx = s->ctx;
    Rewriter rewriter = {ctx};
    Exprs calls = expr_find(ctx, reduction->args[0], OP_CALL);
    EACH (call, calls)
        if (!expr_uses(*call, reduction->var))
            map_put(ctx, &rewriter.done, *call, expr_number(ctx, (*call)->type, 1));
    return expr_cost(s, rewrite(&rewriter, reduction->args[0]));
}

/* For a lone light reduction, knowing that it is short is enough: the other tilers then fold many
 * rows together. Gives the axis of those rows, or -1. */
static int folding_lane(Scheduler *s, Ranges axes, Block body)
{
    Exprs nodes = block_nodes(s->ctx, body);
    EACH (node, nodes)
        if ((*node)->op == OP_REDUCE && !(*node)->args[0]->reduces &&
            cost_of_a_term(s, *node) > LIGHT_TERM)
            return -1;
    int lane = innermost_loops(s->ctx, body).count == 1 ? best_lane(s, axes, body) : -1;
    return lane >= 0 && axes.items[lane].end->high >= FEWEST_FOLDED ? lane : -1;
}

bool tile_short_rows(Scheduler *s, const Group *group, Ranges axes, Block body)
{
    Context *ctx = s->ctx;
    Expr *length = axes.count ? shared_length(ctx, body) : NULL;
    bool reduces = false;
    EACH (stmt, body)
        reduces |= is_named_reduction(*stmt);
    if (!length || length->low > SHORT_ROW || !reduces || !has_vectors(s) || group->is_closed ||
        group->is_sealed || !is_rectangular(ctx, body, axes.items[axes.count - 1].index) ||
        s->is_fallback || !CHOOSE(s, "short", 1, 0))
        return false;
    Expr *is_short = expr_binary(ctx, OP_LE, length, expr_int(ctx, SHORT_ROW));
    body = with_short_loops(ctx, body, length);
    int lane = folding_lane(s, axes, body);
    if (lane >= 0)
        is_short =
            expr_and(ctx, is_short,
                     expr_binary(ctx, OP_LE, expr_int(ctx, FEWEST_FOLDED), axes.items[lane].end));
    schedule_only_when(s, IF_SHORT, is_short);
    bool was_idle = s->is_idle;
    s->is_idle |= holds_when_tuning(s, expr_unary(ctx, OP_NOT, is_short));
    if (lane >= 0)
        tile_along_lanes(s, group, axes, body, lane);
    else
        add_pass(s, group, axes, body, length);
    s->is_idle = was_idle;
    return true;
}
