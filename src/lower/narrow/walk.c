/* A stencil whose lanes walk down a few rows, and keep in registers what later rows need again:
 *
 *     for i in the first 2 rows: above2 = above1; above1 = across(i)
 *     for i in all the rows
 *         row = across(i + 2)
 *         y[i] = above2 + above1 + row
 *         above2 = above1; above1 = row
 *
 * A value is kept if some other in the same turn is what it would be a few rows on. */
#include "lower/narrow/bundle.h"

enum { FARTHEST = 16 };

/* A value, and variables for what it was in the turns before, the latest first. */
typedef struct History {
    Expr *newest, *oldest;
    Exprs earlier;
} History;

typedef struct Walker {
    Context *ctx;
    Var *row;
    bool keeps_reads; /* and not only what is computed from them */
    Map present;      /* the nodes of a turn */
    Rewriter steps;   /* gives a node one row on */
    Map kept;         /* node -> what stands for it */
    LIST(History) histories;
    int variables;
} Walker;

static Expr *scalars_in_normal_form(Rewriter *rewriter, Expr *expr)
{
    return expr->is_index && expr->lanes == 1 ? index_simplify(rewriter->ctx, expr) : expr;
}

static Expr *at_row(Context *ctx, Expr *expr, Var *row, Expr *value)
{
    return expr_rewrite(ctx, expr_substitute(ctx, expr, row, value), scalars_in_normal_form, NULL);
}

/* How many rows on a node is another of the turn's, at the most; that one is `newest`. */
static int age_of(Walker *walker, Expr *expr, Expr **newest)
{
    int age = 0;
    if (expr->lanes == 1 || !expr->reads || expr->type == TYPE_BOOL ||
        (expr->op == OP_READ && !walker->keeps_reads))
        return 0;
    for (int rows = 1; rows <= FARTHEST; rows++) {
        Expr *next = rewrite(&walker->steps, expr);
        if (next == expr)
            break;
        expr = next;
        if (map_get(&walker->present, expr)) {
            age = rows;
            *newest = expr;
        }
    }
    return age;
}

static const char *stem_for(const Expr *expr)
{
    return expr->op == OP_NAMED ? expr->name : expr->op == OP_READ ? expr->tensor->name : "row";
}

static Expr *earlier_value(Walker *walker, Expr *expr, Expr *newest, int age)
{
    Context *ctx = walker->ctx;
    int number = 0;
    while (number < walker->histories.count && walker->histories.items[number].newest != newest)
        number++;
    if (number == walker->histories.count)
        PUSH(ctx, walker->histories, (History){newest});
    History *history = &walker->histories.items[number];
    for (; history->earlier.count < age; walker->variables++) {
        Var *var = var_new(ctx, VAR_LOCAL, stem_for(expr), expr->type);
        var->lanes = expr->lanes;
        var->is_mutable = var->stays_apart = true;
        PUSH(ctx, history->earlier, expr_var(ctx, var));
        history->oldest = expr;
    }
    return history->earlier.items[age - 1];
}

static Expr *with_kept_values(Walker *walker, Expr *expr)
{
    Context *ctx = walker->ctx;
    Expr *result = map_get(&walker->kept, expr), *newest;
    if (result || !expr_uses(expr, walker->row))
        return result ? result : expr;
    int age = age_of(walker, expr, &newest);
    if (age) {
        result = earlier_value(walker, expr, newest, age);
    } else {
        Expr **args = NEW_ARRAY(ctx, Expr *, expr->count);
        for (int i = 0; i < expr->count; i++)
            args[i] = with_kept_values(walker, expr->args[i]);
        result = expr_rebuild(ctx, expr, args);
    }
    map_put(ctx, &walker->kept, expr, result);
    return result;
}

/* Gives the values, and then the newest of each history, in terms of what is kept. */
static Exprs find_histories(Walker *walker, Exprs values)
{
    Context *ctx = walker->ctx;
    Expr *row = expr_var(ctx, walker->row);
    Exprs normal = {0}, nodes = {0}, results = {0};
    walker->steps = (Rewriter){ctx, scalars_in_normal_form};
    map_put(ctx, &walker->steps.done, row, expr_add(ctx, row, expr_int(ctx, 1)));
    EACH (value, values) {
        PUSH(ctx, normal, expr_rewrite(ctx, *value, scalars_in_normal_form, NULL));
        expr_collect(ctx, normal.items[normal.count - 1], &walker->present, &nodes);
    }
    EACH (value, normal)
        PUSH(ctx, results, with_kept_values(walker, *value));
    for (int h = 0; h < walker->histories.count; h++)
        PUSH(ctx, results, with_kept_values(walker, walker->histories.items[h].newest));
    return results;
}

static void push_down(const Frame *frame, const History *history, Expr *value)
{
    for (int age = history->earlier.count - 1; age >= 0; age--)
        emit_set(frame, history->earlier.items[age], age ? history->earlier.items[age - 1] : value);
}

static void declare_history(const Frame *frame, const Walker *walker, const History *history)
{
    Context *ctx = walker->ctx;
    const char *stem = stem_for(history->newest);
    int number = 0, count = 0;
    EACH (other, walker->histories) {
        number = other == history ? count : number;
        count += same_text(stem_for(other->newest), stem);
    }
    for (int age = 0; age < history->earlier.count; age++) {
        Var *var = history->earlier.items[age]->var;
        var->name = format_text(ctx, "%s_above%d", numbered(ctx, stem, number, count), age + 1);
        emit(frame, (Stmt){STMT_LET, .var = var,
                           .value = expr_splat(ctx, expr_number(ctx, var->type, 0), var->lanes)});
    }
}

/* Fills the histories of one depth. The rows that it reads lie between those that the first turn
 * does. */
