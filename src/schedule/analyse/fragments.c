/* Which products and statements suit tensor cores. */
#include "schedule/analyse/analyse.h"

#include <math.h>

/* Whether every value of `operand` is also a value of `type`. */
bool is_exact_in(Expr *operand, Type type)
{
    operand = unnamed(operand);
    switch (operand->op) {
    case OP_LOAD:
    case OP_DECODE:
        return operand->stored == type || type_info[operand->stored].bytes == 1;
    case OP_CONVERT:
        return !type_is_float(operand->args[0]->type) && operand->args[0]->low >= -256 &&
               operand->args[0]->high <= 256;
    case OP_SELECT:
        return is_exact_in(operand->args[1], type) && is_exact_in(operand->args[2], type);
    default:
        return operand->op == OP_CONST && (operand->value.real == 0 || isnan(operand->value.real));
    }
}

/* The narrow type that holds the right operand, and the left too if any does; else f32. */
Type matrix_type(const Scheduler *s, const Contraction *product)
{
    if (!machine_multiply(s->machine, TYPE_F16, LAYOUT_FRAGMENTS) || product->sum->type != TYPE_F32)
        return TYPE_F32;
    bool has_f16 = is_exact_in(product->right, TYPE_F16);
    if (has_f16 && is_exact_in(product->left, TYPE_F16))
        return TYPE_F16;
    return is_exact_in(product->right, TYPE_BF16) ? TYPE_BF16 : has_f16 ? TYPE_F16 : TYPE_F32;
}

/* `is_swapped` says that the dot's first operand is the column's. */
static const Multiply *matrix_of_dot(const Scheduler *s, const Expr *dot, bool is_swapped)
{
    if (dot->op != OP_DOT || dot->type != TYPE_I32)
        return NULL;
    const Multiply *own = machine_next_multiply(s->machine, NULL, LAYOUT_RUNS), *row = NULL;
    while (!same_text(own->name, dot->name))
        own = machine_next_multiply(s->machine, own, LAYOUT_RUNS);
    Type types[] = {own->operand, own->right};
    while ((row = machine_next_multiply(s->machine, row, LAYOUT_FRAGMENTS)))
        if (row->operand == types[is_swapped] && row->right == types[!is_swapped])
            break;
    return row;
}

const Multiply *matrix_of_dots(const Scheduler *s, const Contraction *product)
{
    const Expr *dot = unnamed(product->sum->args[0]);
    return matrix_of_dot(s, dot, dot->op == OP_DOT && dot->args[0] != product->left);
}

/* Adds the words of a dot, after those of the dots below it that take the same instruction. */
static bool add_to_chain(const Scheduler *s, const Contraction *product, Expr *dot, DotChain *chain)
{
    Var *row = product->row.index, *column = product->column.index;
    if (dot->op != OP_DOT)
        return false;
    bool is_swapped = expr_uses(dot->args[0], column);
    Expr *left = dot->args[is_swapped], *right = dot->args[!is_swapped];
    const Multiply *multiply = matrix_of_dot(s, dot, is_swapped);
    if (!multiply || (chain->multiply && multiply != chain->multiply) || !expr_uses(left, row) ||
        expr_uses(left, column) || !expr_uses(right, column) || expr_uses(right, row))
        return false;
    chain->multiply = multiply;
    chain->start = dot->args[2];
    add_to_chain(s, product, unnamed(dot->args[2]), chain);
    PUSH(s->ctx, chain->left, left);
    PUSH(s->ctx, chain->right, right);
    return true;
}

bool find_dot_chain(const Scheduler *s, const Contraction *product, Expr *last, DotChain *chain)
{
    *chain = (DotChain){0};
    return add_to_chain(s, product, last, chain);
}

static bool is_short_constant(const Expr *length)
{
    return length->op == OP_CONST && length->low > 0 && length->low <= LONGEST_SIDE;
}

static bool is_whole_fragments(const Expr *length)
{
    return is_short_constant(length) && length->low % FRAGMENT == 0;
}

bool find_matrix_product(const Scheduler *s, const Stmt *stmt, Contraction *product)
{
    Exprs sums = expr_find(s->ctx, stmt->value, OP_REDUCE);
    return stmt->ranges.count == 2 && sums.count == 1 && !stmt->target->reduces &&
           !is_scatter(s->ctx, stmt) &&
           find_contraction(s->ctx, stmt->ranges, sums.items[0], product) &&
           matrix_type(s, product) != TYPE_F32 && is_whole_fragments(product->row.end) &&
           is_whole_fragments(product->column.end) && is_whole_fragments(product->sum->args[2]);
}

bool can_lie_in_fragments(Context *ctx, int64_t rows, const Stmt *stmt)
{
    Ranges ranges = stmt->ranges;
    if (ranges.count < 1 || ranges.count > 2 || !expr_is_int(ranges.items[0].end, rows) ||
        !is_short_constant(ranges.items[ranges.count - 1].end) || stmt->target->reduces ||
        is_scatter(ctx, stmt))
        return false;
    Exprs reductions = expr_find(ctx, stmt->value, OP_REDUCE);
    EACH (reduction, reductions)
        if (!is_short_constant((*reduction)->args[2]))
            return false;
    return true;
}
