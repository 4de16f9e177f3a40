/* Statements that hold a scan. The lowering carries a total along any loop that one worker takes in
 * order; this gives a scan such a loop, and leaves the rest of the work to share out. */
#include "ir/long_sum.h"
#include "schedule/graph/graph.h"

#include <assert.h>

enum { CHUNK = 32 };

static Expr *sole_reduction(Context *ctx, const Stmt *stmt)
{
    Exprs reductions = {0};
    if (stmt->kind == STMT_ASSIGN && stmt->mode == STORE_SET && !stmt->target->reduces)
        outer_reductions(ctx, stmt->value, &(Map){0}, &reductions);
    return reductions.count == 1 ? reductions.items[0] : NULL;
}

static int find_scan(Context *ctx, const Stmt *stmt, Scan *scan)
{
    Expr *reduction = sole_reduction(ctx, stmt);
    EACH (range, stmt->ranges)
        if (!is_fixed(ctx, *range))
            return -1;
    for (int i = 0; reduction && i < stmt->ranges.count; i++) {
        *scan = as_scan(ctx, reduction, stmt->ranges.items[i]);
        if (scan->term && !is_scatter(ctx, stmt))
            return i;
    }
    return -1;
}

static Expr *replaced(Context *ctx, Expr *expr, const Expr *part, Expr *by)
{
    Rewriter rewriter = {ctx};
    map_put(ctx, &rewriter.done, part, by);
    return rewrite(&rewriter, expr);
}

static Expr *identity_of(Context *ctx, const Expr *scan)
{
    return expr_identity(ctx, (Reduction)scan->detail, scan->type);
}

static Expr *combined(Context *ctx, const Expr *scan, Expr *a, Expr *b)
{
    return expr_binary(ctx, reduction_info[scan->detail].combine, a, b);
}

/* A reduction like `scan` of `count` values of `term`, as its index `along` runs from `first`. */
static Expr *reduced(Context *ctx, const Expr *scan, Expr *term, Var *along, Expr *first,
                     Expr *count)
{
    Var *index = index_new(ctx, scan->var->name, count);
    Expr *at = index_simplify(ctx, expr_add(ctx, first, expr_var(ctx, index)));
    return expr_reduce(ctx, (Reduction)scan->detail, index, expr_int(ctx, 0), count,
                       with_fresh_indices(ctx, expr_substitute(ctx, term, along, at)));
}

static Expr *up_to(Context *ctx, Var *index)
{
    return expr_add(ctx, expr_var(ctx, index), expr_int(ctx, 1));
}

/* The low bits of a sum need only the low bits of its terms. */
static Expr *narrow_sums(Rewriter *rewriter, Expr *expr)
{
    Context *ctx = rewriter->ctx;
    Expr *sum = expr->op == OP_CONVERT ? unnamed(expr->args[0]) : expr;
    if (sum == expr || sum->op != OP_REDUCE || sum->detail != REDUCE_SUM ||
        !type_is_integer(expr->type) || !type_is_integer(sum->type) ||
        type_info[expr->type].bytes >= type_info[sum->type].bytes)
        return expr;
    Expr *term = narrow_sums(rewriter, expr_convert(ctx, expr->type, unnamed(sum->args[0])));
    return expr_reduce(ctx, REDUCE_SUM, sum->var, sum->args[1], sum->args[2], term);
}

/* Whether `reader` would take the elements of `load` once each, and in order along `d`. */
static bool can_take(Context *ctx, const Stmt *reader, const Expr *load, int d, bool nests)
{
    Scan scan;
    int outer = find_scan(ctx, reader, &scan);
    if (reader->kind != STMT_ASSIGN || load->detail || load->count != reader->ranges.count ||
        load->indices.count != load->count || is_scatter(ctx, reader) ||
        (reader->value->reduces && (!nests || outer < 0 || scan.is_reversed || scan.is_exclusive)))
        return false;
    for (int i = 0; i < reader->ranges.count; i++) {
        Var *index = i == outer ? sole_reduction(ctx, reader)->var : reader->ranges.items[i].index;
        int position = axis_position(load, index);
        if (position < 0 || !has_one_size(ctx, reader->ranges.items[i]) ||
            (position == d &&
             (i == outer || !index_equal(ctx, reader->ranges.items[i].end, load->tensor->dims[d]))))
            return false;
    }
    return !touches(expr_find(ctx, reader->target, OP_LOAD), load->tensor) ||
           reader->target->tensor == load->tensor;
}

