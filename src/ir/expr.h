/* The expression node that all three levels share, and the table of primitives.
 *
 * Nodes are immutable and shared: equal expressions are one pointer. The builders fold what they
 * can without changing a value. Every operation is total and pure, so evaluating one that is not
 * needed is harmless. An expression is evaluated afresh by each statement that holds it. */
#ifndef KILN_IR_EXPR_H
#define KILN_IR_EXPR_H

#include "base/map.h"
#include "ir/type.h"

typedef struct Expr Expr;
typedef struct Tensor Tensor;
typedef struct Function Function;

typedef enum Op {
    OP_CONST,
    OP_VAR,
    OP_CALL, /* `function` of the arguments; in Loop IR, lane by lane */

    /* The operands of an arithmetic primitive have one type. Integers wrap. */
    OP_ADD,
    OP_SUB,
    OP_MUL,
    OP_NEG,
    OP_ABS,
    OP_MIN, /* NaN wins */
    OP_MAX,
    OP_LESSER,  /* floats: a < b ? a : b */
    OP_GREATER, /* floats: a > b ? a : b */
    OP_DIV,     /* floats, like the next seven */
    OP_SQRT,
    OP_FMA,
    OP_MAD, /* a * b + c, fused unless that is slow on the target */
    OP_FLOOR,
    OP_CEIL,
    OP_TRUNC,
    OP_ROUND,    /* half to even */
    OP_FLOORDIV, /* integers; by zero gives 0 */
    OP_MOD,      /* integers; has the divisor's sign; by zero gives 0 */
    OP_QUOT,     /* C's / and %, where a >= 0 and b > 0 are known */
    OP_REM,
    OP_MULHI, /* u32: the high half of the product */
    OP_SHL,   /* a count outside [0, bits) shifts everything out */
    OP_SHR,   /* arithmetic for signed types */
    OP_AND,   /* integers and bool, like the next three */
    OP_OR,
    OP_XOR,
    OP_NOT,
    OP_EQ, /* these four give bool; of bool operands they become logic */
    OP_NE,
    OP_LT,
    OP_LE,
    OP_SELECT,  /* condition, if true, if false */
    OP_CONVERT, /* as value_convert() */
    OP_BITCAST, /* between compute types of one size */
    OP_ENCODE,  /* f32 to the bits of the narrow float `stored`, as u32 */
    OP_DECODE,  /* and back */

    /* Tensor and Block IR. */
    OP_LOAD,   /* `tensor` at the subscripts; see expr_load() */
    OP_REDUCE, /* body, start, end: reduction `detail` of the body as `var` runs over the range */
    OP_NAMED,  /* its operand, which the source calls `name` */

    /* From the scheduler on. Both take i32 words that hold several narrow elements: see runs.h. */
    OP_DOT,           /* a, b, total: the total plus the products of their elements */
    OP_LOOK_UP_BYTES, /* each byte, which is below 16, becomes that entry of the table `tensor` */

    /* Loop IR. */
    OP_READ,        /* offset, step, mask: see Access */
    OP_SPLAT,       /* a scalar in every lane */
    OP_IOTA,        /* 0, 1, 2... as i32 or i64 */
    OP_FIRST_LANES, /* true in the lanes below a scalar i64, which may have any value */
    OP_ANY,         /* whether any lane of a mask is true */
    OP_FIRST_TRUE,  /* the lowest true lane of a mask that has one, as i64 */
    OP_FOLD,        /* the lanes combined in a fixed order by the primitive `detail` */
    OP_SHUFFLE,     /* the scalar of the worker whose number is this one's xor `detail` (< 32) */
    OP_MISALIGNED, /* how many elements `tensor` + offset is past a multiple of `detail` elements */
    /* For 32-bit vectors of C. The first two cut their operands into runs of `detail` lanes. */
    OP_EVENS, /* a's run 0, b's run 0, a's run 2, b's run 2... */
    OP_ODDS,  /* a's run 1, b's run 1, a's run 3, b's run 3... */
    OP_SCAN,  /* each lane of a with all below it, by the primitive `detail`, whose identity is b */
    OP_LAST_LANE, /* the highest lane's value in every lane */
    /* For C, once its unrolled copies are loops again. */
    OP_ELEMENT,   /* of an array, which is a variable with a `length`, at a position */
    OP_TRANSPOSE, /* only a STMT_CALL's value: fills the second array with the first, transposed */
    /* For CUDA. */
    OP_ADDRESS,   /* of `tensor` + offset; only an operand of the next */
    OP_INTRINSIC, /* the row `name` of operations.table, for `detail` lanes of `stored` */
    OP_COUNT
} Op;

