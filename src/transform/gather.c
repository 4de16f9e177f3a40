/* Adds up the shares of a gradient. Where a share's subscripts can be solved for its indices, each
 * element gathers its own terms, so it is written once and the statement fuses like any other. The
 * other shares are scattered with `+=`. */
#include "transform/derivative.h"
#include "transform/extent.h"

/* Each statement of a gradient that is cut up looks at every share. */
enum { MOST_CUTS = 256 };

/* An element may look through this many values of an index for those that reach it. */
enum { LONGEST_SEARCH = 16 };

/* Positions along one dimension. */
typedef struct Segment {
    Expr *start, *length;
} Segment;

typedef LIST(Segment) Segments;

/* A share, being expressed in the indices of the statement that gathers it. */
typedef struct Solution {
    Context *ctx;
    const Share *share;
    Exprs values;     /* of each of the share's indices; NULL for one that is summed over */
    Exprs conditions; /* under which the share reaches the element */
    Vars loose;       /* the indices that those may put out of range */
    Facts facts;
} Solution;

static bool is_sure(const Solution *solution, Expr *condition)
{
    return index_prove(solution->ctx, &solution->facts, condition);
}

static bool add_condition(Solution *solution, Expr *condition)
{
    if (is_sure(solution, condition))
        return false;
    PUSH(solution->ctx, solution->conditions, condition);
    return true;
}

static Expr *with_solved_indices(const Solution *solution, Expr *expr)
{
    Context *ctx = solution->ctx;
    Rewriter rewriter = {ctx, for_any_operands};
    for (int r = 0; r < solution->values.count; r++)
        if (solution->values.items[r])
            map_put(ctx, &rewriter.done, expr_var(ctx, solution->share->ranges.items[r].index),
                    solution->values.items[r]);
    expr = rewrite(&rewriter, expr);
    map_clear(ctx, &rewriter.done);
    return expr;
}

static bool moves_by_one(Context *ctx, Expr *subscript, Var *index, Expr **step, Expr **rest)
{
    return index_split(ctx, subscript, index, step, rest) &&
           (expr_is_int(*step, 1) || expr_is_int(*step, -1));
}

/* Solving 2 * i + u for u would have every element look through every i, in quadratic time. */
static bool needs_long_search(const Solution *solution, Expr *subscript)
{
    EACH (range, solution->share->ranges) {
        Expr *step, *rest;
        if (expr_uses(subscript, range->index) && range->end->high > LONGEST_SEARCH &&
            !moves_by_one(solution->ctx, subscript, range->index, &step, &rest))
            return true;
    }
    return false;
}

/* Solves subscript == position for the first index that moves it by one. */
static bool solve_subscript(Solution *solution, Expr *subscript, Expr *position)
{
    Context *ctx = solution->ctx;
    subscript = with_solved_indices(solution, subscript);
    if (needs_long_search(solution, subscript))
        return false;
    bool has_unknowns = false;
    for (int r = 0; r < solution->values.count; r++) {
        Var *index = solution->share->ranges.items[r].index;
        Expr *step, *rest;
        if (!expr_uses(subscript, index))
            continue;
        has_unknowns = true;
        if (!moves_by_one(ctx, subscript, index, &step, &rest))
            continue;
        Expr *value = index_simplify(ctx, expr_mul(ctx, step, expr_sub(ctx, position, rest)));
        EACH (earlier, solution->values)
            *earlier = *earlier ? expr_substitute(ctx, *earlier, index, value) : NULL;
        solution->values.items[r] = value;
        return true;
    }
    if (!has_unknowns && !index_equal(ctx, subscript, position))
        add_condition(solution, expr_binary(ctx, OP_EQ, subscript, position));
    return !has_unknowns;
}

