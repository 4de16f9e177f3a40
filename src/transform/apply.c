/* Applies a request's transformations in order, and keeps what they make within the limits. */
#include "transform/derivative.h"

#include "base/text.h"
#include "ir/verify.h"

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

/* "batch(vjp(k))", with the first `count` transformations. */
static const char *derivation_text(Context *ctx, const Request *request, int count)
{
    const char *text = request->name;
    for (const Transform *step = request->transforms.items; count > 0; step++, count--)
        text = format_text(ctx, "%s(%s%s%s)", transform_names[step->kind], text,
                           step->operands.count ? ", " : "", join_names(ctx, step->operands, ", "));
    return text;
}

void check_parameter_count(Context *ctx, int count, Position position)
{
    enum { MOST_PARAMETERS = 4096 };
    if (count > MOST_PARAMETERS)
        fail(ctx, position, "a transformed kernel is limited to 4,096 parameters");
}

static void check_size(Context *ctx, const Kernel *kernel, const char *name, Position position)
{
    check_bulk(ctx, block_bulk(ctx, kernel->body), name, position);
    check_parameter_count(ctx, kernel->params.count, position);
}

static Kernel *with_shown(Context *ctx, const Request *request, Kernel *kernel)
{
    if (!request->shown.count)
        return kernel;
    if (request_has_transform(request, TRANSFORM_VJP))
        fail_usage(ctx, "--show does not go with vjp, which gives no value of the forward kernel");
    kernel = transform_show(ctx, kernel, request->shown);
    verify_tensor_ir(ctx, kernel, "show");
    return kernel;
}

/* `check` goes last wherever it is written: a call has one record, which covers all of it. */
Kernel *transform_request(Context *ctx, const Request *request)
{
    Kernel *kernel = with_shown(ctx, request, request_instantiate(ctx, request));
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
            int count = (int)(transform - request->transforms.items) + 1;
            check_size(ctx, kernel, derivation_text(ctx, request, count), transform->position);
        }
        verify_tensor_ir(ctx, kernel, transform_names[transform->kind]);
    }
    const char *derivation = derivation_text(ctx, request, request->transforms.count);
    if (request_has_transform(request, TRANSFORM_JVP) ||
        request_has_transform(request, TRANSFORM_VJP)) {
        kernel->body = with_plain_arithmetic_first(ctx, with_linear_products(ctx, kernel->body));
        check_size(ctx, kernel, derivation, request->position);
    }
    if (request_has_transform(request, TRANSFORM_CHECK)) {
        kernel = transform_check(ctx, kernel);
        check_size(ctx, kernel, derivation, request->position);
    }
    if (request->transforms.count)
        verify_tensor_ir(ctx, kernel, derivation);
    kernel->name = name;
    kernel->derivation = request->transforms.count ? derivation : NULL;
    pack_inputs(ctx, kernel, request->packs);
    return kernel;
}
