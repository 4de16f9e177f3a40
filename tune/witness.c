/* Compares every element of two variants' results. */
#include "tune/witness.h"

#include <math.h>
#include <string.h>

#include "ir/assignment.h"
#include "tensor/parts.h"

/* Of an element's size or its tensor's typical one, whichever is larger. */
static const double ROUNDING = 1.0 / 1024;
enum { SPARE_ULPS = 4 };

/* An integer that is made from a rounded sum, as by argmax, may flip in this share of elements. */
enum { FLIPPING_SHARE = 256 };

/* Variants differ in the order of a float reduction's terms, in the order of a scatter's stores,
 * and in how a block kernel cuts up its work. They agree on everything else to the bit. */
bool variants_give_same_bits(Context *ctx, const Kernel *kernel)
{
    EACH (stmt, kernel->body)
        if ((*stmt)->kind == STMT_GRID || ((*stmt)->kind == STMT_ASSIGN && is_scatter(ctx, *stmt)))
            return false;
    Exprs nodes = block_nodes(ctx, kernel->body);
    EACH (node, nodes)
        if ((*node)->op == OP_REDUCE && type_is_float((*node)->type))
            return false;
    return !kernel->tunes.count;
}

static Value element_at(const Argument *argument, const int64_t *at)
{
    const Tensor *tensor = argument->tensor;
    return element_get(argument->buffer.data, tensor->type,
                       buffer_offset(&argument->buffer, tensor->rank, at));
}

/* By the logarithms, so that a few huge elements, or unwritten ones, do not excuse the rest. */
static double typical_size(const Argument *argument)
{
    int rank = argument->tensor->rank;
    int64_t count = shape_count(rank, argument->buffer.dims), at[MAX_RANK] = {0};
    int64_t exponents = 0, counted = 0;
    for (int64_t i = 0; i < count; i++, shape_step(rank, argument->buffer.dims, at)) {
        double value = element_at(argument, at).real;
        bool has_size = isfinite(value) && value != 0;
        exponents += has_size ? ilogb(value) : 0;
        counted += has_size;
    }
    return counted ? exp2(1 + (double)exponents / (double)counted) : 0;
}

static bool are_close(double expected, double actual, double share, double typical)
{
    return expected == actual || (isnan(expected) && isnan(actual)) ||
           (isfinite(expected) && fabs(actual - expected) <= share * fmax(fabs(expected), typical));
}

static const char *part_mismatch(Context *ctx, const Argument *witness, const Argument *result,
                                 bool is_exact)
{
    const Tensor *tensor = witness->tensor;
    Type type = tensor->type;
    bool is_float = type_is_float(type);
    double ulps = ldexp(SPARE_ULPS, -type_info[type].fraction_bits);
    double share = is_exact ? 0 : fmax(ROUNDING, ulps);
    double typical = is_float && !is_exact ? typical_size(witness) : 0;
    int64_t count = shape_count(tensor->rank, witness->buffer.dims), at[MAX_RANK] = {0};
    int64_t spare = is_float || is_exact ? 0 : count / FLIPPING_SHARE;
    for (int64_t i = 0; i < count; i++, shape_step(tensor->rank, witness->buffer.dims, at)) {
        Value expected = element_at(witness, at), actual = element_at(result, at);
        bool agrees = is_float ? are_close(expected.real, actual.real, share, typical)
                               : expected.bits == actual.bits;
        if (!agrees && spare-- == 0)
            return format_text(ctx, "%s%s is %s, but the default variant gives %s", tensor->name,
                               shape_text(ctx, tensor->rank, at), value_text(ctx, actual, type),
                               value_text(ctx, expected, type));
    }
    return NULL;
}

const char *witness_mismatch(Context *ctx, const Arguments *witness, const Arguments *result)
{
    bool is_exact = variants_give_same_bits(ctx, witness->kernel);
    Parts expected = arguments_parts(ctx, witness), actual = arguments_parts(ctx, result);
    for (int i = 0; i < expected.count; i++) {
        const Buffer *a = &expected.items[i].buffer, *b = &actual.items[i].buffer;
        if (!argument_is_written(&expected.items[i]) || memcmp(a->start, b->start, a->bytes) == 0)
            continue;
        const char *mismatch = part_mismatch(ctx, &expected.items[i], &actual.items[i], is_exact);
        if (mismatch)
            return mismatch;
    }
    return NULL;
}