typedef struct OpInfo {
    const char *name;
    int arity; /* -1: any */
    int cost;  /* roughly, in simple instructions */
} OpInfo;

extern const OpInfo op_info[OP_COUNT];

/* A sum, product, maximum and so on has its body's type. The positions are i64. `mean` and `var`
 * are sums by now, and a reduction over several indices is several, nested. */
typedef enum Reduction {
    REDUCE_SUM,
    REDUCE_PROD,
    REDUCE_MAX,
    REDUCE_MIN,
    REDUCE_ANY,
    REDUCE_ALL,
    REDUCE_XOR,
    REDUCE_ARGMAX,
    REDUCE_ARGMIN,
    REDUCE_FIRST, /* Block IR only: the first index with a true body, or INT64_MAX */
    REDUCE_COUNT
} Reduction;

typedef struct ReductionInfo {
    const char *name;
    Op combine;
} ReductionInfo;

extern const ReductionInfo reduction_info[REDUCE_COUNT];

/* How the lanes of an OP_READ lie in memory, counted in elements. Lanes that the mask leaves out
 * touch no memory and read 0. With no mask the operand is a scalar `true`; a scalar read may have a
 * scalar one. */
typedef enum Access {
    ACCESS_SCALAR,
    ACCESS_CONTIGUOUS, /* from offset on */
    ACCESS_ALIGNED,    /* the same, at a multiple of the vector's size or of 16 bytes if less */
    ACCESS_TESTED,     /* contiguous, and done as aligned if its address turns out to be */
    ACCESS_STRIDED,    /* offset + lane * step */
    ACCESS_GATHERED,   /* the offset is a vector */
    ACCESS_INDEXED,    /* offset + step, which is a vector of i32; only a load */
    ACCESS_NEARBY, /* the same, not masked, from a tensor that may be read NEARBY_REACH further */
    ACCESS_LOOKUP, /* the same, from a small table in registers; a stray index gives any entry */
    ACCESS_WORDS, /* the bytes of as many narrow elements as fill an i32 vector; a mask is scalar */
    ACCESS_PAIRS, /* two neighbouring 8-bit integers a lane, each as 16 bits; likewise */
    ACCESS_QUADS  /* four neighbouring words for each four lanes, a step apart; never masked */
} Access;

enum { NEARBY_REACH = 64 };

/* The `detail` of an i64 sum, difference or product. kiln's own arithmetic stays within the sizes
 * of tensors, but a user's may overflow on purpose, as a hash of an index does. */
typedef enum Wrapping {
    WRAPS_NEVER,   /* if its operands are index arithmetic, so is it */
    WRAPS_PERHAPS, /* becomes one of the other two once its operands are index arithmetic */
    WRAPS_FREELY   /* too large to be sure of: to the proofs it is a value like a loaded one */
} Wrapping;

typedef enum VarKind {
    VAR_SIZE,   /* a run-time size (never negative) or stride: i64 */
    VAR_SCALAR, /* a kernel's scalar parameter */
    VAR_TUNE,   /* a block kernel's `tune` constant: i64 */
    VAR_INDEX,  /* runs over a range, or is worked out from sizes and indices alone: i64 */
    VAR_LOCAL   /* a function's parameter or local, or any other value given a name */
} VarKind;

/* How an index's range is dealt out. `workers` take turns; each holds `tiles` vectors of `width`
 * lanes at a time. All ones is a plain loop. */
typedef struct Spread {
    int workers, tiles, width;
    bool is_unrolled; /* its few steps are for the C compiler to write out, and simplify each */
} Spread;

/* How the wide accesses along an index come by their alignment, on a machine that needs it. */
typedef enum Alignment {
    ALIGNMENT_ASKED, /* it is a condition of the plan, whose twin goes element by element */
    ALIGNMENT_WHOLE, /* so is that no vector straddles an edge; the twin tests each address */
    ALIGNMENT_TESTED /* both test each address */
} Alignment;

typedef LIST(int64_t) Integers;
typedef LIST(Expr *) Exprs;

