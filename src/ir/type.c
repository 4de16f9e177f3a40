/* Element types, and single values of them. */
#include "ir/type.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

const TypeInfo type_info[TYPE_COUNT] = {
    [TYPE_BOOL] = {"bool", "uint8_t", KIND_BOOL, 1, false, TYPE_BOOL, TYPE_U8},
    [TYPE_I32] = {"i32", "int32_t", KIND_INTEGER, 4, true, TYPE_I32, TYPE_U32},
    [TYPE_U32] = {"u32", "uint32_t", KIND_INTEGER, 4, false, TYPE_U32, TYPE_U32},
    [TYPE_I64] = {"i64", "int64_t", KIND_INTEGER, 8, true, TYPE_I64, TYPE_U64},
    [TYPE_U64] = {"u64", "uint64_t", KIND_INTEGER, 8, false, TYPE_U64, TYPE_U64},
    [TYPE_F32] = {"f32", "float", KIND_FLOAT, 4, true, TYPE_F32, TYPE_U32, 23, FLT_MAX},
    [TYPE_F64] = {"f64", "double", KIND_FLOAT, 8, true, TYPE_F64, TYPE_U64, 52, DBL_MAX},
    [TYPE_I8] = {"i8", "int8_t", KIND_INTEGER, 1, true, TYPE_I32, TYPE_U8},
    [TYPE_U8] = {"u8", "uint8_t", KIND_INTEGER, 1, false, TYPE_I32, TYPE_U8},
    [TYPE_I16] = {"i16", "int16_t", KIND_INTEGER, 2, true, TYPE_I32, TYPE_U16},
    [TYPE_U16] = {"u16", "uint16_t", KIND_INTEGER, 2, false, TYPE_I32, TYPE_U16},
    [TYPE_F16] = {"f16", "uint16_t", KIND_FLOAT, 2, true, TYPE_F32, TYPE_U16, 10, 65504},
    [TYPE_BF16] = {"bf16", "uint16_t", KIND_FLOAT, 2, true, TYPE_F32, TYPE_U16, 7, 0x1.fep127},
    [TYPE_F8E4M3] = {"f8e4m3", "uint8_t", KIND_FLOAT, 1, true, TYPE_F32, TYPE_U8, 3, 448},
    [TYPE_F8E5M2] = {"f8e5m2", "uint8_t", KIND_FLOAT, 1, true, TYPE_F32, TYPE_U8, 2, 57344},
    [TYPE_C64] = {"c64", "float", KIND_COMPLEX, 8, true, TYPE_F32, TYPE_U64, 23, FLT_MAX},
    [TYPE_C128] = {"c128", "double", KIND_COMPLEX, 16, true, TYPE_F64, TYPE_U64, 52, DBL_MAX},
};

/* "float" is PyTorch's, 32 bits, and not NumPy's. */
static const char *const other_spellings[TYPE_COUNT][3] = {
    [TYPE_BOOL] = {"bool_"},
    [TYPE_I32] = {"int32", "int"},
    [TYPE_U32] = {"uint32"},
    [TYPE_I64] = {"int64", "long"},
    [TYPE_U64] = {"uint64"},
    [TYPE_F32] = {"float32", "float", "fp32"},
    [TYPE_F64] = {"float64", "double", "fp64"},
    [TYPE_I8] = {"int8"},
    [TYPE_U8] = {"uint8"},
    [TYPE_I16] = {"int16", "short"},
    [TYPE_U16] = {"uint16"},
    [TYPE_F16] = {"float16", "half", "fp16"},
    [TYPE_BF16] = {"bfloat16"},
    [TYPE_F8E4M3] = {"float8_e4m3fn", "f8e4m3fn"},
    [TYPE_F8E5M2] = {"float8_e5m2"},
    [TYPE_C64] = {"complex64", "cfloat"},
    [TYPE_C128] = {"complex128", "cdouble"},
};

const char *type_name(Type type)
{
    return type_info[type].name;
}

bool type_is_float(Type type)
{
    return type_info[type].kind == KIND_FLOAT;
}