static bool join_scan(Scheduler *s, const Stmt *stmt, Stmt *reader, const Map *uses, bool nests)
{
    Context *ctx = s->ctx;
    Scan scan;
    int along = find_scan(ctx, stmt, &scan);
    if (along < 0 || !reader->value || !is_transient(s, stmt->target->tensor) ||
        *(int *)map_get(uses, stmt->target->tensor) != 2 || !sets_every_element(ctx, stmt))
        return false;
    int d = axis_position(stmt->target, stmt->ranges.items[along].index);
    nests = nests && d == stmt->target->count - 1 && !scan.is_reversed && !scan.is_exclusive;
    Exprs loads = expr_find(ctx, reader->value, OP_LOAD);
    EACH (load, loads) {
        if ((*load)->tensor != stmt->target->tensor || !can_take(ctx, reader, *load, d, nests))
            continue;
        Rewriter rename = {ctx};
        for (int e = 0; e < (*load)->count; e++)
            map_put(ctx, &rename.done, stmt->target->args[e], (*load)->args[e]);
        Expr *value = expr_narrow(ctx, (*load)->stored, rewrite(&rename, stmt->value));
        reader->value =
            expr_rewrite(ctx, replaced(ctx, reader->value, *load, value), narrow_sums, NULL);
        return true;
    }
    return false;
}

Block join_scans(Scheduler *s, Block block, bool nests)
{
    Context *ctx = s->ctx;
    Map uses = {0};
    EACH (stmt, block) {
        Exprs loads = all_accesses(ctx, stmt_accesses(ctx, *stmt));
        EACH (load, loads) {
            if (!map_get(&uses, (*load)->tensor))
                map_put(ctx, &uses, (*load)->tensor, NEW(ctx, int));
            ++*(int *)map_get(&uses, (*load)->tensor);
        }
    }
    Block backwards = {0}, out = {0};
    for (int i = block.count - 1; i >= 0; i--)
        if (!backwards.count ||
            !join_scan(s, block.items[i], backwards.items[backwards.count - 1], &uses, nests))
            block_add(ctx, &backwards, *block.items[i]);
    for (int i = backwards.count - 1; i >= 0; i--)
        PUSH(ctx, out, backwards.items[i]);
    return out;
}

int straighten_scan(Scheduler *s, Stmt *stmt)
{
    Context *ctx = s->ctx;
    Scan scan;
    int along = find_scan(ctx, stmt, &scan);
    if (along < 0 || (!scan.is_reversed && !scan.is_exclusive))
        return along;
    Range range = stmt->ranges.items[along];
    Expr *reduction = sole_reduction(ctx, stmt), *at = expr_var(ctx, range.index);
    Expr *one = expr_int(ctx, 1), *term = scan.term;
    Expr *mirrored = index_simplify(ctx, expr_sub(ctx, expr_sub(ctx, range.end, one), at));
    if (scan.is_exclusive)
        term = with_checked_loads(ctx, term, (Vars){&range.index, 1, 1});
    Expr *taken = scan.is_reversed ? mirrored : at;
    Rewriter moved = {ctx, for_any_operands};
    map_put(ctx, &moved.done, at,
            scan.is_exclusive && !scan.is_reversed ? expr_sub(ctx, at, one) : taken);
    term = rewrite(&moved, term);
    if (scan.is_exclusive)
        term = expr_select(ctx, expr_less(ctx, expr_int(ctx, 0), at), term,
                           identity_of(ctx, reduction));
    Rewriter plain = {ctx};
    map_put(ctx, &plain.done, at, taken);
    map_put(ctx, &plain.done, reduction,
            reduced(ctx, reduction, term, range.index, expr_int(ctx, 0), up_to(ctx, range.index)));
    stmt->target = rewrite(&plain, stmt->target);
    stmt->value = rewrite(&plain, stmt->value);
    return along;
}

static void set_all(Context *ctx, Block *out, Ranges ranges, Expr *target, Expr *value)
{
    add_afresh(ctx, out, (Stmt){STMT_ASSIGN, .ranges = ranges, .target = target, .value = value});
}

static Expr *row_named(Context *ctx, const Stmt *stmt, const char *suffix, Type type, Ranges ranges)
{
    return tensor_over(ctx, format_text(ctx, "%s_%s", stmt->target->tensor->name, suffix),
                       ROLE_TEMPORARY, type, ranges);
}

/* The element before this one along `index`, or the scan's identity at the start. */
static Expr *previous(Context *ctx, const Expr *scan, Expr *element, Var *index)
{
    Expr *at = expr_var(ctx, index);
    Expr *before = expr_substitute(ctx, with_checked_loads(ctx, element, (Vars){&index, 1, 1}),
                                   index, expr_sub(ctx, at, expr_int(ctx, 1)));
    return expr_select(ctx, expr_less(ctx, expr_int(ctx, 0), at), before, identity_of(ctx, scan));
}

