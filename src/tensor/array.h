/* Arrays in memory: their elements and their text. */
#ifndef KILN_TENSOR_ARRAY_H
#define KILN_TENSOR_ARRAY_H

#include "base/file.h"
#include "ir/kernel.h"

/* Dense and row-major, in the machine's byte order. The data of an array from a file may be
 * read-only and unaligned. */
typedef struct Array {
    const char *name; /* in a file that holds several; else NULL */
    Type type;        /* complex ones too */
    int rank;
    int64_t dims[MAX_RANK];
    void *data;
    const char *format; /* such as "Q4_0", if each row of bytes is a block from a GGUF file */
} Array;

typedef LIST(Array) Arrays;

/* In a tensor, a complex pair takes one more dimension. */
enum { MAX_ARRAY_RANK = MAX_RANK - 1 };

/* Of zeros. */
Array array_new(Context *ctx, Type type, int rank, const int64_t *dims);
int64_t array_count(const Array *array);
size_t array_bytes(const Array *array);

/* Element `index` of memory that holds `stored`, as a value of its compute type. The parts of a
 * complex number count as two elements. */
Value element_get(const void *data, Type stored, int64_t index);
void element_set(void *data, Type stored, int64_t index, Value value);

/* The same element of an array, as the nearest double. */
double array_number(const Array *array, int64_t index);

/* Whether a whole number is in the range of an integer type or of bool. */
bool type_holds(Type type, bool is_negative, uint64_t magnitude);

/* Says that such a type cannot hold the number, and what it can. */
_Noreturn void refuse_number(Context *ctx, Type type, const char *number);

/* A float type takes any number, by rounding. Any other must hold it exactly. */
bool element_fits(const Array *array, int64_t index, Type type);

/* By the rules of array_parse(): it fails on an element that does not fit, and on complex to real.
 */
Array array_convert(Context *ctx, const Array *array, Type type);

/* The size of a dense array; false if a dimension is negative or the product overflows. */
bool shape_bytes(Type type, int rank, const int64_t *dims, size_t *bytes);
int64_t shape_count(int rank, const int64_t *dims);

/* Moves subscripts on to the next element in row-major order. */
void shape_step(int rank, const int64_t *dims, int64_t *subscripts);

/* "[2, 3]" */
const char *shape_text(Context *ctx, int rank, const int64_t *dims);

/* Whether a command-line value is a number or a list, rather than a path. */
bool array_is_literal(const char *text);

/* From "2.5", "[[1,nan],[-inf,0]]", "[[],[]]", "[1+2j]" or "[true]". Floats round to `type`; any
 * other number that it cannot hold fails. TYPE_COUNT takes the first of bool, i64, u64, f64 and
 * c128 that suits. */
Array array_parse(Context *ctx, const char *text, Type type);

/* A literal that array_parse() reads back exactly, with each innermost list on a line. Only an
 * empty array of very many rows is cut short, to "[]". */
const char *array_text(Context *ctx, const Array *array);

/* {"dtype": "f32", "shape": [2], "data": [1.0, "nan"]}. JSON lacks "nan", "inf" and "-inf", so they
 * are strings; a complex number is [re, im]. Read as doubles, the floats are exact. */
const char *array_json(Context *ctx, const Array *array);

#endif
