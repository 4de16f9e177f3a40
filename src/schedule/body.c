/* A group's statements as Block IR, with its own temporaries taken out of memory: an element for
 * each point of the axes becomes a variable, and a row for each becomes a local. */
#include "schedule/scheduler.h"

/* The most that one row may take of a CPU thread's stack. */
enum { ROW_BYTES = 32 << 10, WIDEST_VECTOR = 16 };

/* The value that a tensor was last given, and where. */
typedef struct Latest {
    Expr *target, *value;
} Latest;

static Expr *forward(Rewriter *rewriter, Expr *expr)
{
    const Latest *latest = expr->op == OP_LOAD ? map_get(rewriter->data, expr->tensor) : NULL;
    return latest && latest->target == expr ? latest->value : expr;
}

static bool is_only_access(Context *ctx, const Group *group, const Expr *target)
{
    Exprs loads = all_accesses(ctx, group->accesses);
    EACH (load, loads)
        if ((*load)->tensor == target->tensor && *load != target)
            return false;
    return true;
}

static void add_element(Scheduler *s, const Group *group, int number, Stmt stmt, Block *body,
                        Map *latest)
{
    Context *ctx = s->ctx;
    Tensor *tensor = stmt.target->tensor;
    Block later = {group->statements.items + number + 1, group->statements.count - number - 1, 0};
    bool is_variable = map_get(&group->own, tensor) && is_only_access(ctx, group, stmt.target);
    /* The tilers look for reductions among the variables. */
    bool is_wanted = is_variable || stmt.value->op == OP_REDUCE ||
                     touches(block_accesses(ctx, later).reads, tensor);
    if (stmt.mode != STORE_SET || stmt.target->detail || !is_wanted) {
        block_add(ctx, body, stmt);
        return;
    }
    Var *var = var_new(ctx, VAR_LOCAL,
                       is_variable ? tensor->name : format_text(ctx, "new_%s", tensor->name),
                       stmt.value->type);
    block_add(ctx, body, (Stmt){STMT_LET, stmt.position, .var = var, .value = stmt.value});
    stmt.value = expr_var(ctx, var);
    if (!is_variable)
        block_add(ctx, body, stmt);
    Latest entry = {stmt.target, expr_narrow(ctx, tensor->type, stmt.value)};
    map_put(ctx, latest, tensor, duplicate(ctx, &entry, sizeof entry));
}

static bool are_fixed(Context *ctx, Ranges ranges)
{
    EACH (range, ranges)
        if (!is_fixed(ctx, *range))
            return false;
    return true;
}

/* Moves the last statement, a reduction, up to an earlier one whose loop it may then share. */
static void join_reductions(Context *ctx, Block body)
{
    Stmt *last = body.items[body.count - 1];
    Accesses own = stmt_accesses(ctx, last);
    for (int at = body.count - 2; at >= 0; at--) {
        Stmt *earlier = body.items[at];
        Accesses accesses = stmt_accesses(ctx, earlier);
        if (accesses_conflict(&accesses, &own) ||
            uses_results(ctx, (Block){&last, 1, 1}, (Block){&earlier, 1, 1}))
            return;
        if (is_named_reduction(earlier)) {
            for (int i = body.count - 1; i > at + 1; i--)
                body.items[i] = body.items[i - 1];
            body.items[at + 1] = last;
            return;
        }
    }
}

Block group_body(Scheduler *s, const Group *group)
{
    Context *ctx = s->ctx;
    Block body = {0};
    Map latest = {0};
    for (int i = 0; i < group->statements.count; i++) {
        Block one = block_rewrite(&(Rewriter){ctx, forward, &latest},
                                  (Block){&group->statements.items[i], 1, 1});
        Stmt *stmt = one.items[0];
        Ranges ranges = stmt->ranges;
        stmt->ranges = (Ranges){0};
        map_put(ctx, &latest, stmt->target->tensor, NULL);
        if (ranges.count == 0) {
            add_element(s, group, i, *stmt, &body, &latest);
            continue;
        }
        if (are_fixed(ctx, ranges))
            coalesce_ranges(ctx, &ranges, &one);
        nest_add(ctx, &body, ranges, one);
    }
    for (int i = 1; i < body.count; i++)
        if (is_named_reduction(body.items[i]))
            join_reductions(ctx, (Block){body.items, i + 1, i + 1});
    return body;
}

