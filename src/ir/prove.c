/* Proofs about index arithmetic. Each comes down to showing that a polynomial is not negative, by
 * putting a bound in the place of one factor at a time. They are about true integers, so arithmetic
 * that could wrap takes no part in them. */
#include "ir/fold.h"
#include "ir/index.h"

/* A proof that needs more steps than this is given up. */
enum { MOST_STEPS = 100, MOST_FACTS_USED = 2 };
enum { MOST_FACTS = 16, FURTHEST_FACT = 64 };

/* Coefficients wrap, so a proof is also given up before they add up to more than this. */
#define HEAVIEST 0x1p60

typedef struct Prover {
    Context *ctx;
    Ranges ranges;
    bool trusts_all;
    Exprs known; /* none of these is negative */
    int steps;
} Prover;

static bool not_negative(Prover *prover, Expr *expr, int facts_left);

static Expr *minus_one(Context *ctx, Expr *expr)
{
    return expr_sub(ctx, expr, expr_int(ctx, 1));
}

/* One factor of a polynomial, singled out: step * factor + rest. */
typedef struct Linear {
    Expr *factor, *step, *rest;
    bool rises;
    int facts_left;
} Linear;

static bool is_exact(const Prover *prover, const Expr *expr)
{
    return prover->trusts_all || expr->is_exact;
}

static bool can_scale(Context *ctx, const Linear *line, Expr *value, double rest_scale)
{
    return index_weight(ctx, line->step) * index_weight(ctx, value) +
               index_weight(ctx, line->rest) * rest_scale <=
           HEAVIEST;
}

static bool holds_at(Prover *prover, const Linear *line, Expr *value)
{
    Context *ctx = prover->ctx;
    return can_scale(ctx, line, value, 1) &&
           not_negative(prover, expr_add(ctx, expr_mul(ctx, line->step, value), line->rest),
                        line->facts_left);
}

/* With q = a // b, it is known that a - b < q * b <= a. */
static bool holds_for_quotient(Prover *prover, const Linear *line, Expr *a, Expr *b)
{
    Context *ctx = prover->ctx;
    if (!not_negative(prover, minus_one(ctx, b), line->facts_left))
        return false;
    Expr *slack = minus_one(ctx, b);
    Expr *bound = line->rises ? expr_sub(ctx, a, slack) : a;
    if (index_weight(ctx, b) > HEAVIEST || !can_scale(ctx, line, bound, index_weight(ctx, b)))
        return false;
    Expr *scaled = expr_add(ctx, expr_mul(ctx, line->step, bound), expr_mul(ctx, line->rest, b));
    return not_negative(prover, expr_add(ctx, scaled, slack), line->facts_left);
}

static bool holds_for_factor(Prover *prover, const Linear *line)
{
    Context *ctx = prover->ctx;
    Expr **args = line->factor->args;
    for (int i = line->factor->op == OP_MOD || line->factor->op == OP_REM; i < line->factor->count;
         i++)
        if (!is_exact(prover, args[i]))
            return false;
    switch (line->factor->op) {
    case OP_VAR:
        EACH (range, prover->ranges)
            if (range->index == line->factor->var)
                return is_exact(prover, line->rises ? range->start : range->end) &&
                       holds_at(prover, line,
                                line->rises ? range->start : minus_one(ctx, range->end));
        return false;
    case OP_MIN:
    case OP_MAX:
        if (line->rises == (line->factor->op == OP_MIN))
            return holds_at(prover, line, args[0]) && holds_at(prover, line, args[1]);
        return holds_at(prover, line, args[0]) || holds_at(prover, line, args[1]);
    case OP_SELECT:
        return holds_at(prover, line, args[1]) && holds_at(prover, line, args[2]);
    case OP_FLOORDIV:
    case OP_QUOT:
        return holds_for_quotient(prover, line, args[0], args[1]);
    case OP_MOD:
    case OP_REM:
        return not_negative(prover, minus_one(ctx, args[1]), line->facts_left) &&
               holds_at(prover, line, line->rises ? expr_int(ctx, 0) : minus_one(ctx, args[1]));
    default:
        return false;
    }
}

