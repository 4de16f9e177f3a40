/* What the steps from Tensor IR to Block IR share. schedule.c calls them in this file's order. */
#ifndef KILN_SCHEDULE_SCHEDULER_H
#define KILN_SCHEDULE_SCHEDULER_H

#include "ir/assignment.h"
#include "schedule/schedule.h"

/* One setting of a configuration, and the values worth trying, the default first. */
typedef struct Knob {
    const char *name;
    Integers values;
} Knob;

typedef LIST(Knob) Knobs;

/* Why a schedule may serve only some sizes. The next gives up the first of these that it can. */
typedef enum Regime { IF_SHORT, IF_DIVISIBLE, IF_KEPT } Regime;

typedef struct Scheduler {
    Context *ctx;
    const Machine *machine;
    bool is_gpu; /* a program has several workers */
    Config asked;
    Config chosen;    /* every setting consulted so far */
    Knobs knobs;      /* the same, with the values on offer */
    bool is_fallback; /* building a pass for other sizes, which takes defaults and adds no knobs */
    bool is_idle; /* building a pass that `sizes` never reach, whose settings are not worth varying
                   */
    Config sizes; /* at which the variants will be timed, if that is known */
    Expr *when;
    int regimes;    /* a bit for each that has added to `when` */
    Map costs;      /* function -> its cost */
    Tensors kept;   /* temporaries that were too dear to inline */
    Map recomputed; /* those of them to inline after all, since they found no room on chip */
    Block passes;
} Scheduler;

/* settings.c: the value of a setting. The values to try follow its name, the default first. */
#define CHOOSE(s, name, ...) \
    choose(s, name, (int64_t[]){__VA_ARGS__}, COUNT_OF(((int64_t[]){__VA_ARGS__})))
int64_t choose(Scheduler *s, const char *name, const int64_t *values, int count);
void check_settings(Context *ctx, const Kernel *kernel, Config config);
bool holds_when_tuning(Scheduler *s, Expr *condition);
void schedule_only_when(Scheduler *s, Regime regime, Expr *condition);
Config config_for_other_sizes(const Scheduler *s, Config config);
bool has_vectors(const Scheduler *s); /* a section of a C file with vector instructions */
int choose_width(Scheduler *s, Block body);
int choose_vector_width(Scheduler *s, Block body);
int choose_workers(Scheduler *s);
int64_t power_of_two_above(int64_t count);
int64_t smaller_of(int64_t a, int64_t b);
int64_t round_up(int64_t count, int64_t step);

/* prepare.c */
Block substitute_in(Context *ctx, Block block, Var *var, Expr *value);
Block prepare_statements(Scheduler *s, const Kernel *kernel);
void use_cheaper_formulas(Context *ctx, Block block);

/* collisions.c: changes the user's grids in which programs may add to the same element. */
void order_collisions(Scheduler *s, Block block);

/* inline.c: also inlines the expensive temporaries in `forced`, and lists the others in `kept`. */
Block inline_temporaries(Scheduler *s, Block block, const Map *forced);

/* complex_scatter.c: has both parts of a complex `=` keep the same of any duplicate targets. */
Block keep_parts_together(Scheduler *s, Block block, Role role);

/* hazard.c: leaves statements whose elements can be done in any order, scatters aside. */
bool can_add_atomically(const Scheduler *s, const Stmt *stmt);
Block remove_hazards(Scheduler *s, Block block, Role role);

/* coalesce.c */
void coalesce_reductions(Context *ctx, Block block);
void coalesce_ranges(Context *ctx, Ranges *ranges, Block *body);

/* split.c: cuts long reductions into chunks that programs can share. */
Block split_reductions(Scheduler *s, Block block, bool *is_split);

/* fuse.c. Statements that run as one pass: for each value of the axes, in order. */
typedef struct Group {
    Ranges axes;
    Block statements; /* with their other ranges */
    Accesses accesses;
    bool is_sealed; /* takes no statement that would cost it an axis */
    bool is_closed; /* takes none at all: a scatter or a grid */
    Map own;        /* the temporaries that no other group touches */
} Group;

typedef LIST(Group) Groups;

Groups fuse(Scheduler *s, Block block, bool is_split);

/* schedule.c: all the steps so far. */
Scheduler scheduler_new(Context *ctx, const Machine *machine, Config config);
Groups fused_groups(Scheduler *s, const Kernel *kernel);

/* body.c: a group's statements as Block IR, for one value of its axes. */
Block group_body(Scheduler *s, const Group *group);
bool keep_rows(Scheduler *s, const Group *group, Block *body, const Range *slot, int64_t longest);
Block move_accesses(Rewriter *rewriter, Block body);

/* cost.c: rough instruction counts. */
int expr_cost(Scheduler *s, Expr *expr);
double block_cost(Scheduler *s, Block body, Var *lane);
int best_lane(Scheduler *s, Ranges ranges, Block body);
bool inner_lanes_come_close(Scheduler *s, Ranges ranges, Block body, int best);
bool wants_own_lanes(Scheduler *s, Expr *reduction, Var *lane);
bool is_rectangular(Context *ctx, Block body, Var *index);
bool has_wide_values(Context *ctx, Block body);

/* spread.c: deals out the nests and reductions of a body. */
typedef struct Style {
    int team, tiles, width;
    Var *lane; /* the outer index that has the lanes already, or NULL */
} Style;

