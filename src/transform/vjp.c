/* vjp: reverse mode. The statements are taken from last to first. Each adds up the gradient of what
 * it wrote, and hands a share of that to every element that it read. */
#include "transform/derivative.h"

typedef struct Puller {
    Context *ctx;
    Deriver deriver;
    Block body;
    Map shares;     /* of each input and version */
    Map seeds;      /* an output's last version -> its `_grad` parameter */
    int operations; /* of the statements that write outputs */
    Rewriter reuse; /* for the statement in hand */
} Puller;

/* The gradient of a node. Where `guard` fails, the node is in an untaken branch and `value` may be
 * anything; it is replaced by zero only at a load, after every factor has been applied. */
typedef struct Adjoint {
    Expr *value, *guard;
} Adjoint;

static Shares *shares_of(Puller *puller, const Tensor *tensor)
{
    if (!map_get(&puller->shares, tensor))
        map_put(puller->ctx, &puller->shares, tensor, NEW(puller->ctx, Shares));
    return map_get(&puller->shares, tensor);
}

static void add_share(Puller *puller, Share share)
{
    if (share.guard && expr_is_int(share.guard, true))
        share.guard = NULL;
    Shares *shares = shares_of(puller, share.element->tensor);
    PUSH(puller->ctx, *shares, share);
}

static Expr *both(Context *ctx, Expr *a, Expr *b)
{
    return a && b ? expr_and(ctx, a, b) : a ? a : b;
}

static Adjoint adjoint_sum(Context *ctx, Adjoint a, Adjoint b)
{
    if (a.guard == b.guard)
        return (Adjoint){change_sum(ctx, a.value, b.value), a.guard};
    if (a.guard && b.guard && a.guard == expr_not(ctx, b.guard))
        return (Adjoint){expr_select(ctx, a.guard, a.value, b.value)};
    return (Adjoint){
        change_sum(ctx, change_where(ctx, a.guard, a.value), change_where(ctx, b.guard, b.value)),
        a.guard && b.guard ? expr_binary(ctx, OP_OR, a.guard, b.guard) : NULL};
}

static Adjoint along_link(Context *ctx, const Link *link, Adjoint adjoint)
{
    Expr *value = link_scale(ctx, link, adjoint.value, link->operand->type);
    if (link->guards)
        return (Adjoint){value, both(ctx, adjoint.guard, link->when)};
    return (Adjoint){change_where(ctx, link->when, value), adjoint.guard};
}

/* Lists the nodes that links reach, operands first, without entering reductions. */
static void order_nodes(Puller *puller, Expr *node, Map *adjoints, Exprs *order)
{
    if (map_get(adjoints, node))
        return;
    map_put(puller->ctx, adjoints, node, NEW(puller->ctx, Adjoint));
    Links links = node->op == OP_REDUCE ? (Links){0} : links_of(&puller->deriver, node);
    EACH (link, links)
        order_nodes(puller, link->operand, adjoints, order);
    PUSH(puller->ctx, *order, node);
}

static void pull_expression(Puller *puller, Ranges ranges, Expr *root, Adjoint seed);

static void pull_reduction(Puller *puller, Ranges ranges, Expr *reduction, Adjoint adjoint)
{
    Links links = links_of(&puller->deriver, reduction);
    ranges.capacity = ranges.count;
    EACH (link, links) {
        EACH (range, link->ranges)
            PUSH(puller->ctx, ranges, *range);
        pull_expression(puller, ranges, link->operand, along_link(puller->ctx, link, adjoint));
    }
}

