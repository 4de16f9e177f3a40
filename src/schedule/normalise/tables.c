/* An operand of a product is computed again for each block of the other one. If it is expensive and
 * depends on no input, as the cosines of a Fourier transform do, it is computed once instead:
 *
 *     y[f, k] = sum(n: x[f, n] * cos(c * k * n))
 *
 * becomes
 *
 *     table[n, k] = cos(c * k * n)
 *     y[f, k] = sum(n: x[f, n] * table[n, k])
 */
#include "schedule/normalise/normalise.h"

enum { CHEAP_OPERAND = 16, LARGEST_TABLE = 1 << 22 };

/* Gives the load of a new table, or the operand itself. The left one's rows run along the sum, and
 * the right one's along the result, so that neither need be transposed. */
static Expr *tabulated(Scheduler *s, Block *out, const Contraction *product, bool is_left)
{
    Context *ctx = s->ctx;
    Expr *operand = is_left ? product->left : product->right;
    Range own = is_left ? product->row : product->column;
    Range other = is_left ? product->column : product->row;
    Range depth = reduction_range(product->sum);
    if (operand->reads || operand->indices.count != 2 || other.end->high <= MOST_CHANNELS ||
        !has_one_size(ctx, own) || !has_one_size(ctx, depth) ||
        (double)own.end->high * (double)depth.end->high > LARGEST_TABLE ||
        expr_cost(s, operand) <= CHEAP_OPERAND)
        return operand;
    Range sides[] = {is_left ? own : depth, is_left ? depth : own};
    Ranges ranges = {sides, 2, 2};
    const char *name = operand->op == OP_NAMED ? operand->name : "table";
    Expr *element = tensor_over(ctx, name, ROLE_TEMPORARY, operand->type, ranges);
    add_afresh(ctx, out,
               (Stmt){STMT_ASSIGN, operand->position, ranges, .target = element, .value = operand});
    return element;
}

Block tabulate_operands(Scheduler *s, Block block)
{
    Context *ctx = s->ctx;
    Block out = {0};
    EACH (item, block) {
        Stmt stmt = **item;
        Contraction product;
        if (stmt.kind == STMT_ASSIGN && find_contraction(ctx, stmt.ranges, stmt.value, &product)) {
            Rewriter rewriter = {ctx};
            map_put(ctx, &rewriter.done, product.left, tabulated(s, &out, &product, true));
            map_put(ctx, &rewriter.done, product.right, tabulated(s, &out, &product, false));
            stmt.value = rewrite(&rewriter, stmt.value);
        }
        block_add(ctx, &out, stmt);
    }
    return out;
}