static void warm_up(const Frame *frame, const Walker *walker, int depth, Expr *first,
                    bool is_unrolled)
{
    Lowering *lowering = frame->lowering;
    Context *ctx = lowering->ctx;
    Range turns = range_new(ctx, "ahead", expr_int(ctx, 0), expr_int(ctx, depth));
    Stmt loop = {STMT_FOR, .is_unrolled = is_unrolled};
    PUSH(ctx, loop.ranges, turns);
    Frame inner = frame_within(frame, &loop.body);
    scope_own(lowering, inner.scope, turns.index);
    Exprs values = {0};
    EACH (history, walker->histories)
        if (history->earlier.count == depth)
            PUSH(ctx, values,
                 at_row(ctx, history->oldest, walker->row,
                        expr_add(ctx, first, expr_var(ctx, turns.index))));
    if (!values.count)
        return;
    place_all(lowering, inner.scope, values);
    int done = 0;
    EACH (history, walker->histories)
        if (history->earlier.count == depth)
            push_down(&inner, history, values.items[done++]);
    emit(frame, loop);
}

/* The frame of one turn. It is told nothing of the rows' range, so that all test their edges alike.
 */
static Frame turn_of(const Frame *frame, Range range, Var *row, Block *block, Exprs writes)
{
    Lowering *lowering = frame->lowering;
    Context *ctx = lowering->ctx;
    Frame inner = frame_within(frame, block);
    inner.copies = (Copies){0};
    inner.scope->index = row;
    inner.rows = range.index;
    scope_own(lowering, inner.scope, row);
    memory_changes_in(lowering, inner.scope, writes);
    EACH (parent, frame->copies) {
        Copy *copy = copy_new(ctx, &inner, *parent);
        copy->tile = (*parent)->tile;
        map_put(ctx, &copy->values, expr_var(ctx, range.index), expr_var(ctx, row));
    }
    return inner;
}

static void add_turn(const Frame *turn, const Walker *walker, Writes writes, Exprs values)
{
    Lowering *lowering = turn->lowering;
    Expr **newest = values.items + writes.values.count;
    EACH (history, walker->histories)
        EACH (variable, history->earlier)
            scope_own(lowering, turn->scope, (*variable)->var);
    place_all(lowering, turn->scope, values);
    /* No history changes until all that reads it is done. */
    for (int h = 0; h < walker->histories.count; h++)
        if (newest[h]->op != OP_VAR || newest[h]->var->is_mutable)
            newest[h] = declare(lowering, turn->scope, "row", newest[h], false);
    writes.values.items = values.items;
    emit_writes(turn, writes);
    for (int h = 0; h < walker->histories.count; h++)
        push_down(turn, &walker->histories.items[h], newest[h]);
}

/* Once the C compiler has unrolled the turns, no history need move from one register to the next.
 */
static void unroll(Context *ctx, Stmt *loop, Range rows, int most)
{
    Range turns = range_new(ctx, "down", expr_int(ctx, 0), expr_int(ctx, most));
    PUSH(ctx, loop->ranges, turns);
    loop->is_unrolled = true;
    block_add(ctx, &loop->body,
              (Stmt){STMT_LET, .var = rows.index,
                     .value = expr_add(ctx, rows.start, expr_var(ctx, turns.index))});
    Stmt *done = block_add(
        ctx, &loop->body,
        (Stmt){STMT_IF, .value = expr_binary(ctx, OP_EQ, expr_var(ctx, rows.index), rows.end)});
    block_add(ctx, &done->body, (Stmt){STMT_BREAK});
}

static void walk_down(const Frame *frame, Range range, Block body, Expr *first, Expr *end)
{
    Lowering *lowering = frame->lowering;
    Context *ctx = lowering->ctx;
    Var *row = var_new(ctx, VAR_INDEX, range.index->name, TYPE_I64);
    row->low = 0;
    Stmt loop = {STMT_FOR};
    Frame turn = turn_of(frame, range, row, &loop.body, block_accesses(ctx, body).writes);
    Writes writes = narrow_writes(&turn, body);
    if (writes.values.count) {
        unroll(ctx, &loop, (Range){row, first, end}, range.index->walked_rows);
    } else {
        writes = tile_writes(&turn, body);
        PUSH(ctx, loop.ranges, (Range){row, first, end});
    }

    /* A read costs less than a register that has to be spilled. */
    Walker walker = {ctx, row, true};
    Exprs values = find_histories(&walker, writes.values);
    if (2 * walker.variables > machine_processor(lowering->machine)->registers) {
        walker = (Walker){ctx, row, false};
        values = find_histories(&walker, writes.values);
    }
    EACH (history, walker.histories)
        declare_history(frame, &walker, history);
    for (int depth = 1; depth <= FARTHEST; depth++)
        warm_up(frame, &walker, depth, first, loop.is_unrolled);
    add_turn(&turn, &walker, writes, values);
    emit(frame, loop);
    memory_changes_in(lowering, frame->scope, writes.targets);
}

bool lower_as_walk(const Frame *frame, const Stmt *nest)
{
    Lowering *lowering = frame->lowering;
    Context *ctx = lowering->ctx;
    Range range = nest->ranges.items[0];
    if (!range.index->walked_rows || nest->ranges.count > 1 || !frame->lane.index)
        return false;
    Expr *first =
        place(lowering, frame->scope, translate(frame, frame->copies.items[0], range.start));
    Expr *end = translate(frame, frame->copies.items[0], range.end);
    end = place(lowering, frame->scope,
                expr_named(ctx, format_text(ctx, "%s_end", range.index->name), end));
    walk_down(frame, range, nest->body, first, end);
    return true;
}
