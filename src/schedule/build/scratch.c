/* A temporary that only some of a launch's schedules need takes no memory at the other sizes. */
#include "schedule/build/build.h"

static void move_hints_of(Rewriter *rewriter, Var *index)
{
    EACH (hint, index->ahead)
        *hint = rewrite(rewriter, *hint);
}

static void move_hints(Rewriter *rewriter, Block block)
{
    EACH (stmt, block) {
        EACH (range, (*stmt)->ranges)
            move_hints_of(rewriter, range->index);
        Exprs reductions =
            (*stmt)->value ? expr_find(rewriter->ctx, (*stmt)->value, OP_REDUCE) : (Exprs){0};
        EACH (reduction, reductions)
            move_hints_of(rewriter, (*reduction)->var);
        move_hints(rewriter, (*stmt)->body);
    }
}

/* Tensor -> the sizes at which it is written. Several schedules of one launch may write it. */
static Map uses_of(Context *ctx, ScheduleList schedules, Block launches, Tensors *tensors)
{
    Map uses = {0};
    for (int i = 0; i < launches.count; i++) {
        Expr *when = schedules.items[i].when;
        Exprs writes = stmt_accesses(ctx, launches.items[i]).writes;
        EACH (write, writes) {
            Tensor *tensor = (*write)->tensor;
            Expr *known = map_get(&uses, tensor);
            if (!known && tensor->role == ROLE_TEMPORARY)
                PUSH(ctx, *tensors, tensor);
            map_put(ctx, &uses, tensor, known ? expr_binary(ctx, OP_OR, known, when) : when);
        }
    }
    return uses;
}

/* Whether each call writes it, under one schedule or another. */
static Map always_written(Context *ctx, ScheduleList schedules)
{
    Map always = {0};
    EACH (schedule, schedules)
        EACH (result, schedule->results)
            map_add(ctx, &always, *result);
    return always;
}

void shrink_scratch(Context *ctx, ScheduleList schedules, Block launches)
{
    Tensors tensors = {0};
    Map uses = uses_of(ctx, schedules, launches, &tensors), shrunk = {0};
    Map always = always_written(ctx, schedules);
    EACH (tensor, tensors) {
        Expr *when = map_get(&uses, *tensor);
        if (map_get(&always, *tensor) || expr_is_int(when, true) || (*tensor)->rank == 0 ||
            uses_turns(ctx, when))
            continue;
        Tensor *copy = duplicate(ctx, *tensor, sizeof(Tensor));
        copy->dims[0] = expr_select(ctx, when, copy->dims[0], expr_int(ctx, 0));
        map_put(ctx, &shrunk, *tensor, copy);
    }
    for (int i = 0; i < launches.count && shrunk.count; i++) {
        Rewriter rewriter = {ctx, move_to_mapped, &shrunk};
        launches.items[i]->body = move_accesses(&rewriter, launches.items[i]->body);
        move_hints(&rewriter, launches.items[i]->body);
        map_clear(ctx, &rewriter.done);
    }
}
