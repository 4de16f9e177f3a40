/* Tells a user's index arithmetic from arithmetic that may wrap, such as a hash of an index.
 *
 * ir/bounds.c decides from magnitudes alone, and by those any product of two sizes may wrap. Here
 * the kernel's tensors are known: i * W + j cannot wrap where some tensor has H * W elements. */
#include "lang/elaborate.h"

/* How many times a tensor's elements such arithmetic may count. */
static const double SPARE_FACTOR = 1 << 10;

/* With each index at the end of its range. */
static Expr *at_ends(const Elaborator *el, Expr *expr)
{
    for (int i = el->facts.ranges.count - 1; i >= 0; i--) {
        const Range *range = &el->facts.ranges.items[i];
        expr = expr_substitute(el->ctx, expr, range->index, range->end);
    }
    return expr;
}

static bool fits_some_tensor(const Elaborator *el, Expr *term)
{
    Context *ctx = el->ctx;
    Expr *largest = at_ends(el, term);
    EACH (param, el->kernel->params)
        if (param->tensor && largest->is_index &&
            index_is_bounded_by(ctx, largest, tensor_elements(ctx, param->tensor), SPARE_FACTOR))
            return true;
    return largest->reach <= 0x1p56F;
}

static Expr *bound_product(Rewriter *rewriter, Expr *expr)
{
    const Elaborator *el = rewriter->data;
    if (expr_wrapping(expr) != WRAPS_FREELY)
        return expr;
    Expr *plain = expr_binary(el->ctx, expr->op, expr->args[0], expr->args[1]);
    if (el->is_tested_on_entry)
        return plain;
    /* A coefficient that has wrapped may look small. */
    if (expr->op == OP_MUL &&
        index_weight(el->ctx, expr->args[0]) * index_weight(el->ctx, expr->args[1]) > 0x1p62)
        return expr;
    Exprs terms = index_terms(el->ctx, plain);
    EACH (term, terms)
        if (!fits_some_tensor(el, *term))
            return expr;
    return plain;
}

Expr *user_arithmetic(Elaborator *el, Op op, Expr *a, Expr *b)
{
    Expr *result = expr_arithmetic(el->ctx, op, a, b, WRAPS_PERHAPS);
    return el->kernel ? bound_product(&(Rewriter){el->ctx, .data = el}, result) : result;
}

/* The same for all of an expression that came out of a function's body. */
Expr *with_bounded_products(Elaborator *el, Expr *expr)
{
    return expr_rewrite(el->ctx, expr, bound_product, el);
}

static Expr *unwrap(Context *ctx, Expr *expr, Map *done)
{
    if (expr->is_index || expr->op < OP_ADD || expr->op > OP_NEG)
        return expr;
    Expr *plain = map_get(done, expr);
    if (!plain) {
        Expr *first = unwrap(ctx, expr->args[0], done);
        plain = expr->op == OP_NEG
                    ? expr_unary(ctx, OP_NEG, first)
                    : expr_binary(ctx, expr->op, first, unwrap(ctx, expr->args[1], done));
        map_put(ctx, done, expr, plain);
    }
    return plain;
}

/* The outermost sums and products taken not to wrap, for a caller that makes sure of that. */
Expr *as_polynomial(Context *ctx, Expr *expr)
{
    Map done = {0};
    expr = unwrap(ctx, expr, &done);
    map_clear(ctx, &done);
    return expr;
}
