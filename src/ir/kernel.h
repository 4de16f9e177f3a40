/* Statements, functions and kernels.
 *
 * Tensor IR is a kernel whose body is STMT_ASSIGN, STMT_ASSERT, STMT_GRID for a block kernel, and
 * STMT_FOR around more of those. Such a loop's end follows from sizes and outer loops' indices.
 * Block IR is a kernel whose body is a STMT_GRID for each launch, with STMT_NEST inside. A STMT_FOR
 * around launches is a loop on the host, and its index is a VAR_SIZE that `is_turn`.
 * Loop IR is in loop.h. */
#ifndef KILN_IR_KERNEL_H
#define KILN_IR_KERNEL_H

#include "ir/expr.h"

/* The language's eight, and room for a complex pair, batches and a tiler's own. */
enum { MAX_SOURCE_RANK = 8, MAX_RANK = 12 };

enum { MAX_NESTING = 200, MAX_OPERATIONS = 100000 };

/* What a GPU's widest load or copy moves. */
enum { CHUNK_BYTES = 16 };

typedef enum Role {
    ROLE_INPUT,
    ROLE_OUTPUT,
    ROLE_INOUT,
    ROLE_TEMPORARY, /* lives for the whole call */
    ROLE_LOCAL /* one for each program of a grid; its sizes are constants or `tune` constants */
} Role;

/* A user's `struct`, laid out as C does. */
typedef struct StructField {
    const char *name;
    Type type;
    int rank;
    int64_t dims[MAX_SOURCE_RANK];
    int64_t offset; /* in bytes */
} StructField;

typedef struct StructType {
    const char *name;
    LIST(StructField) fields;
    int64_t bytes;
} StructType;

/* In bytes: what a pointer to such structs must be a multiple of. */
int struct_alignment(const StructType *layout);

typedef struct Packing Packing;

struct Tensor {
    const char *name;
    Role role;
    Type type;     /* as stored; never complex */
    Type declared; /* the same, or the complex type: the last dimension is then the pair */
    int rank;
    Expr *dims[MAX_RANK];    /* i64, of sizes and integer scalars */
    Expr *strides[MAX_RANK]; /* in elements of `type` */
    bool is_padded; /* a local that is one row, with room for a whole vector past its end */
    bool
        has_slack; /* a local whose rows have NEARBY_REACH elements more than any subscript needs */
    bool is_private;  /* a local of Block IR whose elements each stay with one worker */
    bool is_swizzled; /* a local whose rows' chunks change places: see lower/swizzle.c */
    bool has_edge;    /* an input that is read past an `edge`, so the output may not overlap it */
    Position position;

    /* A `const` table is a dense input that is no parameter. Functions may load from it too. */
    const Value *values;
    int64_t low, high; /* of a table of integers; and of a temporary, unless both are 0 */

    /* A parameter of structs is u8, with their size as its last dimension. Nothing loads from it:
     * each field is a strided tensor with the same role, inside the memory of its `whole`. */
    const StructType *layout;
    Tensor **fields;
    Tensor *whole;
    const StructField *field; /* of a view that is no struct's field, only its offset is set */

    /* See packing.h. */
    const Packing *packing; /* of an input that the caller packs */
    bool is_opaque;         /* a `void *` in C, which the code reaches through views alone */
    bool is_interleaved;    /* a view whose first and last subscripts are j // 16 and j % 16 */
};

typedef LIST(Tensor *) Tensors;

/* Dense and row-major. */
Tensor *tensor_new(Context *ctx, const char *name, Role role, Type type, int rank, Expr **dims);
Tensor *table_new(Context *ctx, const char *name, Type type, int rank, Expr **dims,
                  const Value *values);

/* Makes the `fields` of a tensor whose `layout`, dimensions and strides are set. */
void tensor_add_fields(Context *ctx, Tensor *whole);

bool tensor_is_dense(Context *ctx, const Tensor *tensor);
bool tensor_is_param(const Tensor *tensor);
int tensor_declared_rank(const Tensor *tensor); /* in which a complex number is one element */
bool tensor_is_untyped(const Tensor *tensor);   /* its pointer is a `void *` */
Expr *tensor_elements(Context *ctx, const Tensor *tensor);
int64_t table_length(const Tensor *table);

/* start <= index < end. In Tensor IR the start is 0. The bounds may use earlier indices, and loads.
 * Each index variable belongs to one range or reduction. */
typedef struct Range {
    Var *index;
    Expr *start, *end;
} Range;

typedef LIST(Range) Ranges;

Var *index_new(Context *ctx, const char *name, const Expr *end);
Range range_new(Context *ctx, const char *name, Expr *start, Expr *end);

