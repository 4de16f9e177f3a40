/* What transformations do to a signature, before its types are known. */
#include "transform/derivative.h"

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

static Map declared_names(Context *ctx, Declareds parameters)
{
    Map names = {0};
    EACH (declared, parameters)
        map_put_named(ctx, &names, declared->name, ctx);
    return names;
}

static Declared derived(Context *ctx, Declared declared, const char *suffix, Role role, Map *taken)
{
    declared.name = companion_name(ctx, declared.name, suffix, taken);
    declared.role = role;
    declared.is_derived = true;
    return declared;
}

static Declareds jvp_parameters(Context *ctx, const Request *request, Declareds before)
{
    Declareds after = {0};
    Map taken = declared_names(ctx, before);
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
    EACH (declared, before) {
        if (declared->role == ROLE_OUTPUT)
            continue;
        PUSH(ctx, after, *declared);
        after.items[after.count - 1].role = ROLE_INPUT;
    }
    Map taken = declared_names(ctx, after);
    EACH (declared, before) {
        Role role = declared->role == ROLE_INOUT ? ROLE_INOUT : ROLE_INPUT;
        if (declared->role != ROLE_INPUT && has_derivative(request, declared))
            PUSH(ctx, after, derived(ctx, *declared, "grad", role, &taken));
    }
    EACH (declared, before)
        if (declared->role == ROLE_INPUT && has_derivative(request, declared))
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
        check_parameter_count(ctx, parameters.count, transform->position);
    }
    return parameters;
}
