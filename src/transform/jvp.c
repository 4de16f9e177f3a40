/* jvp: a kernel that also carries a tangent for each of its float tensors. */
#include "transform/derivative.h"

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
    result->body = block_pruned(ctx, with_tangents(&deriver, body, tangents));
    return result;
}