static bool solve(Solution *solution, const Stmt *gather)
{
    Context *ctx = solution->ctx;
    const Share *share = solution->share;
    APPEND(ctx, solution->facts.ranges, gather->ranges);
    EACH (range, share->ranges) {
        if (!is_fixed(ctx, *range))
            return false;
        PUSH(ctx, solution->facts.ranges, *range);
        PUSH(ctx, solution->values, NULL);
    }
    for (int d = 0; d < share->element->count; d++) {
        Expr *subscript = share->element->args[d];
        if (subscript->reads || (subscript->indices.count && !subscript->is_index) ||
            !solve_subscript(solution, subscript, gather->target->args[d]))
            return false;
    }
    for (int r = 0; r < solution->values.count; r++) {
        Expr *value = solution->values.items[r];
        Range range = share->ranges.items[r];
        if (!value)
            continue;
        bool is_loose = add_condition(solution, expr_binary(ctx, OP_LE, range.start, value));
        is_loose |= add_condition(solution, expr_less(ctx, value, range.end));
        if (is_loose)
            PUSH(ctx, solution->loose, range.index);
    }
    return true;
}

static Expr *guarded_value(Context *ctx, const Share *share)
{
    return with_fresh_indices(ctx, change_where(ctx, share->guard, share->value));
}

/* Whether an index out of range could make a reduction's range wrong, or a user's loop endless. */
static bool needs_indices_in_range(Context *ctx, Expr *value)
{
    Exprs reductions = expr_find(ctx, value, OP_REDUCE);
    EACH (reduction, reductions)
        if (!is_fixed(ctx, reduction_range(*reduction)))
            return true;
    return calls_users_loop(ctx, value);
}

static bool can_gather(Context *ctx, const Share *share, const Stmt *whole)
{
    Solution solution = {ctx, share};
    return solve(&solution, whole) &&
           (solution.loose.count == 0 || !needs_indices_in_range(ctx, guarded_value(ctx, share)));
}

/* Takes the conditions that use `index`, or all that are left, out of the list. */
static Expr *take_conditions(Solution *solution, const Var *index)
{
    Expr *all = expr_bool(solution->ctx, true);
    EACH (condition, solution->conditions) {
        if (*condition && (!index || expr_uses(*condition, index))) {
            all = expr_and(solution->ctx, all, *condition);
            *condition = NULL;
        }
    }
    return all;
}

/* What the share gives to the statement's target; NULL if it is sure to miss it. */
static Expr *gathered_term(Context *ctx, const Share *share, const Stmt *gather)
{
    Solution solution = {ctx, share};
    solve(&solution, gather);
    EACH (condition, solution.conditions)
        if (is_sure(&solution, expr_not(ctx, *condition)))
            return NULL;
    Expr *term = with_checked_loads(ctx, guarded_value(ctx, share), solution.loose);
    term = with_solved_indices(&solution, term);
    for (int r = solution.values.count - 1; r >= 0; r--) {
        Range range = share->ranges.items[r];
        if (solution.values.items[r])
            continue;
        term = change_where(ctx, take_conditions(&solution, range.index), term);
        term = expr_reduce(ctx, REDUCE_SUM, range.index, range.start, range.end, term);
    }
    return change_where(ctx, take_conditions(&solution, NULL), term);
}

/* The positions that a share reaches along dimension `d`, if they are one fixed run. */
static bool segment_of(Context *ctx, const Share *share, int d, Segment *segment)
{
    Expr *subscript = share->element->args[d];
    *segment = (Segment){subscript, expr_int(ctx, 1)};
    EACH (range, share->ranges) {
        Expr *step;
        if (subscript->indices.count != 1 || !expr_uses(subscript, range->index))
            continue;
        segment->length = range->end;
        return range->end->low >= 0 &&
               index_split(ctx, subscript, range->index, &step, &segment->start) &&
               expr_is_int(step, 1);
    }
    return subscript->indices.count == 0;
}

/* The shares' segments that lie end to end and fill dimension `d`, as the halves of a row do; or
 * none. A statement for each then needs no conditions. */
static Segments cut_dimension(Context *ctx, Shares shares, int d, Expr *extent)
{
    Segments cuts = {0};
    Expr *reached = expr_int(ctx, 0);
    for (int known = -1; known < cuts.count && cuts.count < MOST_CUTS;) {
        known = cuts.count;
        EACH (share, shares) {
            Segment next;
            if (!segment_of(ctx, share, d, &next) || !index_equal(ctx, next.start, reached) ||
                index_equal(ctx, next.length, extent) || expr_is_int(next.length, 0))
                continue;
            PUSH(ctx, cuts, next);
            reached = index_simplify(ctx, expr_add(ctx, reached, next.length));
            if (index_equal(ctx, reached, extent))
                return cuts.count <= MOST_CUTS ? cuts : (Segments){0};
        }
    }
    return (Segments){0};
}

