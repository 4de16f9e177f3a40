/* A statement reads all that it needs before it writes. This adds the temporaries that make that
 * true element by element, and turns `+=` into `=` wherever no two elements share a target. */
#include "schedule/scheduler.h"

/* Whether the subscript tells `index` apart: it is the only one of the statement's there, or the
 * two count like digits, as in 32 * b + k. */
static bool shows_index(Context *ctx, const Stmt *stmt, Expr *subscript, const Var *index)
{
    Range ranges[2];
    int64_t steps[2];
    int count = 0;
    EACH (range, stmt->ranges) {
        Expr *step;
        Expr *rest;
        if (!expr_uses(subscript, range->index))
            continue;
        if (count == 2 || !index_split(ctx, subscript, range->index, &step, &rest) ||
            step->op != OP_CONST || !step->is_index || step->low == 0)
            return false;
        ranges[count] = *range;
        steps[count++] = step->low < 0 ? -step->low : step->low;
    }
    if (!expr_uses(subscript, index) || count < 2)
        return count == 1 && ranges[0].index == index;
    int inner = steps[1] < steps[0];
    return ranges[inner].end->high <= steps[!inner] / steps[inner];
}

/* Whether elements that differ in `index` are sure to have different targets. */
bool determines(Context *ctx, const Stmt *stmt, const Var *index)
{
    const Expr *target = stmt->target;
    for (int d = 0; d < target->count; d++)
        if (!expr_is_int(target->tensor->strides[d], 0) &&
            shows_index(ctx, stmt, target->args[d], index))
            return true;
    return false;
}

bool is_scatter(Context *ctx, const Stmt *stmt)
{
    EACH (range, stmt->ranges)
        if (!determines(ctx, stmt, range->index))
            return true;
    return false;
}

bool can_add_atomically(const Scheduler *s, const Stmt *stmt)
{
    Type stored = stmt->target->stored;
    return s->is_gpu && stmt->mode == STORE_ADD && stmt->target->tensor->role != ROLE_LOCAL &&
           type_info[stored].bytes >= 4 &&
           (stored != TYPE_F64 || s->machine->target == TARGET_CUDA);
}

static Exprs subscript_and_range_reads(Context *ctx, const Stmt *stmt)
{
    Stmt without_value = *stmt;
    without_value.value = NULL;
    without_value.mode = STORE_SET;
    return stmt_accesses(ctx, &without_value).reads;
}

static bool reads_other_elements(Context *ctx, const Stmt *stmt)
{
    Exprs reads = expr_find(ctx, stmt->value, OP_LOAD);
    EACH (read, reads) {
        if ((*read)->tensor != stmt->target->tensor)
            continue;
        if (is_scatter(ctx, stmt) || load_offset(ctx, *read) != load_offset(ctx, stmt->target))
            return true;
    }
    return false;
}

/* Adds `target` = `value` over a copy of the ranges. */
static void add_renamed(Context *ctx, Block *out, Stmt stmt)
{
    Rewriter rename = {ctx};
    Ranges ranges = {0};
    EACH (range, stmt.ranges) {
        Range fresh = range_new(ctx, range->index->name, range->start,
                                with_fresh_indices(ctx, rewrite(&rename, range->end)));
        map_put(ctx, &rename.done, expr_var(ctx, range->index), expr_var(ctx, fresh.index));
        PUSH(ctx, ranges, fresh);
    }
    stmt.ranges = ranges;
    stmt.target = with_fresh_indices(ctx, rewrite(&rename, stmt.target));
    stmt.value = with_fresh_indices(ctx, rewrite(&rename, stmt.value));
    block_add(ctx, out, stmt);
}

typedef struct Redirection {
    const Tensor *from;
    Tensor *to;
} Redirection;

static Expr *redirect(Rewriter *rewriter, Expr *expr)
{
    const Redirection *redirection = rewriter->data;
    if (expr->op != OP_LOAD || expr->tensor != redirection->from)
        return expr;
    Expr shape = *expr;
    shape.tensor = redirection->to;
    return expr_make(rewriter->ctx, shape);
}

