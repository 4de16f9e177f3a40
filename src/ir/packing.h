/* Packed operands: inputs that the caller lays out once, ahead of any call.
 *
 * A kernel in Tensor IR reads the logical tensor, which has a `packing`. The scheduler first turns
 * those loads into loads of physical tensors, which are views into the caller's memory.
 *
 * For C, the column operand of a product is interleaved. Its columns j go side by side in groups of
 * 16, and zeros pad their count to a multiple of 64:
 *
 *     f32 w[j, k]           is  f32 [j // 16, k, j % 16]
 *     u8  w[j, k]           is  i32 [j // 16, k // 4, j % 16], the first byte lowest
 *     f16 w[j, b].d         is  f16 [j // 16, b, 0, j % 16]
 *     u8  w[j, b].qs[k]     is  i32 [j // 16, b, k // 4, j % 16]
 *
 * The fields of one (j // 16, b) follow each other as a record, with no padding. Any other operand,
 * and every operand on a GPU, is a dense copy. */
#ifndef KILN_IR_PACKING_H
#define KILN_IR_PACKING_H

#include "ir/kernel.h"
#include "ir/target.h"

enum { PACKED_GROUP = 16, PACKED_COLUMN_STEP = 64 };

/* Where a plain tensor, or one field of a tensor of structs, lies once it is packed. */
typedef struct PackedPart {
    Tensor *logical, *physical;
    int run; /* how many logical elements a physical one holds: 1, 2 or 4 */
} PackedPart;

typedef struct PackedLayout {
    int column; /* the logical dimension that is interleaved, or -1 for a dense copy */
    LIST(PackedPart) parts;
    Expr *bytes;
    const Kernel *packer; /* takes the tensor, the packed bytes, and what the tensor's type names */
} PackedLayout;

struct Packing {
    PackedLayout in_c, on_gpu;
};

/* Marks an input of `kernel` as packed. `column` is its column dimension, or -1. */
void tensor_pack(Context *ctx, const Kernel *kernel, Tensor *tensor, int column);

/* NULL for a tensor that is not packed, and for no tensor. */
const PackedLayout *packed_layout(const Tensor *tensor, Target target);

/* The same element, read from the packed memory. Any other load is given as it is. */
Expr *packed_load(Context *ctx, Expr *load, Target target);

/* packer.c: the kernel that fills a layout, whose other fields are set. */
const Kernel *packer_new(Context *ctx, const Kernel *kernel, const Tensor *tensor,
                         const PackedLayout *layout);

/* A tensor with the shape of `like`, which begins `offset` bytes into the memory of `whole`. */
Tensor *view_into(Context *ctx, Tensor *whole, int64_t offset, const Tensor *like, Type type);

#endif
