/* vjp: reverse mode. The statements are taken from last to first. Each adds up the gradient of what
 * it wrote, and hands a share of that to every element that it read. */
#include "transform/pull.h"

typedef struct Backward {
    Context *ctx;
    Puller puller;
    Map shares;     /* of each input and version */
    Map seeds;      /* a version -> a tensor that holds its gradient, less those shares */
    int operations; /* of the statements that write outputs */
} Backward;

static Shares *shares_of(Backward *back, const Tensor *tensor)
{
    if (!map_get(&back->shares, tensor))
        map_put(back->ctx, &back->shares, tensor, NEW(back->ctx, Shares));
    return map_get(&back->shares, tensor);
}

static void add_share(Backward *back, Share share)
{
    if (share.guard && expr_is_int(share.guard, true))
        share.guard = NULL;
    Shares *shares = shares_of(back, share.element->tensor);
    PUSH(back->ctx, *shares, share);
}

static void add_whole_share(Backward *back, Tensor *tensor, Tensor *gradient)
{
    Stmt all = whole_copy(back->ctx, tensor, gradient);
    add_share(back, (Share){all.ranges, all.target, all.value});
}

static Tensor *new_gradient(Context *ctx, Tensor *tensor)
{
    return temporary_like(ctx, tensor, "grad", type_info[tensor->type].compute);
}

/* The gradient of a whole version, in scratch of its own. An element that nothing reads gets zero,
 * which the chain rule passes on as zero whatever the element held. */
static Tensor *add_up_gradient(Backward *back, Tensor *version)
{
    Tensor *seed = map_get(&back->seeds, version), *gradient = new_gradient(back->ctx, version);
    if (seed)
        add_whole_share(back, version, seed);
    add_up_shares(back->ctx, &back->puller.body, gradient, *shares_of(back, version));
    return gradient;
}

/* Whether the assignment leaves this element of the version before it alone. */
static Expr *is_left_alone(Backward *back, const Stmt *stmt, const Expr *element)
{
    Context *ctx = back->ctx;
    Share write = {stmt->ranges, stmt->target, expr_number(ctx, TYPE_F32, 1)};
    Tensor *writes = temporary_like(ctx, element->tensor, "writes", TYPE_F32);
    add_up_shares(ctx, &back->puller.body, writes, (Shares){&write, 1, 1});
    return expr_not(ctx, expr_convert(ctx, TYPE_BOOL, same_element(ctx, element, writes)));
}

/* The elements that an assignment leaves alone, or adds to, pass their gradient back. */
static void pull_earlier_version(Backward *back, Version version, Tensor *gradient)
{
    Stmt all = whole_copy(back->ctx, version.before, gradient);
    Share share = {all.ranges, all.target, all.value};
    if (version.stmt->mode == STORE_SET)
        share.guard = is_left_alone(back, version.stmt, all.target);
    add_share(back, share);
}

static bool has_gradient(const Backward *back, const Tensor *tensor)
{
    return type_is_float(tensor->type) && map_get(&back->puller.deriver.active, tensor);
}

static void pull_version(Backward *back, Version version)
{
    Context *ctx = back->ctx;
    Puller *puller = &back->puller;
    Stmt *stmt = version.stmt;
    Tensor *tensor = stmt->target->tensor;
    Tensor *gradient = shares_of(back, tensor)->count ? add_up_gradient(back, tensor)
                                                      : map_get(&back->seeds, tensor);
    if (!gradient)
        return;
    if (version.before && has_gradient(back, version.before))
        pull_earlier_version(back, version, gradient);
    puller->reuse = reuse_of_stored(ctx, stmt);
    Shares shares = pull_assignment(puller, stmt, same_element(ctx, stmt->target, gradient));
    map_clear(ctx, &puller->reuse.done);
    EACH (share, shares)
        add_share(back, *share);
}

/* What the reversed loop leaves as the gradient of a tensor that it writes belongs to the copy that
 * was made for the loop. Of one that it only reads, it is one more share. */
static void pull_loop(Backward *back, Stmt *loop)
{
    Context *ctx = back->ctx;
    Map gradients = {0};
    Tensors written = written_tensors(ctx, loop);
    EACH (tensor, written) {
        if (!has_gradient(back, *tensor))
            continue;
        Tensor *gradient = add_up_gradient(back, *tensor);
        shares_of(back, *tensor)->count = 0;
        map_put(ctx, &back->seeds, *tensor, gradient);
        map_put(ctx, &gradients, *tensor, gradient);
    }
    if (gradients.count == 0)
        return;
    Exprs reads = stmt_accesses(ctx, loop).reads;
    EACH (read, reads) {
        Tensor *tensor = (*read)->tensor;
        if (!has_gradient(back, tensor) || tensor->role == ROLE_LOCAL ||
            map_get(&gradients, tensor))
            continue;
        Tensor *gradient = new_gradient(ctx, tensor);
        block_add(ctx, &back->puller.body, zero_fill(ctx, gradient));
        add_whole_share(back, tensor, gradient);
        map_put(ctx, &gradients, tensor, gradient);
    }
    add_reversed_loop(&back->puller, loop, &gradients);
}

static void refuse_varying_grids(const Backward *back, Block block)
{
    EACH (stmt, block) {
        if ((*stmt)->kind != STMT_GRID) {
            refuse_varying_grids(back, (*stmt)->body);
            continue;
        }
        Tensors written = written_tensors(back->ctx, *stmt);
        EACH (tensor, written)
            if (has_gradient(back, *tensor))
                fail_with_note(
                    back->ctx, (*stmt)->position, "write it over whole tensors, or use jvp",
                    "vjp cannot take a block kernel whose grid writes '%s', which has a gradient",
                    (*tensor)->name);
    }
}