/* New lists. A position of -1 leaves nothing out. */
Ranges ranges_joined(Context *ctx, Ranges outer, Ranges inner);
Ranges ranges_without(Context *ctx, Ranges ranges, int position);

/* Whether it uses any of their indices. */
bool uses_ranges(const Expr *expr, Ranges ranges);

/* Another index that stands for the same one of the source, with this end. */
Range range_like(Context *ctx, Range range, Expr *end);

/* A copy in which each reduction has an index of its own. */
Expr *with_fresh_indices(Context *ctx, Expr *expr);

typedef struct Stmt Stmt;
typedef LIST(Stmt *) Block;

typedef enum StmtKind {
    STMT_ASSIGN, /* for all `ranges`: `target` (an OP_LOAD) gets `value`; reads come before writes
                  */
    STMT_ASSERT, /* for all `ranges`: `value` should hold, else `text`; only `check` heeds it */
    STMT_GRID,   /* `body` for all `ranges`, as independent programs */
    STMT_NEST,   /* `body` for all `ranges`, outermost first, each dealt out as its Spread says */
    STMT_FOR,    /* `body` for the one range, in order; in Loop IR, by `step` */
    STMT_LET,    /* declares `var` as `value`, until the end of the block */
    STMT_SET,    /* `var` = `value` */
    STMT_IF,     /* `value`, `body`, `otherwise`; in Block IR it only holds back the stores */
    STMT_WHILE,  /* `value`, `body` */
    STMT_RETURN, /* `value`; in functions */

    STMT_AWAIT, /* Block IR: ends a batch of copies of `mode`; waits for all but the last `step` */
    /* Loop IR. */
    STMT_CALL,     /* `value`, an OP_INTRINSIC, for its effect */
    STMT_LOOP,     /* for (; `value`; `var` += `step`) `body` */
    STMT_BREAK,    /* leaves the innermost loop */
    STMT_WRITE,    /* `target` (an OP_READ) gets `value`, narrowed to the target's `stored` type */
    STMT_BARRIER,  /* among a program's workers, for local and global memory; in Block IR too */
    STMT_PREFETCH, /* on a CPU: brings `target` (a scalar OP_READ, at any offset) into the cache */
    STMT_FENCE,    /* completes this thread's streaming stores */
    STMT_PART,     /* `body`, which prints as a function called `text` and a call to it */
    STMT_COMMENT   /* `text` */
} StmtKind;

typedef enum StoreMode {
    STORE_SET,    /* where lanes collide, any one wins */
    STORE_ADD,    /* +=, in which colliding lanes all count */
    STORE_ATOMIC, /* += that other workers and programs may race with; from Block IR on */
    STORE_ASYNC,  /* Block IR: = into a local, which may land as late as a STMT_AWAIT allows */
    STORE_BULK,   /* the same, by Hopper's copy engine */
    STORE_STREAM  /* = that bypasses the caches, and is ACCESS_ALIGNED; from Block IR on */
} StoreMode;

struct Stmt {
    StmtKind kind;
    Position position;
    Ranges ranges;
    Var *var;
    Expr *target;
    Expr *value; /* has the type of its target or variable */
    Expr *step;
    StoreMode mode;
    Block body, otherwise;
    const char *text; /* of a STMT_NEST or STMT_FOR: in C, it is a function of this name */
    bool is_rare;     /* STMT_IF: its body seldom runs */
    bool is_unrolled; /* STMT_FOR, in Loop IR: copies of its body, which the C compiler unrolls */
    bool is_far;      /* STMT_PREFETCH: not into the first cache */
    bool asks_unrolling; /* the same request, for a loop that was never copies */
    bool overlaps;       /* Block IR: with the statements before it, so no barrier comes between */
    int workers;         /* STMT_GRID, in Block IR: of each program */
    int resident;        /* and 0, or the programs that must fit one multiprocessor's registers */
    Exprs named;         /* and OP_NAMED nodes, for what to call some index arithmetic */
};

/* Copies `stmt` onto the end of `block`. */
Stmt *block_add(Context *ctx, Block *block, Stmt stmt);

/* A copy of the statements with every expression rewritten. */
Block block_rewrite(Rewriter *rewriter, Block block);

/* The same, but targets are visited as loads are. */
Block block_rewrite_accesses(Rewriter *rewriter, Block block);

/* Appends the nodes of all the statements' expressions, as expr_collect() does. */
void block_collect(Context *ctx, Block block, Map *seen, Exprs *nodes);

/* The nodes of a block; and with those of every function that it reaches. */
Exprs block_nodes(Context *ctx, Block block);
Exprs block_collect_deep(Context *ctx, Block block);

