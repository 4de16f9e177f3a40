/* What the files that lower Block IR share.
 *
 * Unrolling and vectorising are one mechanism. A statement is lowered for a Frame of several Copies
 * at once. Each copy gives the enclosing indices its own values, one of them perhaps a vector. What
 * two copies have in common comes out as one node, and so is computed once. */
#ifndef KILN_LOWER_LOWERING_H
#define KILN_LOWER_LOWERING_H

#include "ir/access.h"
#include "ir/loop.h"

/* A block of Loop IR that is being filled. */
typedef struct Scope {
    struct Scope *parent;
    int depth;
    Block *block;     /* NULL in a loop's condition, where nothing can be declared */
    const Var *index; /* of the loop whose body it is, or NULL */
    bool is_branch;   /* of an `if` that stands for a loop: see branch_within() */
    Map names;        /* expression -> the variable declared here that holds it */
    Map homes;        /* expression -> the outermost scope that can compute it, as seen from here */
    Map stems;        /* by name: how many variables here are numbered after it */
} Scope;

typedef struct Lowering {
    Context *ctx;
    const Machine *machine;
    Plan *plan;
    Pass *pass;
    bool may_align; /* may ask for aligned tensors in the plan's conditions */
    Map *asked;     /* the conditions and tensors that it has asked for */
    Map *guarded;   /* for call_where() */
    Scope *setup;
    Map var_scopes;
    Map hints;         /* expression -> what to call it, if it gets a name */
    Map sources;       /* a variable of Block IR -> the value that its STMT_LET gives it */
    Map versions;      /* tensor -> a variable that stands for its present contents */
    Map privates;      /* private tensor -> Map of offset -> variable */
    Map exchanges;     /* element of type_info -> the local through which workers combine values */
    Accesses unsynced; /* since the last barrier */
    bool has_copies;   /* asynchronous ones, so far */
    Tensor *arrivals;  /* the barriers of bulk copies, once there are any */
    Expr *batch;       /* and the variable that counts their batches */
} Lowering;

typedef struct Copy {
    struct Copy *parent;
    Map values;   /* Block IR's variables and reductions -> their values here */
    int number;   /* among the copies of its frame */
    int tile;     /* among the copies made from its parent */
    int row;      /* among the copies of the frame's `rows` */
    Expr *base;   /* the first lane's value of the frame's `lane` */
    Expr *mask;   /* the lanes that are in range */
    Expr *counts; /* whether the innermost index is in range; a mask or a scalar */
    Expr *stores; /* whether its stores should happen; a mask or a scalar */
} Copy;

typedef LIST(Copy *) Copies;

typedef struct Frame {
    Lowering *lowering;
    Scope *scope;
    Copies copies;
    Range lane;    /* whose index is spread over lanes; none if that is NULL */
    Var *rows;     /* the innermost index of which all its tiles are copies here; or NULL */
    int team;      /* how many workers run these very copies */
    Expr *rank;    /* this worker's number among them */
    Ranges ranges; /* around this point */
    Var *interior; /* the index for whose present values the `assumed` all hold */
    Exprs assumed;
    const Var *ragged;    /* the index of a range too short and uneven to pay for a fast loop */
    const Tensor *target; /* of the assignment whose value this is, once its reductions are done */
    bool is_edge;         /* in the last loop over a range, which takes whatever is left */
    bool is_partial;      /* in what does a range of one step when that is not whole */
    bool diverges;        /* in a loop that some workers may leave before others */
    bool streams;         /* in a loop whose streaming store is aligned */
    bool is_realigned;    /* in a loop whose vectors start where that store's alignment says */
} Frame;

/* place.c: where each value is computed, and which get names. Nothing is placed twice. */
Scope *scope_open(Lowering *lowering, Scope *parent, Block *block);
void scope_own(Lowering *lowering, Scope *scope, Var *var);
Expr *place(Lowering *lowering, Scope *scope, Expr *expr);
Expr *place_offset(Lowering *lowering, Scope *scope, const Tensor *tensor, Expr *offset);
void place_all(Lowering *lowering, Scope *scope, Exprs exprs);
Expr *declare(Lowering *lowering, Scope *scope, const char *name, Expr *value, bool is_mutable);
void emit(const Frame *frame, Stmt stmt);
void emit_if(const Frame *frame, Expr *condition, Stmt stmt); /* for a store or a copy */
void emit_set(const Frame *frame, Expr *variable, Expr *value);
Expr *memory_read(Lowering *lowering, Expr shape);
void memory_changes(Lowering *lowering, Scope *scope, Tensor *tensor);
void memory_changes_in(Lowering *lowering, Scope *scope, Exprs writes);

