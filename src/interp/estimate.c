/* Interval arithmetic on the primitives. Rounding is monotonic, so the rounded results at the
 * corners bound every result in between, and no outward rounding is needed. */
#include "interp/estimate.h"

#include <float.h>
#include <math.h>

/* OpenCL's least accuracy for division and square roots. */
enum { LOOSE_ULPS = 3 };

static bool is_float(Type compute)
{
    return compute == TYPE_F32 || compute == TYPE_F64;
}

static bool is_nan(Value value, Type type)
{
    return is_float(type) && isnan(value.real);
}

static bool precedes(Type type, Value a, Value b)
{
    if (is_float(type))
        return a.real < b.real || (a.real == b.real && signbit(a.real) && !signbit(b.real));
    return type == TYPE_U64 ? a.bits < b.bits : a.integer < b.integer;
}

double float_epsilon(Type type)
{
    return 1 / (double)(UINT64_C(1) << type_info[type].fraction_bits);
}

double float_tiniest(Type type)
{
    return value_decode(1, type).real;
}

Value float_rounded(long double real, Type type)
{
    return (Value){.real = type == TYPE_F32 ? (float)real : (double)real};
}

void hull_add(Hull *hull, Value outcome)
{
    if (is_nan(outcome, hull->type)) {
        hull->has_nan = true;
        return;
    }
    if (!hull->has_number || precedes(hull->type, outcome, hull->low))
        hull->low = outcome;
    if (!hull->has_number || precedes(hull->type, hull->high, outcome))
        hull->high = outcome;
    hull->has_number = true;
}

void hull_add_around(Hull *hull, long double centre, long double radius)
{
    if (!isfinite(centre) || radius == 0) {
        hull_add(hull, float_rounded(centre, hull->type));
        return;
    }
    hull_add(hull, float_rounded(centre - radius, hull->type));
    hull_add(hull, float_rounded(centre + radius, hull->type));
}

static void hull_add_estimate(Hull *hull, const Estimate *estimate)
{
    hull_add(hull, estimate->low);
    hull_add(hull, estimate->high);
    hull->has_nan |= estimate->may_be_nan;
}

Estimate hull_estimate(Hull hull, Value value)
{
    hull_add(&hull, value);
    if (!hull.has_number || (!hull.has_nan && hull.low.bits == hull.high.bits))
        return estimate_exact(value);
    return (Estimate){value, hull.low, hull.high, false, hull.has_nan};
}

Estimate estimate_unknown(Value value, Type type)
{
    return (Estimate){value, type_lowest(type), type_highest(type), false, is_float(type)};
}

Estimate estimate_either(const Estimate *first, const Estimate *second, Type type)
{
    Hull hull = {type};
    hull_add_estimate(&hull, first);
    hull_add_estimate(&hull, second);
    return hull_estimate(hull, first->value);
}

Estimate estimate_select(const Estimate *condition, const Estimate *a, const Estimate *b, Type type)
{
    const Estimate *taken = condition->value.integer ? a : b;
    return condition->is_exact ? *taken : estimate_either(taken, taken == a ? b : a, type);
}

bool estimate_allows(const Estimate *estimate, Type type, Value value)
{
    if (is_nan(value, type) || is_nan(estimate->low, type))
        return is_nan(value, type) && (estimate->may_be_nan || is_nan(estimate->low, type));
    return !precedes(type, value, estimate->low) && !precedes(type, estimate->high, value);
}

static bool is_few_integers(const Estimate *estimate, Type type)
{
    return !is_float(type) && estimate->high.bits - estimate->low.bits < MAX_CORNERS;
}

static int list_points(const Estimate *estimate, Type type, Value *points)
{
    static const double turns[] = {-1, -0.0, 0, 1};
    int count = 0;
    points[count++] = estimate->low;
    if (estimate->is_exact)
        return count;
    if (is_few_integers(estimate, type)) {
        for (Value value = estimate->low; value.bits++ != estimate->high.bits;)
            points[count++] = value;
        return count;
    }
    points[count++] = estimate->high;
    for (int i = 0; i < COUNT_OF(turns); i++) {
        Value turn = is_float(type) ? (Value){.real = turns[i]} : (Value){.integer = (int)turns[i]};
        if (precedes(type, estimate->low, turn) && precedes(type, turn, estimate->high))
            points[count++] = turn;
    }
    if (estimate->may_be_nan)
        points[count++] = (Value){.real = NAN};
    return count;
}

