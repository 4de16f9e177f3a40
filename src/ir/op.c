/* The table of primitives, and what each one gives on constants. */
#include "ir/expr.h"

#include <math.h>

const OpInfo op_info[OP_COUNT] = {
    [OP_CONST] = {"const", 0, 0},
    [OP_VAR] = {"var", 0, 0},
    [OP_CALL] = {"call", -1, 0},
    [OP_ADD] = {"add", 2, 1},
    [OP_SUB] = {"sub", 2, 1},
    [OP_MUL] = {"mul", 2, 1},
    [OP_NEG] = {"neg", 1, 1},
    [OP_ABS] = {"abs", 1, 1},
    [OP_MIN] = {"min", 2, 2},
    [OP_MAX] = {"max", 2, 2},
    [OP_LESSER] = {"lesser", 2, 1},
    [OP_GREATER] = {"greater", 2, 1},
    [OP_DIV] = {"div", 2, 8},
    [OP_SQRT] = {"sqrt", 1, 10},
    [OP_FMA] = {"fma", 3, 1},
    [OP_MAD] = {"mad", 3, 1},
    [OP_FLOOR] = {"floor", 1, 1},
    [OP_CEIL] = {"ceil", 1, 1},
    [OP_TRUNC] = {"trunc", 1, 1},
    [OP_ROUND] = {"round", 1, 1},
    [OP_FLOORDIV] = {"floordiv", 2, 20},
    [OP_MOD] = {"mod", 2, 20},
    [OP_QUOT] = {"quot", 2, 10},
    [OP_REM] = {"rem", 2, 10},
    [OP_MULHI] = {"mulhi", 2, 4},
    [OP_SHL] = {"shl", 2, 1},
    [OP_SHR] = {"shr", 2, 1},
    [OP_AND] = {"and", 2, 1},
    [OP_OR] = {"or", 2, 1},
    [OP_XOR] = {"xor", 2, 1},
    [OP_NOT] = {"not", 1, 1},
    [OP_EQ] = {"eq", 2, 1},
    [OP_NE] = {"ne", 2, 1},
    [OP_LT] = {"lt", 2, 1},
    [OP_LE] = {"le", 2, 1},
    [OP_SELECT] = {"select", 3, 1},
    [OP_CONVERT] = {"convert", 1, 1},
    [OP_BITCAST] = {"bitcast", 1, 0},
    [OP_ENCODE] = {"encode", 1, 4},
    [OP_DECODE] = {"decode", 1, 1},
    [OP_LOAD] = {"load", -1, 1},
    [OP_REDUCE] = {"reduce", 3, 100},
    [OP_NAMED] = {"named", 1, 0},
    [OP_DOT] = {"dot", 3, 1},
    [OP_LOOK_UP_BYTES] = {"look_up_bytes", 1, 1},
    [OP_READ] = {"read", 3, 1},
    [OP_SPLAT] = {"splat", 1, 0},
    [OP_IOTA] = {"iota", 0, 0},
    [OP_FIRST_LANES] = {"first_lanes", 1, 3},
    [OP_ANY] = {"any", 1, 2},
    [OP_FIRST_TRUE] = {"first_true", 1, 2},
    [OP_FOLD] = {"fold", 1, 6},
    [OP_SHUFFLE] = {"shuffle", 1, 2},
    [OP_EVENS] = {"evens", 2, 1},
    [OP_ODDS] = {"odds", 2, 1},
    [OP_ELEMENT] = {"element", 2, 0},
    [OP_SCAN] = {"scan", 2, 8},
    [OP_LAST_LANE] = {"last_lane", 1, 1},
    [OP_TRANSPOSE] = {"transpose", 2, 0},
    [OP_ADDRESS] = {"address", 1, 0},
    [OP_INTRINSIC] = {"intrinsic", -1, 1},
    [OP_MISALIGNED] = {"misaligned", 1, 2},
};

const ReductionInfo reduction_info[REDUCE_COUNT] = {
    [REDUCE_SUM] = {"sum", OP_ADD},       [REDUCE_PROD] = {"prod", OP_MUL},
    [REDUCE_MAX] = {"max", OP_MAX},       [REDUCE_MIN] = {"min", OP_MIN},
    [REDUCE_ANY] = {"any", OP_OR},        [REDUCE_ALL] = {"all", OP_AND},
    [REDUCE_XOR] = {"xor_sum", OP_XOR},   [REDUCE_ARGMAX] = {"argmax", OP_MAX},
    [REDUCE_ARGMIN] = {"argmin", OP_MIN}, [REDUCE_FIRST] = {"first", OP_MIN},
};

Value reduction_identity(Reduction reduction, Type type)
{
    Op combine = reduction_info[reduction].combine;
    if (combine == OP_MAX || combine == OP_MIN)
        return combine == OP_MAX ? type_lowest(type) : type_highest(type);
    return value_convert((Value){.bits = combine == OP_MUL || combine == OP_AND}, TYPE_I64, type);
}

