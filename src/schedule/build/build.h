/* The builders, which turn a schedule into Block IR. They read no setting. */
#ifndef KILN_SCHEDULE_BUILD_H
#define KILN_SCHEDULE_BUILD_H

#include "schedule/launch.h"

/* build.c: the STMT_GRID of one schedule. Each builder below fills in such a `launch`. */
Stmt *build_launch(Scheduler *s, const Schedule *schedule);

/* The name of its launch. */
const char *schedule_title(Context *ctx, const Schedule *schedule);

/* The launches, one for each schedule, inside the loops that the host runs. */
Block in_host_loops(Context *ctx, ScheduleList schedules, Block launches);

void build_loops(Scheduler *s, const Schedule *schedule, Stmt *launch);
void build_transpose(Scheduler *s, const Schedule *schedule, Stmt *launch);
void build_row_teams(Scheduler *s, const Schedule *schedule, Stmt *launch);
void build_row_batches(Scheduler *s, const Schedule *schedule, Stmt *launch);
void build_columns(Scheduler *s, const Schedule *schedule, Stmt *launch);
void build_panels(Scheduler *s, const Schedule *schedule, Stmt *launch);
void build_dots(Scheduler *s, const Schedule *schedule, Stmt *launch);
void build_blocks(Scheduler *s, const Schedule *schedule, Stmt *launch);
void build_gpu_product(Scheduler *s, const Schedule *schedule, Stmt *launch);
void build_user_grid(Scheduler *s, const Schedule *schedule, Stmt *launch);
void build_pipeline(Scheduler *s, const Schedule *schedule, Stmt *launch);

/* programs.c: sharing the axes out among a launch's programs. */
Expr *grid_index(Context *ctx, Stmt *launch, const char *name, Expr *count);
Range grid_tile(Context *ctx, Stmt *launch, Range axis, Expr *length);
void grid_each(Context *ctx, Stmt *launch, Ranges axes);
void grid_batches(Context *ctx, Stmt *launch, const Schedule *schedule);
Ranges grid_tiles(Context *ctx, Stmt *launch, const Schedule *schedule);

/* Gives a value a name, for the reader. */
Expr *named_in(Context *ctx, Block *block, const char *name, Expr *value);

/* Substitutes two indices. */
Expr *with_indices(Context *ctx, Expr *expr, Var *first, Expr *at, Var *second, Expr *then);

/* Gives the index of a new loop, whose body `block` becomes. */
Expr *enter_loop(Context *ctx, Block **block, const char *name, Expr *count);

/* A part of a range, as a program or one turn of a loop has it. */
typedef struct Span {
    Expr *start, *length;
} Span;

/* Part `number` of a span. Its length is called `name`. */
Span part_of(Context *ctx, Block *block, const char *name, Span whole, Expr *number, Expr *length);

/* interleave.c. The part of a block product's right operand that is in hand. */
typedef struct Strip {
    const Var *row; /* or NULL */
    Range column;
    Expr *first_column;
    Spread lanes;
    Var *depth;
    Expr *steps; /* in the whole sum */
    Span k_block;
    int64_t most_steps; /* in a K-block */
    bool prefetches;
    Map copies; /* what interleave_operand() has copied so far */
} Strip;

/* Gives the term for the column and the step of the K-block that these count from 0. Its loads that
 * would stride across the columns read copies, which are added to `block`. */
Expr *interleave_operand(Context *ctx, Block *block, Strip *strip, Expr *term, Expr *column,
                         Expr *step);

/* unpack.c: computes into a local, where `is_wanted`, what the term works out for a column whatever
 * the row. Gives the term that reads it. */
Expr *unpack_ahead(Context *ctx, Block *block, const Strip *strip, Expr *term, Range step,
                   Var *column, Expr *is_wanted);

/* kept_rows.c: the body, with its kept rows in locals. `slot`, unless NULL, tells apart the rows
 * that a program has in hand. */
Block with_kept_rows(Context *ctx, const Schedule *schedule, Expr *slot);

/* overhang.c. A position on an axis, which may be past its end. */
typedef struct Overhang {
    Range axis;
    Expr *at;
} Overhang;

/* `value` at two such positions. Past an end it is safe to evaluate, and means nothing. */
Expr *overhanging_value(Context *ctx, Expr *value, Overhang first, Overhang second);

/* The same for a body of plain statements, which stores nothing past an end. */
Block overhanging_body(Context *ctx, Block body, Overhang row, Overhang column);

/* A block of a user's grid that is being filled, and what changes from one turn of it to the next.
 */
typedef struct Level {
    struct Level *outer;
    Block *out;
    Var *index;
    Exprs writes;
} Level;

/* programs.c: the outermost block in which a copy of `value` stays right. */
Block *invariant_block(Context *ctx, const Level *level, Expr *value);

/* tensor_cores.c: an assignment of a user's grid, with sixteen rows for each warp. */
void add_in_fragments(Scheduler *s, const Schedule *schedule, const Level *level, const Stmt *stmt);

/* early_copies.c: has the copies in a loop of such statements overlap its arithmetic. */
void start_copies_early(Context *ctx, Block *before, Stmt *loop);

/* storage.c: decides which locals stay in registers, and gives the bytes of the others. */
int64_t place_locals(Scheduler *s, const Stmt *launch, int subgroup);
void spill_locals(Context *ctx, Stmt *launch);

/* scratch.c: a temporary takes no memory at sizes for which no launch uses it. */
void shrink_scratch(Context *ctx, ScheduleList schedules, Block launches);

#endif
