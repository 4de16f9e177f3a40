/* What each kind of processor has and can do, as a row of data. The scheduler and the lowering ask
 * these rows, and never name a target or an instruction set. */
#ifndef KILN_IR_MACHINE_H
#define KILN_IR_MACHINE_H

#include "ir/target.h"
#include "ir/type.h"

typedef enum Capability {
    CAN_SHUFFLE = 1 << 0,         /* lanes change places in registers, by a vector of indices */
    CAN_TRANSPOSE = 1 << 1,       /* and by fixed patterns */
    CAN_PUN_LANES = 1 << 2,       /* narrow elements are read and written as whole words */
    CAN_PREFETCH = 1 << 3,        /* by a hint */
    CAN_STREAM = 1 << 4,          /* a store may bypass the caches */
    CAN_OVERRUN_LOCALS = 1 << 5,  /* a vector may reach into the padding after a local's row */
    CAN_TRACK_POSITIONS = 1 << 6, /* argmax takes one sweep */
    CAN_ADD_F64_ATOMICALLY = 1 << 7,
    CAN_COPY_IN_BULK = 1 << 8,       /* a copy engine fills shared memory */
    NEEDS_ALIGNED_VECTORS = 1 << 9,  /* a wide access is at a multiple of 16 bytes */
    PREFERS_SHORT_INDICES = 1 << 10, /* 32-bit indices are worth a plan of their own */
    PREFERS_HELD_ROWS = 1 << 11,     /* a row of open length is worth holding in registers */
    HAS_OPTIONAL_SUBGROUPS = 1 << 12,
    HAS_AMPLE_REGISTERS = 1 << 13, /* a worker may have over 128 */
    SPILLS_EAGERLY = 1 << 14,  /* its compiler hoists loads, which takes half of the registers */
    HAS_NATIVE_EXP2 = 1 << 15, /* an instruction gives 2^x to a few ULP */
    CAN_CUT_RUNS = 1 << 16     /* a checked run may pass the end of its row, and gets zeros there */
} Capability;

typedef enum OperandLayout {
    LAYOUT_ELEMENTS, /* one in each lane */
    LAYOUT_RUNS,     /* k neighbours along the sum in each lane */
    LAYOUT_SQUARES,  /* two rows of k in a vector, and 2 x 2 totals */
    LAYOUT_FRAGMENTS /* dealt out over a subgroup, and loaded from shared memory */
} OperandLayout;

/* An instruction that adds the product of m x k and k x n operands to m x n totals. */
typedef struct Multiply {
    const char *name;
    Type operand, total;
    int m, n, k;
    OperandLayout layout;
    Type right;     /* of the second operand, where that may differ */
    unsigned needs; /* the bit of a Feature, or 0 */
    /* If it adds pairs of products in 16 bits, where they saturate: the instruction that leaves
     * them there, and adds them to a total of two such halves. */
    const struct Multiply *in_halves;
    /* Or NULL: one that does two of this for each of two rows, and takes the right operand first.
     */
    const struct Multiply *in_squares;
} Multiply;

enum { MOST_WIDTHS = 3 };

typedef struct Processor {
    const char *name;
    int vector_bits;         /* of its intrinsics; 0 where the compiler maps lanes to registers */
    int registers;           /* for vectors; 0 if they are not known */
    int widths[MOST_WIDTHS]; /* a CPU's lane counts that are worth trying, the default first */
    bool has_fixed_widths;   /* and no others exist */
    unsigned capabilities;
    const Multiply *multiplies; /* the fastest first; ends with a row that has no name */

    /* A GPU's defaults, where they are not 0. */
    int workers;     /* in a program; 256 otherwise */
    int subgroup;    /* workers that shuffle, where the driver lets them */
    bool lacks_sram; /* local memory is ordinary memory, so a copy there gains nothing */
} Processor;

const Processor *machine_processor(const Machine *machine);
bool machine_has(const Machine *machine, Capability capability);

/* The first instruction of this layout that the machine has, after `previous` unless that is NULL;
 * and the first that takes a left operand of this type. NULL if there is none. */
const Multiply *machine_next_multiply(const Machine *machine, const Multiply *previous,
                                      OperandLayout layout);
const Multiply *machine_multiply(const Machine *machine, Type operand, OperandLayout layout);

/* Whether a program has several workers. */
bool machine_is_gpu(const Machine *machine);

/* Whether whole vectors of this type can be transposed in registers. */
bool can_transpose(const Machine *machine, Type type);

/* The workers that shuffle, or 0. Where subgroups are optional, that is a variant's choice. */
int machine_subgroup(const Machine *machine, Config config);

#endif