void corners_start(Corners *corners, int count, const Estimate *const *operands, Type type)
{
    corners->are_tied = count == 2 && operands[0] == operands[1];
    corners->are_all = true;
    corners->count = corners->are_tied ? 1 : count;
    corners->left = 1;
    for (int i = 0; i < corners->count; i++) {
        corners->sizes[i] = list_points(operands[i], type, corners->points[i]);
        corners->left *= corners->sizes[i];
        corners->are_all &= operands[i]->is_exact || is_few_integers(operands[i], type);
    }
}

bool corners_next(Corners *corners, Value *operands)
{
    if (corners->left == 0)
        return false;
    int digits = --corners->left;
    for (int i = 0; i < corners->count; i++) {
        operands[i] = corners->points[i][digits % corners->sizes[i]];
        digits /= corners->sizes[i];
    }
    if (corners->are_tied)
        operands[1] = operands[0];
    return true;
}

Estimate estimate_flushed(const Estimate *estimate, Type type, Leeway leeway)
{
    bool is_tiny =
        type == TYPE_F32 && estimate->low.real < FLT_MIN && estimate->high.real > -FLT_MIN;
    if (!leeway.flushes || !is_tiny || (estimate->is_exact && estimate->value.real == 0))
        return *estimate;
    const Estimate zeros = {.low = {.real = -0.0}, .high = {.real = 0}};
    return estimate_either(estimate, &zeros, type);
}

static bool exposes_bits(Op op)
{
    return op == OP_BITCAST || op == OP_ENCODE;
}

/* Whether even exact operands may have several right results. */
static bool is_loose(const Expr *expr, const Value *operands, Leeway leeway)
{
    switch (expr->op) {
    case OP_MAD:
        return true;
    case OP_MIN:
    case OP_MAX:
        return is_float(expr->type) && operands[0].real == 0 && operands[1].real == 0;
    case OP_DIV:
    case OP_SQRT:
        return leeway.flushes && expr->type == TYPE_F32;
    default:
        return exposes_bits(expr->op) && is_nan(operands[0], expr->args[0]->type);
    }
}

static void add_outcomes(Hull *hull, const Expr *expr, const Value *operands, Leeway leeway)
{
    Type type = expr->type;
    Value result = op_evaluate(expr, operands);
    hull_add(hull, result);
    if (!is_loose(expr, operands, leeway))
        return;
    if (expr->op == OP_MAD) {
        Value product = float_rounded(operands[0].real * operands[1].real, type);
        hull_add(hull, float_rounded(product.real + operands[2].real, type));
    } else if (expr->op == OP_MIN || expr->op == OP_MAX) {
        hull_add(hull, operands[0]);
        hull_add(hull, operands[1]);
    } else if (exposes_bits(expr->op)) {
        hull_add(hull, type_lowest(type));
        hull_add(hull, type_highest(type));
    } else {
        hull_add_around(hull, result.real, LOOSE_ULPS * float_epsilon(type) * fabs(result.real));
    }
}

/* Whether integer arithmetic stays well inside its type, so that nothing wraps. */
static bool stays_inside(const Expr *expr, const Estimate *const *operands)
{
    long double reach = expr->op == OP_MUL;
    bool may_be_negative = expr->op == OP_SUB || expr->op == OP_NEG;
    for (int i = 0; i < expr->count; i++) {
        int64_t low = operands[i]->low.integer, high = operands[i]->high.integer;
        if (expr->args[i]->type == TYPE_U64 && high < 0)
            return false;
        long double size = fmaxl(-(long double)low, (long double)high);
        reach = expr->op == OP_MUL ? reach * size : reach + size;
        may_be_negative |= low < 0;
    }
    return reach < (long double)type_highest(expr->type).bits &&
           (type_info[expr->type].is_signed || !may_be_negative);
}

/* The least and the greatest result, whatever the first operand is; false if there are none. */
static bool is_confined(const Expr *expr, const Estimate *const *operands, Hull *hull)
{
    bool is_remainder = expr->op == OP_MOD || expr->op == OP_REM;
    if ((!is_remainder && expr->op != OP_AND) || !operands[1]->is_exact ||
        operands[1]->value.integer <= 0)
        return false;
    hull_add(hull, (Value){0});
    hull_add(hull, (Value){.integer = operands[1]->value.integer - is_remainder});
    return true;
}

