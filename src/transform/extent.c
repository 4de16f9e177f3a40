/* Bounds on the ends of ranges: exact where an end is affine, and generous where it is not. */
#include "transform/extent.h"

#include "ir/access.h"

typedef struct Bounder {
    Context *ctx;
    Ranges outer;
    Map known; /* a node -> its bound */
} Bounder;

static Expr *magnitude(Bounder *bounder, Expr *expr);

static Expr *binary_magnitude(Bounder *bounder, const Expr *expr, Expr **operands)
{
    Context *ctx = bounder->ctx;
    Expr *a = magnitude(bounder, operands[0]), *b = magnitude(bounder, operands[1]);
    if (!a || !b)
        return NULL;
    if (expr->op == OP_MIN || expr->op == OP_MAX || expr->op == OP_SELECT)
        return expr_binary(ctx, OP_MAX, a, b);
    if (expr->op == OP_MUL || expr->op == OP_SHL)
        return expr_binary(ctx, expr->op, a, b);
    /* A sum also bounds the logic of numbers that are not negative. */
    return expr->op == OP_ADD || expr->op == OP_SUB ||
                   (operands[0]->low >= 0 && operands[1]->low >= 0)
               ? expr_add(ctx, a, b)
               : NULL;
}

static Expr *find_magnitude(Bounder *bounder, Expr *expr)
{
    Context *ctx = bounder->ctx;
    if (type_is_float(expr->type))
        return NULL;
    if (is_known_on_entry(ctx, expr)) {
        Expr *wide = expr_convert(ctx, TYPE_I64, expr);
        return wide->low >= 0 ? wide : expr_unary(ctx, OP_ABS, wide);
    }
    if (expr->type == TYPE_BOOL)
        return expr_int(ctx, 1);
    EACH (range, bounder->outer)
        if (expr->op == OP_VAR && expr->var == range->index)
            return magnitude(bounder, range->end);
    switch (expr->op) {
    case OP_NEG:
    case OP_ABS:
    case OP_FLOORDIV:
    case OP_QUOT:
    case OP_SHR:
    case OP_CONVERT:
    case OP_NAMED:
        return magnitude(bounder, expr->args[0]);
    case OP_MOD:
    case OP_REM:
        return magnitude(bounder, expr->args[1]);
    case OP_SELECT:
        return binary_magnitude(bounder, expr, expr->args + 1);
    default:
        return expr->count == 2 && expr->op >= OP_ADD && expr->op <= OP_XOR
                   ? binary_magnitude(bounder, expr, expr->args)
                   : NULL;
    }
}

/* A bound on the absolute value of an integer, or NULL. */
static Expr *magnitude(Bounder *bounder, Expr *expr)
{
    Expr **known = map_get(&bounder->known, expr);
    if (!known) {
        known = NEW(bounder->ctx, Expr *);
        *known = find_magnitude(bounder, expr);
        map_put(bounder->ctx, &bounder->known, expr, known);
    }
    return *known;
}

static Expr *greatest_end(Context *ctx, Expr *end, Ranges outer)
{
    end = unnamed(end);
    if (is_known_on_entry(ctx, end))
        return end;
    Expr *greatest = end->is_index ? index_extreme(ctx, end, outer, true) : NULL;
    if (greatest && is_known_on_entry(ctx, greatest))
        return greatest;
    if (end->op != OP_MIN)
        return magnitude(&(Bounder){ctx, outer}, end);
    Expr *a = greatest_end(ctx, end->args[0], outer), *b = greatest_end(ctx, end->args[1], outer);
    return a && b ? expr_binary(ctx, OP_MIN, a, b) : a ? a : b;
}

Ranges widest_ranges(Context *ctx, Ranges ranges, Ranges outer)
{
    Ranges widest = {0}, around = ranges_joined(ctx, outer, (Ranges){0});
    EACH (range, ranges) {
        PUSH(ctx, widest,
             (Range){range->index, range->start, greatest_end(ctx, range->end, around)});
        PUSH(ctx, around, *range);
    }
    return widest;
}
