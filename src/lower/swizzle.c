/* Where the elements of a swizzled local lie.
 *
 * Shared memory's banks serve eight chunks of 16 bytes at once. Tensor cores read a chunk from each
 * of eight rows, and in a dense local those would fall on the same few banks. So the chunks of a
 * row change places: a chunk's number is xored with some bits of the row's. That needs no padding,
 * and the pattern repeats every eight rows. */
#include "lower/lowering.h"

enum { ROWS = 8 };

static Expr *short_constant(Context *ctx, int64_t number)
{
    return expr_number(ctx, TYPE_I32, (double)number);
}

static Expr *with_chunks_moved(Context *ctx, Expr *offset, int64_t chunk, int64_t length)
{
    /* The rows by themselves reach ROWS / places of the eight groups of banks. */
    int64_t chunks = length / chunk, places = chunks % ROWS ? chunks & -chunks : ROWS;
    offset = expr_convert(ctx, TYPE_I32, offset);
    Expr *key = expr_binary(ctx, OP_FLOORDIV, offset, short_constant(ctx, length * ROWS / places));
    key = expr_binary(ctx, OP_MOD, key, short_constant(ctx, places));
    offset = expr_binary(ctx, OP_XOR, offset, expr_mul(ctx, key, short_constant(ctx, chunk)));
    return expr_convert(ctx, TYPE_I64, offset);
}

/* Whole repeats of the pattern, and a fixed place within a chunk, are added afterwards. What is
 * left then mostly depends on the worker alone, so that many accesses share it. */
Expr *swizzled(Lowering *lowering, const Tensor *local, Expr *offset)
{
    Context *ctx = lowering->ctx;
    if (!local->is_swizzled)
        return offset;
    int64_t chunk = CHUNK_BYTES / type_info[local->type].bytes;
    int64_t length = local->dims[local->rank - 1]->low, period = ROWS * length;
    if (offset->lanes > 1)
        return with_chunks_moved(ctx, offset, chunk, length);
    int64_t constant = index_constant(ctx, offset);
    Expr *moved = expr_int(ctx, 0);
    Exprs terms = index_terms(ctx, expr_sub(ctx, offset, expr_int(ctx, constant)));
    EACH (term, terms)
        if (!index_is_multiple(ctx, *term, period))
            moved = expr_add(ctx, moved, *term);
    int64_t within = index_is_multiple(ctx, moved, chunk) ? constant % chunk : 0;
    moved = expr_add(ctx, moved, expr_int(ctx, constant % period - within));
    Expr *result = with_chunks_moved(ctx, moved, chunk, length);
    map_put(ctx, &lowering->hints, expr_convert(ctx, TYPE_I32, moved),
            format_text(ctx, "%s_dense", local->name));
    map_put(ctx, &lowering->hints, result, format_text(ctx, "%s_swizzled", local->name));
    return index_simplify(ctx, expr_add(ctx, result, expr_sub(ctx, offset, moved)));
}
