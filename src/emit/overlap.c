/* Which tensors may share memory.
 *
 * Inputs may overlap each other, which `restrict` allows of memory that is only read. An element
 * that is written belongs to one tensor, unless the header lets that output be one of the inputs.
 */
#include "emit/overlap.h"

typedef struct InPlaceQuery {
    Context *outer;
    const Kernel *kernel;
    InPlace answer;
} InPlaceQuery;

static void find_in_place(Context *ctx, void *data)
{
    InPlaceQuery *query = data;
    InPlace found = schedule_in_place(ctx, query->kernel);
    query->answer.output = found.output;
    APPEND(query->outer, query->answer.inputs, found.inputs);
}

InPlace promised_in_place(Context *ctx, const Kernel *kernel)
{
    InPlaceQuery query = {ctx, kernel};
    expr_scoped(ctx, find_in_place, &query);
    return query.answer;
}

static bool may_be_overwritten(InPlace in_place, const Uses *uses, const Tensor *tensor)
{
    EACH (input, in_place.inputs)
        if (uses_tensor(uses, *input) && uses_tensor(uses, in_place.output) &&
            (tensor == *input || tensor == in_place.output))
            return true;
    return false;
}

/* How far a walk has come through: an access to the tensor, then a barrier, then another access. */
typedef enum Handover { NOT_USED, USED, USED_BEFORE_BARRIER, HANDED_OVER } Handover;

static Handover follow(Context *ctx, Block block, const Tensor *tensor, Handover state)
{
    EACH (item, block) {
        Stmt head = **item;
        head.body = head.otherwise = (Block){0};
        Uses uses = block_uses(ctx, (Block){&(Stmt *){&head}, 1, 1});
        if (uses_tensor(&uses, tensor))
            state = state <= USED ? USED : HANDED_OVER;
        if (head.kind == STMT_BARRIER && state == USED)
            state = USED_BEFORE_BARRIER;
        state = follow(ctx, (*item)->body, tensor, state);
        bool is_loop = head.kind == STMT_FOR || head.kind == STMT_LOOP;
        if (is_loop && state == USED_BEFORE_BARRIER)
            state = follow(ctx, (*item)->body, tensor, state);
        state = follow(ctx, (*item)->otherwise, tensor, state);
    }
    return state;
}

/* A compiler may move an access through a `restrict` pointer past a barrier, so memory that the
 * workers hand to each other has a plain one. */
bool may_restrict(Context *ctx, const Routine *routine, const Draft *draft, const Tensor *tensor)
{
    return !may_be_overwritten(routine->in_place, &draft->uses, tensor) &&
           !(uses_for_writing(&draft->uses, tensor) &&
             follow(ctx, draft->pass.body, tensor, NOT_USED) == HANDED_OVER);
}