/* value.c: expressions. `simplify` uses what the frame knows, and comes before `translate`. */
Expr *simplify(const Frame *frame, Expr *expr);
Expr *translate(const Frame *frame, Copy *copy, Expr *expr);
Expr *value_in_copy(const Copy *copy, const Expr *expr); /* of a variable or reduction; or NULL */
Expr *translate_target(const Frame *frame, Copy *copy, Expr *target);
Exprs values_of_copies(const Frame *frame, Expr *value); /* translated and placed */
Expr *first_lanes(Context *ctx, Expr *count, int lanes);

/* guard.c: the tests that keep subscripts in range. */
Exprs load_checks(const Frame *frame, Expr *load);

/* Where a loop's loads need no tests: conditions on its index, taken as a step's first value. */
typedef struct Interior {
    Exprs assumed;
    Expr *begun;   /* once true, it stays true as the index rises */
    Expr *ongoing; /* once false, it stays false */
} Interior;

/* A subscript that clamps or wraps, as it is in the frame's interior; NULL for anything else. */
Expr *without_bend(const Frame *frame, Expr *expr);
/* An input whose clamped subscript has the lanes, as a masked load and the values at its edges, in
 * place of a gather. Any other load is given as it is. */
Expr *clamped_in_pieces(const Frame *frame, Expr *load);
Interior find_interior(const Frame *frame, Range range, Block body, int64_t reach);

/* spread.c: runs `visit` in loops that cover a range. `body` is what it will lower. */
typedef void (*Visit)(Frame *frame, void *data);
void spread_range(Frame *frame, Range range, Block body, Visit visit, void *data);
Copy *copy_new(Context *ctx, Frame *frame, Copy *parent);
Frame frame_without_copies(const Frame *frame);
Frame frame_within(const Frame *frame, Block *block);

/* The same for a branch in which an index may be a constant. No variable then ties a read or a
 * division to the branch, so none is hoisted out of it. `writes` are those that it will have. */
Frame branch_within(const Frame *frame, Block *block, Exprs writes);

/* The same for the blocks of `length` that cover a range; in there, the present one. */
void spread_blocks(Frame *frame, Range range, int64_t length, Visit visit, void *data);
Range present_block(const Frame *frame, Range range, int64_t length);

/* last_step.c. The second gives the highest counter that meets some upper limits, or NULL. */
bool may_be_repeated(Context *ctx, Block body);
Expr *last_that_holds(Context *ctx, Expr *condition, Var *counter);

/* prefetch.c. A whole step of a loop over `index`, which starts `at` that value. */
typedef struct LoopStep {
    const Frame *frame;
    Var *index;
    Spread spread;
    Block body;
    Expr *at;
} LoopStep;

void prefetch_for(const LoopStep *step);

/* reduce.c: computes the reductions in `exprs`, so that translate() finds their values. */
void lower_reductions(Frame *frame, Exprs exprs, const char *name);
/* Does a nest and the `reductions` of what it stores in one loop; false if they do not fit. */
bool lower_with_reductions(Frame *frame, const Stmt *nest, Exprs reductions, const char *name);
/* One value from a spread's tiles and lanes, or one for each outer lane. */
Expr *combine_all(Context *ctx, Op combine, Expr **tiles, Spread spread);
const char *numbered(Context *ctx, const char *name, int number, int count);

/* saturate.c: a float that is converted and then clamped, as one operation; or else the value. */
Expr *with_clamps_merged(const Lowering *lowering, Expr *value);