static Stmt restricted(Context *ctx, const Stmt *whole, int d, Segment segment)
{
    Stmt part = *whole;
    Range wide = whole->ranges.items[d];
    Range narrow = range_new(ctx, wide.index->name, wide.start, segment.length);
    Expr *position = segment.start;
    part.ranges = (Ranges){0};
    for (int r = 0; r < whole->ranges.count; r++) {
        if (r != d) {
            PUSH(ctx, part.ranges, whole->ranges.items[r]);
        } else if (!expr_is_int(segment.length, 1)) {
            PUSH(ctx, part.ranges, narrow);
            position = expr_add(ctx, position, expr_var(ctx, narrow.index));
        }
    }
    part.target = expr_substitute(ctx, whole->target, wide.index, position);
    return part;
}

static void add_gather(Context *ctx, Block *block, Stmt gather, Shares shares)
{
    Expr *sum = NULL;
    EACH (share, shares)
        sum = change_sum(ctx, sum, gathered_term(ctx, share, &gather));
    gather.value = sum ? sum : gather.value;
    add_afresh(ctx, block, gather);
}

static void add_gathers(Context *ctx, Block *block, Tensor *total, Shares shares)
{
    Stmt whole = zero_fill(ctx, total);
    for (int d = 0; d < total->rank && shares.count; d++) {
        Vars written = shares.items[0].element->args[d]->indices;
        if (written.count == 1)
            whole.ranges.items[d].index->name = written.items[0]->name;
    }
    for (int d = 0; d < total->rank; d++) {
        Segments cuts = cut_dimension(ctx, shares, d, total->dims[d]);
        EACH (cut, cuts)
            add_gather(ctx, block, restricted(ctx, &whole, d, *cut), shares);
        if (cuts.count)
            return;
    }
    add_gather(ctx, block, whole, shares);
}

/* The indices that do not pick the element are summed over, so that a product stays a product. */
void scatter_share(Context *ctx, Block *block, Tensor *total, const Share *share, Position position)
{
    Expr *value = guarded_value(ctx, share);
    Exprs users = {0};
    PUSH(ctx, users, share->element);
    Ranges kept = {0};
    for (int r = share->ranges.count - 1; r >= 0; r--) {
        Range range = share->ranges.items[r];
        bool is_used = false;
        EACH (user, users)
            is_used |= expr_uses(*user, range.index);
        if (is_used) {
            PUSH(ctx, users, range.end);
            kept = ranges_joined(ctx, (Ranges){&range, 1, 1}, kept);
        } else {
            value = reduce_over(ctx, REDUCE_SUM, (Ranges){&range, 1, 1}, value);
        }
    }
    add_afresh(ctx, block,
               (Stmt){STMT_ASSIGN, position, kept,
                      .target = same_element(ctx, share->element, total), .value = value,
                      .mode = STORE_ADD});
}

void add_up_shares(Context *ctx, Block *block, Tensor *total, Shares shares)
{
    Stmt whole = zero_fill(ctx, total);
    Shares gathered = {0}, scattered = {0};
    EACH (share, shares) {
        Shares *kind = can_gather(ctx, share, &whole) ? &gathered : &scattered;
        PUSH(ctx, *kind, *share);
    }
    /* A narrow gradient is rounded once, when all is added. */
    Tensor *sum = total;
    if (scattered.count && type_is_narrow(total->type))
        sum = tensor_new(ctx, total->name, ROLE_TEMPORARY, whole.target->type, total->rank,
                         total->dims);
    add_gathers(ctx, block, sum, gathered);
    EACH (share, scattered)
        scatter_share(ctx, block, sum, share, share->element->position);
    if (sum != total) {
        whole.value = same_element(ctx, whole.target, sum);
        block_add(ctx, block, whole);
    }
}
