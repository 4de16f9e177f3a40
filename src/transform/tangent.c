/* Forward mode, for kernels and functions alike: beside each value that varies goes its tangent. */
#include "transform/derivative.h"

typedef struct Pusher {
    Context *ctx;
    Deriver *deriver;
    Map tangents; /* of tensors, variables and nodes */
    bool returns_change;
} Pusher;

static Tensor *tangent_tensor(Pusher *pusher, const Tensor *tensor)
{
    Tensor *tangent = map_get(&pusher->tangents, tensor);
    if (!tangent) {
        tangent = companion_of(pusher->ctx, tensor, "dot", &(Map){0});
        if (type_is_narrow(tensor->type))
            tangent->type = tangent->declared = type_info[tensor->type].compute;
        map_put(pusher->ctx, &pusher->tangents, tensor, tangent);
    }
    return tangent;
}

static Expr *tangent_of(Pusher *pusher, Expr *expr);

static Expr *follow_links(Pusher *pusher, Expr *expr)
{
    Context *ctx = pusher->ctx;
    Links links = links_of(pusher->deriver, expr);
    Expr *total = NULL;
    EACH (link, links) {
        Expr *change = tangent_of(pusher, link->operand);
        if (!change)
            continue;
        change = link_scale(ctx, link, change, expr->type);
        Expr *own =
            reduce_over(ctx, REDUCE_SUM, link->ranges, change_where(ctx, link->when, change));
        total = link->guards && total ? expr_select(ctx, link->when, change, total)
                                      : change_sum(ctx, total, own);
    }
    return total;
}

/* NULL if it is zero. */
static Expr *tangent_of(Pusher *pusher, Expr *expr)
{
    if (!varies(pusher->deriver, expr))
        return NULL;
    if (expr->op == OP_VAR)
        return map_get(&pusher->tangents, expr->var);
    if (expr->op == OP_LOAD)
        return same_element(pusher->ctx, expr, tangent_tensor(pusher, expr->tensor));
    Expr **known = map_get(&pusher->tangents, expr);
    if (!known) {
        known = NEW(pusher->ctx, Expr *);
        *known = follow_links(pusher, expr);
        map_put(pusher->ctx, &pusher->tangents, expr, known);
    }
    return *known;
}

static Expr *tangent_or_zero(Pusher *pusher, Expr *expr)
{
    Expr *tangent = tangent_of(pusher, expr);
    return tangent ? tangent : expr_number(pusher->ctx, expr->type, 0);
}

/* The tangent goes first where it needs what the statement overwrites. */
static void push_assignment(Pusher *pusher, const Stmt *stmt, Block *out)
{
    Context *ctx = pusher->ctx;
    Tensor *tensor = stmt->target->tensor;
    Stmt dot = *stmt;
    dot.target = same_element(ctx, stmt->target, tangent_tensor(pusher, tensor));
    dot.value = tangent_or_zero(pusher, stmt->value);
    if (!tensor_is_param(tensor) && !touches(stmt_accesses(ctx, &dot).reads, tensor)) {
        Rewriter reuse = reuse_of_stored(ctx, stmt);
        dot.value = rewrite(&reuse, dot.value);
        map_clear(ctx, &reuse.done);
        block_add(ctx, out, *stmt);
        add_afresh(ctx, out, dot);
    } else {
        add_afresh(ctx, out, dot);
        block_add(ctx, out, *stmt);
    }
}

static void declare_tangent(Pusher *pusher, Var *var, Expr *value, Block *out)
{
    Context *ctx = pusher->ctx;
    Var *dot = var_new(ctx, VAR_LOCAL, format_text(ctx, "%s_dot", var->name), var->type);
    dot->is_mutable = var->is_mutable;
    block_add(ctx, out, (Stmt){STMT_LET, var->position, .var = dot, .value = value});
    map_put(ctx, &pusher->tangents, var, expr_var(ctx, dot));
}

static void push_declaration(Pusher *pusher, const Stmt *stmt, Block *out)
{
    Context *ctx = pusher->ctx;
    block_add(ctx, out, *stmt);
    if (!stmt->var->is_mutable && !tangent_of(pusher, stmt->value))
        return;
    Rewriter reuse = {ctx};
    if (stmt->value->count)
        map_put(ctx, &reuse.done, stmt->value, expr_var(ctx, stmt->var));
    declare_tangent(pusher, stmt->var, rewrite(&reuse, tangent_or_zero(pusher, stmt->value)), out);
}