/* Putting the end of a range in for its index loses nothing, if nothing else depends on it; so when
 * that fails, no other factor is worth trying. */
static bool is_decisive(const Prover *prover, const Linear *line)
{
    const Var *index = line->factor->op == OP_VAR ? line->factor->var : NULL;
    if (!index || index->kind != VAR_INDEX || expr_uses(line->rest, index) ||
        expr_uses(line->step, index))
        return false;
    bool has_range = false;
    EACH (range, prover->ranges) {
        if (expr_uses(range->start, index) || expr_uses(range->end, index))
            return false;
        has_range |= range->index == index;
    }
    return has_range;
}

static bool holds_by_bounding(Prover *prover, Expr *expr, int facts_left)
{
    Exprs factors = index_factors(prover->ctx, expr);
    for (int i = factors.count - 1; i >= 0 && prover->steps <= MOST_STEPS; i--) {
        Linear line = {factors.items[i], .facts_left = facts_left};
        bool is_size = line.factor->op == OP_VAR && line.factor->var->kind != VAR_INDEX;
        if (is_size || !index_split_factor(prover->ctx, expr, line.factor, &line.step, &line.rest))
            continue;
        line.rises = line.step->low >= 0;
        if (!line.rises && line.step->high > 0)
            continue;
        if (holds_for_factor(prover, &line))
            return true;
        if (is_decisive(prover, &line))
            return false;
    }
    return false;
}

static bool share_factor(Context *ctx, Expr *a, Expr *b)
{
    Exprs left = index_factors(ctx, a);
    Exprs right = index_factors(ctx, b);
    EACH (x, left)
        EACH (y, right)
            if (*x == *y)
                return true;
    return false;
}

static bool not_negative(Prover *prover, Expr *expr, int facts_left)
{
    Context *ctx = prover->ctx;
    if (expr->low >= 0 || prover->steps > MOST_STEPS)
        return expr->low >= 0;
    expr = index_simplify(ctx, expr);
    if (expr->low >= 0 || expr->high < 0 || ++prover->steps > MOST_STEPS)
        return expr->low >= 0;
    EACH (fact, prover->known)
        if (index_simplify(ctx, expr_sub(ctx, expr, *fact))->low >= 0)
            return true;
    if (holds_by_bounding(prover, expr, facts_left))
        return true;
    EACH (fact, prover->known)
        if (facts_left > 0 && prover->steps <= MOST_STEPS && share_factor(ctx, expr, *fact) &&
            not_negative(prover, expr_sub(ctx, expr, *fact), facts_left - 1))
            return true;
    return false;
}

/* What a comparison of i64 says is not negative: one margin, two for ==, or none. */
static int margins(const Prover *prover, const Expr *condition, Expr *found[2])
{
    Context *ctx = prover->ctx;
    Op op = condition->op;
    if ((op != OP_LT && op != OP_LE && op != OP_EQ) || condition->args[0]->type != TYPE_I64 ||
        !is_exact(prover, condition->args[0]) || !is_exact(prover, condition->args[1]) ||
        index_weight(ctx, condition->args[0]) + index_weight(ctx, condition->args[1]) > HEAVIEST)
        return 0;
    Expr *gap = expr_sub(ctx, condition->args[1], condition->args[0]);
    found[0] = op == OP_LT ? minus_one(ctx, gap) : gap;
    found[1] = expr_unary(ctx, OP_NEG, gap);
    return op == OP_EQ ? 2 : 1;
}

