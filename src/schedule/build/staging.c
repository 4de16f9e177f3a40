/* Copies a K-block of a product's operand, however it is computed, into shared memory. */
#include "schedule/build/tiling.h"

#include "ir/runs.h"

/* Workers side by side, where their stores go to different rows and so share banks. */
enum { ACROSS_ROWS = 8 };

/* A sum of dots counts words, so its loads are never contiguous in depth. */
static bool is_turned(Context *ctx, const Staged *operand, Type type)
{
    Var *depth = operand->depth.index;
    return type == TYPE_I32 ? runs_along(ctx, operand->value, operand->axis.index, depth)
                            : !is_contiguous_in(ctx, operand->value, depth);
}

static void give_local(Context *ctx, Staged *operand, Type type, int64_t stages, int padding)
{
    int64_t dims[] = {stages, operand->sides[operand->is_transposed],
                      operand->sides[!operand->is_transposed]};
    operand->local =
        local_new(ctx, name_after(ctx, operand->value, "tile"), type, 3, dims, padding);
}

/* Only 16-bit elements can be transposed as they are read. The copy engine moves whole rows, so
 * those are padded instead of swizzled. */
void stage_for_fragments(Context *ctx, Staged *operand, Type type, int64_t stages, StoreMode mode)
{
    operand->is_turned = is_turned(ctx, operand, type);
    operand->is_transposed = operand->is_turned && type != TYPE_I32;
    operand->chunk = CHUNK_BYTES / type_info[type].bytes;
    give_local(ctx, operand, type, stages, mode == STORE_BULK ? operand->chunk : 0);
    operand->local->is_swizzled = mode != STORE_BULK;
}

void stage_for_vectors(Context *ctx, Staged *operand, int width, int64_t stages)
{
    operand->is_turned = is_turned(ctx, operand, operand->value->type);
    operand->is_transposed = true;
    operand->chunk = width;
    give_local(ctx, operand, operand->value->type, stages, width);
}

Expr *staged_element(Context *ctx, const Staged *operand, Expr *stage, Expr *along, Expr *depth)
{
    bool is_transposed = operand->is_transposed;
    Expr *place[] = {stage, is_transposed ? depth : along, is_transposed ? along : depth};
    return expr_load(ctx, operand->local, place, 0);
}

static bool run_ends_in_zeros(Context *ctx, const Expr *run, Range depth)
{
    Expr *length = expr_int(ctx, run_length(run)), *dim = run->tensor->dims[run->count - 1];
    Expr *start = expr_mul(ctx, expr_var(ctx, depth.index), length);
    return index_equal(ctx, run->args[run->count - 1], start) &&
           (index_equal(ctx, expr_mul(ctx, depth.end, length), dim) ||
            depth.end == expr_ceil_div(ctx, at_least(ctx, dim, 0), length));
}

/* Whether the operand is a load whose tensor ends where the sum does. */
static bool ends_in_zeros(Context *ctx, const Staged *operand)
{
    const Expr *load = unnamed(operand->value);
    if (is_run(load))
        return run_ends_in_zeros(ctx, load, operand->depth);
    for (int d = 0; d < load->count && load->op == OP_LOAD; d++)
        if (load->args[d] == expr_var(ctx, operand->depth.index) &&
            load->tensor->dims[d] == operand->depth.end)
            return true;
    return false;
}

/* The indices of a nest over one K-block, along the operand's own rows. */
typedef struct CopyNest {
    Ranges ranges;
    Expr *along, *depth;
} CopyNest;

static CopyNest copy_nest(Context *ctx, const Staged *operand, int workers)
{
    bool is_turned = operand->is_turned;
    Var *indices[] = {operand->axis.index, operand->depth.index};
    int64_t rows = operand->sides[is_turned], length = operand->sides[!is_turned];
    int chunks = (int)round_up(length, operand->chunk) / operand->chunk;
    int across = (int)smaller_of(chunks & -chunks, smaller_of(workers, WARP));
    while (is_turned != operand->is_transposed && across > ACROSS_ROWS && across * rows > workers)
        across /= 2;
    int down = workers / across;
    Range ranges[] = {range_to(ctx, indices[is_turned]->name, expr_int(ctx, rows),
                               (Spread){down, (int)((rows + down - 1) / down), 1}),
                      range_to(ctx, indices[!is_turned]->name, expr_int(ctx, length),
                               (Spread){across, chunks / across, operand->chunk})};
    ranges[1].index->alignment = ALIGNMENT_WHOLE;
    return (CopyNest){{duplicate(ctx, ranges, sizeof ranges), 2, 2},
                      expr_var(ctx, ranges[is_turned].index),
                      expr_var(ctx, ranges[!is_turned].index)};
}

/* A load takes the test among its own checks, so that it can still be copied as it is. */
static Expr *zero_unless(Context *ctx, Expr *test, Expr *value)
{
    Expr shape = *unnamed(value);
    if (shape.op != OP_LOAD || !shape.detail || test->op != OP_LT || !test->args[0]->is_index ||
        !test->args[1]->is_index)
        return expr_select(ctx, test, value, expr_number(ctx, value->type, 0));
    int d = __builtin_ctz((unsigned)shape.detail);
    shape.args = duplicate(ctx, shape.args, (size_t)shape.count * sizeof(Expr *));
    shape.args[d] = expr_select(ctx, test, shape.args[d], expr_int(ctx, -1));
    return expr_make(ctx, shape);
}

static Expr *value_in(Context *ctx, const Staged *operand, const CopyNest *nest, Expr *from)
{
    Expr *deep = expr_add(ctx, from, nest->depth);
    Overhang along = {operand->axis, expr_add(ctx, operand->start, nest->along)};
    Expr *value = overhanging_value(ctx, operand->value, along, (Overhang){operand->depth, deep});
    if (ends_in_zeros(ctx, operand))
        return value;
    return zero_unless(ctx, expr_less(ctx, deep, operand->depth.end), value);
}

void add_copy(Context *ctx, Block *out, const Staged *operand, Expr *stage, Expr *from, int workers,
              StoreMode mode)
{
    CopyNest nest = copy_nest(ctx, operand, workers);
    Stmt *copy = assign_add(ctx, out, nest.ranges,
                            staged_element(ctx, operand, stage, nest.along, nest.depth),
                            value_in(ctx, operand, &nest, from));
    copy->body.items[0]->mode = mode;
}

void add_split_copy(Context *ctx, Block *loads, Block *stores, const Staged *operand, Expr *stage,
                    Expr *from, int workers)
{
    CopyNest first = copy_nest(ctx, operand, workers), second = copy_nest(ctx, operand, workers);
    Tensor *held = tile_local(ctx, name_after(ctx, operand->value, "next"), operand->value->type,
                              first.ranges);
    assign_add(ctx, loads, first.ranges, tile_element(ctx, held, first.ranges),
               value_in(ctx, operand, &first, from));
    assign_add(ctx, stores, second.ranges,
               staged_element(ctx, operand, stage, second.along, second.depth),
               tile_element(ctx, held, second.ranges))
        ->overlaps = true;
}

void add_wait(Context *ctx, Block *out, StoreMode mode, int64_t unfinished)
{
    if (mode != STORE_SET)
        block_add(ctx, out, (Stmt){STMT_AWAIT, .step = expr_int(ctx, unfinished), .mode = mode});
}
