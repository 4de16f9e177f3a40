/* Follows a NaN back through an expression, to the operand that held it or the operation that made
 * it. The interpreter's own steps keep no terms of a reduction, so these are worked out again. */
#include "interp/trace.h"

#include <math.h>

#include "base/text.h"
#include "interp/steps.h"

static Trace *add_trace(Interp *interp, Scope *scope, const Expr *expr, Map *known)
{
    while (expr->op == OP_NAMED)
        expr = expr->args[0];
    Trace *trace = map_get(known, expr);
    if (trace)
        return trace;
    trace = NEW(interp->ctx, Trace);
    *trace = (Trace){expr, scope, scope_add(interp, scope, expr),
                     NEW_ARRAY(interp->ctx, Trace *, expr->count)};
    for (int i = 0; i < expr->count; i++)
        trace->operands[i] =
            expr->op == OP_REDUCE && i == 0
                ? trace_new(interp, scope_new(interp, scope, expr->var), expr->args[0])
                : add_trace(interp, scope, expr->args[i], known);
    map_put(interp->ctx, known, expr, trace);
    return trace;
}

Trace *trace_new(Interp *interp, Scope *scope, const Expr *expr)
{
    return add_trace(interp, scope, expr, &(Map){0});
}

/* An integer may be the bits of a NaN, as it is while a float is narrowed. */
static bool may_carry_nan(const Trace *trace)
{
    Type type = trace->expr->type;
    return type_is_float(type) ? isnan(trace->value->value.real) : type != TYPE_BOOL;
}

static bool holds_nan(const Trace *trace)
{
    const Expr *expr = trace->expr;
    if (type_is_float(expr->type))
        return isnan(trace->value->value.real);
    return expr->op == OP_LOAD && type_is_float(expr->tensor->type) &&
           isnan(value_decode(trace->value->value.bits, expr->tensor->type).real);
}

typedef const Trace *Search(Interp *interp, Trace *trace);

static const Trace *search_term(Interp *interp, Trace *term, int64_t index, Search *search)
{
    *term->scope->slot = estimate_exact((Value){.integer = index});
    scope_run(interp, term->scope);
    return search(interp, term);
}

/* An inherited NaN is likely to be at the same term as last time, as it is all along a scan. */
static const Trace *search_terms(Interp *interp, const Trace *reduction, Search *search)
{
    Trace *term = reduction->operands[0];
    int64_t start = reduction->operands[1]->value->value.integer;
    int64_t end = reduction->operands[2]->value->value.integer;
    int64_t last = term->scope->slot->value.integer;
    const Trace *found = search == trace_inherited && start <= last && last < end
                             ? search_term(interp, term, last, search)
                             : NULL;
    for (int64_t i = start; i < end && !found; i++)
        found = search_term(interp, term, i, search);
    return found;
}

static const Trace *search_operands(Interp *interp, const Trace *trace, Search *search)
{
    Op op = trace->expr->op;
    if (op == OP_REDUCE)
        return search_terms(interp, trace, search);
    if (op == OP_SELECT)
        return search(interp, trace->operands[trace->operands[0]->value->value.bits ? 1 : 2]);
    const Trace *found = NULL;
    for (int i = 0; op != OP_LOAD && i < trace->expr->count && !found; i++)
        found = search(interp, trace->operands[i]);
    return found;
}

const Trace *trace_inherited(Interp *interp, Trace *trace)
{
    const Expr *expr = trace->expr;
    if (!may_carry_nan(trace) || trace->visit == trace->scope->runs)
        return NULL;
    /* A table is part of the source, as a literal is. */
    if (expr->op == OP_VAR || (expr->op == OP_LOAD && !expr->tensor->values))
        return holds_nan(trace) ? trace : NULL;
    const Trace *found = search_operands(interp, trace, trace_inherited);
    trace->visit = found ? 0 : trace->scope->runs;
    return found;
}

const Trace *trace_made(Interp *interp, Trace *trace)
{
    if (!holds_nan(trace))
        return NULL;
    const Trace *found = expr_is_narrowing(trace->expr)
                             ? trace_made(interp, trace->operands[0]->operands[0])
                             : search_operands(interp, trace, trace_made);
    return found ? found : trace;
}

static const char *value_of(Context *ctx, const Trace *trace)
{
    return value_text(ctx, trace->value->value, trace->expr->type);
}

const char *trace_text(Context *ctx, const Trace *trace)
{
    static const char *const symbols[OP_COUNT] = {
        [OP_ADD] = "+", [OP_SUB] = "-", [OP_MUL] = "*", [OP_DIV] = "/"};
    const Expr *expr = trace->expr;
    if (expr->op == OP_CONST)
        return "a constant";
    if (expr->op == OP_LOAD)
        return format_text(ctx, "the table %s", expr->tensor->name);
    if (expr->op == OP_REDUCE)
        return expr->detail == REDUCE_SUM ? "a sum of inf and -inf" : "a product of zero and inf";
    if (expr_is_narrowing(expr))
        return format_text(ctx, "%s(%s)", type_name(expr->stored),
                           value_of(ctx, trace->operands[0]->operands[0]));
    Names operands = {0};
    for (int i = 0; i < expr->count; i++)
        PUSH(ctx, operands, value_of(ctx, trace->operands[i]));
    if (symbols[expr->op])
        return join_names(ctx, operands, format_text(ctx, " %s ", symbols[expr->op]));
    return format_text(ctx, "%s(%s)",
                       expr->op == OP_CALL ? expr->function->name : op_info[expr->op].name,
                       join_names(ctx, operands, ", "));
}