/* Moves `not` inside `and` and `or`. */
static Expr *positive_form(Context *ctx, Expr *condition)
{
    while (condition->op == OP_NAMED)
        condition = condition->args[0];
    if (condition->op != OP_NOT)
        return condition;
    Expr *inner = condition->args[0];
    if (inner->op != OP_AND && inner->op != OP_OR)
        return condition;
    Expr *first = expr_not(ctx, inner->args[0]);
    return expr_binary(ctx, inner->op == OP_AND ? OP_OR : OP_AND, first,
                       expr_not(ctx, inner->args[1]));
}

/* Of two margins that differ by a constant, the smaller says it all. */
static void learn_margin(Prover *prover, Expr *margin)
{
    Context *ctx = prover->ctx;
    EACH (known, prover->known) {
        const Expr *slack = index_simplify(ctx, expr_sub(ctx, margin, *known));
        if (slack->op == OP_CONST) {
            *known = slack->low < 0 ? margin : *known;
            return;
        }
    }
    PUSH(ctx, prover->known, margin);
}

static void learn(Prover *prover, Expr *condition)
{
    condition = positive_form(prover->ctx, condition);
    if (condition->op == OP_AND && ++prover->steps < MOST_STEPS) {
        learn(prover, condition->args[0]);
        learn(prover, condition->args[1]);
    }
    Expr *found[2];
    int count = margins(prover, condition, found);
    for (int i = 0; i < count; i++)
        learn_margin(prover, found[i]);
}

/* A product of sizes that is not 0 has no factor that is. */
static void learn_factors(Prover *prover, Expr *product)
{
    if (product->op != OP_MUL || product->args[0]->low < 0 || product->args[1]->low < 0)
        return;
    for (int i = 0; i < 2; i++) {
        PUSH(prover->ctx, prover->known, minus_one(prover->ctx, product->args[i]));
        learn_factors(prover, product->args[i]);
    }
}

static bool holds(Prover *prover, Expr *condition)
{
    condition = positive_form(prover->ctx, condition);
    Expr **args = condition->args;
    if (condition->op == OP_CONST || ++prover->steps > MOST_STEPS)
        return expr_is_int(condition, true);
    if (condition->op == OP_AND)
        return holds(prover, args[0]) && holds(prover, args[1]);
    if (condition->op == OP_OR)
        return holds(prover, args[0]) || holds(prover, args[1]);
    if (condition->op == OP_NE && args[0]->type == TYPE_I64)
        return holds(prover, expr_less(prover->ctx, args[0], args[1])) ||
               holds(prover, expr_less(prover->ctx, args[1], args[0]));
    Expr *found[2];
    int count = margins(prover, condition, found);
    for (int i = 0; i < count; i++)
        if (!not_negative(prover, found[i], MOST_FACTS_USED))
            return false;
    return count > 0;
}

static bool prove(Context *ctx, const Facts *facts, Expr *condition)
{
    Prover prover = {ctx, facts->ranges, facts->are_tested};
    EACH (range, facts->ranges) {
        learn(&prover, expr_less(ctx, range->start, range->end));
        if (range->start->low >= 0)
            learn_factors(&prover, range->end);
    }
    EACH (known, facts->conditions)
        learn(&prover, *known);
    prover.steps = 0;
    return holds(&prover, condition);
}

/* Each copy of an unrolled statement asks the same questions, so the answers are kept: in a tree of
 * tables, with a level for each fact. */
static Map *answers_below(Context *ctx, Map *answers, const void *key)
{
    Map *below = map_get(answers, key);
    if (!below) {
        below = NEW(ctx, Map);
        map_put(ctx, answers, key, below);
    }
    return below;
}

static bool share_variable(Context *ctx, Expr *fact, Exprs variables)
{
    Exprs own = expr_find(ctx, fact, OP_VAR);
    EACH (variable, own)
        if (exprs_have(variables, *variable))
            return true;
    return false;
}

