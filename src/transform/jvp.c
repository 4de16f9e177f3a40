/* jvp: a kernel that also carries a tangent for each of its float tensors. */
#include "transform/derivative.h"

/* A struct has no tangent, but what the kernel writes to a field and reads back does. */
static void add_field_tangents(Deriver *deriver, const Tensor *whole, Map *tangents, Block *out)
{
    Context *ctx = deriver->ctx;
    for (int i = 0; whole && whole->layout && i < whole->layout->fields.count; i++) {
        Tensor *field = whole->fields[i];
        if (!type_is_float(field->type) || !map_get(&deriver->active, field))
            continue;
        Tensor *tangent = temporary_like(ctx, field, "dot", type_info[field->type].compute);
        map_put(ctx, tangents, field, tangent);
        block_add(ctx, out, zero_fill(ctx, tangent));
    }
}

Kernel *transform_jvp(Context *ctx, const Kernel *kernel)
{
    require_float_result(ctx, kernel);
    Kernel *result = duplicate(ctx, kernel, sizeof *kernel);
    Deriver deriver = {ctx};
    Map taken = signature_names(ctx, kernel, true);
    Map tangents = {0};
    result->params = (Params){0};
    EACH (param, kernel->params) {
        PUSH(ctx, result->params, *param);
        if (!param->tensor || !type_is_float(param->tensor->type))
            continue;
        Tensor *tangent = companion_of(ctx, param->tensor, "dot", &taken);
        PUSH(ctx, result->params, (Param){tangent});
        map_put(ctx, &tangents, param->tensor, tangent);
        map_put(ctx, &deriver.active, param->tensor, param->tensor);
    }
    Block body = with_scans_as_loops(ctx, kernel, kernel->body);
    body = with_compared_sums_stored(ctx, body, COMPARISONS_IN_REDUCTIONS);
    spread_activity(&deriver, body);
    Block out = {0};
    EACH (param, kernel->params)
        add_field_tangents(&deriver, param->tensor, &tangents, &out);
    body = with_tangents(&deriver, body, tangents);
    APPEND(ctx, out, body);
    result->body = block_pruned(ctx, out);
    return result;
}
