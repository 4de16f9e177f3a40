/* The partial derivatives of one node: of primitives here, and of calls by their rules or through
 * their bodies. Kinks and ties go as in PyTorch. */
#include <math.h>

#include "transform/derivative.h"

/* A longer body stays a function, since source has no way to share a node within a statement. */
enum { LONGEST_EXPANDED_BODY = 6 };

/* Past these, expanding a call or adding one more term on top would make too deep an expression. */
enum { DEEPEST_EXPANSION = 1500, DEEPEST_PLAIN_SUM = 256 };

static bool any_operand_varies(Deriver *deriver, const Expr *expr)
{
    for (int i = 0; i < expr->count; i++)
        if (varies(deriver, expr->args[i]))
            return true;
    return false;
}

static bool node_varies(Deriver *deriver, const Expr *expr)
{
    if (expr->type == TYPE_BOOL || (expr->op >= OP_FLOOR && expr->op <= OP_ROUND))
        return false;
    switch (expr->op) {
    case OP_VAR:
        return map_get(&deriver->active, expr->var) != NULL;
    case OP_LOAD:
        return map_get(&deriver->active, expr->tensor) != NULL;
    case OP_REDUCE:
        return expr->detail < REDUCE_ARGMAX && varies(deriver, expr->args[0]);
    case OP_CALL: /* the library's integers are exponents and the like, never a float's bits */
        return (type_is_float(expr->type) || !expr->function->is_library) &&
               any_operand_varies(deriver, expr);
    case OP_CONVERT:
        return type_is_float(expr->type) == type_is_float(expr->args[0]->type) &&
               varies(deriver, expr->args[0]);
    default:
        return any_operand_varies(deriver, expr);
    }
}

bool varies(Deriver *deriver, Expr *expr)
{
    void *known = map_get(&deriver->varying, expr);
    if (!known) {
        known = node_varies(deriver, expr) ? (void *)expr : (void *)deriver;
        map_put(deriver->ctx, &deriver->varying, expr, known);
    }
    return known == expr;
}

static void activate_targets(Deriver *deriver, Block block)
{
    EACH (item, block) {
        const Stmt *stmt = *item;
        void *target = stmt->target ? (void *)stmt->target->tensor : (void *)stmt->var;
        if (target && varies(deriver, stmt->value))
            map_put(deriver->ctx, &deriver->active, target, target);
        activate_targets(deriver, stmt->body);
        activate_targets(deriver, stmt->otherwise);
    }
}

void spread_activity(Deriver *deriver, Block block)
{
    for (int known = -1; known != deriver->active.count;) {
        known = deriver->active.count;
        deriver->varying = (Map){0};
        activate_targets(deriver, block);
    }
}

static bool is_number(const Expr *expr, double number)
{
    return expr->op == OP_CONST && expr->value.real == number;
}

Expr *link_scale(Context *ctx, const Link *link, Expr *change, Type type)
{
    if (link->factor)
        change = chain_product(ctx, link->scaling, expr_convert(ctx, link->factor->type, change),
                               link->factor);
    return expr_convert(ctx, type, change);
}

/* Adds to the right half of a sum for as long as that is the shallower. */
static Expr *balanced_sum(Context *ctx, Expr *a, Expr *b)
{
    bool has_room =
        a->op == OP_ADD && a->args[1]->depth < a->args[0]->depth && b->depth < a->args[0]->depth;
    return has_room ? expr_add(ctx, a->args[0], balanced_sum(ctx, a->args[1], b))
                    : expr_add(ctx, a, b);
}

Expr *change_sum(Context *ctx, Expr *a, Expr *b)
{
    if (!a || !b)
        return a ? a : b;
    if (a == b)
        return expr_mul(ctx, expr_number(ctx, a->type, 2), a);
    if (a->depth > DEEPEST_PLAIN_SUM)
        return balanced_sum(ctx, a, b);
    return b->op == OP_NEG ? expr_sub(ctx, a, b->args[0]) : expr_add(ctx, a, b);
}

Expr *change_where(Context *ctx, Expr *condition, Expr *change)
{
    if (!condition || !change)
        return change;
    return expr_select(ctx, condition, change, expr_number(ctx, change->type, 0));
}

/* One node, and the links found for it so far. */
typedef struct Linker {
    Context *ctx;
    Deriver *deriver;
    Expr *node;
    Links links;
} Linker;

static void add_link(Linker *linker, Link link)
{
    if (varies(linker->deriver, link.operand))
        PUSH(linker->ctx, linker->links, link);
}

static Expr *number(const Linker *linker, double value)
{
    return expr_number(linker->ctx, linker->node->type, value);
}

