/* Which of a group's own temporaries are kept on chip, a row at a time. */
#include "schedule/choose/choose.h"

/* The most that one row may take of a CPU thread's stack. */
enum { ROW_BYTES = 32 << 10 };

static bool find_axes(Context *ctx, const Group *group, KeptRow *row)
{
    Exprs loads = all_accesses(ctx, group->accesses);
    EACH (axis, group->axes) {
        int position = -1;
        EACH (load, loads) {
            if ((*load)->tensor != row->tensor)
                continue;
            int here = axis_position(*load, axis->index);
            if (here < 0 || (*load)->detail || (position >= 0 && here != position))
                return false;
            position = here;
        }
        row->axes |= position < 0 ? 0 : 1 << position;
    }
    return true;
}

/* Whether one statement alone writes the row, in order and to its end. */
static bool is_written_whole(Context *ctx, const Group *group, const Tensor *tensor)
{
    int writes = 0;
    bool is_whole = false;
    EACH (item, group->statements) {
        const Stmt *stmt = *item;
        int last = tensor->rank - 1;
        if (stmt->target->tensor != tensor)
            continue;
        writes++;
        is_whole = stmt->ranges.count == 1 && tensor->rank == group->axes.count + 1 &&
                   axis_position(stmt->target, stmt->ranges.items[0].index) == last &&
                   index_equal(ctx, stmt->ranges.items[0].end, tensor->dims[last]);
    }
    return writes == 1 && is_whole;
}

/* A row of unknown length gets a fixed room, and the schedule assumes that it fits. */
KeptRows choose_kept_rows(Chooser *c, const Group *group, Block body, int64_t slots,
                          int64_t longest)
{
    Context *ctx = c->ctx;
    int64_t bytes_left = smaller_of(c->machine->local_bytes / 2, 2 * ROW_BYTES) / slots;
    KeptRows kept = {0};
    Exprs writes = block_accesses(ctx, body).writes;
    Map seen = {0};
    EACH (write, writes) {
        KeptRow row = {(*write)->tensor};
        if (!map_get(&group->own, row.tensor) || !map_add(ctx, &seen, row.tensor) ||
            !find_axes(ctx, group, &row))
            continue;
        Expr *length = expr_int(ctx, 1);
        for (int d = 0; d < row.tensor->rank; d++)
            length = row.axes >> d & 1 ? length : expr_mul(ctx, length, row.tensor->dims[d]);
        int bytes = type_info[row.tensor->type].bytes;
        row.room = smaller_of(smaller_of(bytes_left, ROW_BYTES) / bytes, length->high);
        row.room = smaller_of(row.room, longest < length->low ? length->low : longest);
        bool is_wanted = !c->s->is_gpu || length->op == OP_CONST;
        if (row.room < length->low || row.room < 1 || !may_assume(c, ASSUME_KEPT) ||
            !CHOOSE(c, "keep",
                    is_wanted ? "a row on chip costs less than computing it again"
                              : "a row of open length would take all of shared memory",
                    is_wanted, !is_wanted))
            continue;
        bytes_left -= row.room * bytes;
        assume(c, ASSUME_KEPT, is_at_most(ctx, length, row.room));
        /* A load cannot take its value from a masked store that is still on its way to the cache.
         */
        row.is_padded =
            machine_has(c->machine, CAN_OVERRUN_LOCALS) && is_written_whole(ctx, group, row.tensor);
        PUSH(ctx, kept, row);
    }
    return kept;
}