static void pull_expression(Puller *puller, Ranges ranges, Expr *root, Adjoint seed)
{
    Context *ctx = puller->ctx;
    Map adjoints = {0};
    Exprs order = {0};
    order_nodes(puller, root, &adjoints, &order);
    *(Adjoint *)map_get(&adjoints, root) = seed;
    for (int i = order.count - 1; i >= 0; i--) {
        Expr *node = order.items[i];
        Adjoint own = *(Adjoint *)map_get(&adjoints, node);
        if (node->op == OP_REDUCE) {
            pull_reduction(puller, ranges, node, own);
            continue;
        }
        if (node->op == OP_LOAD)
            add_share(puller, (Share){ranges, node, rewrite(&puller->reuse, own.value),
                                      own.guard ? rewrite(&puller->reuse, own.guard) : NULL});
        Links links = links_of(&puller->deriver, node);
        EACH (link, links) {
            Adjoint *theirs = map_get(&adjoints, link->operand);
            Adjoint more = along_link(ctx, link, own);
            *theirs = theirs->value ? adjoint_sum(ctx, *theirs, more) : more;
        }
    }
    map_clear(ctx, &adjoints);
}

static Tensor *temporary_like(Context *ctx, Tensor *tensor, const char *suffix, Type type)
{
    const char *name = format_text(ctx, "%s_%s", tensor->name, suffix);
    return tensor_new(ctx, name, ROLE_TEMPORARY, type, tensor->rank, tensor->dims);
}

/* The gradient of a whole version, or NULL if it is zero. An element that nothing reads gets zero,
 * which the chain rule passes on as zero whatever the element held. */
static Tensor *settle_gradient(Puller *puller, Tensor *version)
{
    Context *ctx = puller->ctx;
    Tensor *seed = map_get(&puller->seeds, version);
    Shares *shares = shares_of(puller, version);
    if (shares->count == 0)
        return seed;
    if (seed) {
        Stmt all = zero_fill(ctx, version);
        add_share(puller, (Share){all.ranges, all.target, same_element(ctx, all.target, seed)});
    }
    Tensor *gradient = temporary_like(ctx, version, "grad", type_info[version->type].compute);
    add_up_shares(ctx, &puller->body, gradient, *shares);
    return gradient;
}

/* Whether a write is the one that lasts, found by doing it again with its indices as the values. */
static Expr *write_lasts(Puller *puller, Stmt *stmt)
{
    Context *ctx = puller->ctx;
    Expr *lasts = in_range(ctx, stmt->target);
    EACH (range, stmt->ranges) {
        if (stmt->mode != STORE_SET || determines(ctx, stmt, range->index))
            continue;
        Tensor *writers = temporary_like(ctx, stmt->target->tensor, "writer", TYPE_I64);
        Stmt mark = *stmt;
        mark.target = same_element(ctx, stmt->target, writers);
        mark.value = expr_var(ctx, range->index);
        block_add(ctx, &puller->body, zero_fill(ctx, writers));
        add_afresh(ctx, &puller->body, mark);
        lasts = expr_and(ctx, lasts, expr_binary(ctx, OP_EQ, mark.target, mark.value));
    }
    return expr_is_int(lasts, true) ? NULL : lasts;
}

/* Whether the assignment leaves this element of the version before it alone. */
static Expr *is_left_alone(Puller *puller, const Stmt *stmt, const Expr *element)
{
    Context *ctx = puller->ctx;
    Share write = {stmt->ranges, stmt->target, expr_number(ctx, TYPE_F32, 1)};
    Tensor *writes = temporary_like(ctx, element->tensor, "writes", TYPE_F32);
    add_up_shares(ctx, &puller->body, writes, (Shares){&write, 1, 1});
    return expr_not(ctx, expr_convert(ctx, TYPE_BOOL, same_element(ctx, element, writes)));
}

/* The elements that an assignment leaves alone, or adds to, pass their gradient back. */
static void pull_earlier_version(Puller *puller, Version version, Tensor *gradient)
{
    Stmt all = zero_fill(puller->ctx, version.before);
    Share share = {all.ranges, all.target, same_element(puller->ctx, all.target, gradient)};
    if (version.stmt->mode == STORE_SET)
        share.guard = is_left_alone(puller, version.stmt, all.target);
    add_share(puller, share);
}