static Block with_reductions_hoisted(Context *ctx, Block block)
{
    Block out = hoist_reductions(ctx, block, ROLE_TEMPORARY);
    EACH (stmt, out)
        if ((*stmt)->kind == STMT_FOR)
            (*stmt)->body = with_reductions_hoisted(ctx, (*stmt)->body);
    return out;
}

static bool is_float_tensor(const Param *param)
{
    return param->tensor && type_is_float(param->tensor->type);
}

/* The input that holds what an `inout` tensor does before the call. */
static Tensor *as_input(Context *ctx, const Tensor *inout, Map *initial)
{
    Tensor *input = duplicate(ctx, inout, sizeof *inout);
    input->role = ROLE_INPUT;
    map_put(ctx, initial, inout, input);
    if (input->layout)
        tensor_add_fields(ctx, input);
    for (int i = 0; input->layout && i < input->layout->fields.count; i++)
        map_put(ctx, initial, inout->fields[i], input->fields[i]);
    return input;
}

/* They keep their places among the parameters, since outputs come last. */
static Params inputs_of(Context *ctx, const Kernel *kernel, Map *initial)
{
    Params inputs = {0};
    bool has_float = false;
    EACH (param, kernel->params) {
        Role role = param->tensor ? param->tensor->role : ROLE_INPUT;
        if (role == ROLE_OUTPUT)
            continue;
        has_float |= is_float_tensor(param);
        PUSH(ctx, inputs,
             role == ROLE_INOUT ? (Param){as_input(ctx, param->tensor, initial)} : *param);
    }
    if (!has_float)
        fail(ctx, kernel->position, "vjp needs a float tensor among the inputs");
    return inputs;
}

/* The parameter with the gradient of a result. That of an `inout` one is overwritten in the end, so
 * shares read a copy. */
static Tensor *add_seed(Backward *back, const History *history, Tensor *result, Map *taken)
{
    Context *ctx = back->ctx;
    Tensor *seed = companion_of(ctx, result, "grad", taken);
    Tensor *last = map_get(&history->latest, result);
    if (result->role == ROLE_OUTPUT) {
        seed->role = ROLE_INPUT;
        map_put(ctx, &back->seeds, last ? last : result, seed);
        return seed;
    }
    Tensor *copy = temporary_like(ctx, seed, "in", type_info[seed->type].compute);
    block_add(ctx, &back->puller.body, whole_copy(ctx, copy, seed));
    add_whole_share(back, last, copy);
    return seed;
}

/* Dense, since an input's own elements may overlap. */
static Tensor *gradient_output(Context *ctx, Tensor *input, Map *taken)
{
    Tensor *dense =
        tensor_new(ctx, input->name, ROLE_OUTPUT, input->type, input->rank, input->dims);
    dense->declared = input->declared;
    dense->position = input->position;
    return companion_of(ctx, dense, "grad", taken);
}

/* What writes an output is never pruned, so too much of that can be refused at once. */
static void add_output(Backward *back, const Kernel *kernel, Tensor *gradient, const Tensor *input)
{
    Context *ctx = back->ctx;
    Block *body = &back->puller.body;
    int before = body->count;
    add_up_shares(ctx, body, gradient, *shares_of(back, input));
    back->operations +=
        block_bulk(ctx, (Block){body->items + before, body->count - before}).operations;
    check_bulk(ctx, (Bulk){back->operations}, kernel->name, kernel->position);
}

static void pull_history(Backward *back, const History *history, Params inputs)
{
    Deriver *deriver = &back->puller.deriver;
    EACH (input, inputs)
        if (is_float_tensor(input))
            map_put(back->ctx, &deriver->active, input->tensor, input->tensor);
    spread_activity(deriver, history->forward);
    refuse_varying_grids(back, history->forward);
    for (int v = history->versions.count - 1; v >= 0; v--) {
        Version version = history->versions.items[v];
        if (version.stmt->kind == STMT_ASSIGN)
            pull_version(back, version);
        else if (version.stmt->kind == STMT_FOR)
            pull_loop(back, version.stmt);
    }
}

Kernel *transform_vjp(Context *ctx, const Kernel *kernel)
{
    require_float_result(ctx, kernel);
    Map initial = {0}, inouts = {0}, taken = signature_names(ctx, kernel, false);
    Params inputs = inputs_of(ctx, kernel, &initial);
    Block body = with_scans_as_loops(ctx, kernel, with_reductions_hoisted(ctx, kernel->body));
    History history =
        history_of(ctx, with_compared_sums_stored(ctx, body, COMPARISONS_ALL), initial);
    Backward back = {ctx, {ctx, {ctx}, history.forward}};
    Kernel *result = duplicate(ctx, kernel, sizeof *kernel);
    result->params = (Params){inputs.items, inputs.count, inputs.count};
    EACH (param, kernel->params) {
        if (!is_float_tensor(param) || param->tensor->role == ROLE_INPUT)
            continue;
        Tensor *seed = add_seed(&back, &history, param->tensor, &taken);
        PUSH(ctx, result->params, (Param){seed});
        if (seed->role == ROLE_INOUT)
            map_put(ctx, &inouts, inputs.items[param - kernel->params.items].tensor, seed);
    }
    pull_history(&back, &history, inputs);
    EACH (input, inputs) {
        if (!is_float_tensor(input))
            continue;
        Tensor *gradient = map_get(&inouts, input->tensor);
        if (!gradient) {
            gradient = gradient_output(ctx, input->tensor, &taken);
            PUSH(ctx, result->params, (Param){gradient});
        }
        add_output(&back, kernel, gradient, input->tensor);
    }
    result->body = block_pruned(ctx, back.puller.body);
    return result;
}