/* dots.c. Two neighbouring tiles of a sum of bytes' products as one dot, or NULL. */
Expr *dot_of_tiles(const Frame *frame, const Expr *sum, Copy *first, Expr *term);
/* Places the operands of a chain of dots, and adds it to the total. NULL for any other value. */
Expr *add_dots(const Frame *frame, Expr *value, Expr *so_far, bool in_loop);
/* The total that a loop over `term`, which may be NULL, leaves. */
Expr *after_dots(const Frame *frame, Expr *term, Expr *total);
/* Computes the chains of dots in `expr`, so that translate() finds their values. */
void lower_dot_chains(const Frame *frame, Expr *expr, Map *seen);

/* scan.c: does a nest whose one statement has scans along its range; false if it has none. */
bool lower_scans(Frame *frame, Range range, Block body);

/* position.c */
void lower_position(Frame *frame, Expr *node);

/* statement.c: `target` is a read, and `wanted` a mask or a scalar. */
void write_memory(const Frame *frame, Expr *target, Expr *value, Expr *wanted, StoreMode mode);
void fence_when(Lowering *lowering, Expr *condition);
void lower_block(Frame *frame, Block block);

/* narrow/: gives false, having added nothing, unless the body is arithmetic on narrow integers. */
bool lower_in_narrow_lanes(const Frame *frame, Block body);
/* Whether the whole steps of a loop over the range are meant for that. */
bool has_narrow_steps(const Frame *frame, Range range, Block body);
/* That an 8- or 16-bit scalar, which is passed as i32, is within its own type; NULL for any other
 * node. */
Expr *is_as_declared(Context *ctx, Expr *expr);
/* Gives false too, unless the nest's one index has `walked_rows`. */
bool lower_as_walk(const Frame *frame, const Stmt *nest);

/* words.c */
bool lower_as_words(const Frame *frame, Expr *target, Expr *value);

/* transpose.c: lanes and copies change places in registers. */
Expr *pick_runs(Context *ctx, bool odd, int run, Expr *a, Expr *b); /* OP_EVENS or OP_ODDS */
Expr *read_transposed(const Frame *frame, const Copy *copy, Expr *load, Expr *read);
int lower_interleaved(const Frame *frame, Block rest); /* gives how many statements it did */
Expr *fold_together(Context *ctx, Op combine, Expr **vectors, int count);

/* aligned_runs.c: a launch's statements with no loads of runs, where the machine has none. */
Block with_aligned_runs(Lowering *lowering, Block body);
/* A read of one word as part of a wide one, which its neighbours then share; or NULL. */
Expr *read_from_chunk(Lowering *lowering, Expr read);

/* matrix.c: computes the sums for tensor cores that a statement's value has. Gives the value, less
 * whatever those sums have taken in. */
Expr *lower_matrix_sums(Frame *frame, Expr *value);

/* swizzle.c: where the element at a dense offset lies. */
Expr *swizzled(Lowering *lowering, const Tensor *local, Expr *offset);

/* copy.c: lower_copy() gives false for an assignment that must be done by plain stores. */
Expr *address_of(const Frame *frame, Tensor *tensor, Expr *offset);
bool lower_copy(Frame *frame, Expr *target, Expr *value, StoreMode mode);
void lower_await(const Frame *frame, const Stmt *await);

/* shorten.c: the plan with 32-bit indices where they are sure to fit. With `may_assume`, it gains
 * the condition that sizes are below a billion or so, which proves far more. */
Plan shorten_plan(Context *ctx, const Kernel *kernel, const Plan *plan, bool may_assume);

/* team.c: what only several workers need. */
Expr *combine_team(Frame *frame, Op combine, Expr *value, const char *name);
void synchronise(Frame *frame, Accesses next, bool overlaps);
void settle_before_loops(Frame *frame, const Stmt *previous, const Stmt *stmt);
Expr *private_variable(const Frame *frame, const Expr *read);
/* Whether the tensor's memory starts at a multiple of 16 bytes, and each of `steps` is a multiple
 * of `count`. What that asks of the pointers and sizes becomes a condition of the plan, if it may.
 */
bool ask_alignment(Lowering *lowering, Tensor *tensor, Exprs steps, int count);
/* The same for the steps alone. */
bool ask_multiples(Lowering *lowering, Exprs steps, int count);
Access wide_access(const Frame *frame, const Expr *load);
/* Whether the alignment that the body asks for also makes the lanes' range whole vectors. */
bool has_whole_vectors(const Frame *frame, Block body);

#endif
