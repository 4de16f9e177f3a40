/* A group's statements as Block IR. A temporary of the group's own, with one element for each point
 * of the axes, becomes a variable. */
#include "schedule/graph/graph.h"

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
    /* Reductions are looked for among the variables. */
    bool is_wanted = is_variable || stmt.value->op == OP_REDUCE ||
                     touches(block_accesses(ctx, later).reads, tensor);
    if (stmt.mode != STORE_SET || stmt.target->detail || !is_wanted) {
        block_add(ctx, body, stmt);
        return;
    }
    Var *var = var_new(ctx, VAR_LOCAL,
                       is_variable ? tensor->name : format_text(ctx, "new_%s", tensor->name),
                       stmt.value->type);
    if (tensor->low < tensor->high) {
        var->low = tensor->low;
        var->high = tensor->high;
    }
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

/* Nothing is forwarded into a loop or out of it. */
static Block loops_body(Scheduler *s, const Group *group, Block statements)
{
    Context *ctx = s->ctx;
    Block body = {0};
    for (int i = 0; i < statements.count;) {
        Group run = *group;
        run.statements = (Block){statements.items + i};
        while (i < statements.count && statements.items[i]->kind != STMT_FOR)
            run.statements.count = ++i - (int)(run.statements.items - statements.items);
        Block straight = run.statements.count ? group_body(s, &run) : (Block){0};
        APPEND(ctx, body, straight);
        if (i < statements.count) {
            Stmt loop = *statements.items[i++];
            loop.body = loops_body(s, group, loop.body);
            block_add(ctx, &body, loop);
        }
    }
    return body;
}

Block group_body(Scheduler *s, const Group *group)
{
    Context *ctx = s->ctx;
    if (group->statements.items[0]->kind == STMT_FOR)
        return loops_body(s, group, group->statements);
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
        if (are_fixed(ctx, ranges) && scanned_range(ctx, stmt->value, ranges) < 0)
            coalesce_ranges(ctx, &ranges, &one);
        nest_add(ctx, &body, ranges, one);
    }
    for (int i = 1; i < body.count; i++)
        if (is_named_reduction(body.items[i]))
            join_reductions(ctx, (Block){body.items, i + 1, i + 1});
    return body;
}

/* A phase ends where a loop would have to wait for a reduction's result. */
Phases cut_into_phases(Context *ctx, Block body)
{
    Phases phases = {0};
    bool has_reduced = false;
    EACH (stmt, body) {
        Block one = {stmt, 1, 1};
        bool reduces = is_named_reduction(*stmt);
        bool waits = has_reduced && has_inner_loops(one) &&
                     (!reduces || uses_results(ctx, one, phases.items[phases.count - 1]));
        if (!phases.count || waits)
            PUSH(ctx, phases, (Block){0});
        PUSH(ctx, phases.items[phases.count - 1], *stmt);
        has_reduced = reduces || (has_reduced && !waits);
    }
    return phases;
}
