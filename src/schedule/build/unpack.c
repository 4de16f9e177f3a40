/* Unpacks a strip of a right operand once, for all the tiles of rows:
 *
 *     for each step of the K-block, and each column j of the strip
 *         codes[step, 0, j] = the first word of codes
 *         ...
 *         scales[step, 0, j] = the first scale
 */
#include "schedule/build/build.h"

typedef struct Unpacker {
    Context *ctx;
    const Var *row, *column;
    Map seen;
    Exprs values[2]; /* the words, and the floats */
} Unpacker;

/* Finds the largest parts that have work to share. Those inside another sum stay there. */
static void find_values(Unpacker *unpacker, Expr *expr)
{
    if (!expr_uses(expr, unpacker->column) || expr->op == OP_LOAD || expr->op == OP_REDUCE ||
        !map_add(unpacker->ctx, &unpacker->seen, expr))
        return;
    if (!expr_uses(expr, unpacker->row) && !expr->reduces && expr->reads &&
        (expr->type == TYPE_I32 || expr->type == TYPE_F32)) {
        PUSH(unpacker->ctx, unpacker->values[expr->type == TYPE_F32], expr);
        return;
    }
    for (int i = expr->count - 1; i >= 0; i--)
        find_values(unpacker, expr->args[i]);
}

Expr *unpack_ahead(Context *ctx, Block *block, const Strip *strip, Expr *term, Range step,
                   Var *column, Expr *is_wanted)
{
    static const char *const names[] = {"codes", "scales"};
    Unpacker unpacker = {ctx, strip->row, column};
    find_values(&unpacker, term);
    int64_t span = spread_span(strip->lanes);
    Range ranges[] = {
        range_to(ctx, step.index->name, expr_select(ctx, is_wanted, step.end, expr_int(ctx, 0)),
                 in_order),
        range_to(ctx, column->name, expr_int(ctx, span), (Spread){1, 1, strip->lanes.width})};
    Rewriter rewriter = {ctx};
    Block stores = {0};
    for (int kind = 0; kind < COUNT_OF(names); kind++) {
        Exprs values = unpacker.values[kind];
        Tensor *local = local_new(ctx, names[kind], kind ? TYPE_F32 : TYPE_I32, 3,
                                  (int64_t[]){step.end->high, values.count, span}, 0);
        for (int n = 0; n < values.count; n++) {
            Expr *place[] = {expr_var(ctx, step.index), expr_int(ctx, n), expr_var(ctx, column)};
            Expr *copy = expr_load(ctx, local, place, 0);
            map_put(ctx, &rewriter.done, values.items[n], copy);
            block_add(ctx, &stores, (Stmt){STMT_ASSIGN, .target = copy, .value = values.items[n]});
        }
    }
    stores = substitute_in(ctx, stores, step.index, expr_var(ctx, ranges[0].index));
    stores = substitute_in(ctx, stores, column, expr_var(ctx, ranges[1].index));
    if (stores.count)
        nest_add(ctx, block, (Ranges){ranges, 2, 2}, stores)->text = "unpack";
    return rewrite(&rewriter, term);
}
