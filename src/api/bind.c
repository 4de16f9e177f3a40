/* What a binding calls. For PyTorch that includes the kernels behind each op's autograd and vmap,
 * which are derived here where it can have them. */
#include "api/bind.h"

#include "transform/transform.h"

typedef struct Derivation {
    Context *ctx;
    Jobs *derived;
    TorchOps ops;
} Derivation;

static void instantiate(Context *ctx, void *data)
{
    Job *job = data;
    job->kernel = transform_request(ctx, &job->request);
}

/* The job with one more transformation. If that fails it has no kernel, and ctx->error says why. */
static Job derive(Derivation *derivation, const Job *job, TransformKind kind, bool is_public)
{
    Context *ctx = derivation->ctx;
    Job next = {.request = job->request, .bindings = job->bindings};
    next.request.export_name = format_text(ctx, "%s%s_%s", job->kernel->name,
                                           is_public ? "_torch" : "", transform_names[kind]);
    next.request.transforms = (Transforms){0};
    APPEND(ctx, next.request.transforms, job->request.transforms);
    PUSH(ctx, next.request.transforms, (Transform){kind});
    if (context_try(ctx, instantiate, &next))
        PUSH(ctx, *derivation->derived, next);
    return next;
}

static bool has_input(const Kernel *kernel)
{
    EACH (param, kernel->params)
        if (param->tensor && param->tensor->role != ROLE_OUTPUT)
            return true;
    return false;
}

static bool has_inout(const Kernel *kernel)
{
    EACH (param, kernel->params)
        if (param->tensor && param->tensor->role == ROLE_INOUT)
            return true;
    return false;
}

static bool is_flat(Context *ctx, const Job *job)
{
    const Request *request = &job->request;
    return !module_entry(ctx, request->module, request->name).is_kernel && !request->shapes.count &&
           !request_has_transform(request, TRANSFORM_BATCH) && job->kernel->sizes.count == 1 &&
           has_input(job->kernel);
}

/* Adds `op`, after its batch. A flat op needs none: one more dimension is only a larger size. */
static const char *add_with_batch(Derivation *derivation, const Job *job, TorchOp op,
                                  const char *batch_vjp)
{
    if (!op.is_flat && has_input(op.kernel)) {
        const Kernel *batch = derive(derivation, job, TRANSFORM_BATCH, op.is_public).kernel;
        if (batch) {
            op.batch = batch->name;
            PUSH(derivation->ctx, derivation->ops,
                 (TorchOp){.kernel = batch, .is_batch = true, .vjp = batch_vjp});
        }
    }
    PUSH(derivation->ctx, derivation->ops, op);
    return op.batch;
}

static void add_ops(Derivation *derivation, const Job *job)
{
    Context *ctx = derivation->ctx;
    if (request_has_transform(&job->request, TRANSFORM_CHECK))
        fail(ctx, job->request.position, "'%s' is a check kernel, which --bind torch cannot take",
             job->kernel->name);
    EACH (packed, job->request.packs)
        fail(ctx, packed->position, "'%s' packs '%s', which --bind torch cannot take",
             job->kernel->name, packed->name);
    TorchOp op = {.kernel = job->kernel, .is_public = true, .is_flat = is_flat(ctx, job)};
    if (has_inout(job->kernel)) {
        op.note = "No autograd: PyTorch takes no formula for an op that changes an argument";
        add_with_batch(derivation, job, op, NULL);
        return;
    }
    Job vjp = derive(derivation, job, TRANSFORM_VJP, true);
    const char *batch_vjp = NULL;
    if (vjp.kernel) {
        op.vjp = vjp.kernel->name;
        TorchOp backward = {.kernel = vjp.kernel, .is_flat = op.is_flat};
        batch_vjp = add_with_batch(derivation, &vjp, backward, NULL);
    } else {
        op.note = format_text(ctx, "No autograd: %s", ctx->error.message);
    }
    add_with_batch(derivation, job, op, batch_vjp);
}

NumpyFunctions bind_numpy(Context *ctx, Jobs jobs)
{
    NumpyFunctions functions = {0};
    EACH (job, jobs)
        PUSH(ctx, functions, (NumpyFunction){job->kernel, is_flat(ctx, job)});
    return functions;
}

TorchOps bind_torch(Context *ctx, Jobs jobs, Jobs *derived)
{
    Derivation derivation = {.ctx = ctx, .derived = derived};
    EACH (job, jobs)
        add_ops(&derivation, job);
    return derivation.ops;
}
