/* A loop that carries the totals of the scans in its body. Each step scans its own terms, and adds
 * the total so far to each:
 *
 *     for each step
 *         part = the terms of each vector, scanned across its lanes, after those of the one before
 *         value = total + part
 *         total += the last part, in a long float sum with what that rounds away kept apart
 */
#include "ir/scan.h"

#include "ir/long_sum.h"
#include "lower/lowering.h"

typedef struct Running {
    Expr *scan, *term;
    Expr *value;          /* the variable that stands for the scan in the body */
    Expr **total, **lost; /* for each outer copy; only a long float sum has the second */
} Running;

typedef struct Scanner {
    Range range;
    LIST(Running) scans;
    Block body;
} Scanner;

static Expr *identity_of(Context *ctx, const Expr *scan, int lanes)
{
    return expr_splat(ctx, expr_identity(ctx, (Reduction)scan->detail, scan->type), lanes);
}

static Expr *hold(const Frame *frame, const char *name, Expr *value)
{
    return declare(frame->lowering, frame->scope, name, value, false);
}

static Expr *across_lanes(const Frame *frame, const Expr *scan, Expr *part, int lanes)
{
    Context *ctx = frame->lowering->ctx;
    Expr *args[] = {part, identity_of(ctx, scan, lanes)};
    int combine = (int)reduction_info[scan->detail].combine;
    if (lanes > 1)
        part = expr_named(ctx, "prefix",
                          expr_make(ctx, (Expr){OP_SCAN, scan->type, lanes, 2, args, combine}));
    return place(frame->lowering, frame->scope, part);
}

static void add_to_total(const Frame *frame, const Running *running, int parent, Expr *part)
{
    Context *ctx = frame->lowering->ctx;
    Expr *total = running->total[parent];
    if (!running->lost) {
        emit_set(frame, total,
                 expr_binary(ctx, reduction_info[running->scan->detail].combine, total, part));
        return;
    }
    Expr *lost = running->lost[parent];
    part = hold(frame, "gain", expr_add(ctx, part, lost));
    Expr *sum = hold(frame, "sum", expr_add(ctx, total, part));
    emit_set(frame, lost, carry_of(ctx, hold(frame, "error", rounded_away(ctx, total, part, sum))));
    emit_set(frame, total, sum);
}

/* For the copies from `first` on that have its parent. Gives the first that has another. */
static int advance(Frame *frame, const Scanner *scanner, const Running *running, Expr *term,
                   int first)
{
    Context *ctx = frame->lowering->ctx;
    const Expr *scan = running->scan;
    const Copy *parent = frame->copies.items[first]->parent;
    Op combine = reduction_info[scan->detail].combine;
    int lanes = scanner->range.index->spread.width, next = first;
    Expr *base = running->total[parent->number], *so_far = NULL;
    if (running->lost)
        base = hold(frame, "base", expr_add(ctx, base, running->lost[parent->number]));
    for (; next < frame->copies.count && frame->copies.items[next]->parent == parent; next++) {
        Copy *copy = frame->copies.items[next];
        Expr *part =
            expr_select(ctx, copy->counts, translate(frame, copy, term), identity_of(ctx, scan, 1));
        part = across_lanes(frame, scan, expr_splat(ctx, part, lanes), lanes);
        part = so_far ? hold(frame, "part", expr_binary(ctx, combine, so_far, part)) : part;
        so_far = lanes == 1
                     ? part
                     : hold(frame, "last",
                            expr_make(ctx, (Expr){OP_LAST_LANE, scan->type, lanes, 1, &part}));
        map_put(ctx, &copy->values, running->value,
                hold(frame, running->value->var->name, expr_binary(ctx, combine, base, part)));
    }
    add_to_total(frame, running, parent->number, so_far);
    return next;
}

static void scan_step(Frame *frame, void *data)
{
    const Scanner *scanner = data;
    EACH (running, scanner->scans) {
        Expr *term = simplify(frame, running->term);
        lower_reductions(frame, (Exprs){&term, 1, 1}, NULL);
        for (int copy = 0; copy < frame->copies.count;)
            copy = advance(frame, scanner, running, term, copy);
    }
    Accesses pending = frame->lowering->unsynced;
    lower_block(frame, scanner->body);
    frame->lowering->unsynced = pending;
}

static Expr **new_totals(const Frame *frame, const Expr *scan, const char *name, int lanes)
{
    Context *ctx = frame->lowering->ctx;
    Expr **totals = NEW_ARRAY(ctx, Expr *, frame->copies.count);
    for (int c = 0; c < frame->copies.count; c++)
        totals[c] =
            declare(frame->lowering, frame->scope, numbered(ctx, name, c, frame->copies.count),
                    identity_of(ctx, scan, lanes), true);
    return totals;
}

bool lower_scans(Frame *frame, Range range, Block body)
{
    Context *ctx = frame->lowering->ctx;
    const Stmt *only = body.count == 1 ? body.items[0] : NULL;
    Exprs scans = only && only->kind == STMT_ASSIGN && range.index->spread.workers == 1
                      ? plain_scans(ctx, only->value, range)
                      : (Exprs){0};
    if (!scans.count)
        return false;
    int lanes = frame->lane.index ? frame->lane.index->spread.width : range.index->spread.width;
    Scanner scanner = {range};
    Rewriter rewriter = {ctx};
    Block seen = {0}; /* what spread_range() needs to know of */
    EACH (item, scans) {
        Expr *scan = *item;
        Var *value = var_new(ctx, VAR_LOCAL, "running", scan->type);
        Running running = {scan, as_scan(ctx, scan, range).term, expr_var(ctx, value),
                           new_totals(frame, scan, "total", lanes)};
        if (scan->detail == REDUCE_SUM && type_is_float(scan->type) &&
            range.end->high > LONGEST_CHAIN)
            running.lost = new_totals(frame, scan, "lost", lanes);
        PUSH(ctx, scanner.scans, running);
        map_put(ctx, &rewriter.done, scan, running.value);
        block_add(ctx, &seen, (Stmt){STMT_LET, .var = value, .value = running.term});
    }
    scanner.body = block_rewrite(&rewriter, body);
    PUSH(ctx, seen, scanner.body.items[0]);
    spread_range(frame, range, seen, scan_step, &scanner);
    return true;
}