/* Each step of a proof tries every fact, so of many it gets only some that could bear on it. */
static Exprs relevant_conditions(Context *ctx, Exprs conditions, Expr *goal)
{
    if (conditions.count <= MOST_FACTS)
        return conditions;
    Exprs variables = expr_find(ctx, goal, OP_VAR);
    Exprs chosen = {0};
    for (int i = 0; i < conditions.count && i < FURTHEST_FACT && chosen.count < MOST_FACTS; i++)
        if (share_variable(ctx, conditions.items[i], variables))
            PUSH(ctx, chosen, conditions.items[i]);
    return chosen;
}

/* A comparison with its constant rounded so that it is easier to meet, or NULL. The taps of a long
 * stencil then share a few questions, and a failure, which is what takes time, is found once. */
static Expr *looser_comparison(Context *ctx, Expr *condition)
{
    enum { FINEST = 8, COARSEST = 1 << 20 };
    Expr *found[2];
    if (margins(&(Prover){ctx}, condition, found) != 1 || !found[0]->is_index)
        return NULL;
    int64_t constant = index_constant(ctx, found[0]);
    if (constant < -COARSEST || constant > COARSEST || (constant >= -FINEST && constant <= FINEST))
        return NULL;
    int64_t rounded = constant < 0 ? -FINEST : FINEST;
    while (constant < 0 ? 2 * rounded >= constant : rounded < constant)
        rounded *= 2;
    Expr *margin = index_simplify(ctx, expr_add(ctx, found[0], expr_int(ctx, rounded - constant)));
    return rounded == constant ? NULL : expr_binary(ctx, OP_LE, expr_int(ctx, 0), margin);
}

bool index_prove(Context *ctx, const Facts *all, Expr *condition)
{
    if (condition->op == OP_CONST)
        return expr_is_int(condition, true);
    if (exprs_have(all->conditions, condition))
        return true;
    const Facts *facts = &(Facts){all->ranges, relevant_conditions(ctx, all->conditions, condition),
                                  all->are_tested};
    Map *answers = &ctx->exprs->proofs;
    EACH (range, facts->ranges) {
        answers = answers_below(ctx, answers, range->index);
        answers = answers_below(ctx, answers_below(ctx, answers, range->start), range->end);
    }
    EACH (known, facts->conditions)
        answers = answers_below(ctx, answers, *known);
    static const char endings[2]; /* of the facts */
    answers = answers_below(ctx, answers, &endings[facts->are_tested]);
    Expr *answer = map_get(answers, condition);
    if (!answer) {
        Expr *looser = looser_comparison(ctx, condition);
        bool may_hold = !looser || index_prove(ctx, facts, looser);
        answer = expr_bool(ctx, may_hold && prove(ctx, facts, condition));
        map_put(ctx, answers, condition, answer);
    }
    return expr_is_int(answer, true);
}

Expr *index_extreme(Context *ctx, Expr *expr, Ranges ranges, bool greatest)
{
    for (int i = ranges.count - 1; i >= 0; i--) {
        const Range *range = &ranges.items[i];
        Expr *step;
        Expr *rest;
        if (!index_split(ctx, expr, range->index, &step, &rest))
            return NULL;
        Expr *first = expr_mul(ctx, step, range->start);
        Expr *last = expr_mul(ctx, step, minus_one(ctx, range->end));
        Expr *part = step->low >= 0    ? (greatest ? last : first)
                     : step->high <= 0 ? (greatest ? first : last)
                                       : expr_binary(ctx, greatest ? OP_MAX : OP_MIN, first, last);
        expr = index_simplify(ctx, expr_add(ctx, part, rest));
    }
    return expr;
}

static void add_conjuncts(Context *ctx, Expr *condition, Exprs *parts)
{
    if (condition->op != OP_AND) {
        PUSH(ctx, *parts, condition);
        return;
    }
    add_conjuncts(ctx, condition->args[0], parts);
    add_conjuncts(ctx, condition->args[1], parts);
}

Expr *index_also(Context *ctx, Expr *known, Expr *condition)
{
    Facts facts = {0};
    add_conjuncts(ctx, known, &facts.conditions);
    return index_prove(ctx, &facts, condition) ? known : expr_and(ctx, known, condition);
}
