/* Arrays in memory: their shapes, elements and conversion. */
#include "tensor/array.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/text.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "elements are read as little-endian");

bool shape_bytes(Type type, int rank, const int64_t *dims, size_t *bytes)
{
    int64_t product = type_info[type].bytes;
    bool is_empty = false;
    for (int d = 0; d < rank; d++) {
        if (dims[d] == 0)
            is_empty = true;
        else if (dims[d] < 0 || __builtin_mul_overflow(product, dims[d], &product))
            return false;
    }
    *bytes = is_empty ? 0 : (size_t)product;
    return true;
}

int64_t shape_count(int rank, const int64_t *dims)
{
    int64_t count = 1;
    for (int d = 0; d < rank; d++)
        count *= dims[d];
    return count;
}

void shape_step(int rank, const int64_t *dims, int64_t *subscripts)
{
    for (int d = rank - 1; d >= 0 && ++subscripts[d] == dims[d]; d--)
        subscripts[d] = 0;
}

const char *shape_text(Context *ctx, int rank, const int64_t *dims)
{
    Text text = {ctx};
    text_add(&text, "[");
    for (int d = 0; d < rank; d++)
        text_format(&text, "%s%" PRId64, d ? ", " : "", dims[d]);
    text_add(&text, "]");
    return text_string(&text);
}

Array array_new(Context *ctx, Type type, int rank, const int64_t *dims)
{
    Array array = {.type = type, .rank = rank};
    size_t bytes;
    if (!shape_bytes(type, rank, dims, &bytes))
        fail(ctx, NOWHERE, "an array cannot have the shape %s", shape_text(ctx, rank, dims));
    for (int d = 0; d < rank; d++)
        array.dims[d] = dims[d];
    array.data = allocate(ctx, 1, bytes);
    return array;
}

int64_t array_count(const Array *array)
{
    return shape_count(array->rank, array->dims);
}

size_t array_bytes(const Array *array)
{
    return (size_t)array_count(array) * (size_t)type_info[array->type].bytes;
}

static bool is_complex(Type type)
{
    return type_info[type].kind == KIND_COMPLEX;
}

static Type part_type(Type type)
{
    return is_complex(type) ? type_info[type].compute : type;
}

/* Copies of a constant size compile to single moves. */
static void copy_element(void *to, const void *from, int bytes)
{
    if (bytes == 4)
        memcpy(to, from, 4);
    else if (bytes == 8)
        memcpy(to, from, 8);
    else if (bytes == 2)
        memcpy(to, from, 2);
    else
        memcpy(to, from, 1);
}

Value element_get(const void *data, Type stored, int64_t index)
{
    Type type = part_type(stored);
    int bytes = type_info[type].bytes;
    uint64_t bits = 0;
    copy_element(&bits, (const char *)data + index * bytes, bytes);
    return value_decode(bits, type);
}

void element_set(void *data, Type stored, int64_t index, Value value)
{
    Type type = part_type(stored);
    int bytes = type_info[type].bytes;
    uint64_t bits = value_encode(value, type);
    copy_element((char *)data + index * bytes, &bits, bytes);
}

double array_number(const Array *array, int64_t index)
{
    Value value = element_get(array->data, array->type, index);
    return value_convert(value, type_info[array->type].compute, TYPE_F64).real;
}

bool type_holds(Type type, bool is_negative, uint64_t magnitude)
{
    return magnitude <= (is_negative ? -type_lowest(type).bits : type_highest(type).bits);
}

void refuse_number(Context *ctx, Type type, const char *number)
{
    fail(ctx, NOWHERE, "%s cannot hold %s: it takes %s from %s to %s", type_name(type), number,
         type == TYPE_BOOL ? "values" : "whole numbers", value_text(ctx, type_lowest(type), type),
         value_text(ctx, type_highest(type), type));
}

bool element_fits(const Array *array, int64_t index, Type type)
{
    if (type_info[type].kind >= KIND_FLOAT)
        return true;
    Value value = element_get(array->data, array->type, index);
    if (type_info[array->type].kind >= KIND_FLOAT)
        return value.real == floor(value.real) && fabs(value.real) < 0x1p64 &&
               type_holds(type, value.real < 0, (uint64_t)fabs(value.real));
    bool is_negative = type_info[array->type].is_signed && value.integer < 0;
    return type_holds(type, is_negative, is_negative ? -value.bits : value.bits);
}

/* To what element_set() takes. That rounds to a narrow float, so nothing is rounded to f32 first.
 */
static Value cast_value(Value value, Type from, Type to)
{
    if (type_is_float(from) && type_is_float(to))
        return value;
    bool is_narrow_float = type_is_float(to) && type_info[to].compute != to;
    return value_convert(value, from, is_narrow_float ? TYPE_F64 : type_info[to].compute);
}

Array array_convert(Context *ctx, const Array *array, Type type)
{
    if (array->type == type)
        return *array;
    if (is_complex(array->type) && !is_complex(type))
        fail(ctx, NOWHERE, "cannot convert %s to %s: the imaginary parts would be lost",
             type_name(array->type), type_name(type));
    Array result = array_new(ctx, type, array->rank, array->dims);
    result.name = array->name;
    int64_t count = array_count(array) * (is_complex(array->type) ? 2 : 1);
    int step = is_complex(type) && !is_complex(array->type) ? 2 : 1;
    for (int64_t i = 0; i < count; i++) {
        Value value = element_get(array->data, array->type, i);
        if (!element_fits(array, i, type))
            refuse_number(ctx, type, value_text(ctx, value, array->type));
        element_set(result.data, type, i * step,
                    cast_value(value, type_info[array->type].compute, part_type(type)));
    }
    return result;
}