static void pull_version(Puller *puller, Version version)
{
    Stmt *stmt = version.stmt;
    Tensor *gradient = settle_gradient(puller, stmt->target->tensor);
    if (!gradient)
        return;
    map_clear(puller->ctx, &puller->reuse.done);
    puller->reuse = reuse_of_stored(puller->ctx, stmt);
    puller->deriver.position = stmt->position;
    if (version.before && map_get(&puller->deriver.active, version.before))
        pull_earlier_version(puller, version, gradient);
    if (varies(&puller->deriver, stmt->value)) {
        Adjoint seed = {same_element(puller->ctx, stmt->target, gradient),
                        write_lasts(puller, stmt)};
        pull_expression(puller, stmt->ranges, stmt->value, seed);
    }
}

static bool is_float_tensor(const Param *param, Role role)
{
    return param->tensor && param->tensor->role == role && type_is_float(param->tensor->type);
}

static void refuse_unsuitable(Context *ctx, const Kernel *kernel)
{
    bool has_float_input = false;
    EACH (param, kernel->params) {
        has_float_input |= is_float_tensor(param, ROLE_INPUT);
        if (param->tensor && param->tensor->role == ROLE_INOUT)
            fail_with_note(ctx, param->tensor->position, "make it an input and an output",
                           "vjp cannot take a kernel with the inout tensor '%s'",
                           param->tensor->name);
    }
    EACH (stmt, kernel->body)
        if ((*stmt)->kind != STMT_ASSIGN && (*stmt)->kind != STMT_ASSERT)
            fail_with_note(ctx, (*stmt)->position, "write it over whole tensors, or use jvp",
                           "vjp cannot take a block kernel");
    require_float_result(ctx, kernel);
    if (!has_float_input)
        fail(ctx, kernel->position, "vjp needs a float tensor among the inputs");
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
static void add_output(Puller *puller, const Kernel *kernel, Tensor *gradient, const Tensor *input)
{
    Context *ctx = puller->ctx;
    int before = puller->body.count;
    add_up_shares(ctx, &puller->body, gradient, *shares_of(puller, input));
    Block added = {puller->body.items + before, puller->body.count - before};
    puller->operations += block_bulk(ctx, added).operations;
    check_bulk(ctx, (Bulk){puller->operations}, kernel->name, kernel->position);
}

Kernel *transform_vjp(Context *ctx, const Kernel *kernel)
{
    refuse_unsuitable(ctx, kernel);
    Block body = hoist_reductions(ctx, kernel->body, ROLE_TEMPORARY);
    History history = history_of(ctx, with_compared_sums_stored(ctx, body, COMPARISONS_ALL));
    Puller puller = {ctx, {ctx}, history.forward};
    Kernel *result = duplicate(ctx, kernel, sizeof *kernel);
    Map taken = signature_names(ctx, kernel, false);
    result->params = (Params){0};
    EACH (param, kernel->params) {
        if (is_float_tensor(param, ROLE_INPUT))
            map_put(ctx, &puller.deriver.active, param->tensor, param->tensor);
        if (!param->tensor || param->tensor->role == ROLE_INPUT) {
            PUSH(ctx, result->params, *param);
        } else if (is_float_tensor(param, ROLE_OUTPUT)) {
            Tensor *seed = companion_of(ctx, param->tensor, "grad", &taken);
            Tensor *last = map_get(&history.latest, param->tensor);
            seed->role = ROLE_INPUT;
            PUSH(ctx, result->params, (Param){seed});
            map_put(ctx, &puller.seeds, last ? last : param->tensor, seed);
        }
    }
    spread_activity(&puller.deriver, history.forward);
    for (int v = history.versions.count - 1; v >= 0; v--)
        pull_version(&puller, history.versions.items[v]);
    EACH (param, kernel->params) {
        if (!is_float_tensor(param, ROLE_INPUT))
            continue;
        Tensor *gradient = gradient_output(ctx, param->tensor, &taken);
        PUSH(ctx, result->params, (Param){gradient});
        add_output(&puller, kernel, gradient, param->tensor);
    }
    result->body = block_pruned(ctx, puller.body);
    return result;
}
