/* Interval arithmetic on integer expressions. */
#include "ir/fold.h"

#include <math.h>

/* Index arithmetic keeps its constants below this. */
#define LARGEST_INDEX_FACTOR (INT64_C(1) << 24)

/* No memory holds more elements than the first, and no loop takes more turns. The second leaves
 * room for the offsets that kiln adds to a user's arithmetic. */
#define LARGEST_SIZE 0x1p47F
#define LARGEST_REACH 0x1p62F

/* Wide enough for any product of two bounds. */
__extension__ typedef __int128 Wide;

typedef struct Interval {
    Wide low, high;
} Interval;

static const Interval anything = {INT64_MIN, INT64_MAX};

static Wide least(Wide a, Wide b)
{
    return a < b ? a : b;
}

static Wide most(Wide a, Wide b)
{
    return a > b ? a : b;
}

static Interval of_type(Type type)
{
    if (type_is_float(type) || type == TYPE_U64)
        return anything;
    return (Interval){type_lowest(type).integer, type_highest(type).integer};
}

static Interval of(const Expr *expr)
{
    return (Interval){expr->low, expr->high};
}

static Interval product(Interval a, Interval b)
{
    Wide ends[] = {a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high};
    return (Interval){least(least(ends[0], ends[1]), least(ends[2], ends[3])),
                      most(most(ends[0], ends[1]), most(ends[2], ends[3]))};
}

/* The least number that has every bit of those up to `high`. */
static Wide all_ones(Wide high)
{
    return high ? (Wide)(UINT64_MAX >> __builtin_clzll((uint64_t)high)) : 0;
}

static Interval of_pair(Op op, Interval a, Interval b)
{
    bool is_shift = b.low == b.high && b.low >= 0 && b.low < 63;
    switch (op) {
    case OP_ADD:
        return (Interval){a.low + b.low, a.high + b.high};
    case OP_SUB:
        return (Interval){a.low - b.high, a.high - b.low};
    case OP_MUL:
        return product(a, b);
    case OP_MIN:
        return (Interval){least(a.low, b.low), least(a.high, b.high)};
    case OP_MAX:
        return (Interval){most(a.low, b.low), most(a.high, b.high)};
    case OP_QUOT:
        return (Interval){most(a.low, 0) / most(b.high, 1), a.high / most(b.low, 1)};
    case OP_REM:
        return (Interval){0, most(least(a.high, b.high - 1), 0)};
    case OP_FLOORDIV:
        if (b.low > 0 && a.high > 0 && a.high < INT64_MAX)
            a.high /= b.low;
        if (b.low > 0 && a.low < 0 && a.low > INT64_MIN)
            a.low = (a.low - b.low + 1) / b.low;
        return b.low < 0 ? anything : (Interval){least(a.low, 0), most(a.high, 0)};
    case OP_MOD:
        return (Interval){least(b.low + 1, 0), most(b.high - 1, 0)};
    case OP_SHR:
        return is_shift ? (Interval){a.low >> b.low, a.high >> b.low}
                        : (Interval){least(a.low, 0), most(a.high, 0)};
    case OP_SHL:
        return is_shift ? product(a, (Interval){(Wide)1 << b.low, (Wide)1 << b.low}) : anything;
    case OP_OR:
    case OP_XOR:
        return a.low < 0 || b.low < 0 ? anything : (Interval){0, all_ones(most(a.high, b.high))};
    case OP_AND:
        if (a.low < 0 && b.low < 0)
            return anything;
        return (Interval){0, least(a.low < 0 ? b.high : a.high, b.low < 0 ? a.high : b.high)};
    default:
        return anything;
    }
}

static Interval of_reduction(const Expr *expr)
{
    if (expr->detail >= REDUCE_ARGMAX)
        return (Interval){0, INT64_MAX};
    Wide terms = most((Wide)expr->args[2]->high - expr->args[1]->low, 0);
    if (expr->detail != REDUCE_SUM || terms > INT32_MAX)
        return anything;
    return product(of(expr->args[0]), (Interval){0, terms});
}

/* What the value would be if nothing wrapped. */
static Interval of_exact(const Expr *expr)
{
    Interval a = expr->count ? of(expr->args[0]) : anything;
    switch (expr->op) {
    case OP_CONST:
        return (Interval){expr->value.integer, expr->value.integer};
    case OP_VAR:
        return (Interval){expr->var->low, expr->var->high};
    case OP_LOAD:
    case OP_READ:
        if (expr->op == OP_READ && expr->detail >= ACCESS_WORDS)
            return anything;
        return (expr->tensor->values || expr->tensor->low < expr->tensor->high) &&
                       expr->stored == expr->tensor->type
                   ? (Interval){expr->tensor->low, expr->tensor->high}
                   : of_type(expr->stored);
    case OP_ENCODE:
        return of_type(type_info[expr->stored].raw);
    case OP_REDUCE:
        return of_reduction(expr);
    case OP_DOT:
        return expr->value.integer ? (Interval){expr->args[2]->low - expr->value.integer,
                                                expr->args[2]->high + expr->value.integer}
                                   : anything;
    case OP_IOTA:
        return (Interval){0, expr->lanes - 1};
    case OP_FIRST_TRUE:
        return (Interval){0, expr->args[0]->lanes - 1};
    case OP_MISALIGNED:
        return (Interval){0, expr->detail - 1};
    case OP_NAMED:
    case OP_SPLAT:
    case OP_ELEMENT:
    case OP_CONVERT:
        return a;
    case OP_NEG:
        return (Interval){-a.high, -a.low};
    case OP_ABS:
        return (Interval){0, most(-a.low, a.high)};
    case OP_SELECT:
        return (Interval){least(expr->args[1]->low, expr->args[2]->low),
                          most(expr->args[1]->high, expr->args[2]->high)};
    default:
        return expr->count == 2 ? of_pair(expr->op, a, of(expr->args[1])) : anything;
    }
}