/* Double has room to round f32's sums, products, quotients and roots correctly, but not its fma. */
static double evaluate_float(Op op, Type type, const Value *operands)
{
    double a = operands[0].real;
    double b = op_info[op].arity > 1 ? operands[1].real : 0;
    switch (op) {
    case OP_ADD:
        return a + b;
    case OP_SUB:
        return a - b;
    case OP_MUL:
        return a * b;
    case OP_DIV:
        return a / b;
    case OP_NEG:
        return -a;
    case OP_ABS:
        return fabs(a);
    case OP_MIN:
        return a < b || isnan(a) ? a : b;
    case OP_MAX:
        return a > b || isnan(a) ? a : b;
    case OP_LESSER:
        return a < b ? a : b;
    case OP_GREATER:
        return a > b ? a : b;
    case OP_SQRT:
        return sqrt(a);
    case OP_FLOOR:
        return floor(a);
    case OP_CEIL:
        return ceil(a);
    case OP_TRUNC:
        return trunc(a);
    case OP_ROUND:
        return nearbyint(a);
    default:
        return type == TYPE_F32 ? fmaf((float)a, (float)b, (float)operands[2].real)
                                : fma(a, b, operands[2].real);
    }
}

static bool is_less(Type type, Value a, Value b)
{
    if (type_is_float(type))
        return a.real < b.real;
    return type == TYPE_U64 ? a.bits < b.bits : a.integer < b.integer;
}

static uint64_t floor_quotient(Type type, Value a, Value b)
{
    if (b.bits == 0 || type == TYPE_U64)
        return b.bits ? a.bits / b.bits : 0;
    if (b.integer == -1)
        return -a.bits;
    bool rounded_up = a.integer % b.integer != 0 && (a.integer < 0) != (b.integer < 0);
    return (uint64_t)(a.integer / b.integer - rounded_up);
}

static uint64_t shift_right(Type type, Value a, uint64_t count)
{
    uint64_t fill = type_info[type].is_signed && a.integer < 0 ? UINT64_MAX : 0;
    return count < 64 ? ((a.bits ^ fill) >> count) ^ fill : fill;
}

static uint64_t evaluate_integer(Op op, Type type, Value a, Value b)
{
    switch (op) {
    case OP_ADD:
        return a.bits + b.bits;
    case OP_SUB:
        return a.bits - b.bits;
    case OP_MUL:
        return a.bits * b.bits;
    case OP_NEG:
        return -a.bits;
    case OP_ABS:
        return is_less(type, a, (Value){.bits = 0}) ? -a.bits : a.bits;
    case OP_MIN:
        return is_less(type, a, b) ? a.bits : b.bits;
    case OP_MAX:
        return is_less(type, a, b) ? b.bits : a.bits;
    case OP_FLOORDIV:
    case OP_QUOT:
        return floor_quotient(type, a, b);
    case OP_MOD:
    case OP_REM:
        return b.bits ? a.bits - floor_quotient(type, a, b) * b.bits : 0;
    case OP_MULHI:
        return a.bits * b.bits >> 32;
    case OP_SHL:
        return b.bits < 64 ? a.bits << b.bits : 0;
    case OP_SHR:
        return shift_right(type, a, b.bits);
    case OP_AND:
        return a.bits & b.bits;
    case OP_OR:
        return a.bits | b.bits;
    case OP_XOR:
        return a.bits ^ b.bits;
    default:
        return type == TYPE_BOOL ? !a.bits : ~a.bits;
    }
}

static bool compare(Op op, Type type, Value a, Value b)
{
    bool equal = type_is_float(type) ? a.real == b.real : a.bits == b.bits;
    if (op == OP_EQ || op == OP_NE)
        return equal == (op == OP_EQ);
    return is_less(type, a, b) || (equal && op == OP_LE);
}

Value op_evaluate(const Expr *expr, const Value *operands)
{
    Type from = expr->args[0]->type;
    Value a = operands[0];
    switch (expr->op) {
    case OP_EQ:
    case OP_NE:
    case OP_LT:
    case OP_LE:
        return (Value){.bits = compare(expr->op, from, a, operands[1])};
    case OP_SELECT:
        return operands[a.bits ? 1 : 2];
    case OP_CONVERT:
        return value_convert(a, from, expr->type);
    case OP_BITCAST:
        return value_decode(value_encode(a, from), expr->type);
    case OP_ENCODE:
        return (Value){.bits = value_encode(a, expr->stored)};
    case OP_DECODE:
        return value_decode(a.bits, expr->stored);
    default:
        break;
    }
    if (type_is_float(from)) {
        Value exact = {.real = evaluate_float(expr->op, from, operands)};
        return value_convert(exact, TYPE_F64, from);
    }
    Value b = expr->count > 1 ? operands[1] : a;
    return value_convert((Value){.bits = evaluate_integer(expr->op, from, a, b)}, TYPE_U64, from);
}
