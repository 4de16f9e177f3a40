/* The host's loops around passes. */
#include "ir/loop.h"

Range pass_loop(const Pass *pass, int depth)
{
    return pass->loops.items[depth]->ranges.items[0];
}

int turn_depth(const Pass *pass, const Var *var)
{
    for (int depth = 0; depth < pass->loops.count; depth++)
        if (pass_loop(pass, depth).index == var)
            return depth;
    return -1;
}

int loops_kept(const Plan *plan, int at)
{
    if (at == 0 || at == plan->passes.count)
        return 0;
    Block before = plan->passes.items[at - 1].loops, next = plan->passes.items[at].loops;
    int kept = 0;
    while (kept < before.count && kept < next.count && before.items[kept] == next.items[kept])
        kept++;
    return kept;
}

unsigned plan_features(const Plan *plan)
{
    unsigned features = 0;
    EACH (pass, plan->passes)
        features |= pass->features;
    return features;
}