static bool is_monotonic(const Expr *expr, const Estimate *const *operands)
{
    if (is_float(expr->args[0]->type))
        return true;
    switch (expr->op) {
    case OP_MIN:
    case OP_MAX:
    case OP_EQ:
    case OP_NE:
    case OP_LT:
    case OP_LE:
        return true;
    case OP_CONVERT:
        return !type_is_integer(expr->type) || stays_inside(expr, operands);
    case OP_ADD:
    case OP_SUB:
    case OP_MUL:
    case OP_NEG:
    case OP_ABS:
        return stays_inside(expr, operands);
    case OP_FLOORDIV:
    case OP_QUOT:
    case OP_SHR:
        return operands[1]->is_exact && operands[1]->value.integer >= 0;
    default:
        return false;
    }
}

/* Two intervals may hold equal numbers though their corners differ. */
static bool overlap(const Estimate *a, const Estimate *b, Type type)
{
    if (is_nan(a->low, type) || is_nan(b->low, type))
        return false;
    return estimate_allows(a, type, b->low) || estimate_allows(b, type, a->low);
}

static Estimate over_corners(const Expr *expr, const Estimate *const *operands, Value value,
                             Leeway leeway)
{
    Type from = expr->args[0]->type;
    Corners corners;
    corners_start(&corners, expr->count, operands, from);
    Hull hull = {expr->type};
    if (!corners.are_all && !is_monotonic(expr, operands))
        return is_confined(expr, operands, &hull) ? hull_estimate(hull, value)
                                                  : estimate_unknown(value, expr->type);
    for (Value corner[MAX_OPERANDS] = {{0}}; corners_next(&corners, corner);)
        add_outcomes(&hull, expr, corner, leeway);
    if ((expr->op == OP_EQ || expr->op == OP_NE) && overlap(operands[0], operands[1], from))
        hull_add(&hull, (Value){.integer = expr->op == OP_EQ});
    return hull_estimate(hull, value);
}

static Estimate estimate_arithmetic(const Expr *expr, const Estimate *const *operands,
                                    Leeway leeway)
{
    Value values[MAX_OPERANDS] = {{0}};
    bool is_exact = true;
    for (int i = 0; i < expr->count; i++) {
        values[i] = operands[i]->value;
        is_exact &= operands[i]->is_exact;
    }
    Estimate result = estimate_exact(op_evaluate(expr, values));
    if (leeway.is_tracked && (!is_exact || is_loose(expr, values, leeway)))
        result = over_corners(expr, operands, result.value, leeway);
    return leeway.flushes ? estimate_flushed(&result, expr->type, leeway) : result;
}

Estimate estimate_primitive(const Expr *expr, const Estimate *const *operands, Leeway leeway)
{
    if (expr->op == OP_SELECT)
        return estimate_select(operands[0], operands[1], operands[2], expr->type);
    return estimate_arithmetic(expr, operands, leeway);
}

Estimate estimate_binary(Op op, Type type, const Estimate *a, const Estimate *b, Leeway leeway)
{
    Expr operand = {.type = type};
    Expr *args[] = {&operand, &operand};
    bool compares = op >= OP_EQ && op <= OP_LE;
    Expr shape = {.op = op, .type = compares ? TYPE_BOOL : type, .count = 2, .args = args};
    return estimate_arithmetic(&shape, (const Estimate *[MAX_OPERANDS]){a, b}, leeway);
}

static Value reloaded(Value value, Type from, Type to)
{
    return value_decode(value_encode(value, from), to);
}

Estimate estimate_narrow(const Estimate *estimate, Type stored)
{
    if (!type_is_narrow(stored))
        return *estimate;
    Value value = reloaded(estimate->value, stored, stored);
    if (estimate->is_exact)
        return estimate_exact(value);
    Hull hull = {type_info[stored].compute, .has_nan = estimate->may_be_nan};
    bool wraps = type_is_integer(stored) && (estimate->low.integer < type_lowest(stored).integer ||
                                             estimate->high.integer > type_highest(stored).integer);
    hull_add(&hull, wraps ? type_lowest(stored) : reloaded(estimate->low, stored, stored));
    hull_add(&hull, wraps ? type_highest(stored) : reloaded(estimate->high, stored, stored));
    return hull_estimate(hull, value);
}

Estimate estimate_reinterpret(const Estimate *estimate, Type from, Type to, Leeway leeway)
{
    if (from == to)
        return *estimate;
    Value value = reloaded(estimate->value, from, to);
    bool is_certain = estimate->is_exact && !is_nan(estimate->value, type_info[from].compute);
    return is_certain || !leeway.is_tracked ? estimate_exact(value)
                                            : estimate_unknown(value, type_info[to].compute);
}
