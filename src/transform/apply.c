/* A request's transformations: applying them in order, and what they do to its signature. */
#include "transform/derivative.h"

#include "base/text.h"

static Kernel *(*const derivatives[TRANSFORM_COUNT])(Context *, const Kernel *) = {
    [TRANSFORM_JVP] = transform_jvp,
    [TRANSFORM_VJP] = transform_vjp,
};

static Expr *batch_size(Context *ctx, const Request *request, const char *name)
{
    const Binding *binding = find_binding(request->bindings, name);
    int64_t size;
    if (binding && (!size_from_text(binding->value, &size) || size < 0))
        fail(ctx, binding->position, "%s = %s, but a size is an integer that is not negative", name,
             binding->value);
    if (binding)
        return expr_int(ctx, size);
    Var *var = var_new(ctx, VAR_SIZE, name, TYPE_I64);
    var->low = 0;
    return expr_var(ctx, var);
}

static void check_operands(Context *ctx, const Kernel *kernel, const Transform *batch)
{
    Names tensors = {0};
    EACH (param, kernel->params)
        if (param->tensor)
            PUSH(ctx, tensors, param->tensor->name);
    EACH (operand, batch->operands)
        if (!names_have(tensors, *operand))
            fail_with_note(ctx, batch->position,
                           format_text(ctx, "it has %s", join_names(ctx, tensors, ", ")),
                           "'%s' has no tensor called '%s' to batch", kernel->name, *operand);
}

static const char *derivation_text(Context *ctx, const Request *request)
{
    const char *text = request->name;
    EACH (transform, request->transforms)
        text = format_text(ctx, "%s(%s%s%s)", transform_names[transform->kind], text,
                           transform->operands.count ? ", " : "",
                           join_names(ctx, transform->operands, ", "));
    return text;
}

/* `check` goes last wherever it is written: a call has one record, which covers all that it does.
 */
Kernel *transform_request(Context *ctx, const Request *request)
{
    Kernel *kernel = request_instantiate(ctx, request);
    const char *name = kernel->name;
    Names sizes = request_batch_sizes(ctx, request);
    int batches = 0;
    EACH (transform, request->transforms) {
        if (transform->kind == TRANSFORM_BATCH) {
            check_operands(ctx, kernel, transform);
            kernel = transform_batch(ctx, kernel, transform->operands,
                                     batch_size(ctx, request, sizes.items[batches++]));
        } else if (derivatives[transform->kind]) {
            kernel = derivatives[transform->kind](ctx, kernel);
        }
    }
    if (request_has_transform(request, TRANSFORM_CHECK))
        kernel = transform_check(ctx, kernel);
    kernel->name = name;
    kernel->derivation = request->transforms.count ? derivation_text(ctx, request) : NULL;
    return kernel;
}

/* ---- The signature, before the types are known ---- */

/* A type variable that is still open is taken for a float: nothing else has a derivative. */
static bool has_derivative(const Request *request, const Declared *declared)
{
    const Binding *binding = find_binding(request->bindings, declared->name);
    if (!binding && declared->type_variable)
        binding = find_binding(request->bindings, declared->type_variable);
    Type type = declared->type_variable ? TYPE_F32 : declared->type;
    if (binding)
        type_from_name(binding->value, &type);
    return declared->is_tensor && type_info[type].kind >= KIND_FLOAT;
}

static Names declared_names(Context *ctx, Declareds parameters)
{
    Names names = {0};
    EACH (declared, parameters)
        PUSH(ctx, names, declared->name);
    return names;
}

static Declared derived(Context *ctx, Declared declared, const char *suffix, Role role,
                        Names *taken)
{
    declared.name = companion_name(ctx, declared.name, suffix, taken);
    declared.role = role;
    declared.is_derived = true;
    return declared;
}

static Declareds jvp_parameters(Context *ctx, const Request *request, Declareds before)
{
    Declareds after = {0};
    Names taken = declared_names(ctx, before);
    EACH (declared, before) {
        PUSH(ctx, after, *declared);
        if (has_derivative(request, declared))
            PUSH(ctx, after, derived(ctx, *declared, "dot", declared->role, &taken));
    }
    return after;
}

static Declareds vjp_parameters(Context *ctx, const Request *request, Declareds before)
{
    Declareds after = {0};
    EACH (declared, before)
        if (declared->role != ROLE_OUTPUT)
            PUSH(ctx, after, *declared);
    Names taken = declared_names(ctx, after);
    EACH (declared, before)
        if (declared->role == ROLE_OUTPUT && has_derivative(request, declared))
            PUSH(ctx, after, derived(ctx, *declared, "grad", ROLE_INPUT, &taken));
    EACH (declared, before)
        if (declared->role != ROLE_OUTPUT && has_derivative(request, declared))
            PUSH(ctx, after, derived(ctx, *declared, "grad", ROLE_OUTPUT, &taken));
    return after;
}

static void batch_parameters(Declareds parameters, Names operands)
{
    EACH (declared, parameters) {
        if (!declared->is_tensor || !batch_covers(operands, declared->name, declared->role))
            continue;
        declared->batches++;
        if (declared->rank < 0)
            continue;
        declared->rank++;
        for (int d = MAX_RANK - 1; d >= 0; d--)
            declared->sizes[d] = d ? declared->sizes[d - 1] : NULL;
    }
}

/* Only elaborating a function tells what its results are. */
static void add_results(Context *ctx, const Request *request, Declareds *parameters)
{
    const Kernel *kernel = request_instantiate(ctx, request);
    EACH (param, kernel->params) {
        const Tensor *tensor = param->tensor;
        if (tensor && tensor->role == ROLE_OUTPUT)
            PUSH(ctx, *parameters,
                 (Declared){tensor->name, true, ROLE_OUTPUT,
                            type_is_float(tensor->declared) ? "T" : NULL, tensor->declared, -1,
                            .is_derived = true});
    }
}

Declareds transform_parameters(Context *ctx, const Request *request)
{
    Declareds parameters = request_parameters(ctx, request);
    if (request_has_transform(request, TRANSFORM_VJP) &&
        !module_entry(ctx, request->module, request->name).is_kernel)
        add_results(ctx, request, &parameters);
    EACH (transform, request->transforms) {
        if (transform->kind == TRANSFORM_JVP)
            parameters = jvp_parameters(ctx, request, parameters);
        else if (transform->kind == TRANSFORM_VJP)
            parameters = vjp_parameters(ctx, request, parameters);
        else if (transform->kind == TRANSFORM_BATCH)
            batch_parameters(parameters, transform->operands);
    }
    return parameters;
}
