/* A statement reads all that it needs before it writes. This adds the temporaries that make that
 * true element by element, and turns `+=` into `=` wherever no two elements share a target. */
#include "schedule/normalise/normalise.h"

bool can_add_atomically(const Scheduler *s, const Stmt *stmt)
{
    Type stored = stmt->target->stored;
    return s->is_gpu && stmt->mode == STORE_ADD && stmt->target->tensor->role != ROLE_LOCAL &&
           type_info[stored].bytes >= 4 &&
           (stored != TYPE_F64 || machine_has(s->machine, CAN_ADD_F64_ATOMICALLY));
}

static Exprs subscript_and_range_reads(Context *ctx, const Stmt *stmt)
{
    Stmt without_value = *stmt;
    without_value.value = NULL;
    without_value.mode = STORE_SET;
    return stmt_accesses(ctx, &without_value).reads;
}

/* Whether the two are sure to differ in some subscript that is the same all through the statement,
 * as y[t, c] and y[t - 1, c] do. */
static bool are_apart(Context *ctx, const Expr *a, const Expr *b)
{
    for (int d = 0; d < a->count; d++) {
        if (a->args[d]->indices.count || !a->args[d]->is_index || !b->args[d]->is_index ||
            a->args[d]->reads || expr_is_int(a->tensor->strides[d], 0))
            continue;
        const Expr *gap = index_simplify(ctx, expr_sub(ctx, a->args[d], b->args[d]));
        if (gap->op == OP_CONST && gap->low != 0 && uses_turns(ctx, a->args[d]))
            return true;
    }
    return false;
}

static bool reads_other_elements(Context *ctx, const Stmt *stmt)
{
    Exprs reads = expr_find(ctx, stmt->value, OP_LOAD);
    EACH (read, reads) {
        if ((*read)->tensor != stmt->target->tensor || are_apart(ctx, *read, stmt->target))
            continue;
        if (is_scatter(ctx, stmt) || load_offset(ctx, *read) != load_offset(ctx, stmt->target))
            return true;
    }
    return false;
}

typedef struct Redirection {
    const Tensor *from;
    Tensor *to;
} Redirection;

static Expr *redirect(Rewriter *rewriter, Expr *expr)
{
    const Redirection *redirection = rewriter->data;
    bool is_moved = expr->op == OP_LOAD && expr->tensor == redirection->from;
    return is_moved ? load_moved(rewriter->ctx, expr, redirection->to) : expr;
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
        if (!has_one_size(ctx, *range) || (role == ROLE_LOCAL && range->end->op != OP_CONST))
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
    add_afresh(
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
    add_afresh(
        ctx, out,
        (Stmt){STMT_ASSIGN, stmt.position, stmt.ranges, .target = sum, .value = stmt.target});
    add_afresh(ctx, out,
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
