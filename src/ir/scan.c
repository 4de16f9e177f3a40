#include "ir/scan.h"

Scan as_scan(Context *ctx, Expr *reduction, Range along)
{
    Var *index = along.index;
    Expr *at = expr_var(ctx, index), *term = reduction->args[0], *step, *rest;
    if (reduction->detail >= REDUCE_ARGMAX || !expr_is_int(reduction->args[1], 0) ||
        !expr_is_int(along.start, 0) || !expr_uses(reduction->args[2], index) ||
        !reduction->args[2]->is_index || !index_split(ctx, reduction->args[2], index, &step, &rest))
        return (Scan){0};
    bool is_reversed = expr_is_int(step, -1);
    if (is_reversed) {
        rest = index_simplify(ctx, expr_add(ctx, expr_sub(ctx, rest, along.end), expr_int(ctx, 1)));
        Expr *offset = expr_sub(ctx, expr_var(ctx, reduction->var), at);
        term = expr_rewrite(ctx, expr_substitute(ctx, term, reduction->var, offset), in_normal_form,
                            NULL);
    }
    if ((!is_reversed && !expr_is_int(step, 1)) || expr_uses(term, index) ||
        (!expr_is_int(rest, 0) && !expr_is_int(rest, 1)))
        return (Scan){0};
    return (Scan){expr_substitute(ctx, term, reduction->var, at), is_reversed,
                  expr_is_int(rest, 0)};
}

Exprs plain_scans(Context *ctx, Expr *value, Range along)
{
    Exprs reductions = {0}, scans = {0};
    if (value->reduces && expr_uses(value, along.index))
        outer_reductions(ctx, value, &(Map){0}, &reductions);
    EACH (reduction, reductions) {
        Scan scan = as_scan(ctx, *reduction, along);
        if (scan.term && !scan.is_reversed && !scan.is_exclusive)
            PUSH(ctx, scans, *reduction);
    }
    return scans;
}

int scanned_range(Context *ctx, Expr *value, Ranges ranges)
{
    for (int i = 0; i < ranges.count; i++)
        if (plain_scans(ctx, value, ranges.items[i]).count)
            return i;
    return -1;
}

/* Whether it is reduce(k < n - index: e[index + k]), which only the simplified form shows. That is
 * built afresh even if the kernel is not verbatim, since its nodes may be another context's. */
static bool scans_from_end(Context *ctx, const Expr *reduction, const Var *index)
{
    bool was_verbatim = expr_set_verbatim(ctx, true), is_reversed = false;
    Expr *simple = expr_simplified(ctx, (Expr *)reduction);
    expr_set_verbatim(ctx, false);
    if (simple->op == OP_REDUCE && simple->args[2]->is_index) {
        Expr *end = expr_add(ctx, simple->args[2], expr_var(ctx, (Var *)index));
        Range along = {(Var *)index, expr_int(ctx, 0), index_simplify(ctx, end)};
        is_reversed = as_scan(ctx, simple, along).is_reversed;
    }
    expr_set_verbatim(ctx, was_verbatim);
    return is_reversed;
}

const Var *scan_index(Context *ctx, const Expr *reduction, bool *is_reversed)
{
    Vars indices = expr_is_int(reduction->args[1], 0) ? reduction->args[2]->indices : (Vars){0};
    for (int i = indices.count - 1; i >= 0; i--) {
        *is_reversed = expr_uses(reduction->args[0], indices.items[i]);
        if (!*is_reversed || scans_from_end(ctx, reduction, indices.items[i]))
            return indices.items[i];
    }
    return NULL;
}