typedef struct Var {
    const char *name; /* need not be unique: the printers see to that */
    VarKind kind;
    Type type;
    Type declared; /* a scalar parameter's type as written, narrow perhaps */
    int lanes;
    int id;
    bool is_mutable;   /* the target of some STMT_SET */
    int64_t low, high; /* integers: bounds that always hold; set them before the first use */
    Expr *fallback;    /* VAR_SCALAR: its default, or NULL */
    Integers choices;  /* VAR_TUNE: the first is the default */
    int gpu_choice;    /* VAR_TUNE: the number of the one that is the default on a GPU */
    Spread spread;     /* VAR_INDEX, in Block IR */
    bool is_short;     /* VAR_INDEX, in Block IR: its range is not empty, and one step covers it */
    /* VAR_INDEX, in Block IR: 0, or the most of a stencil's rows, at least one, that the lanes walk
     * down. */
    int walked_rows;
    /* VAR_INDEX of a sum for tensor cores: how many narrow terms make up its left operand. */
    int matrix_terms;
    Alignment alignment; /* VAR_INDEX that has lanes, in Block IR */
    Exprs ahead; /* VAR_INDEX, in Block IR: loads whose memory each step of its loop prefetches */
    Position position;
    int length;        /* Loop IR: of an array of such values; otherwise 0 */
    Expr *ahead_when;  /* NULL, or a condition without which nothing of `ahead` is prefetched */
    bool is_far_ahead; /* what `ahead` asks for should not crowd the first cache */
    bool is_turn;      /* VAR_SIZE: the index of a loop on the host, so the same for one launch */
    bool is_chunk;     /* VAR_INDEX: an axis that numbers the chunks of a launch's long loops */
    bool is_counter;   /* Loop IR: the STMT_LOOPs that follow its declaration step it */
    bool stays_apart;  /* Loop IR: it never becomes an element of an array */
    Expr *start;       /* VAR_INDEX, for messages: what the source's index is when this is 0 */
} Var;

typedef LIST(Var *) Vars;

enum { LARGEST_TREE_SIZE = 1 << 24 };

struct Expr {
    Op op;
    Type type;
    int lanes; /* 1, except in Loop IR */
    int count;
    Expr **args;
    int detail;
    /* OP_LOAD, OP_READ: the tensor's type, its `raw` type to get at the bits, or i32 for a run. */
    Type stored;
    Value value;
    Var *var;
    Tensor *tensor;
    Function *function;
    const char *name;
    bool is_verbatim; /* see expr_set_verbatim() */

    /* The rest follows from the above, and takes no part in equality. */
    int id;            /* in order of creation */
    int depth;         /* of the longest path to a leaf, into the bodies of functions too */
    Position position; /* where it was first written */
    int64_t low, high; /* integers other than u64, and bool: bounds on the value */
    bool is_index;     /* i64 arithmetic on sizes and indices that cannot overflow */
    bool is_exact;     /* its outermost sums and products give what they would in true integers */
    float reach;       /* index arithmetic: its greatest magnitude at any size that memory allows */
    bool reads;        /* holds an OP_LOAD or OP_READ */
    bool reduces;      /* holds an OP_REDUCE */
    int tree_size;     /* its operations if nothing were shared; at most LARGEST_TREE_SIZE */
    Vars indices;      /* the free VAR_INDEX variables, by id */
};

/* One lane, with the widest bounds that its kind and type allow. */
Var *var_new(Context *ctx, VarKind kind, const char *name, Type type);

/* A variable that is never changed, with the type, lanes and bounds of `value`. */
Var *var_holding(Context *ctx, const char *name, const Expr *value);

/* An array for values with the type and lanes of `like`. */
Var *var_array(Context *ctx, const char *name, const Expr *like, int length);

/* Gives the node equal to `shape`, folded. The builders below all come here. Where one operand of
 * a lane-wise operation has several lanes, scalar operands are splatted. */
Expr *expr_make(Context *ctx, Expr shape);

/* As context_scoped(), but `body` may build on this context's expressions. It must leave none of
 * its own behind, and make none in `ctx` meanwhile. */
void expr_scoped(Context *ctx, void (*body)(Context *, void *), void *data);

/* A verbatim context builds each expression as it is asked for. It works out constants, and keeps
 * no bounds beyond those of types. Gives what the setting was. */
bool expr_set_verbatim(Context *ctx, bool is_verbatim);
bool expr_is_verbatim(const Context *ctx);

/* What an expression of a verbatim context would be in any other. */
Expr *expr_simplified(Context *ctx, Expr *expr);

/* `expr` with other operands. */
Expr *expr_rebuild(Context *ctx, Expr *expr, Expr **args);