void spread_inside(Scheduler *s, Block body, Style style);
void deal_nest(Scheduler *s, Stmt *nest, Style style);
Stmt *nest_add(Context *ctx, Block *block, Ranges ranges, Block body);
Stmt *assign_add(Context *ctx, Block *block, Ranges ranges, Expr *target, Expr *value);

/* digits.c */
void split_into_digits(Scheduler *s, Ranges *axes, Block *body);

/* stream.c */
void offer_streaming(Scheduler *s, Block body, Range lane);

/* prefetch.c */
void offer_prefetching(Scheduler *s, Block body, Var *row);
void offer_prefetching_blocks(Scheduler *s, Block body, Var *lane);

/* grid.c: a pass being built. */
Stmt *pass_add(Scheduler *s, int workers);
Expr *grid_index(Scheduler *s, Stmt *pass, const char *name, Expr *count);
Range grid_tile(Scheduler *s, Stmt *pass, Range axis, Expr *length);
void grid_each(Scheduler *s, Stmt *pass, Range axis, Block *body);
Ranges tile_axes(Scheduler *s, Stmt *pass, Ranges axes, Block *body, Expr *const *lengths);
Expr **lengths_for_work(Context *ctx, Ranges axes, Expr *work);
Expr *past_edges(Context *ctx, Expr *expr, Range first, Range second);
Block within_edges(Context *ctx, Block body, Range row, Range column);
void pass_only_when(Scheduler *s, Stmt *pass, Expr *condition);
Tensor *local_new(Context *ctx, const char *name, Type type, int rank, const int64_t *dims,
                  int padding);

/* A sum of products in which one operand goes with `row` and the other with `column`. */
typedef struct Contraction {
    Expr *sum;
    Expr *left, *right;
    Range row, column;
    /* On a CPU, nested sums are one: the inner ones take `period` steps, or else `outer` goes
     * around it. */
    int64_t period;
    Range outer;
} Contraction;

/* contraction.c */
bool find_contraction(Context *ctx, Ranges ranges, Expr *sum, Contraction *found);
bool find_nested_contraction(Context *ctx, Ranges axes, Expr *sum, Contraction *found);
Expr *contraction_sum(Context *ctx, const Contraction *product, Range range, Expr *left,
                      Expr *right);
const char *name_after(Context *ctx, Expr *operand, const char *suffix);
bool is_contiguous_in(Context *ctx, Expr *operand, Var *index);
bool runs_along(Context *ctx, Expr *operand, Var *index, const Var *other);

/* The tilers. Each adds the passes for a group. */
void tile_group(Scheduler *s, const Group *group, Ranges axes, Block body);
void tile_along_lanes(Scheduler *s, const Group *group, Ranges axes, Block body, int lane);
bool tile_short_rows(Scheduler *s, const Group *group, Ranges axes, Block body);

void tile_map(Scheduler *s, Ranges axes, Block body);
void tile_reduce(Scheduler *s, const Group *group, Ranges axes, Block body);
bool tile_columns(Scheduler *s, Ranges axes, Block body);
Range range_to(Context *ctx, const char *name, Expr *end, Spread spread);
Spread register_tile(Scheduler *s, const Contraction *product, int width, int *rows);
void grid_batches(Scheduler *s, Stmt *pass, Contraction *products, int count, Ranges axes,
                  Block *body);
bool tile_contract(Scheduler *s, const Group *group, Ranges axes, Block body);
void tile_user_grid(Scheduler *s, const Stmt *grid);

/* tile_panels.c: adds a CPU's pass for the `count` products that `body` starts with. */
void tile_panels(Scheduler *s, Contraction *products, int count, Ranges axes, Block body,
                 Expr *when);

/* live_rows.c: the indices of a user's grid that need only run to `end`, a multiple of `step`. */
typedef struct LiveRows {
    Map indices;
    Expr *end;
} LiveRows;

LiveRows find_live_rows(Scheduler *s, const Stmt *grid, int step);

/* A block of a user's grid that is being filled, and what changes from one turn of it to the next.
 */
typedef struct Level {
    struct Level *outer;
    Block *out;
    Var *index;
    Exprs writes;
} Level;

/* The outermost block in which a copy of `value` stays right. */
Block *invariant_block(Context *ctx, const Level *level, Expr *value);

/* tile_matrix.c: tensor cores. This adds the pass for the `count` products that `body` starts with,
 * unless they are not all of narrow floats. */
bool tile_matrix(Scheduler *s, const Contraction *products, int count, Ranges axes, Block body,
                 Expr *when);

/* In a user's grid, each warp has sixteen of the products' rows. All zeros: no tensor cores. */
typedef struct Fragments {
    int64_t rows;
    int workers;
    int terms;      /* that an f32 operand is split into */
    StoreMode mode; /* of the operands' copies */
} Fragments;

Fragments plan_fragments(Scheduler *s, const Stmt *grid);
/* False, adding nothing, for an assignment of another shape. */
bool add_in_fragments(Scheduler *s, const Fragments *fragments, const Level *level,
                      const Stmt *stmt);

/* storage.c: where locals live. Gives the most bytes of shared locals that a pass needs. */
int64_t place_locals(Scheduler *s);
void spill_locals(Scheduler *s);

#endif
