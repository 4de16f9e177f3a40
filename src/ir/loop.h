/* Loop IR: a kernel as loops, variables, vector operations, barriers and a launch plan.
 *
 * A pass's body has STMT_LET, SET, IF, FOR, LOOP, BREAK, WRITE, BARRIER, FENCE and COMMENT, with
 * scalar conditions. Its vectors all have one lane count, the pass's `width`. What is worth a name
 * has a STMT_LET already, so expressions print as trees.
 *
 * Just before it is printed as C, a pass also gains STMT_PART and arrays. A STMT_LET may then have
 * no value, and a STMT_SET of an array has an OP_ELEMENT as its `target`. */
#ifndef KILN_IR_LOOP_H
#define KILN_IR_LOOP_H

#include "ir/kernel.h"
#include "ir/target.h"

/* `body` is what one program does. The target loops `program` over [0, programs): a CPU thread over
 * the share that it is given, a GPU block by the size of the grid. Passes run one after another. */
typedef struct Pass {
    const char *name; /* of what it computes */
    Expr *programs;   /* of sizes, scalars and turns; 0 means that there is nothing to do */
    Var *program;
    Range slowest; /* the leading digit of the program's number, if the body declares one */
    int workers;   /* of a program; 1 on a CPU */
    int resident;  /* 0, or the programs that must fit one multiprocessor's registers */
    Var *worker;
    int width;      /* 0 where fragments and copies have their own */
    Tensors locals; /* of constant size, uninitialised and 64-byte aligned; shared by the workers */
    Block setup;    /* once for each thread, before its programs; its variables reach the body */
    Block body;
    Block finish;    /* once for each thread, after them */
    Tensors scratch; /* of the plan's, those that it uses */

    /* The STMT_FORs of Block IR that the host runs around it, outermost first. Their turns reach
     * `programs` and the blocks. Neighbouring passes that share a loop take their turns together.
     */
    Block loops;

    /* Its Block IR, while it has no variables or statements of its own. */
    Stmt *grid;

    /* 0, or 1 + the number of an earlier pass that does the same to other scratch, item by item.
     * This one is then never lowered. */
    int repeats;

    unsigned features; /* C: that its instructions need */
} Pass;

/* The range of the loop around a pass at `depth`, from 0 for the outermost. */
Range pass_loop(const Pass *pass, int depth);

/* The depth of the loop whose turn `var` is, or -1. */
int turn_depth(const Pass *pass, const Var *var);

/* One schedule of a kernel for one machine. */
typedef struct Plan {
    Config config; /* every setting, defaults included */
    Expr *when;    /* of sizes and scalars: whether the plan can run; often a constant `true` */
    Machine machine;
    Tensors aligned; /* it also needs these to start at a multiple of 16 bytes */
    Tensors scratch; /* dense and uninitialised; they live for the whole call */
    Map slots;       /* from each of those to an int, its number */
    LIST(Pass) passes;
    unsigned rungs; /* OpenCL: a bit for each Rung whose devices build it */
} Plan;

unsigned plan_features(const Plan *plan);

/* How many loops stay open from the pass before number `at` to that one; `at` may be the count. */
int loops_kept(const Plan *plan, int at);

/* Tried in order; the last can always run. */
typedef LIST(Plan) Plans;

#endif
