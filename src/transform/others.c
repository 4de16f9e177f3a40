/* A product with one factor left out, prod(l: where(l == j, 1, x[l])), takes quadratic time for all
 * j. This gives it from a few reductions that do not depend on j, and from x[j]. They are described
 * with _product_of_others in derivatives.kiln. */
#include "transform/derivative.h"

typedef struct Summary {
    Reduction reduction;
    const char *term; /* a function of each factor */
} Summary;

/* In the order of the parameters of _product_of_others. The first two serve most rows. */
static const Summary summaries[] = {
    {REDUCE_PROD, "_growth_of"},       {REDUCE_PROD, "_decay_of"},
    {REDUCE_SUM, "_zeros_in"},         {REDUCE_SUM, "_infinities_in"},
    {REDUCE_SUM, "_nans_in"},          {REDUCE_SUM, "_octaves_in"},
    {REDUCE_PROD, "_mantissa_growth"}, {REDUCE_PROD, "_mantissa_decay"},
    {REDUCE_SUM, "_mantissa_octaves"},
};

enum { USUAL_SUMMARIES = 2 };

/* Reads `u == a and v == b` as the positions a and b, for the first `count` of the ranges. */
static bool find_positions(Expr *condition, Ranges ranges, int count, Expr **positions)
{
    if (count > 1 && (condition->op != OP_AND ||
                      !find_positions(condition->args[0], ranges, count - 1, positions)))
        return false;
    const Expr *last = count > 1 ? condition->args[1] : condition;
    if (last->op != OP_EQ || last->args[0]->op != OP_VAR ||
        last->args[0]->var != ranges.items[count - 1].index || uses_ranges(last->args[1], ranges))
        return false;
    positions[count - 1] = last->args[1];
    return true;
}

/* The factor at these positions, or 1 if there is none. */
static Expr *factor_at(Context *ctx, const Facts *facts, Terms factors, Expr **positions)
{
    Rewriter place = {ctx};
    Expr *exists = expr_bool(ctx, true);
    Vars loose = {0};
    for (int r = 0; r < factors.ranges.count; r++) {
        Range range = factors.ranges.items[r];
        Expr *is_inside = expr_within(ctx, positions[r], rewrite(&place, range.end));
        if (loose.count || !index_prove(ctx, facts, is_inside)) {
            exists = expr_and(ctx, exists, is_inside);
            PUSH(ctx, loose, range.index);
        }
        map_put(ctx, &place.done, expr_var(ctx, range.index), positions[r]);
    }
    Expr *factor = rewrite(&place, with_checked_loads(ctx, factors.body, loose));
    return expr_select(ctx, exists, factor, expr_number(ctx, factor->type, 1));
}

static Expr *product_without(Context *ctx, Terms factors, Expr *left_out)
{
    Expr *args[COUNT_OF(summaries) + 1];
    for (int i = 0; i < COUNT_OF(summaries); i++) {
        Expr *term = library_call(ctx, summaries[i].term, 1, &factors.body);
        args[i] =
            with_fresh_indices(ctx, reduce_over(ctx, summaries[i].reduction, factors.ranges, term));
        if (i >= USUAL_SUMMARIES)
            args[i] = reduction_only_if(ctx, args[i],
                                        library_call(ctx, "_leaves_range", USUAL_SUMMARIES, args));
    }
    args[COUNT_OF(summaries)] = left_out;
    return library_call(ctx, "_product_of_others", COUNT_OF(args), args);
}

static Expr *make_linear(Rewriter *rewriter, Expr *expr)
{
    Context *ctx = rewriter->ctx;
    if (expr->op != OP_REDUCE || expr->detail != REDUCE_PROD || !type_is_float(expr->type))
        return expr;
    Terms factors = terms_of(ctx, expr);
    const Expr *choice = factors.body;
    Expr **positions = NEW_ARRAY(ctx, Expr *, factors.ranges.count);
    if (choice->op != OP_SELECT || choice->args[1] != expr_number(ctx, expr->type, 1) ||
        !find_positions(choice->args[0], factors.ranges, factors.ranges.count, positions))
        return expr;
    factors.body = choice->args[2];
    return product_without(ctx, factors, factor_at(ctx, rewriter->data, factors, positions));
}

static Expr *linear_value(Context *ctx, const Stmt *stmt)
{
    Facts facts = {stmt->ranges};
    facts.ranges.capacity = facts.ranges.count;
    Exprs reductions = expr_find(ctx, stmt->value, OP_REDUCE);
    for (int i = reductions.count - 1; i >= 0; i--)
        PUSH(ctx, facts.ranges, reduction_range(reductions.items[i]));
    return expr_rewrite(ctx, stmt->value, make_linear, &facts);
}

static Block linear_block(Context *ctx, Block block, Role role)
{
    Block out = {0};
    EACH (item, block) {
        Block own = {0};
        Stmt *stmt = block_add(ctx, &own, **item);
        stmt->body = linear_block(ctx, stmt->body, stmt->kind == STMT_GRID ? ROLE_LOCAL : role);
        if (stmt->kind == STMT_ASSIGN && stmt->value->reduces)
            stmt->value = linear_value(ctx, stmt);
        if (stmt->value != (*item)->value)
            own = hoist_reductions(ctx, own, role);
        APPEND(ctx, out, own);
    }
    return out;
}

Block with_linear_products(Context *ctx, Block block)
{
    return linear_block(ctx, block, ROLE_TEMPORARY);
}