static bool varies(const Expr *expr)
{
    return expr->indices.count > 0 || expr->reads;
}

static bool is_index(const Expr *expr)
{
    Expr *const *args = expr->args;
    switch (expr->op) {
    case OP_CONST:
        return expr->value.integer >= -LARGEST_INDEX_FACTOR &&
               expr->value.integer <= LARGEST_INDEX_FACTOR;
    case OP_VAR:
        return expr->var->kind != VAR_SCALAR && expr->var->kind != VAR_LOCAL;
    case OP_IOTA:
    case OP_FIRST_TRUE:
    case OP_MISALIGNED:
        return true;
    case OP_CONVERT:
        return !type_is_float(args[0]->type) && type_info[args[0]->type].bytes <= 4;
    case OP_NAMED:
    case OP_SPLAT:
    case OP_ELEMENT:
    case OP_NEG:
    case OP_ABS:
        return args[0]->is_index;
    case OP_SHR:
        return args[0]->is_index && args[1]->op == OP_CONST && args[1]->low >= 0;
    case OP_SELECT:
        return args[1]->is_index && args[2]->is_index;
    case OP_MUL:
        return args[0]->is_index && args[1]->is_index && !(varies(args[0]) && varies(args[1]));
    case OP_ADD:
    case OP_SUB:
    case OP_MIN:
    case OP_MAX:
    case OP_FLOORDIV:
    case OP_MOD:
    case OP_QUOT:
    case OP_REM:
        return args[0]->is_index && args[1]->is_index;
    default:
        return false;
    }
}

/* A bound on the magnitude of index arithmetic, from its operands'. */
static float reach_of(const Expr *expr)
{
    Expr *const *args = expr->args;
    switch (expr->op) {
    case OP_VAR:
        return LARGEST_SIZE;
    case OP_ADD:
    case OP_SUB:
        return args[0]->reach + args[1]->reach;
    case OP_MUL:
        return args[0]->reach * args[1]->reach;
    case OP_MOD:
    case OP_REM:
        return args[1]->reach;
    case OP_MIN:
    case OP_MAX:
    case OP_SELECT:
        return fmaxf(args[expr->count - 2]->reach, args[expr->count - 1]->reach);
    default:
        return expr->count && args[0]->is_index ? args[0]->reach : INFINITY;
    }
}

static bool is_exact(const Expr *expr, bool fits)
{
    bool is_polynomial = (expr->op >= OP_ADD && expr->op <= OP_NEG) || expr->op == OP_NAMED;
    if (expr->is_index || !is_polynomial || expr_wrapping(expr) == WRAPS_FREELY)
        return true;
    return fits && expr->args[0]->is_exact && expr->args[expr->count - 1]->is_exact;
}

/* A verbatim node has the bounds of its type. These few have more, since the types of literals and
 * of loop counters follow from them. */
static bool has_bounds(const Expr *expr)
{
    if (type_is_float(expr->type) || expr->type == TYPE_U64)
        return false;
    return !expr->is_verbatim || expr->op == OP_SELECT || expr->op == OP_CONVERT ||
           (expr->op == OP_LOAD && expr->tensor->values);
}

void set_bounds(Expr *expr)
{
    Interval limits = of_type(expr->type);
    Interval exact = has_bounds(expr) ? of_exact(expr) : limits;
    expr->is_index = expr->type == TYPE_I64 && !expr->is_verbatim && is_index(expr);
    expr->reach =
        expr->is_index ? fminf(reach_of(expr), (float)most(-exact.low, exact.high)) : INFINITY;
    Wrapping wrapping = expr_wrapping(expr);
    if (wrapping == WRAPS_FREELY || (wrapping == WRAPS_PERHAPS && expr->reach > LARGEST_REACH))
        expr->is_index = false;
    if (expr->is_index)
        exact = (Interval){least(most(exact.low, limits.low), limits.high),
                           most(least(exact.high, limits.high), limits.low)};
    bool fits = exact.low >= limits.low && exact.high <= limits.high;
    expr->is_exact = is_exact(expr, fits);
    expr->low = (int64_t)(fits ? exact : limits).low;
    expr->high = (int64_t)(fits ? exact : limits).high;
}
