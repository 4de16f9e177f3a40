/* Watches every store of a run, and asks of each NaN whether an operand held one already. */
#include "interp/first_nan.h"

#include <math.h>

#include "base/text.h"
#include "interp/action.h"
#include "interp/steps.h"
#include "interp/trace.h"
#include "tensor/parts.h"

typedef struct Watch {
    Interp interp;   /* first, so that the hook finds the rest */
    Context *caller; /* which outlives the run's own */
    Map traces;      /* Stmt to the Trace of its value */
    Map first_nans;  /* of each input that has one, by name */
    bool has_stored; /* a NaN */
    FirstNan result;
} Watch;

/* The kernel that runs may have been elaborated again, so the temporary is known by its place. */
static void add_starts(const Arguments *arguments, const Tensor *tensor, FirstNan *element)
{
    EACH (temporary, arguments->kernel->temporaries) {
        const Tensor *own = temporary->tensor;
        if (own && same_text(own->name, tensor->name) &&
            own->position.source == tensor->position.source &&
            own->position.offset == tensor->position.offset) {
            for (int d = 0; d < element->rank; d++)
                element->subscripts[d] += arguments_start(arguments, temporary, tensor->rank, d);
            return;
        }
    }
}

static FirstNan element_at(const Watch *watch, NanOrigin origin, const Tensor *tensor,
                           const int64_t *at)
{
    bool is_complex = tensor->declared != tensor->type;
    const char *name = tensor->whole ? format_text(watch->caller, "%s.%s", tensor->whole->name,
                                                   tensor->field->name)
                                     : copy_string(watch->caller, tensor->name);
    FirstNan element = {origin, name, .rank = tensor->rank - is_complex};
    element.is_scalar = !element.rank && !tensor_is_param(tensor);
    for (int d = 0; d < element.rank; d++)
        element.subscripts[d] = at[d];
    if (is_complex)
        element.part = at[element.rank] ? "imaginary" : "real";
    add_starts(watch->interp.arguments, tensor, &element);
    return element;
}

static void note_input(Watch *watch, const char *name, FirstNan element)
{
    Context *ctx = watch->interp.ctx;
    map_put_named(ctx, &watch->first_nans, name, duplicate(ctx, &element, sizeof element));
    if (watch->result.origin == NAN_NONE)
        watch->result = element;
}

static void scan_tensor(Watch *watch, const Argument *part)
{
    const Tensor *tensor = part->tensor;
    const Buffer *buffer = &part->buffer;
    int64_t count = shape_count(tensor->rank, buffer->dims), at[MAX_RANK] = {0};
    for (int64_t i = 0; i < count; i++, shape_step(tensor->rank, buffer->dims, at)) {
        int64_t offset = buffer_offset(buffer, tensor->rank, at);
        if (isnan(element_get(buffer->data, tensor->type, offset).real)) {
            note_input(watch, tensor->name, element_at(watch, NAN_INPUT, tensor, at));
            return;
        }
    }
}

static void scan_inputs(Watch *watch)
{
    Parts parts = arguments_parts(watch->interp.ctx, watch->interp.arguments);
    EACH (part, parts)
        if (part->tensor->role != ROLE_OUTPUT && type_is_float(part->tensor->type))
            scan_tensor(watch, part);
    EACH_ARGUMENT (argument, watch->interp.arguments) {
        const Var *scalar = argument->scalar;
        if (scalar && type_is_float(scalar->type) && isnan(argument->value.real))
            note_input(watch, scalar->name, (FirstNan){NAN_INPUT, scalar->name, true});
    }
}

static Scope *scopes_like(Interp *interp, const Scope *scope)
{
    return scope ? scope_new(interp, scopes_like(interp, scope->outer), scope->index) : NULL;
}

/* Only those run whose originals have run since, so a row's reductions are worked out once. */
static void run_scopes_like(Interp *interp, Scope *scope, const Scope *original)
{
    if (!scope || scope->runs == original->runs)
        return;
    run_scopes_like(interp, scope->outer, original->outer);
    *scope->slot = *original->slot;
    scope->runs = original->runs - 1;
    scope_run(interp, scope);
}

/* Of the statement's value, at its present indices. */
static Trace *trace_store(Watch *watch, const Store *store)
{
    Interp *interp = &watch->interp;
    Trace *trace = map_get(&watch->traces, store->stmt);
    if (!trace) {
        /* Its loads must see the target as the statement's own do. */
        map_put(interp->ctx, &interp->layers, store->read->tensor, store->read);
        trace = trace_new(interp, scopes_like(interp, store->scope), store->stmt->value);
        map_put(interp->ctx, &interp->layers, store->written->tensor, store->written);
        map_put(interp->ctx, &watch->traces, store->stmt, trace);
    }
    run_scopes_like(interp, trace->scope, store->scope);
    return trace;
}

/* An index's start may use the indices before it, which are in their slots by now. */
static void add_index(Watch *watch, const Var *index, Value count)
{
    Interp *interp = &watch->interp;
    *variable_slot(interp, index) = estimate_exact(count);
    int64_t start = index->start ? evaluate_once(interp, index->start).integer : 0;
    PUSH(watch->caller, watch->result.indices,
         (Setting){copy_string(watch->caller, index->name), start + count.integer});
}

