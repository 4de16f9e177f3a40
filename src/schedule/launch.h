/* The schedule of one launch, as a value. choose/ makes it, build/ turns it into Block IR, and
 * print.c shows it. How a loop is dealt out to workers, tiles and lanes is the Spread of its index,
 * and each schedule has indices of its own. */
#ifndef KILN_SCHEDULE_LAUNCH_H
#define KILN_SCHEDULE_LAUNCH_H

#include "schedule/graph/graph.h"

/* Each has a builder. */
typedef enum Form {
    FORM_LOOPS,        /* a tile of the axes for each program, with any loops inside */
    FORM_TRANSPOSE,    /* the same on a GPU, through a square of shared memory */
    FORM_ROW_TEAMS,    /* on a GPU, a team of workers for each row */
    FORM_ROW_BATCHES,  /* short rows go through each phase together */
    FORM_COLUMNS,      /* a row of accumulators, while memory is swept in order */
    FORM_PANELS,       /* a product on a CPU, with packed operands */
    FORM_DOTS,         /* a product of few rows, with its operands in place */
    FORM_BLOCKS,       /* a product of scaled blocks, or of few rows and a packed operand */
    FORM_SHARED_TILES, /* a product on a GPU */
    FORM_TENSOR_CORES,
    FORM_RECURRENCE, /* each point of the axes goes through all the turns of a loop */
    FORM_SCAN,
    FORM_GRID, /* a user's block kernel */
    FORM_PIPELINE,
    FORM_CHAIN,
    FORM_COUNT
} Form;

/* A setting as it was chosen. */
typedef struct Choice {
    const char *stage; /* NULL if it is the whole kernel's */
    const char *name;
    const char *reason; /* for the default */
    Integers values;    /* worth trying, the default first */
    int64_t value;
    bool shapes_graph; /* so other stages' settings depend on it */
} Choice;

typedef LIST(Choice) Choices;

/* A temporary that is kept on chip: its dimensions that are not axes, laid end to end. */
typedef struct KeptRow {
    const Tensor *tensor;
    int axes; /* a bit for each dimension that is one */
    int64_t room;
    bool is_padded;
} KeptRow;

typedef LIST(KeptRow) KeptRows;

typedef struct Sweep {
    Block statements; /* the reductions that go down columns */
    int64_t columns;  /* the most that a program has */
    int64_t rows;     /* that are added at a time */
    Spread lanes;
} Sweep;

/* A register tile of dot products. */
typedef struct Dots {
    Var *row, *column;
    Block body;
} Dots;

/* The most rows, columns and depth of a block. */
typedef struct Blocking {
    int64_t m, n, k;
} Blocking;

typedef struct Product {
    Contractions sums;    /* one for each of the body's first statements */
    Spread rows, columns; /* of the register tile */
    Blocking block;

    int short_rows;          /* panels: of a second register tile, for the last rows; or 0 */
    Blocking thin;           /* for a few rows, where `is_thin` */
    Expr *is_thin;           /* of the sizes, like the next */
    Expr *prefetches;        /* the next panel */
    bool prefetches_results; /* of the next register tile */
    bool unpacks;            /* blocks: once for all the tiles of rows, and not in each */
    bool has_pairs; /* the sums are dots of bf16 pairs, which must not meet subnormal numbers */
    Dots dots[2];   /* for whole tiles of rows, and for those left over */

    Type operand; /* tensor cores: the type that they are given; i32 for words of bytes */
    int panels;   /* of warps, side by side */
    int stages;   /* K-blocks in shared memory at once */
    StoreMode copy;
    bool is_unrolled; /* shared tiles: the steps of a K-block */
} Product;

/* How a product in a user's grid is done, or another statement that shares its fragments. */
typedef enum GridStep { STEP_STAGED, STEP_STAGED_DOTS, STEP_FRAGMENTS } GridStep;

typedef struct UserGrid {
    Style style;
    Map steps;       /* STMT_ASSIGN -> its GridStep; the others are nests already */
    bool prefetches; /* what a staging copy reads in the next turn of its loop */
    /* With tensor cores, each warp has sixteen of the products' rows. */
    int64_t fragment_rows;
    int terms; /* that an f32 operand is split into */
    StoreMode copy;
} UserGrid;

/* A producer in a pipeline. Each of its results is held in a buffer of `extents` along its axes. */
typedef struct Stage {
    Ranges axes;
    const Region *regions;
    const int64_t *extents;
    Exprs results; /* their elements, in those axes */
    Block body;
} Stage;

typedef struct Pipeline {
    LIST(Stage) stages;
    int rolling;        /* the axis that a program steps along, with line buffers; or -1 */
    int band;           /* the positions on it that one step takes */
    bool prefetches;    /* the input rows of the next step */
    int64_t table_room; /* for what the result's loop computes alike in every row; or 0 */
} Pipeline;

typedef LIST(struct Schedule) ScheduleList;

/* The schedules of a chain's links are for one block of rows, which these variables describe. */
typedef struct Chain {
    Vars positions; /* on each shared axis; on the last, of the block's first row */
    Var *rows;
    ScheduleList links;
} Chain;

typedef struct Schedule {
    const char *name; /* after the tensor that it computes */
    const char *step; /* NULL, or what it does in a launch that is split into several */
    uint64_t hash;    /* of its group */
    Block statements; /* likewise */
    Form form;
    Expr *when; /* the sizes that it serves */
    const HostLoop *loop;
    Choices choices;
    Tensors results; /* in a launch's last schedule: what later launches may read */
    Exprs named;     /* OP_NAMED: index arithmetic that the reader should see by name */

    int workers;
    int resident;   /* 0, or the programs that must fit one multiprocessor's registers */
    Ranges axes;    /* outermost first */
    Expr **lengths; /* of a program's tile on each axis; NULL is 1 */
    Block body;     /* for one point of the axes */
    Range interior; /* if it has an index: the part of the last axis that the body is for */
    Block border;   /* then the rest of that axis, for one point of the others */
    KeptRows kept;
    int64_t rows; /* that a program has in hand at once, where they keep rows or have teams */
    bool turns_inside_out; /* the body's one loop goes outside the tile's loops, if it can */
    bool swaps_programs;   /* the last two axes, in the order in which programs run */
    Spread square[2];      /* FORM_TRANSPOSE: of its rows and columns */
    Sweep sweep;
    Product product;
    UserGrid grid;
    Pipeline pipeline;
    Chain chain;
} Schedule;

#endif