static bool has_tangent(const Pusher *pusher, const Stmt *stmt)
{
    const void *target = stmt->target ? (void *)stmt->target->tensor : (void *)stmt->var;
    return target && type_is_float(stmt->value->type) && map_get(&pusher->deriver->active, target);
}

/* A weight of 0 hides a value only if that is finite, and its tangent likewise. The library asks
 * `_isfinite(x)` before it relies on one. */
static Expr *test_tangent_too(Rewriter *rewriter, Expr *expr)
{
    bool is_test = expr->op == OP_CALL && function_is_private(expr->function) &&
                   same_text(expr->function->name, "isfinite");
    Expr *tangent = is_test ? tangent_of(rewriter->data, expr->args[0]) : NULL;
    return tangent ? expr_and(rewriter->ctx, expr, expr_rebuild(rewriter->ctx, expr, &tangent))
                   : expr;
}

static void push_block(Pusher *pusher, Block block, Block *out);

static void push_statement(Pusher *pusher, const Stmt *stmt, Block *out)
{
    Stmt copy = *stmt;
    if (stmt->kind == STMT_RETURN) {
        pusher->returns_change |= tangent_of(pusher, stmt->value) != NULL;
        copy.value = tangent_or_zero(pusher, stmt->value);
        block_add(pusher->ctx, out, copy);
    } else if (!has_tangent(pusher, stmt)) {
        if (stmt->value && stmt->value->type == TYPE_BOOL)
            copy.value = expr_rewrite(pusher->ctx, stmt->value, test_tangent_too, pusher);
        copy.body = copy.otherwise = (Block){0};
        push_block(pusher, stmt->body, &copy.body);
        push_block(pusher, stmt->otherwise, &copy.otherwise);
        block_add(pusher->ctx, out, copy);
    } else if (stmt->kind == STMT_SET) {
        copy.var = ((Expr *)map_get(&pusher->tangents, stmt->var))->var;
        copy.value = tangent_or_zero(pusher, stmt->value);
        block_add(pusher->ctx, out, copy);
        block_add(pusher->ctx, out, *stmt);
    } else if (stmt->kind == STMT_LET) {
        push_declaration(pusher, stmt, out);
    } else {
        push_assignment(pusher, stmt, out);
    }
}

static void push_block(Pusher *pusher, Block block, Block *out)
{
    EACH (stmt, block) {
        pusher->deriver->position = (*stmt)->position;
        push_statement(pusher, *stmt, out);
    }
}

Block with_tangents(Deriver *deriver, Block block, Map tangents)
{
    Pusher pusher = {deriver->ctx, deriver, tangents};
    Block out = {0};
    push_block(&pusher, block, &out);
    return out;
}

static Function *derive_function(Context *ctx, const Function *function, Var *by)
{
    Deriver deriver = {ctx};
    map_put(ctx, &deriver.active, by, by);
    spread_activity(&deriver, function->body);

    Pusher pusher = {ctx, &deriver};
    Block body = {0};
    EACH (param, function->params) {
        Expr *seed = expr_number(ctx, (*param)->type, *param == by);
        if ((*param)->is_mutable)
            declare_tangent(&pusher, *param, seed, &body);
        else if (*param == by)
            map_put(ctx, &pusher.tangents, by, seed);
    }
    push_block(&pusher, function->body, &body);
    if (!pusher.returns_change)
        return NULL;

    Function *derived = duplicate(ctx, function, sizeof *function);
    derived->part = function->part ? format_text(ctx, "%s_by_%s", function->part, by->name)
                                   : format_text(ctx, "by_%s", by->name);
    derived->body = block_pruned(ctx, body);
    derived->bulk = block_bulk(ctx, derived->body);
    derived->cheaper = NULL;
    derived->origin = NULL;
    derived->partials = NULL;
    check_bulk(ctx, derived->bulk, format_text(ctx, "%s_%s", derived->name, derived->part),
               function->position);
    map_clear(ctx, &deriver.active);
    map_clear(ctx, &deriver.varying);
    map_clear(ctx, &deriver.links);
    map_clear(ctx, &pusher.tangents);
    return derived;
}

Function *function_partial(Context *ctx, Function *function, int param)
{
    if (!function->partials) {
        /* The function stands in for those that have not been asked for. */
        function->partials = NEW_ARRAY(ctx, Function *, function->params.count);
        for (int i = 0; i < function->params.count; i++)
            function->partials[i] = function;
    }
    if (function->partials[param] == function)
        function->partials[param] = derive_function(ctx, function, function->params.items[param]);
    return function->partials[param];
}
