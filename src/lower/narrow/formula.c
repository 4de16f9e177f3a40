/* A statement's value as one expression, so that bounds reach every part of it. Its variables,
 * calls and short reductions are written out, and unrolled indices become constants. */
#include "lower/narrow/bundle.h"

enum { LARGEST_CALL = 64 };

typedef struct Expander {
    Bundle *bundle;
    const Map *variables;
} Expander;

bool is_uniform(const Bundle *bundle, const Expr *expr)
{
    return !expr_uses(expr, bundle->frame->lane.index) &&
           translate(bundle->frame, bundle->copies[0], (Expr *)expr)->lanes == 1;
}

static Expr *without_proved_checks(Rewriter *rewriter, Expr *expr)
{
    bool is_proved =
        expr->op == OP_LOAD && expr->detail && !load_checks(rewriter->data, expr).count;
    return is_proved ? load_checked(rewriter->ctx, expr, 0) : expr;
}

static Expr *without_reductions(const Frame *frame, Expr *expr);

/* What the frame assumes is in terms of the reduction's index, so it is used while that is there.
 */
static Expr *terms_of(const Frame *frame, Expr *reduction)
{
    Context *ctx = frame->lowering->ctx;
    Frame inner = *frame;
    inner.ranges.capacity = inner.ranges.count;
    PUSH(ctx, inner.ranges, reduction_range(reduction));
    Expr *term = without_reductions(&inner, reduction->args[0]), *total = NULL;
    term = expr_rewrite(ctx, term, without_proved_checks, &inner);
    Op combine = reduction_info[reduction->detail].combine;
    bool may_wrap = term->type == TYPE_I64 && (combine == OP_ADD || combine == OP_MUL);
    for (int64_t at = 0; at < reduction->args[2]->low; at++) {
        Expr *next = expr_substitute(ctx, term, reduction->var, expr_int(ctx, at));
        total = total ? expr_arithmetic(ctx, combine, total, next,
                                        may_wrap ? WRAPS_PERHAPS : WRAPS_NEVER)
                      : next;
    }
    return total;
}

static Expr *without_reductions(const Frame *frame, Expr *expr)
{
    Context *ctx = frame->lowering->ctx;
    Rewriter rewriter = {ctx};
    Exprs reductions = {0};
    expr = simplify(frame, expr);
    outer_reductions(ctx, expr, &(Map){0}, &reductions);
    EACH (reduction, reductions)
        map_put(ctx, &rewriter.done, *reduction, terms_of(frame, *reduction));
    return rewrite(&rewriter, expr);
}

static Expr *expand(Rewriter *rewriter, Expr *expr);

/* Only a short function of integers that has no branch or loop. */
static Expr *expand_call(const Rewriter *outer, Expr *call)
{
    Context *ctx = outer->ctx;
    const Function *function = call->function;
    Rewriter rewriter = {ctx, expand, outer->data};
    if (function->bulk.operations > LARGEST_CALL || type_is_float(call->type))
        return call;
    for (int i = 0; i < call->count; i++) {
        if (type_is_float(call->args[i]->type) || function->params.items[i]->is_mutable)
            return call;
        map_put(ctx, &rewriter.done, expr_var(ctx, function->params.items[i]), call->args[i]);
    }
    Exprs nodes = block_nodes(ctx, function->body);
    EACH (node, nodes)
        if ((*node)->op == OP_LOAD || type_is_float((*node)->type))
            return call;
    EACH (item, function->body) {
        const Stmt *stmt = *item;
        if (stmt->kind == STMT_RETURN)
            return rewrite(&rewriter, stmt->value);
        if (stmt->kind != STMT_LET)
            break;
        map_put(ctx, &rewriter.done, expr_var(ctx, stmt->var),
                expr_named(ctx, stmt->var->name, rewrite(&rewriter, stmt->value)));
    }
    return call;
}

/* Floored division by a power of two is a shift, and its remainder a mask. */
static Expr *without_binary_division(Context *ctx, Expr *expr)
{
    const Expr *divisor = expr->args[1];
    if (divisor->op != OP_CONST || divisor->low <= 0 || (divisor->low & (divisor->low - 1)))
        return expr;
    bool is_remainder = expr->op == OP_MOD || expr->op == OP_REM;
    Value operand = {.integer =
                         is_remainder ? divisor->low - 1 : __builtin_ctzll(divisor->value.bits)};
    return expr_binary(ctx, is_remainder ? OP_AND : OP_SHR, expr->args[0],
                       expr_const(ctx, expr->type, operand));
}

static Expr *expand(Rewriter *rewriter, Expr *expr)
{
    const Expander *expander = rewriter->data;
    Bundle *bundle = expander->bundle;
    Expr *fits = is_as_declared(rewriter->ctx, expr);
    if (fits && exprs_have(bundle->frame->assumed, fits))
        return known_within(bundle, expr, type_lowest(expr->var->declared).integer,
                            type_highest(expr->var->declared).integer);
    if (expr->op == OP_VAR) {
        Expr *value = map_get(expander->variables, expr->var);
        Expr *own = value ? NULL : translate(bundle->frame, bundle->copies[0], expr);
        return value ? value : own->op == OP_CONST ? own : expr;
    }
    if (expr->op == OP_CALL)
        return expand_call(rewriter, expr);
    if (expr->op >= OP_FLOORDIV && expr->op <= OP_REM && expr->reads)
        return without_binary_division(rewriter->ctx, expr);
    return expr;
}

/* Most loads stay as they are, since the frame's facts are about the indices in their subscripts.
 */
static bool stays_as_it_is(Context *ctx, const Map *variables, Expr *load)
{
    Exprs nodes = expr_nodes(ctx, load);
    EACH (node, nodes)
        if ((*node)->op == OP_VAR ? map_get(variables, (*node)->var) != NULL
                                  : (*node)->op == OP_LOAD && *node != load)
            return false;
    return !load->tensor->values;
}

static Expr *whole_formula(Bundle *bundle, const Map *variables, Expr *value)
{
    Context *ctx = bundle->ctx;
    Rewriter rewriter = {ctx, expand, &(Expander){bundle, variables}};
    value = without_reductions(bundle->frame, value);
    Exprs loads = expr_find(ctx, value, OP_LOAD);
    EACH (load, loads)
        if (stays_as_it_is(ctx, variables, *load))
            map_put(ctx, &rewriter.done, *load, *load);
    value = rewrite(&rewriter, value);
    map_clear(ctx, &rewriter.done);
    return regrouped(bundle, value);
}

Block whole_formulas(Bundle *bundle, Block body)
{
    Context *ctx = bundle->ctx;
    Map variables = {0};
    Block stores = {0};
    EACH (item, body) {
        Stmt stmt = **item;
        stmt.value = whole_formula(bundle, &variables, stmt.value);
        if (stmt.kind == STMT_LET) {
            map_put(ctx, &variables, stmt.var, expr_named(ctx, stmt.var->name, stmt.value));
        } else {
            stmt.target = whole_formula(bundle, &variables, stmt.target);
            block_add(ctx, &stores, stmt);
        }
    }
    return stores;
}
