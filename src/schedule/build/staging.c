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
 * it needs padding. So does a block kernel, which has no registers for swizzled addresses. */
void stage_for_fragments(Context *ctx, Staged *operand, Type type, int64_t stages, bool is_padded)
{
    operand->is_turned = is_turned(ctx, operand, type);
    operand->is_transposed = operand->is_turned && type != TYPE_I32;
    operand->chunk = CHUNK_BYTES / type_info[type].bytes;
    give_local(ctx, operand, type, stages, is_padded ? operand->chunk : 0);
    operand->local->is_swizzled = !is_padded;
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

/* How a subscript follows the sum: first + unit * k, in a dimension of `length`. */
typedef struct Course {
    Expr *first, *length;
    int64_t unit;
} Course;

/* Whether a sum that ends there either fills its last K-block or takes the rest of the dimension.
 * A chunk's does one or the other. */
static bool ends_evenly(Context *ctx, Course course, Expr *end, int64_t block)
{
    if (end->op == OP_MIN && ends_evenly(ctx, course, end->args[0], block) &&
        ends_evenly(ctx, course, end->args[1], block))
        return true;
    Expr *unit = expr_int(ctx, course.unit),
         *stop = expr_add(ctx, course.first, expr_mul(ctx, end, unit));
    Expr *units = expr_ceil_div(ctx, at_least(ctx, course.length, 0), unit);
    return index_is_multiple(ctx, end, block) || index_equal(ctx, stop, course.length) ||
           index_equal(ctx, stop, expr_mul(ctx, units, unit));
}

/* Whether the operand is a load that gives zeros wherever a K-block passes the end of the sum. */
static bool ends_in_zeros(Context *ctx, const Staged *operand)
{
    const Expr *load = unnamed(operand->value);
    for (int d = 0; d < load->count && load->op == OP_LOAD; d++) {
        Course course = {.length = load->tensor->dims[d],
                         .unit = is_run(load) && d == load->count - 1 ? run_length(load) : 1};
        Expr *step;
        if (index_split(ctx, load->args[d], operand->depth.index, &step, &course.first) &&
            expr_is_int(step, course.unit) && !expr_uses(course.first, operand->axis.index) &&
            ends_evenly(ctx, course, operand->depth.end, operand->sides[1]))
            return true;
    }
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
                               (Spread){down, (int)divide_up(rows, down), 1}),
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

void add_loads(Context *ctx, Block *out, Staged *operand, Expr *from, int workers)
{
    CopyNest nest = copy_nest(ctx, operand, workers);
    if (!operand->held)
        operand->held = tile_local(ctx, name_after(ctx, operand->value, "next"),
                                   operand->value->type, nest.ranges);
    assign_add(ctx, out, nest.ranges, tile_element(ctx, operand->held, nest.ranges),
               value_in(ctx, operand, &nest, from));
}

Stmt *add_stores(Context *ctx, Block *out, const Staged *operand, Expr *stage, int workers)
{
    CopyNest nest = copy_nest(ctx, operand, workers);
    return assign_add(ctx, out, nest.ranges,
                      staged_element(ctx, operand, stage, nest.along, nest.depth),
                      tile_element(ctx, operand->held, nest.ranges));
}

void add_wait(Context *ctx, Block *out, StoreMode mode, int64_t unfinished)
{
    if (mode != STORE_SET)
        block_add(ctx, out, (Stmt){STMT_AWAIT, .step = expr_int(ctx, unfinished), .mode = mode});
}
