/* Expressions as flat lists of steps, each in the outermost loop that has its indices. */
#include "interp/steps.h"

#include "interp/doubt.h"
#include "interp/fold.h"
#include "interp/known.h"
#include "interp/layer.h"
#include "interp/scope.h"
#include "tensor/parts.h"

typedef struct Call {
    Interp *interp;
    KnownCall known;
    const Actions *routine;
    Estimate **params;
} Call;

static Value given_value(const Interp *interp, const Var *var)
{
    if (var->kind == VAR_TUNE)
        return (Value){.integer = config_get(interp->config, var->name, var->choices.items[0])};
    /* The arguments are those of the compiler's kernel, whose variables have the same names. */
    const Arguments *arguments = interp->arguments;
    for (int i = 0; var->kind == VAR_SIZE && i < arguments->kernel->sizes.count; i++)
        if (same_text(arguments->kernel->sizes.items[i]->name, var->name))
            return (Value){.integer = arguments->sizes[i]};
    EACH_ARGUMENT (argument, arguments)
        if (var->kind == VAR_SCALAR && argument->scalar &&
            same_text(argument->scalar->name, var->name))
            return argument->value;
    return (Value){0};
}

Estimate *variable_slot(Interp *interp, const Var *var)
{
    Estimate *slot = map_get(&interp->slots, var);
    if (!slot) {
        Estimate given = estimate_exact(given_value(interp, var));
        slot = NEW(interp->ctx, Estimate);
        *slot = estimate_flushed(&given, var->type, interp->leeway);
        map_put(interp->ctx, &interp->slots, var, slot);
    }
    return slot;
}

static Estimate run_primitive(Interp *interp, const Step *step)
{
    return estimate_primitive(step->expr, step->operands, interp->leeway);
}

static Estimate run_narrow(Interp *interp, const Step *step)
{
    Estimate narrowed = estimate_narrow(step->operands[0], step->expr->stored);
    return estimate_flushed(&narrowed, step->expr->type, interp->leeway);
}

static Estimate run_load(Interp *interp, const Step *step)
{
    Estimate element = layer_load(interp, step->layer, step->operands, step->expr->stored);
    return interp->leeway.flushes ? estimate_flushed(&element, step->expr->type, interp->leeway)
                                  : element;
}

static Estimate run_fold(Interp *interp, const Step *step)
{
    return fold_run(interp, step->fold);
}

static Estimate run_one_path(Interp *interp, const void *data)
{
    const Step *step = data;
    for (int i = 0; i < step->expr->count; i++)
        *step->call->params[i] = *step->operands[i];
    return interp->routine_run(interp, step->call->routine);
}

static Estimate run_call(Interp *interp, const Step *step)
{
    return over_paths(interp, run_one_path, step, step->expr->type);
}

static Value run_body_untracked(void *data, const Value *arguments)
{
    Call *call = data;
    const Function *function = call->known.function;
    Leeway leeway = call->interp->leeway;
    call->interp->leeway = (Leeway){0};
    for (int i = 0; i < function->params.count; i++)
        *call->params[i] = estimate_exact(arguments[i]);
    Value result = call->interp->routine_run(call->interp, call->routine).value;
    call->interp->leeway = leeway;
    return result;
}

static Estimate run_known(Interp *interp, const Step *step)
{
    return known_estimate(&step->call->known, step->operands, interp->leeway);
}

static Call *call_new(Interp *interp, const Function *function)
{
    Call *call = NEW(interp->ctx, Call);
    *call = (Call){interp,
                   {known_function(function), function, run_body_untracked, call},
                   interp->routine_of(interp, function),
                   NEW_ARRAY(interp->ctx, Estimate *, function->params.count)};
    for (int i = 0; i < function->params.count; i++)
        call->params[i] = variable_slot(interp, function->params.items[i]);
    return call;
}

static const Estimate **add_operands(Interp *interp, Scope *scope, const Expr *expr)
{
    const Estimate **operands = NEW_ARRAY(interp->ctx, const Estimate *, expr->count);
    for (int i = 0; i < expr->count; i++)
        operands[i] = scope_add(interp, scope, expr->args[i]);
    return operands;
}

static Fold *plain_fold(Interp *interp, Scope *outer, const Expr *expr)
{
    Fold *fold = NEW(interp->ctx, Fold);
    *fold =
        (Fold){expr, scope_new(interp, outer, expr->var), scope_add(interp, outer, expr->args[1]),
               scope_add(interp, outer, expr->args[2])};
    const Expr *body = expr->args[0]->op == OP_NAMED ? expr->args[0]->args[0] : expr->args[0];
    if (is_float_sum(expr) && is_float_sum(body)) {
        fold->inner = plain_fold(interp, fold->scope, body);
    } else if (is_float_sum(expr) && body->op == OP_MUL) {
        fold->term = scope_add(interp, fold->scope, body->args[0]);
        fold->factor = scope_add(interp, fold->scope, body->args[1]);
    } else {
        fold->term = scope_add(interp, fold->scope, body);
    }
    return fold;
}