static Stmt read_from_snapshot(Context *ctx, Block *out, Stmt *stmt, Role role)
{
    Tensor *tensor = stmt->target->tensor;
    Ranges all = {0};
    for (int d = 0; d < tensor->rank; d++) {
        if (role == ROLE_LOCAL && tensor->dims[d]->op != OP_CONST)
            fail_with_note(ctx, stmt->position, "copy what it reads into a local first",
                           "inside a grid, a statement with open ranges cannot read other elements "
                           "of its target");
        PUSH(ctx, all, range_new(ctx, "i", expr_int(ctx, 0), tensor->dims[d]));
    }
    Expr *copy =
        tensor_over(ctx, format_text(ctx, "old_%s", tensor->name), role, tensor->type, all);
    block_add(ctx, out,
              (Stmt){STMT_ASSIGN, stmt->position, all, .target = copy,
                     .value = expr_load(ctx, tensor, copy->args, 0)});
    Redirection redirection = {tensor, copy->tensor};
    return *block_rewrite(&(Rewriter){ctx, redirect, &redirection}, (Block){&stmt, 1, 1}).items[0];
}

static bool has_room_for_values(Context *ctx, const Stmt *stmt, Role role)
{
    EACH (range, stmt->ranges)
        if (!is_fixed(ctx, *range) || (role == ROLE_LOCAL && range->end->op != OP_CONST))
            return false;
    return stmt->ranges.count <= MAX_RANK;
}

static Stmt separate_reads(Context *ctx, Block *out, Stmt stmt, Role role)
{
    Tensor *tensor = stmt.target->tensor;
    bool steers = touches(subscript_and_range_reads(ctx, &stmt), tensor);
    if (!steers && !reads_other_elements(ctx, &stmt))
        return stmt;
    if (steers || !has_room_for_values(ctx, &stmt, role))
        return read_from_snapshot(ctx, out, &stmt, role);
    Expr *values = tensor_over(ctx, format_text(ctx, "new_%s", tensor->name), role,
                               stmt.value->type, stmt.ranges);
    add_renamed(
        ctx, out,
        (Stmt){STMT_ASSIGN, stmt.position, stmt.ranges, .target = values, .value = stmt.value});
    stmt.value = values;
    return stmt;
}

/* Narrow floats are added up in f32 and rounded once. Only the elements hit are ever touched. */
static void add_through_f32(Context *ctx, Block *out, Stmt stmt)
{
    Tensor *tensor = stmt.target->tensor;
    Tensor *sums = tensor_new(ctx, format_text(ctx, "%s_f32", tensor->name), ROLE_TEMPORARY,
                              TYPE_F32, tensor->rank, tensor->dims);
    Expr *sum = expr_load(ctx, sums, stmt.target->args, stmt.target->detail);
    add_renamed(
        ctx, out,
        (Stmt){STMT_ASSIGN, stmt.position, stmt.ranges, .target = sum, .value = stmt.target});
    add_renamed(ctx, out,
                (Stmt){STMT_ASSIGN, stmt.position, stmt.ranges, .target = sum, .value = stmt.value,
                       .mode = STORE_ADD});
    block_add(ctx, out,
              (Stmt){STMT_ASSIGN, stmt.position, stmt.ranges, .target = stmt.target, .value = sum});
}

Block remove_hazards(Scheduler *s, Block block, Role role)
{
    Context *ctx = s->ctx;
    Block out = {0};
    EACH (item, block) {
        if ((*item)->kind != STMT_ASSIGN) {
            PUSH(ctx, out, *item);
            continue;
        }
        Stmt stmt = separate_reads(ctx, &out, **item, role);
        if (stmt.mode == STORE_ADD && !is_scatter(ctx, &stmt)) {
            stmt.mode = STORE_SET;
            stmt.value = expr_add(ctx, stmt.target, stmt.value);
        }
        Type stored = stmt.target->stored;
        if (stmt.mode == STORE_ADD && role != ROLE_LOCAL && type_is_float(stored) &&
            type_is_narrow(stored))
            add_through_f32(ctx, &out, stmt);
        else
            block_add(ctx, &out, stmt);
    }
    return out;
}
