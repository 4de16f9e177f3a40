/* Element types, and single values of them. */
#ifndef KILN_IR_TYPE_H
#define KILN_IR_TYPE_H

#include "base/context.h"

/* Expressions have only the first seven, the compute types. The narrow types exist in memory, and
 * the complex ones only in signatures. */
typedef enum Type {
    TYPE_BOOL,
    TYPE_I32,
    TYPE_U32,
    TYPE_I64,
    TYPE_U64,
    TYPE_F32,
    TYPE_F64,
    TYPE_I8,
    TYPE_U8,
    TYPE_I16,
    TYPE_U16,
    TYPE_F16,
    TYPE_BF16,
    TYPE_F8E4M3,
    TYPE_F8E5M2,
    TYPE_C64,
    TYPE_C128,
    TYPE_COUNT
} Type;

/* In the order of promotion. */
typedef enum Kind { KIND_BOOL, KIND_INTEGER, KIND_FLOAT, KIND_COMPLEX } Kind;

typedef struct TypeInfo {
    const char *name;
    const char *c_name; /* of a stored element, or of one part of a complex one */
    Kind kind;
    int bytes;
    bool is_signed;
    Type compute;      /* what it is widened to; for a complex type, its parts */
    Type raw;          /* the unsigned integer of its size */
    int fraction_bits; /* floats: stored bits of the significand */
    double largest;    /* floats: the largest finite value */
} TypeInfo;

extern const TypeInfo type_info[TYPE_COUNT];

const char *type_name(Type type);
bool type_is_float(Type type);
bool type_is_integer(Type type);
bool type_is_narrow(Type type);

/* Takes kiln's, NumPy's and PyTorch's spellings, in any case. */
bool type_from_name(const char *name, Type *type);

/* A value of a compute type. A float is in `real`, already rounded to its type. Integers and bool
 * are extended to 64 bits as their sign asks. */
typedef union Value {
    double real;
    int64_t integer;
    uint64_t bits;
} Value;

/* Between compute types, by the language's rules: to nearest even, wrapping, or saturating. */
Value value_convert(Value value, Type from, Type to);

/* Between a value of the compute type of `stored` and the bits that memory holds. A float may be
 * any double, and is rounded once. */
uint64_t value_encode(Value value, Type stored);
Value value_decode(uint64_t bits, Type stored);

/* The fewest digits that read back as the same value of the compute type of `stored`: "0.1", "1.0",
 * "-inf", "7", "true". */
const char *value_text(Context *ctx, Value value, Type stored);

/* The same of a finite float. It has an exponent if that is below -4, or at least `plain_digits`;
 * otherwise it has a point. */
const char *real_text(Context *ctx, double real, Type type, int plain_digits);

/* Of an integer type or bool; for floats, the infinities. */
Value type_lowest(Type type);
Value type_highest(Type type);

#endif