/* A long float sum also keeps what its total has rounded away. */
static Expr *add_running_total(Context *ctx, Block *out, Block *turn, const Stmt *stmt, Ranges rest,
                               Expr *term, bool is_long)
{
    const Expr *scan = sole_reduction(ctx, stmt);
    Expr *total = row_named(ctx, stmt, "total", scan->type, rest);
    set_all(ctx, out, rest, total, identity_of(ctx, scan));
    if (!is_long) {
        set_all(ctx, turn, rest, total, combined(ctx, scan, total, term));
        return total;
    }
    Expr *lost = row_named(ctx, stmt, "lost", scan->type, rest);
    Expr *part = row_named(ctx, stmt, "part", scan->type, rest);
    Expr *sum = expr_add(ctx, total, part);
    set_all(ctx, out, rest, lost, identity_of(ctx, scan));
    set_all(ctx, turn, rest, part, expr_add(ctx, term, lost));
    set_all(ctx, turn, rest, lost, carry_of(ctx, rounded_away(ctx, total, part, sum)));
    set_all(ctx, turn, rest, total, sum);
    return total;
}

void add_scan_as_loop(Scheduler *s, Block *out, const Stmt *stmt, int along)
{
    Context *ctx = s->ctx;
    Range range = stmt->ranges.items[along];
    Ranges rest = ranges_without(ctx, stmt->ranges, along);
    Expr *scan = sole_reduction(ctx, stmt), *term = as_scan(ctx, scan, range).term;
    bool is_long =
        scan->detail == REDUCE_SUM && type_is_float(scan->type) && range.end->high > LONGEST_CHAIN;
    Stmt loop = {STMT_FOR, stmt->position};
    PUSH(ctx, loop.ranges, range);
    bool is_own_total = !is_long && unnamed(stmt->value) == scan && !stmt->target->detail &&
                        stmt->target->stored == scan->type;
    Expr *total = is_own_total
                      ? combined(ctx, scan, previous(ctx, scan, stmt->target, range.index), term)
                      : add_running_total(ctx, out, &loop.body, stmt, rest, term, is_long);
    set_all(ctx, &loop.body, rest, stmt->target, replaced(ctx, stmt->value, scan, total));
    block_add(ctx, out, loop);
}

void add_scan_in_chunks(Scheduler *s, Block *out, const Stmt *stmt, int along, int levels)
{
    Context *ctx = s->ctx;
    Range range = stmt->ranges.items[along];
    if (levels == 0 || range.end->high <= 2 * CHUNK) {
        add_afresh(ctx, out, *stmt);
        return;
    }
    Expr *scan = sole_reduction(ctx, stmt), *term = as_scan(ctx, scan, range).term;
    Expr *length = expr_int(ctx, CHUNK), *zero = expr_int(ctx, 0);
    Range chunks =
        range_new(ctx, "chunk", zero, expr_ceil_div(ctx, at_least(ctx, range.end, 0), length));
    Expr *first = expr_mul(ctx, expr_var(ctx, chunks.index), length);
    Range within = range_new(ctx, range.index->name, zero,
                             at_most(ctx, length, expr_sub(ctx, range.end, first)));
    Ranges ranges = ranges_without(ctx, stmt->ranges, -1);
    assert(ranges.items);
    ranges.items[along] = chunks;

    Expr *totals = row_named(ctx, stmt, "chunks", scan->type, ranges);
    Expr *prefixes = row_named(ctx, stmt, "prefixes", scan->type, ranges);
    set_all(ctx, out, ranges, totals, reduced(ctx, scan, term, range.index, first, within.end));
    Stmt upper = {STMT_ASSIGN, stmt->position, ranges, .target = prefixes,
                  .value =
                      reduced(ctx, scan, totals, chunks.index, zero, up_to(ctx, chunks.index))};
    add_scan_in_chunks(s, out, &upper, along, levels - 1);

    Rewriter chunked = {ctx};
    map_put(ctx, &chunked.done, expr_var(ctx, range.index),
            expr_add(ctx, first, expr_var(ctx, within.index)));
    map_put(ctx, &chunked.done, scan,
            combined(ctx, scan, previous(ctx, scan, prefixes, chunks.index),
                     reduced(ctx, scan, term, range.index, first, up_to(ctx, within.index))));
    ranges = ranges_without(ctx, ranges, -1);
    PUSH(ctx, ranges, within);
    set_all(ctx, out, ranges, rewrite(&chunked, stmt->target), rewrite(&chunked, stmt->value));
}
