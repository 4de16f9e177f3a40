/* Which tensors may be the same memory as an output.
 *
 * The output is written once, by the very last statement, which reads the other tensor only at the
 * element that it writes; and the rest of its launch reads it only at its own point of the axes. */
#include "schedule/graph/graph.h"

/* The last statement, if it alone writes its target and that is an output. */
static Stmt *sole_last_write(Groups groups)
{
    const Group *last_group = groups.count ? &groups.items[groups.count - 1] : NULL;
    if (!last_group || last_group->is_closed || last_group->loop)
        return NULL;
    Stmt *last = last_group->statements.items[last_group->statements.count - 1];
    int writes = 0;
    EACH (group, groups)
        EACH (write, group->accesses.writes)
            writes += (*write)->tensor == last->target->tensor;
    return writes == 1 && last->target->tensor->role == ROLE_OUTPUT ? last : NULL;
}

/* Notes what `reader` reads at other points of the first `count` axes than `target` has. */
static void note_strays(Context *ctx, const Group *reader, const Group *writer, int count,
                        const Expr *target, Map *unsafe)
{
    for (int a = 0; a < count; a++) {
        int position = axis_position(target, writer->axes.items[a].index);
        EACH (read, reader->accesses.reads)
            if (position < 0 || axis_position(*read, reader->axes.items[a].index) != position)
                map_add(ctx, unsafe, (*read)->tensor);
    }
}

const Tensor *find_overwriter(Context *ctx, Groups groups, Map *unsafe)
{
    Stmt *last = sole_last_write(groups);
    if (!last)
        return NULL;
    const Group *group = &groups.items[groups.count - 1];
    Exprs own = stmt_accesses(ctx, last).reads;
    EACH (read, own)
        if (load_offset(ctx, *read) != load_offset(ctx, last->target))
            map_add(ctx, unsafe, (*read)->tensor);
    note_strays(ctx, group, group, group->axes.count, last->target, unsafe);
    /* A chain's links keep to their block's rows, but a pipeline's stages run ahead. */
    EACH (inner, group->inner) {
        note_strays(ctx, inner, group, group->shared_axes, last->target, unsafe);
        EACH (read, inner->accesses.reads)
            if (!group->shared_axes)
                map_add(ctx, unsafe, (*read)->tensor);
    }
    return last->target->tensor;
}

Groups with_output_staged(Scheduler *s, Groups groups)
{
    Context *ctx = s->ctx;
    Stmt *last = sole_last_write(groups);
    Group *chain = last ? &groups.items[groups.count - 1] : NULL;
    if (!chain || !chain->shared_axes || touches(chain->accesses.reads, last->target->tensor))
        return groups;
    Expr *target = last->target;
    Tensor *output = target->tensor;
    Tensor *staged = tensor_new(ctx, format_text(ctx, "%s_staged", output->name), ROLE_TEMPORARY,
                                output->type, output->rank, output->dims);
    last->target = load_moved(ctx, target, staged);
    chain->accesses = block_accesses(ctx, chain->statements);
    Block copy = {0};
    add_afresh(
        ctx, &copy,
        (Stmt){STMT_ASSIGN, last->position, chain->axes, .target = target, .value = last->target});
    PUSH(ctx, groups, fuse(s, copy, (Fusion){0}).items[0]);
    return groups;
}
