/* What the builders of a GPU's products share: a program's block of the result, with its totals in
 * registers, and the copies of its operands in shared memory. */
#ifndef KILN_SCHEDULE_BUILD_TILING_H
#define KILN_SCHEDULE_BUILD_TILING_H

#include "schedule/build/build.h"

#include "ir/long_sum.h"

/* ---- staging.c ---- */

/* An operand, and the local that holds one or several K-blocks of it. */
typedef struct Staged {
    Expr *value;
    Range axis, depth;  /* the indices of `value`, with their whole ranges */
    Expr *start;        /* of the program's part of the axis */
    int64_t sides[2];   /* of a K-block, along the axis and in depth */
    bool is_turned;     /* the operand's own rows run along the axis */
    bool is_transposed; /* so do the local's */
    int chunk;          /* the elements that a worker copies at a time */
    Tensor *local;      /* its first dimension is the stages */
    Tensor *held;       /* a K-block in registers, on its way there; or NULL */
} Staged;

/* Gives an operand a local for tensor cores to read, whose rows are padded or else swizzled. */
void stage_for_fragments(Context *ctx, Staged *operand, Type type, int64_t stages, bool is_padded);

/* Gives it one in which neighbours along the axis lie side by side, for loads of `width` lanes. */
void stage_for_vectors(Context *ctx, Staged *operand, int width, int64_t stages);

Expr *staged_element(Context *ctx, const Staged *operand, Expr *stage, Expr *along, Expr *depth);

/* Copies the K-block that starts at the depth `from`, with zeros past any edge. */
void add_copy(Context *ctx, Block *out, const Staged *operand, Expr *stage, Expr *from, int workers,
              StoreMode mode);

/* The same in two halves: into the registers that hold it, and from those into a stage. */
void add_loads(Context *ctx, Block *out, Staged *operand, Expr *from, int workers);
Stmt *add_stores(Context *ctx, Block *out, const Staged *operand, Expr *stage, int workers);

/* Ends a batch of asynchronous copies, and waits for all but the latest few batches. */
void add_wait(Context *ctx, Block *out, StoreMode mode, int64_t unfinished);

/* ---- tiling.c ---- */

/* One product's totals. A long sum adds only to its `parts`; in a short one those are the totals.
 */
typedef struct Totals {
    Tensor *local, *parts;
} Totals;

typedef struct Tiling {
    Scheduler *s;
    const Schedule *schedule;
    const Product *product;
    Block *out;
    Range row, column, depth;
    Expr *row_start, *column_start;
    Totals *totals; /* for each of the product's sums */
    Block epilogue;
    LIST(Staged) operands; /* for the builder to give locals to; a product of blocks has none */
} Tiling;

/* The indices of a nest over the whole block, dealt out as the totals are. */
typedef struct TileNest {
    Ranges ranges;
    Expr *row, *column; /* within the block */
} TileNest;

/* Shares the blocks out among the launch's programs, and sets each one's totals to zero. */
Tiling start_tiling(Scheduler *s, const Schedule *schedule, Stmt *launch);

/* One side of a product, from among the `operands`. Products that share one share its copy. */
const Staged *staged_side(const Tiling *tiling, const Contraction *product, bool is_left);

TileNest tile_nest(const Tiling *tiling);

/* A local in registers, with an element for each point of a nest; and the present point's. */
Tensor *tile_local(Context *ctx, const char *name, Type type, Ranges ranges);
Expr *tile_element(Context *ctx, Tensor *local, Ranges ranges);

/* Adds the loops over the sum's K-blocks, with no barrier before them. */
SumLoops add_k_loops(const Tiling *tiling);

Expr *stage_of(const Tiling *tiling, Expr *k_block);
Expr *start_of(const Tiling *tiling, Expr *k_block);

/* Applies the rest of the group to the totals, as the block is stored. */
void add_epilogue(const Tiling *tiling);

/* ---- shared_tiles.c ---- */

void multiply_in_registers(const Tiling *tiling);

/* ---- tensor_cores.c ---- */

void multiply_on_tensor_cores(const Tiling *tiling);

Spread fragment_columns(int64_t columns);

/* A sum for tensor cores, whose left operand is made of so many narrow terms. */
Expr *matrix_sum(Context *ctx, Range depth, Expr *term, int terms);

/* ---- scaled_blocks.c ---- */

void add_scaled_blocks(const Tiling *tiling);

#endif
