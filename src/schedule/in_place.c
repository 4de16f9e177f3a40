/* Which inputs may be the same pointer as an output, whatever the configuration.
 *
 * The output is written once, by the very last statement, which reads the input only at the element
 * that it writes; and the rest of its pass reads the input only at its own point of the axes. */
#include "schedule/scheduler.h"

static bool same_layout(Context *ctx, const Tensor *a, const Tensor *b)
{
    bool same = a->rank == b->rank && type_info[a->type].bytes == type_info[b->type].bytes;
    for (int d = 0; d < a->rank && same; d++)
        same = index_equal(ctx, a->dims[d], b->dims[d]) &&
               index_equal(ctx, a->strides[d], b->strides[d]);
    return same;
}

/* The last statement, if it alone writes its target and that is an output. */
static Stmt *sole_last_write(Groups groups)
{
    const Group *last_group = groups.count ? &groups.items[groups.count - 1] : NULL;
    if (!last_group || last_group->is_closed)
        return NULL;
    Stmt *last = last_group->statements.items[last_group->statements.count - 1];
    int writes = 0;
    EACH (group, groups)
        EACH (write, group->accesses.writes)
            writes += (*write)->tensor == last->target->tensor;
    return writes == 1 && last->target->tensor->role == ROLE_OUTPUT ? last : NULL;
}

static void note_unsafe_reads(Context *ctx, const Group *group, Stmt *last, Map *unsafe)
{
    Exprs own = stmt_accesses(ctx, last).reads;
    EACH (read, own)
        if (load_offset(ctx, *read) != load_offset(ctx, last->target))
            map_add(ctx, unsafe, (*read)->tensor);
    EACH (axis, group->axes) {
        int position = axis_position(last->target, axis->index);
        EACH (read, group->accesses.reads)
            if (position < 0 || axis_position(*read, axis->index) != position)
                map_add(ctx, unsafe, (*read)->tensor);
    }
}

/* Fuses with each set of temporaries that a configuration may keep. NULL if no output qualifies. */
static const Tensor *find_output(Context *ctx, const Kernel *kernel, Map *unsafe)
{
    Machine machine = machine_default(TARGET_C, ISA_PORTABLE);
    Scheduler s = scheduler_new(ctx, &machine, (Config){0});
    const Tensor *output = NULL;
    do {
        Groups groups = fused_groups(&s, kernel);
        Stmt *last = sole_last_write(groups);
        if (!last || (output && output != last->target->tensor))
            return NULL;
        output = last->target->tensor;
        note_unsafe_reads(ctx, &groups.items[groups.count - 1], last, unsafe);
        EACH (tensor, s.kept)
            map_add(ctx, &s.recomputed, *tensor);
    } while (s.kept.count);
    return output;
}

InPlace schedule_in_place(Context *ctx, const Kernel *kernel)
{
    Map unsafe = {0};
    InPlace found = {find_output(ctx, kernel, &unsafe)};
    EACH (param, kernel->params) {
        Tensor *input = param->tensor;
        if (found.output && input && input->role == ROLE_INPUT && !map_get(&unsafe, input) &&
            same_layout(ctx, found.output, input))
            PUSH(ctx, found.inputs, input);
    }
    return found;
}
