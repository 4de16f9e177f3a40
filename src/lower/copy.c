/* Copies into shared memory that go on while the workers do something else.
 *
 * A STMT_AWAIT ends a batch of them. Bulk copies count their bytes on a barrier in shared memory;
 * there is one for each batch that may be under way, and the batches take them in turn. */
#include "lower/lowering.h"

Expr *address_of(const Frame *frame, Tensor *tensor, Expr *offset)
{
    offset = place(frame->lowering, frame->scope, offset);
    return expr_make(frame->lowering->ctx,
                     (Expr){OP_ADDRESS, TYPE_U64, 1, 1, &offset, .tensor = tensor});
}

/* An operation on `lanes` elements of `stored`, with no result unless it is a count. */
static Expr *intrinsic(Context *ctx, const char *name, Type stored, int lanes, Exprs args)
{
    return expr_make(ctx, (Expr){OP_INTRINSIC, TYPE_I32, 1, args.count, args.items, lanes, stored,
                                 .name = name});
}

static void start_batches(const Frame *frame, Expr *count)
{
    Lowering *lowering = frame->lowering;
    Context *ctx = lowering->ctx;
    lowering->arrivals = tensor_new(ctx, "arrivals", ROLE_LOCAL, TYPE_U64, 1, &count);
    PUSH(ctx, lowering->pass->locals, lowering->arrivals);
    Expr *args[] = {address_of(frame, lowering->arrivals, expr_int(ctx, 0)), count};
    Expr *call = intrinsic(ctx, "start_batches", TYPE_U64, 1, (Exprs){args, 2, 2});
    block_add(ctx, lowering->setup->block, (Stmt){STMT_CALL, .value = call});
    lowering->batch =
        declare(lowering, lowering->setup, "batch", expr_number(ctx, TYPE_I32, 0), true);
}

/* A local's first dimension is its stages, and so the batches that may be under way. */
static Expr *batch_arrivals(const Frame *frame, const Tensor *local)
{
    Lowering *lowering = frame->lowering;
    Context *ctx = lowering->ctx;
    if (!lowering->arrivals)
        start_batches(frame, local->dims[0]);
    Expr *turn =
        expr_binary(ctx, OP_REM, lowering->batch, expr_convert(ctx, TYPE_I32, local->dims[0]));
    return expr_make(ctx, (Expr){OP_ADDRESS, TYPE_U64, 1, 1, &turn, .tensor = lowering->arrivals});
}

/* An aligned vector that is live or idle as a whole needs no test of its own. */
static Expr *copy_call(const Frame *frame, const Expr *to, const Expr *from, StoreMode mode)
{
    Context *ctx = frame->lowering->ctx;
    Expr *live = from->args[2]->op == OP_SPLAT ? from->args[2]->args[0] : from->args[2];
    bool is_whole = mode == STORE_ASYNC && from->detail == ACCESS_ALIGNED && live->lanes == 1;
    Exprs args = {0};
    PUSH(ctx, args, address_of(frame, to->tensor, to->args[0]));
    PUSH(ctx, args, address_of(frame, from->tensor, from->args[0]));
    live = place(frame->lowering, frame->scope, live);
    PUSH(ctx, args, is_whole ? live : expr_splat(ctx, live, from->lanes));
    const char *name = is_whole ? "copy_async" : "copy_async_tested";
    if (mode == STORE_BULK) {
        name = "copy_bulk";
        PUSH(ctx, args, expr_int(ctx, frame->lane.index->spread.workers));
        PUSH(ctx, args, batch_arrivals(frame, to->tensor));
    }
    return intrinsic(ctx, name,
                     type_is_narrow(from->stored) ? type_info[from->stored].raw : from->stored,
                     from->lanes, args);
}

bool lower_copy(Frame *frame, Expr *target, Expr *value, StoreMode mode)
{
    Lowering *lowering = frame->lowering;
    value = unnamed(value);
    if (value->op != OP_LOAD || value->stored != target->stored ||
        value->tensor->role == ROLE_LOCAL || target->tensor->role != ROLE_LOCAL ||
        !is_contiguous(lowering->ctx, target, frame->lane.index))
        return false;
    int access = translate(frame, frame->copies.items[0], value)->detail;
    if (access != ACCESS_ALIGNED && (access != ACCESS_TESTED || mode == STORE_BULK))
        return false;
    EACH (copy, frame->copies) {
        Stmt call = {STMT_CALL, .value = copy_call(frame, translate_target(frame, *copy, target),
                                                   translate(frame, *copy, value), mode)};
        emit_if(frame, place(lowering, frame->scope, (*copy)->stores), call);
    }
    memory_changes(lowering, frame->scope, target->tensor);
    lowering->has_copies = true;
    return true;
}

void lower_await(const Frame *frame, const Stmt *await)
{
    Lowering *lowering = frame->lowering;
    Context *ctx = lowering->ctx;
    if (!lowering->has_copies)
        return;
    if (await->mode == STORE_ASYNC) {
        Exprs args = {(Expr *[]){await->step}, 1, 1};
        emit(frame, (Stmt){STMT_CALL, .value = intrinsic(ctx, "await_copies", TYPE_U16, 1, args)});
        return;
    }
    Expr *args[] = {address_of(frame, lowering->arrivals, expr_int(ctx, 0)),
                    lowering->arrivals->dims[0], lowering->batch};
    emit_set(frame, lowering->batch,
             intrinsic(ctx, "await_batch", TYPE_U64, 1, (Exprs){args, 3, 3}));
}
