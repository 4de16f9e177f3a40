/* Has an instruction that multiplies pairs of bf16 do a product's sum. A last term that has no
 * partner is left to the epilogue:
 *
 *     pairs = sum(t < K // 2: dot(word(a, i, 2 * t), word(b, j, 2 * t)))
 *     total = pairs + sum(K // 2 * 2 <= k < K: a[i, k] * b[j, k])
 */
#include "schedule/choose/choose.h"

#include "ir/runs.h"
#include "schedule/normalise/codes.h"

static bool is_bf16(Expr *operand)
{
    operand = unnamed(operand);
    return (operand->op == OP_LOAD || operand->op == OP_DECODE) && operand->stored == TYPE_BF16;
}

/* The operand's elements 2 * step and the next; `across` is its other index. */
static Expr *pair_at(Context *ctx, Expr *operand, Var *depth, Var *step, Var *across)
{
    Expr *bits = expr_convert(ctx, TYPE_I32, expr_encode(ctx, TYPE_BF16, unnamed(operand)));
    Expr *elements[2];
    for (int at = 0; at < 2; at++) {
        Rewriter rewriter = {ctx, carry_digits};
        Expr *first = expr_mul(ctx, expr_var(ctx, step), expr_int(ctx, 2));
        map_put(ctx, &rewriter.done, expr_var(ctx, depth), expr_add(ctx, first, expr_int(ctx, at)));
        elements[at] = rewrite(&rewriter, bits);
    }
    Codes codes;
    if (!find_codes(ctx, (Exprs){elements, 2, 2}, (Vars){&across, 1, 1}, &codes) || codes.offset ||
        codes.table)
        return NULL;
    return word_of_codes(ctx, &codes, (Integers){(int64_t[]){0, 1}, 2, 2}, false);
}

static bool as_pairs(Context *ctx, const Multiply *multiply, Contraction *product)
{
    Var *depth = product->sum->var;
    Expr *count = index_divided(ctx, at_least(ctx, product->sum->args[2], 0), 2);
    Range steps = range_new(ctx, depth->name, expr_int(ctx, 0), count);
    if (!is_bf16(product->left) || !is_bf16(product->right) || product->period > 1 ||
        product->outer.index || product->offset)
        return false;
    product->left = pair_at(ctx, product->left, depth, steps.index, product->row.index);
    product->right = pair_at(ctx, product->right, depth, steps.index, product->column.index);
    if (!product->left || !product->right)
        return false;
    Expr *term =
        expr_dot(ctx, multiply, product->left, product->right, expr_number(ctx, TYPE_F32, 0), 0);
    product->sum = expr_reduce(ctx, REDUCE_SUM, steps.index, steps.start, steps.end, term);
    return true;
}

static Expr *with_last_term(Context *ctx, Expr *pairs, const Expr *sum)
{
    if (index_is_multiple(ctx, sum->args[2], 2))
        return pairs;
    Expr *end = at_least(ctx, sum->args[2], 0);
    Range odd =
        range_new(ctx, "odd", expr_int(ctx, 0), expr_binary(ctx, OP_REM, end, expr_int(ctx, 2)));
    Expr *term =
        expr_substitute(ctx, sum->args[0], sum->var,
                        expr_add(ctx, expr_sub(ctx, end, odd.end), expr_var(ctx, odd.index)));
    return expr_add(ctx, pairs, expr_reduce(ctx, REDUCE_SUM, odd.index, odd.start, odd.end, term));
}

void offer_pairs(Chooser *c, Schedule *schedule)
{
    Context *ctx = c->ctx;
    const Multiply *multiply = machine_multiply(c->machine, TYPE_BF16, LAYOUT_RUNS);
    Contractions sums = {0}, written = schedule->product.sums;
    EACH (sum, written) {
        PUSH(ctx, sums, *sum);
        if (!multiply || !as_pairs(ctx, multiply, &sums.items[sums.count - 1]))
            return;
    }
    Block body = {0}, rest = block_rewrite(&(Rewriter){ctx}, schedule->body);
    for (int n = 0; n < sums.count; n++) {
        Var *pairs = var_new(ctx, VAR_LOCAL, "pair_sum", TYPE_F32);
        block_add(ctx, &body, (Stmt){STMT_LET, .var = pairs, .value = sums.items[n].sum});
        rest.items[n]->value = with_last_term(ctx, expr_var(ctx, pairs), written.items[n].sum);
    }
    APPEND(ctx, body, rest);
    schedule->body = body;
    schedule->product.sums = sums;
    schedule->product.has_pairs = true;
}