/* For an OP_REDUCE that is placed in `scope`. */
static Fold *fold_new(Interp *interp, Scope *scope, const Expr *expr)
{
    Fold *fold = plain_fold(interp, scope, expr);
    fold_plan(interp, fold, scope);
    return fold;
}

/* Scratch is dense, so only its dimensions are needed. */
static Buffer scratch_layout(Interp *interp, const Tensor *tensor)
{
    Buffer buffer = {0};
    for (int d = 0; d < tensor->rank; d++) {
        int64_t dim = evaluate_once(interp, tensor->dims[d]).integer;
        buffer.dims[d] = dim > 0 ? dim : 0;
    }
    if (!shape_bytes(tensor->type, tensor->rank, buffer.dims, &buffer.bytes))
        fail(interp->ctx, tensor->position, "'%s' is too large", tensor->name);
    for (int d = 0; d < tensor->rank; d++)
        buffer.strides[d] = shape_count(tensor->rank - d - 1, buffer.dims + d + 1);
    return buffer;
}

static Buffer table_memory(Interp *interp, const Tensor *table)
{
    Buffer buffer = scratch_layout(interp, table);
    buffer.start = buffer.data = allocate(interp->ctx, 1, buffer.bytes);
    for (int64_t i = table_length(table) - 1; i >= 0; i--)
        element_set(buffer.data, table->type, i, table->values[i]);
    return buffer;
}

/* A parameter of the verbatim kernel is the compiler's of that name. */
static Argument argument_for(Interp *interp, const Tensor *tensor)
{
    const Tensor *whole = tensor->whole ? tensor->whole : tensor;
    Parts parts = argument_parts(interp->ctx, arguments_find(interp->arguments, whole->name));
    return parts.items[tensor->whole ? tensor->field - whole->layout->fields.items : 0];
}

Layer *layer_top(Interp *interp, const Tensor *tensor)
{
    bool is_given = tensor_is_param(tensor) && !tensor->values;
    Argument argument = is_given ? argument_for(interp, tensor) : (Argument){tensor};
    Layer *layer = map_get(&interp->layers, argument.tensor);
    if (layer)
        return layer;
    if (!is_given)
        argument.buffer = (tensor->values ? table_memory : scratch_layout)(interp, tensor);
    return layer_bottom(interp, argument.tensor, argument.buffer);
}

static Step make_step(Interp *interp, Scope *scope, const Expr *expr)
{
    if (expr->op == OP_REDUCE)
        return (Step){run_fold, expr, .fold = fold_new(interp, scope, expr)};

    /* Taken as one, the pair is monotonic, which its halves are not. */
    if (expr_is_narrowing(expr))
        return (Step){run_narrow, expr, add_operands(interp, scope, expr->args[0])};

    Step step = {run_primitive, expr, add_operands(interp, scope, expr)};
    if (expr->op == OP_LOAD) {
        step.layer = layer_top(interp, expr->tensor);
        step.run = run_load;
    } else if (expr->op == OP_CALL) {
        step.call = call_new(interp, expr->function);
        step.run = step.call->known.known ? run_known : run_call;
    }
    return step;
}

const Estimate *scope_add(Interp *interp, Scope *scope, const Expr *expr)
{
    while (scope->outer && !expr_uses(expr, scope->index))
        scope = scope->outer;
    if (expr->op == OP_NAMED)
        return scope_add(interp, scope, expr->args[0]);
    if (expr->op == OP_VAR)
        return scope->outer ? scope->slot : variable_slot(interp, expr->var);
    Step *step = map_get(&scope->results, expr);
    if (step)
        return &step->result;

    step = NEW(interp->ctx, Step);
    if (expr->op == OP_CONST) {
        Estimate constant = estimate_exact(expr->value);
        step->result = estimate_flushed(&constant, expr->type, interp->leeway);
    } else {
        *step = make_step(interp, scope, expr);
        PUSH(interp->ctx, scope->steps, step);
    }
    map_put(interp->ctx, &scope->results, expr, step);
    return &step->result;
}

Value evaluate_once(Interp *interp, const Expr *expr)
{
    Scope *scope = scope_new(interp, NULL, NULL);
    const Estimate *result = scope_add(interp, scope, expr);
    scope_run(interp, scope);
    return result->value;
}