static void add_scope_indices(Watch *watch, const Scope *scope)
{
    if (!scope->outer)
        return;
    add_scope_indices(watch, scope->outer);
    add_index(watch, scope->index, scope->slot->value);
}

static bool block_holds(Block block, const Stmt *stmt)
{
    EACH (item, block)
        if (*item == stmt || block_holds((*item)->body, stmt))
            return true;
    return false;
}

static void add_loop_indices(Watch *watch, Block block, const Stmt *stmt)
{
    EACH (item, block) {
        if (!block_holds((*item)->body, stmt))
            continue;
        EACH (range, (*item)->ranges)
            add_index(watch, range->index, variable_slot(&watch->interp, range->index)->value);
        add_loop_indices(watch, (*item)->body, stmt);
    }
}

static void note_statement(Watch *watch, const Store *store, const Scope *scope)
{
    watch->result.position = store->stmt->position;
    add_loop_indices(watch, watch->interp.body, store->stmt);
    add_scope_indices(watch, scope);
}

static _Noreturn void stop_at(Watch *watch, const Store *store, const Scope *scope,
                              const char *operation)
{
    watch->result = element_at(watch, NAN_MADE, store->written->tensor, store->at);
    watch->result.operation = operation;
    note_statement(watch, store, scope);
    fail(watch->interp.ctx, NOWHERE, "a NaN is made");
}

/* No NaN was stored before the first that is inherited, so that is an input's, or else the
 * interpreter's stand-in for what was never written. */
static void note_inherited(Watch *watch, const Store *store, const char *name, const Tensor *tensor,
                           const int64_t *at)
{
    const FirstNan *input =
        !tensor || tensor_is_param(tensor) ? map_get_named(&watch->first_nans, name) : NULL;
    if (input) {
        watch->result = *input;
    } else if (tensor) {
        watch->result = element_at(watch, NAN_UNWRITTEN, tensor, at);
        note_statement(watch, store, store->scope);
    }
}

static void note_operand(Watch *watch, const Store *store, const Trace *operand)
{
    const Expr *expr = operand->expr;
    int64_t at[MAX_RANK] = {0};
    for (int d = 0; d < expr->count; d++)
        at[d] = operand->operands[d]->value->value.integer;
    note_inherited(watch, store, expr->tensor ? expr->tensor->name : expr->var->name, expr->tensor,
                   at);
}

/* For a NaN that arises only as the value is added to the target, or rounded to its type. */
static const char *store_text(Context *ctx, const Store *store, Value old)
{
    Type stored = store->written->tensor->type, type = type_info[stored].compute;
    const char *value = value_text(ctx, store->value->value, type);
    if (store->stmt->mode == STORE_ADD)
        return format_text(ctx, "%s + %s", value_text(ctx, old, type), value);
    return isnan(store->value->value.real) ? "the bits of an integer"
                                           : format_text(ctx, "%s(%s)", type_name(stored), value);
}

static void explain_store(Watch *watch, const Store *store, Value old)
{
    const Tensor *target = store->written->tensor;
    bool is_first = !watch->has_stored;
    watch->has_stored = true;
    if (isnan(old.real)) {
        if (is_first)
            note_inherited(watch, store, target->name, target, store->at);
        return;
    }
    Trace *trace = trace_store(watch, store);
    const Trace *operand = trace_inherited(&watch->interp, trace);
    if (operand) {
        if (is_first)
            note_operand(watch, store, operand);
        return;
    }
    const Trace *maker = trace_made(&watch->interp, trace);
    if (maker)
        stop_at(watch, store, maker->scope, trace_text(watch->caller, maker));
    stop_at(watch, store, store->scope, store_text(watch->caller, store, old));
}

static void watch_store(Interp *interp, const Store *store)
{
    Type stored = store->written->tensor->type;
    if (!type_is_float(stored))
        return;
    Estimate old = estimate_exact((Value){0}), value = *store->value;
    if (store->stmt->mode == STORE_ADD) {
        old = layer_read(interp, store->written, store->at, stored, false);
        value = estimate_binary(OP_ADD, type_info[stored].compute, &old, &value, interp->leeway);
    }
    if (isnan(estimate_narrow(&value, stored).value.real))
        explain_store((Watch *)interp, store, old.value);
}

static void run_watched(Context *ctx, void *data)
{
    (void)ctx;
    run_kernel(data);
}

static void search(Context *ctx, void *data)
{
    Watch *watch = data;
    watch->interp.ctx = ctx;
    scan_inputs(watch);
    if (!context_try(ctx, run_watched, watch) && watch->result.origin != NAN_MADE)
        fail_again(ctx);
}

FirstNan interp_first_nan(Context *ctx, const Arguments *arguments, Config config)
{
    Watch watch = {{.arguments = arguments, .config = config, .watch = watch_store}, ctx};
    context_scoped(ctx, search, &watch);
    return watch.result;
}