static Position blame(const Linker *linker)
{
    return linker->node->position.source ? linker->node->position : linker->deriver->position;
}

static void link_same(Linker *linker, Expr **args)
{
    for (int i = 0; i < linker->node->count; i++)
        add_link(linker, (Link){args[i]});
}

static void link_negation(Linker *linker, Expr **args)
{
    add_link(linker, (Link){args[0], number(linker, -1)});
}

static void link_difference(Linker *linker, Expr **args)
{
    add_link(linker, (Link){args[0]});
    link_negation(linker, args + 1);
}

static void link_product(Linker *linker, Expr **args)
{
    add_link(linker, (Link){args[0], args[1]});
    add_link(linker, (Link){args[1], args[0]});
    if (linker->node->count == 3)
        add_link(linker, (Link){args[2]});
}

static void link_quotient(Linker *linker, Expr **args)
{
    Expr *slope = expr_binary(linker->ctx, OP_DIV, linker->node, args[1]);
    add_link(linker, (Link){args[0], args[1], .scaling = SCALING_OVER});
    add_link(linker, (Link){args[1], expr_unary(linker->ctx, OP_NEG, slope)});
}

static void link_root(Linker *linker, Expr **args)
{
    Expr *twice = expr_mul(linker->ctx, number(linker, 2), linker->node);
    add_link(linker, (Link){args[0], twice, .scaling = SCALING_OVER});
}

static void link_magnitude(Linker *linker, Expr **args)
{
    Context *ctx = linker->ctx;
    Expr *zero = number(linker, 0);
    Expr *sign = expr_select(ctx, expr_less(ctx, args[0], zero), number(linker, -1), zero);
    sign = expr_select(ctx, expr_less(ctx, zero, args[0]), number(linker, 1), sign);
    add_link(linker, (Link){args[0], sign});
}

static Expr *beats(const Linker *linker, Expr *a, Expr *b)
{
    bool wants_least = linker->node->op == OP_MIN || linker->node->op == OP_LESSER;
    return wants_least ? expr_less(linker->ctx, a, b) : expr_less(linker->ctx, b, a);
}

/* A tie gives half to each. */
static void link_extreme(Linker *linker, Expr **args)
{
    Context *ctx = linker->ctx;
    Expr *tie = expr_binary(ctx, OP_EQ, args[0], args[1]);
    Expr *part = expr_select(ctx, tie, number(linker, 0.5), number(linker, 1));
    for (int i = 0; i < 2; i++)
        add_link(linker, (Link){args[i], part, expr_not(ctx, beats(linker, args[1 - i], args[i]))});
}

static void link_choice(Linker *linker, Expr **args)
{
    bool is_select = linker->node->op == OP_SELECT;
    Expr *condition = is_select ? args[0] : beats(linker, args[0], args[1]);
    Expr *otherwise = expr_not(linker->ctx, condition);
    add_link(linker, (Link){args[is_select], .when = condition, .guards = true});
    add_link(linker, (Link){args[is_select + 1], .when = otherwise, .guards = true});
}

static void refuse_bits(Linker *linker, Expr **args)
{
    (void)args;
    fail_with_note(linker->ctx, blame(linker),
                   "put it in a function f, and give that a rule: fn f_derivative(...)",
                   "cannot differentiate 'bitcast'");
}

/* Rounding to a narrow type passes a change on as it is. */
static void link_decoding(Linker *linker, Expr **args)
{
    if (!expr_is_narrowing(linker->node))
        refuse_bits(linker, args);
    add_link(linker, (Link){args[0]->args[0]});
}

static void link_reduction(Linker *linker, Expr **args)
{
    (void)args;
    add_link(linker, reduction_link(linker->ctx, linker->node));
}

/* A product of the chain rule, for a higher derivative. Where its change is zero, its factor still
 * contributes nothing. */
static void link_chain(Linker *linker, Expr **args)
{
    Context *ctx = linker->ctx;
    Scaling scaling = scaling_of(linker->node);
    Expr *by_factor = args[0];
    if (scaling == SCALING_OVER)
        by_factor = expr_unary(ctx, OP_NEG, chain_product(ctx, scaling, linker->node, args[1]));
    add_link(linker, (Link){args[0], args[1], .scaling = scaling});
    add_link(linker, (Link){args[1], by_factor, .scaling = SCALING_JOINT});
}

/* A partial derivative that is chosen to be 0 stops even an infinite change. */
static void link_partial(Linker *linker, Expr *operand, Expr *partial)
{
    Link link = {operand, partial};
    if (partial->op == OP_SELECT && is_number(partial->args[2], 0))
        link = (Link){operand, partial->args[1], partial->args[0]};
    else if (partial->op == OP_SELECT && is_number(partial->args[1], 0))
        link = (Link){operand, partial->args[2], expr_not(linker->ctx, partial->args[0])};
    if (!is_number(partial, 0))
        add_link(linker, link);
}

