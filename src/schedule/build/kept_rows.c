/* Moves the rows that a schedule keeps on chip into locals. */
#include "schedule/build/build.h"

enum { WIDEST_VECTOR = 16 };

typedef struct Move {
    const KeptRow *row;
    Tensor *local;
    Expr *slot;
} Move;

static Expr *in_local(Rewriter *rewriter, Expr *expr)
{
    Context *ctx = rewriter->ctx;
    const Move *move = rewriter->data;
    const Tensor *tensor = move->row->tensor;
    if (expr->op != OP_LOAD || expr->tensor != tensor)
        return expr;
    Expr *offset = expr_int(ctx, 0);
    for (int d = 0; d < expr->count; d++)
        if (!(move->row->axes >> d & 1))
            offset = expr_add(ctx, expr_mul(ctx, offset, tensor->dims[d]), expr->args[d]);
    Expr *subscripts[] = {move->slot, index_simplify(ctx, offset)};
    return expr_load(ctx, move->local, subscripts + !move->slot, 0);
}

Block with_kept_rows(Context *ctx, const Schedule *schedule, Expr *slot)
{
    Block body = schedule->body;
    EACH (row, schedule->kept) {
        Tensor *local = local_new(ctx, row->tensor->name, row->tensor->type, slot ? 2 : 1,
                                  (int64_t[]){schedule->rows, row->room} + !slot,
                                  row->is_padded ? WIDEST_VECTOR : 0);
        local->is_padded = row->is_padded;
        body = move_accesses(&(Rewriter){ctx, in_local, &(Move){row, local, slot}}, body);
    }
    return body;
}