/* A temporary that becomes a local: the dimensions that are not axes, laid end to end. */
typedef struct Row {
    const Tensor *tensor;
    int axes; /* a bit for each dimension that is one */
    Tensor *local;
    const Range *slot; /* tells apart the rows that a program holds at once; or NULL */
} Row;

static bool find_axes(Context *ctx, const Group *group, Row *row)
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

static Expr *move_to_row(Rewriter *rewriter, Expr *expr)
{
    Context *ctx = rewriter->ctx;
    const Row *row = rewriter->data;
    if (expr->op != OP_LOAD || expr->tensor != row->tensor)
        return expr;
    Expr *offset = expr_int(ctx, 0);
    for (int d = 0; d < expr->count; d++)
        if (!(row->axes >> d & 1))
            offset = expr_add(ctx, expr_mul(ctx, offset, row->tensor->dims[d]), expr->args[d]);
    Expr *subscripts[] = {row->slot ? expr_var(ctx, row->slot->index) : NULL,
                          index_simplify(ctx, offset)};
    return expr_load(ctx, row->local, subscripts + !row->slot, 0);
}

static void retarget(Rewriter *rewriter, Block body)
{
    EACH (stmt, body) {
        if ((*stmt)->target)
            (*stmt)->target = rewriter->visit(rewriter, (*stmt)->target);
        retarget(rewriter, (*stmt)->body);
    }
}

/* As block_rewrite(), but the targets are visited too. */
Block move_accesses(Rewriter *rewriter, Block body)
{
    body = block_rewrite(rewriter, body);
    retarget(rewriter, body);
    return body;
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

/* A row of unknown length gets a fixed room, and the schedule a condition that it fits. */
bool keep_rows(Scheduler *s, const Group *group, Block *body, const Range *slot, int64_t longest)
{
    Context *ctx = s->ctx;
    int64_t slots = slot ? slot->end->high : 1;
    int64_t bytes_left = smaller_of(s->machine->local_bytes / 2, 2 * ROW_BYTES) / slots;
    bool has_kept = false;
    Exprs writes = block_accesses(ctx, *body).writes;
    Map seen = {0};
    EACH (write, writes) {
        Row row = {(*write)->tensor, .slot = slot};
        if (!map_get(&group->own, row.tensor) || map_get(&seen, row.tensor) ||
            !find_axes(ctx, group, &row))
            continue;
        map_put(ctx, &seen, row.tensor, *write);
        Expr *length = expr_int(ctx, 1);
        for (int d = 0; d < row.tensor->rank; d++)
            length = row.axes >> d & 1 ? length : expr_mul(ctx, length, row.tensor->dims[d]);
        int bytes = type_info[row.tensor->type].bytes;
        int64_t room = smaller_of(smaller_of(bytes_left, ROW_BYTES) / bytes, length->high);
        room = smaller_of(room, longest < length->low ? length->low : longest);
        bool is_wanted = !s->is_gpu || length->op == OP_CONST;
        if (room < length->low || room < 1 || s->is_fallback ||
            !CHOOSE(s, "keep", is_wanted, !is_wanted))
            continue;
        bytes_left -= room * bytes;
        schedule_only_when(s, IF_KEPT, expr_binary(ctx, OP_LE, length, expr_int(ctx, room)));
        /* A load cannot take its value from a masked store that is still on its way to the cache.
         */
        bool is_padded =
            machine_has(s->machine, CAN_OVERRUN_LOCALS) && is_written_whole(ctx, group, row.tensor);
        row.local = local_new(ctx, row.tensor->name, row.tensor->type, slot ? 2 : 1,
                              (int64_t[]){slots, room} + !slot, is_padded ? WIDEST_VECTOR : 0);
        row.local->is_padded = is_padded;
        *body = move_accesses(&(Rewriter){ctx, move_to_row, &row}, *body);
        has_kept = true;
    }
    return has_kept;
}