bool type_is_integer(Type type)
{
    return type_info[type].kind == KIND_INTEGER;
}

bool type_is_narrow(Type type)
{
    return type != TYPE_BOOL && type_info[type].bytes < 4;
}

static const char *without_module(const char *name)
{
    static const char *const modules[] = {"torch.", "numpy.", "np."};
    for (int i = 0; i < COUNT_OF(modules); i++)
        if (strncasecmp(name, modules[i], strlen(modules[i])) == 0)
            return name + strlen(modules[i]);
    return name;
}

bool type_from_name(const char *name, Type *type)
{
    name = without_module(name);
    for (Type candidate = 0; candidate < TYPE_COUNT; candidate++) {
        bool matches = strcasecmp(name, type_name(candidate)) == 0;
        for (int i = 0; i < 3 && other_spellings[candidate][i]; i++)
            matches = matches || strcasecmp(name, other_spellings[candidate][i]) == 0;
        if (matches) {
            *type = candidate;
            return true;
        }
    }
    return false;
}

static uint64_t all_bits(Type type)
{
    return UINT64_MAX >> (64 - 8 * type_info[type].bytes);
}

static Value wrap(uint64_t bits, Type type)
{
    uint64_t mask = all_bits(type);
    bool is_negative = type_info[type].is_signed && (bits & (mask / 2 + 1));
    return (Value){.bits = is_negative ? bits | ~mask : bits & mask};
}

Value type_highest(Type type)
{
    if (type_is_float(type))
        return (Value){.real = INFINITY};
    return (Value){.bits = type == TYPE_BOOL ? 1 : all_bits(type) >> type_info[type].is_signed};
}

Value type_lowest(Type type)
{
    if (type_is_float(type))
        return (Value){.real = -INFINITY};
    return (Value){.bits = type_info[type].is_signed ? ~type_highest(type).bits : 0};
}

static Value saturate(double real, Type type)
{
    if (isnan(real))
        return (Value){.bits = 0};
    if (real <= (double)type_lowest(type).integer)
        return type_lowest(type);
    if (real >= (double)type_highest(type).bits)
        return type_highest(type);
    return real < 0 ? (Value){.integer = (int64_t)real} : (Value){.bits = (uint64_t)real};
}

Value value_convert(Value value, Type from, Type to)
{
    if (to == TYPE_BOOL)
        return (Value){.bits = type_is_float(from) ? value.real != 0 : value.bits != 0};
    if (!type_is_float(to))
        return type_is_float(from) ? saturate(value.real, to) : wrap(value.bits, to);
    if (type_is_float(from))
        return (Value){.real = to == TYPE_F32 ? (float)value.real : value.real};
    if (from == TYPE_U64)
        return (Value){.real = to == TYPE_F32 ? (float)value.bits : (double)value.bits};
    return (Value){.real = to == TYPE_F32 ? (float)value.integer : (double)value.integer};
}

/* The layout of a float of 8 or 16 bits. f8e4m3 has no infinity, and one NaN of each sign. */
typedef struct SmallFloat {
    int fraction_bits, bias;
    uint64_t sign, largest, overflow, nan;
} SmallFloat;

static SmallFloat small_float(Type type)
{
    int bits = 8 * type_info[type].bytes;
    int fraction_bits = type_info[type].fraction_bits;
    uint64_t sign = UINT64_C(1) << (bits - 1);
    uint64_t infinity = sign - (UINT64_C(1) << fraction_bits);
    int bias = (1 << (bits - 2 - fraction_bits)) - 1;
    if (type == TYPE_F8E4M3)
        return (SmallFloat){fraction_bits, bias, sign, sign - 2, sign - 2, sign - 1};
    uint64_t quiet = UINT64_C(1) << (fraction_bits - 1);
    return (SmallFloat){fraction_bits, bias, sign, infinity - 1, infinity, infinity | quiet};
}

