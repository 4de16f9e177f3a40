/* A complex `=` is two statements, one for each part. Among duplicate targets, both must keep the
 * same element. Where they might not, the elements first race to claim their target:
 *
 *     winner[id[i]] = i
 *     y[id[i], where(winner[id[i]] == i, 0, -1)] = re[i]      a subscript of -1 drops the write
 *     y[id[i], where(winner[id[i]] == i, 1, -1)] = im[i]
 *
 * A grid has no room for `winner`, so there the elements take turns, and the last one stays. */
#include "schedule/normalise/normalise.h"

static bool sets_part(const Stmt *stmt, int part)
{
    const Expr *target = stmt->target;
    return stmt->kind == STMT_ASSIGN && stmt->mode == STORE_SET && target->count > 0 &&
           expr_is_int(target->tensor->dims[target->count - 1], 2) &&
           expr_is_int(target->args[target->count - 1], part);
}

/* A CPU goes through one index in order, but may nest several differently for each part. */
static bool may_mix(const Scheduler *s, const Stmt *stmt)
{
    int colliding = 0;
    EACH (range, stmt->ranges)
        colliding += !determines(s->ctx, stmt, range->index);
    return colliding > (s->is_gpu ? 0 : 1);
}

/* The statement for the imaginary part, if the first of `rest` is a real part that may mix. */
static Stmt *imaginary_part(const Scheduler *s, Block rest)
{
    const Stmt *real = rest.items[0];
    if (!sets_part(real, 0) || !may_mix(s, real))
        return NULL;
    for (int i = 1; i < rest.count; i++) {
        Stmt *stmt = rest.items[i];
        if (sets_part(stmt, 1) && stmt->target->tensor == real->target->tensor &&
            stmt->position.source == real->position.source &&
            stmt->position.offset == real->position.offset &&
            stmt->ranges.count == real->ranges.count)
            return stmt;
    }
    return NULL;
}

/* Whether an index only runs along one dimension, as the columns of a scatter of rows do. */
static bool runs_alone(Context *ctx, const Stmt *stmt, Var *index)
{
    int uses = 0;
    for (int d = 0; d < stmt->target->count; d++)
        uses += expr_uses(stmt->target->args[d], index);
    EACH (range, stmt->ranges) {
        if (range->index == index && !is_fixed(ctx, *range))
            return false;
        uses += expr_uses(range->end, index);
    }
    return uses == 1 && axis_position(stmt->target, index) >= 0 && determines(ctx, stmt, index);
}

/* The claim on a target: its element of a new tensor, over the dimensions that `ranges` move in.
 * A last dimension of 1 is there for only_if(). */
static Expr *new_claim(Context *ctx, const Expr *target, Ranges ranges)
{
    Expr *dims[MAX_RANK];
    Expr *subscripts[MAX_RANK];
    int rank = 0;
    int checked = 0;
    for (int d = 0; d < target->count - 1; d++) {
        bool moves = false;
        EACH (range, ranges)
            moves |= expr_uses(target->args[d], range->index);
        if (!moves || expr_is_int(target->tensor->strides[d], 0))
            continue;
        checked |= 1 << rank;
        dims[rank] = target->tensor->dims[d];
        subscripts[rank++] = target->args[d];
    }
    dims[rank] = expr_int(ctx, 1);
    subscripts[rank] = expr_int(ctx, 0);
    Tensor *winners = tensor_new(ctx, format_text(ctx, "%s_winner", target->tensor->name),
                                 ROLE_TEMPORARY, TYPE_I64, rank + 1, dims);
    return expr_load(ctx, winners, subscripts, checked);
}

/* `target`, with its write dropped unless the condition holds. */
static Expr *only_if(Context *ctx, Expr *target, Expr *condition)
{
    if (expr_is_int(condition, true))
        return target;
    int last = target->count - 1;
    Expr **subscripts = duplicate(ctx, target->args, (size_t)target->count * sizeof(Expr *));
    subscripts[last] = expr_select(ctx, condition, subscripts[last], expr_int(ctx, -1));
    return expr_load(ctx, target->tensor, subscripts, target->detail | 1 << last);
}

/* Adds a race for each index that may collide, among the winners of the races before it. Gives the
 * condition that an element has won them all. */
static Expr *add_races(Context *ctx, Block *out, const Stmt *stmt)
{
    Ranges ranges = {0};
    EACH (range, stmt->ranges)
        if (!runs_alone(ctx, stmt, range->index))
            PUSH(ctx, ranges, *range);
    Expr *has_won = expr_bool(ctx, true);
    EACH (range, ranges) {
        if (determines(ctx, stmt, range->index))
            continue;
        Expr *claim = new_claim(ctx, stmt->target, ranges);
        Expr *index = expr_var(ctx, range->index);
        add_afresh(ctx, out,
                   (Stmt){STMT_ASSIGN, stmt->position, ranges,
                          .target = only_if(ctx, claim, has_won), .value = index});
        has_won = expr_and(ctx, has_won, expr_binary(ctx, OP_EQ, claim, index));
    }
    return has_won;
}

static void race_for_targets(Context *ctx, Block *out, Stmt *real, Stmt *imaginary)
{
    Expr *has_won = add_races(ctx, out, real);
    Rewriter rename = {ctx};
    for (int r = 0; r < real->ranges.count; r++)
        map_put(ctx, &rename.done, expr_var(ctx, real->ranges.items[r].index),
                expr_var(ctx, imaginary->ranges.items[r].index));
    real->target = only_if(ctx, real->target, with_fresh_indices(ctx, has_won));
    imaginary->target =
        only_if(ctx, imaginary->target, rewrite(&rename, with_fresh_indices(ctx, has_won)));
}

/* Makes loops of the ranges, up to the last that may collide. */
static void take_turns(Scheduler *s, Block *out, Stmt *whole)
{
    Context *ctx = s->ctx;
    Block steps = remove_hazards(s, (Block){&whole, 1, 1}, ROLE_LOCAL);
    Stmt stmt = *steps.items[--steps.count];
    APPEND(ctx, *out, steps);
    int loops = stmt.ranges.count;
    while (loops > 0 && determines(ctx, &stmt, stmt.ranges.items[loops - 1].index))
        loops--;
    for (int r = 0; r < loops; r++) {
        Stmt *loop = block_add(ctx, out, (Stmt){STMT_FOR, stmt.position});
        PUSH(ctx, loop->ranges, stmt.ranges.items[r]);
        out = &loop->body;
    }
    stmt.ranges = (Ranges){stmt.ranges.items + loops, stmt.ranges.count - loops, 0};
    block_add(ctx, out, stmt);
}

Block keep_parts_together(Scheduler *s, Block block, Role role)
{
    Context *ctx = s->ctx;
    Block out = {0};
    Map in_turns = {0};
    for (int i = 0; i < block.count; i++) {
        Stmt *stmt = block.items[i];
        stmt->body = keep_parts_together(s, stmt->body, ROLE_LOCAL);
        Stmt *imaginary = imaginary_part(s, (Block){block.items + i, block.count - i, 0});
        if (imaginary && role == ROLE_TEMPORARY) {
            race_for_targets(ctx, &out, stmt, imaginary);
        } else if (imaginary) {
            map_add(ctx, &in_turns, stmt);
            map_add(ctx, &in_turns, imaginary);
        }
        if (map_get(&in_turns, stmt))
            take_turns(s, &out, stmt);
        else
            PUSH(ctx, out, stmt);
    }
    return out;
}