Expr *expr_const(Context *ctx, Type type, Value value);
Expr *expr_number(Context *ctx, Type type, double number); /* converted to `type` */
Expr *expr_int(Context *ctx, int64_t integer);             /* i64 */
Expr *expr_bool(Context *ctx, bool truth);
Expr *expr_var(Context *ctx, Var *var);
Expr *expr_unary(Context *ctx, Op op, Expr *x);
Expr *expr_binary(Context *ctx, Op op, Expr *a, Expr *b);
Expr *expr_arithmetic(Context *ctx, Op op, Expr *a, Expr *b, Wrapping wrapping);
Expr *expr_ternary(Context *ctx, Op op, Expr *a, Expr *b, Expr *c);
Expr *expr_convert(Context *ctx, Type type, Expr *x);
Expr *expr_bitcast(Context *ctx, Type type, Expr *x);
Expr *expr_encode(Context *ctx, Type stored, Expr *x);
Expr *expr_decode(Context *ctx, Type stored, Expr *bits);
Expr *expr_call(Context *ctx, Function *function, Expr **args);
Expr *expr_named(Context *ctx, const char *name, Expr *x);
Expr *expr_splat(Context *ctx, Expr *x, int lanes);
Expr *expr_element(Context *ctx, Var *array, Expr *position);
Expr *expr_reduce(Context *ctx, Reduction reduction, Var *index, Expr *start, Expr *end,
                  Expr *body);

/* `x`, of the compute type of `stored`, as it would be after a store and a load. */
Expr *expr_narrow(Context *ctx, Type stored, Expr *x);

/* An element, widened to its compute type. Subscripts are i64. Bit d of `checked` says that
 * subscript d may be out of range, which reads 0 or drops the write. Any other subscript must be in
 * range whenever the indices that this load mentions are in theirs, wherever the load stands. */
Expr *expr_load(Context *ctx, Tensor *tensor, Expr **subscripts, int checked);

/* The same access to another tensor of that rank. */
Expr *load_moved(Context *ctx, const Expr *load, Tensor *tensor);

/* The same load with other bits in `checked`. */
Expr *load_checked(Context *ctx, const Expr *load, int checked);

/* Only in a kernel that is yet to be given to `check`: bit OVERHANG_SHIFT + d of `checked` says
 * that subscript d comes through a view's window, which may reach past the edge on purpose. */
enum { OVERHANG_SHIFT = 16 };

/* Shorthands. */
Expr *expr_add(Context *ctx, Expr *a, Expr *b);
Expr *expr_sub(Context *ctx, Expr *a, Expr *b);
Expr *expr_mul(Context *ctx, Expr *a, Expr *b);
Expr *expr_and(Context *ctx, Expr *a, Expr *b);
Expr *expr_not(Context *ctx, Expr *x);
Expr *expr_less(Context *ctx, Expr *a, Expr *b);
Expr *expr_select(Context *ctx, Expr *condition, Expr *a, Expr *b);
Expr *expr_within(Context *ctx, Expr *x, Expr *extent); /* 0 <= x < extent */
Expr *expr_ceil_div(Context *ctx, Expr *a, Expr *b);    /* for b > 0 */

bool expr_is_int(const Expr *expr, int64_t integer); /* an integer or bool constant, or its splat */
bool expr_uses(const Expr *expr, const Var *index);  /* for a VAR_INDEX */
bool expr_is_outer_pair(const Expr *a, const Expr *b); /* each has an index that the other lacks */
bool expr_is_narrowing(const Expr *expr);              /* an OP_DECODE of the matching OP_ENCODE */
Wrapping expr_wrapping(const Expr *expr);              /* WRAPS_NEVER for any other kind of node */
bool exprs_have(Exprs list, const Expr *expr);

/* What reducing nothing gives. */
Value reduction_identity(Reduction reduction, Type type);
Expr *expr_identity(Context *ctx, Reduction reduction, Type type);

/* The value of an arithmetic primitive (OP_ADD to OP_DECODE) on the values of its operands. */
Value op_evaluate(const Expr *expr, const Value *operands);

/* Rewrites bottom-up. `done` maps nodes to their replacements: enter some beforehand to substitute
 * them, and keep it between calls to share the work. `visit`, unless NULL, gets each other node
 * with its operands already rewritten, and gives its replacement. */
typedef struct Rewriter {
    Context *ctx;
    Expr *(*visit)(struct Rewriter *rewriter, Expr *expr);
    void *data;
    Map done;
} Rewriter;

Expr *rewrite(Rewriter *rewriter, Expr *expr);

/* With a Rewriter of its own. */
Expr *expr_rewrite(Context *ctx, Expr *expr, Expr *(*visit)(Rewriter *, Expr *), void *data);
Expr *expr_substitute(Context *ctx, Expr *expr, Var *var, Expr *value);

/* Appends the nodes of `expr` that `seen` lacks, or those of one kind, operands first. */
void expr_collect(Context *ctx, Expr *expr, Map *seen, Exprs *nodes);
void expr_collect_kind(Context *ctx, Expr *expr, Op op, Map *seen, Exprs *found);

/* The distinct nodes of `expr`, or those of one kind, operands first. */
Exprs expr_nodes(Context *ctx, Expr *expr);
Exprs expr_find(Context *ctx, Expr *expr, Op op);

#endif