/* The `const` tables that a block and its functions read. */
Tensors block_tables(Context *ctx, Block block);

/* In Loop IR: the end of the statements from `at` on that step the counter which that one declares.
 * Gives at + 1 for any other statement. */
int counter_end(Block block, int at);

/* Replaces each block by a copy without what has no effect, such as unused variables and scratch.
 * They run in turn, and may share variables. */
void prune_blocks(Context *ctx, Block *blocks, int count);
Block block_pruned(Context *ctx, Block block);

/* How large something is with its calls expanded. */
typedef struct Bulk {
    int operations; /* the count stops soon after MAX_OPERATIONS */
    int calls;      /* the most that are open at once */
    int depth;      /* as an Expr's */
    bool has_loop;  /* outside the library's functions */
} Bulk;

Bulk block_bulk(Context *ctx, Block block);

/* Fails, naming the limit, if the thing called `name` is too large or too deep. */
void check_bulk(Context *ctx, Bulk bulk, const char *name, Position position);

/* A scalar function, specialised to its argument types. A function with several results, or a
 * complex one, becomes one Function for each part. Its body has STMT_LET, SET, IF, FOR, WHILE and
 * RETURN, and every path returns. */
struct Function {
    const char *name;   /* as written, without a leading underscore */
    const char *part;   /* which result this is ("exponent", "re", "1"), or NULL for the only one */
    const char *suffix; /* tells specialisations apart: "f32", "f32_i32", "f16" */
    const char *source; /* the definition as written */
    bool is_library;    /* from templates/: a target or the interpreter may know it by name */
    Vars params;
    Type result;
    Block body;
    Bulk bulk;                     /* of the body; set before the first call is built */
    Function *cheaper;             /* serves where the result only reaches narrow stores; or NULL */
    struct Specialisation *origin; /* belongs to lang/ */
    Function **partials;           /* belongs to transform/ */
    Position position;
};

/* Whether it is one of the library's own helpers, whose name may be a public function's too. */
bool function_is_private(const Function *function);

/* A tensor or a scalar. */
typedef struct Param {
    Tensor *tensor;
    Var *scalar;
} Param;

/* Tested on entry, unless it uses a `tune` constant: then it rules configurations out. */
typedef struct Requirement {
    Expr *condition;
    const char *text; /* for the user, when it fails */
    Position position;
} Requirement;

typedef LIST(Param) Params;
typedef LIST(Requirement) Requirements;

/* The fields of a checked kernel's record. Sites count from 1, and 0 means no fault. */
enum { RECORD_SITE, RECORD_VALUE, RECORD_LIMIT, RECORD_INDICES, RECORD_LENGTH = 15 };

typedef enum SiteKind { SITE_SUBSCRIPT, SITE_DIVISION, SITE_ASSERTION } SiteKind;

/* One thing that a checked kernel tests. */
typedef struct CheckSite {
    SiteKind kind;
    const char *text;
    const char *tensor; /* or NULL */
    Type type;          /* of the record's value; a float is there as its bits */
    Names indices;
    Position position;
} CheckSite;

typedef LIST(CheckSite) CheckSites;

/* A name that a kernel's source declares for a temporary, for debugging. One of structs has one of
 * these for each field. */
typedef struct Temporary {
    const char *name;        /* RESULT_name, if a kernel that is called declares it */
    Tensor *tensor;          /* NULL for a literal or for index arithmetic, which is never stored */
    Expr *value, *imaginary; /* of such a one */
    Expr *starts[MAX_RANK];  /* the source's subscripts of its first element; NULL is 0 */
    const Var *loop;         /* the index of the innermost `for` around it, or NULL */
    bool in_grid;
    Position position;
} Temporary;

typedef LIST(Temporary) Temporaries;

typedef struct Kernel {
    const char *name;
    const char *source; /* the definition as written, with the user's functions that it calls */
    Params params;      /* as in the C signature: parameters, then outputs */
    Vars sizes;         /* then these: unbound sizes and strides */
    Vars tunes;
    Requirements requirements; /* beyond that no dimension is negative or overflows */
    Block body;
    Position position;
    const struct Origin *origin; /* belongs to lang/ */
    const char *derivation;      /* "batch(vjp(k))", or NULL if it is not transformed */
    Tensor *record;              /* if it is checked: its last output, of RECORD_LENGTH i64 */
    CheckSites sites;
    Temporaries temporaries;
} Kernel;

/* Whether a size or stride of that name is left for run time. */
bool kernel_has_size(const Kernel *kernel, const char *name);

bool kernel_uses_f64(Context *ctx, const Kernel *kernel);

#endif