static uint64_t encode_small(double real, SmallFloat format)
{
    uint64_t sign = signbit(real) ? format.sign : 0;
    if (!isfinite(real))
        return sign | (isnan(real) ? format.nan : format.overflow);
    int least = 1 - format.bias;
    int exponent = fabs(real) < ldexp(1, least) ? least : ilogb(real);
    uint64_t steps = (uint64_t)nearbyint(ldexp(fabs(real), format.fraction_bits - exponent));
    uint64_t bits = ((uint64_t)(exponent - least) << format.fraction_bits) + steps;
    return sign | (bits > format.largest ? format.overflow : bits);
}

static double decode_small(uint64_t bits, SmallFloat format)
{
    double sign = bits & format.sign ? -1 : 1;
    bits &= format.sign - 1;
    if (bits > format.largest)
        return copysign(bits == format.overflow ? INFINITY : NAN, sign);
    int field = (int)(bits >> format.fraction_bits);
    int binades = field ? field - 1 : 0;
    uint64_t steps = bits - ((uint64_t)binades << format.fraction_bits);
    return sign * ldexp((double)steps, binades + 1 - format.bias - format.fraction_bits);
}

/* NaNs move by their bits, so that a bitcast there and back keeps even a signalling one. */
enum { EXTRA_FRACTION_BITS = 29, F32_FRACTION = 0x7fffff, F32_INFINITY = 0x7f800000 };

static uint64_t encode_f32(Value value)
{
    uint64_t fraction = value.bits >> EXTRA_FRACTION_BITS & F32_FRACTION;
    if (isnan(value.real) && fraction)
        return value.bits >> 63 << 31 | F32_INFINITY | fraction;
    float single = (float)value.real;
    uint32_t bits;
    memcpy(&bits, &single, sizeof bits);
    return bits;
}

static Value decode_f32(uint32_t bits)
{
    float single;
    memcpy(&single, &bits, sizeof single);
    if (!isnan(single))
        return (Value){.real = single};
    uint64_t fraction = (uint64_t)(bits & F32_FRACTION) << EXTRA_FRACTION_BITS;
    return (Value){.bits = (uint64_t)(bits >> 31) << 63 | UINT64_C(0x7ff) << 52 | fraction};
}

uint64_t value_encode(Value value, Type stored)
{
    if (stored == TYPE_F32)
        return encode_f32(value);
    if (type_is_float(stored) && stored != TYPE_F64)
        return encode_small(value.real, small_float(stored));
    return value.bits & all_bits(stored);
}

Value value_decode(uint64_t bits, Type stored)
{
    if (stored == TYPE_BOOL)
        return (Value){.bits = (bits & UINT8_MAX) != 0};
    if (stored == TYPE_F32)
        return decode_f32((uint32_t)bits);
    if (type_is_float(stored) && stored != TYPE_F64)
        return (Value){.real = decode_small(bits, small_float(stored))};
    return wrap(bits, stored);
}

const char *real_text(Context *ctx, double real, Type type, int plain_digits)
{
    char digits[40];
    int decimals = -1;
    do
        snprintf(digits, sizeof digits, "%.*e", ++decimals, real);
    while (decimals < 16 &&
           (type == TYPE_F32 ? strtof(digits, NULL) : strtod(digits, NULL)) != real);
    int exponent = (int)strtol(strchr(digits, 'e') + 1, NULL, 10);
    if (exponent < -4 || exponent >= plain_digits)
        return copy_string(ctx, digits);
    return format_text(ctx, "%.*f", decimals > exponent ? decimals - exponent : 1, real);
}

/* Floats are as Python's repr() has them. */
const char *value_text(Context *ctx, Value value, Type stored)
{
    Type type = type_info[stored].compute;
    if (type == TYPE_BOOL)
        return value.integer ? "true" : "false";
    if (type == TYPE_U64)
        return format_text(ctx, "%" PRIu64, value.bits);
    if (!type_is_float(type))
        return format_text(ctx, "%" PRId64, value.integer);
    if (!isfinite(value.real))
        return isnan(value.real) ? "nan" : value.real < 0 ? "-inf" : "inf";
    return real_text(ctx, value.real, type, 16);
}