/* Written out where possible, so that it shares what it can with the forward values. */
static Expr *apply_rule(const Linker *linker, Function *rule, int param)
{
    Context *ctx = linker->ctx;
    const Expr *call = linker->node;
    Expr **args = NEW_ARRAY(ctx, Expr *, call->count);
    for (int i = 0; i < call->count; i++)
        args[i] = expr_convert(ctx, rule->params.items[i]->type, call->args[i]);
    Expr *partial =
        rule->body.count <= LONGEST_EXPANDED_BODY ? function_expand(ctx, rule, args) : NULL;
    partial = expr_convert(ctx, call->type, partial ? partial : expr_call(ctx, rule, args));
    if (partial->op == OP_CONST && isnan(partial->value.real))
        fail(ctx, blame(linker), "cannot differentiate '%s' with respect to '%s'",
             call->function->name, call->function->params.items[param]->name);
    return partial;
}

/* A bound on the depth of `expr` with the user's functions expanded. */
static int reach_of(Deriver *deriver, const Expr *expr)
{
    int *reach = map_get(&deriver->reaches, expr);
    if (reach)
        return *reach;
    reach = NEW(deriver->ctx, int);
    for (int i = 0; i < expr->count && *reach <= DEEPEST_EXPANSION; i++) {
        int below = reach_of(deriver, expr->args[i]);
        *reach = below > *reach ? below : *reach;
    }
    if (*reach <= DEEPEST_EXPANSION)
        *reach +=
            expr->function && !expr->function->is_library ? expr->function->bulk.operations : 1;
    map_put(deriver->ctx, &deriver->reaches, expr, reach);
    return *reach;
}

/* A constant needs no call. */
static Expr *call_partial(Context *ctx, Function *partial, Expr **args)
{
    const Stmt *first = partial->body.items[0];
    bool is_constant = first->kind == STMT_RETURN && first->value->op == OP_CONST;
    return is_constant ? first->value : expr_call(ctx, partial, args);
}

static void link_call(Linker *linker, Expr **args)
{
    Context *ctx = linker->ctx;
    Function *function = linker->node->function;
    Functions rule = function_rule(ctx, function);
    bool is_short =
        !rule.count && function->body.count <= LONGEST_EXPANDED_BODY &&
        (function->is_library || reach_of(linker->deriver, linker->node) <= DEEPEST_EXPANSION);
    Expr *expanded = is_short ? function_expand(ctx, function, args) : NULL;
    if (expanded) {
        add_link(linker, (Link){expanded});
        return;
    }
    for (int i = 0; i < linker->node->count; i++) {
        if (!type_is_float(args[i]->type) || !varies(linker->deriver, args[i]))
            continue;
        Function *derived = rule.count ? NULL : function_partial(ctx, function, i);
        if (rule.count)
            link_partial(linker, args[i], apply_rule(linker, rule.items[i], i));
        else if (derived)
            link_partial(linker, args[i], call_partial(ctx, derived, args));
    }
}

Links links_of(Deriver *deriver, Expr *expr)
{
    static void (*const linkers[OP_COUNT])(Linker *, Expr **) = {
        [OP_CALL] = link_call,        [OP_ADD] = link_same,       [OP_SUB] = link_difference,
        [OP_MUL] = link_product,      [OP_NEG] = link_negation,   [OP_ABS] = link_magnitude,
        [OP_MIN] = link_extreme,      [OP_MAX] = link_extreme,    [OP_LESSER] = link_choice,
        [OP_GREATER] = link_choice,   [OP_DIV] = link_quotient,   [OP_SQRT] = link_root,
        [OP_FMA] = link_product,      [OP_MAD] = link_product,    [OP_SELECT] = link_choice,
        [OP_CONVERT] = link_same,     [OP_BITCAST] = refuse_bits, [OP_DECODE] = link_decoding,
        [OP_REDUCE] = link_reduction, [OP_NAMED] = link_same,
    };
    Links *links = map_get(&deriver->links, expr);
    if (!links) {
        Linker linker = {deriver->ctx, deriver, expr};
        void (*link)(Linker *, Expr **) =
            scaling_of(expr) == SCALING_COUNT ? linkers[expr->op] : link_chain;
        if (link && varies(deriver, expr))
            link(&linker, expr->args);
        links = duplicate(deriver->ctx, &linker.links, sizeof linker.links);
        map_put(deriver->ctx, &deriver->links, expr, links);
    }
    return *links;
}
