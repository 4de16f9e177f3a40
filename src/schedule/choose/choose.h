/* Every heuristic of the scheduler. Each decision is a setting, with a default and a reason. */
#ifndef KILN_SCHEDULE_CHOOSE_H
#define KILN_SCHEDULE_CHOOSE_H

#include "schedule/launch.h"

/* A schedule may assume something about the sizes. For sizes that break the assumption, another is
 * chosen without it; of several, the first in this order is given up first. */
typedef enum Assumption {
    ASSUME_FUSED = 1 << 0, /* a pipeline's or a chain's buffers fit */
    ASSUME_LARGE = 1 << 1, /* a product is worth packing */
    ASSUME_SHORT = 1 << 2,
    ASSUME_DIVISIBLE = 1 << 3,
    ASSUME_KEPT = 1 << 4, /* a row fits on chip */
    ASSUME_ANYTHING = (1 << 5) - 1
} Assumption;

/* A launch's first schedule offers its settings to the tuner, and the one for rows that are not
 * short adds its own. Those for other sizes follow what was asked for, or are so unlike the first
 * that they take their defaults. */
typedef enum Mode { MODE_OFFERS, MODE_ADDS, MODE_FOLLOWS, MODE_DEFAULTS } Mode;

typedef enum Place { PLACE_INLINED, PLACE_TILE, PLACE_LAUNCH } Place;

typedef struct Placement {
    const Tensor *tensor;
    Place place;
    bool may_recompute; /* if it finds no room in its consumer's tile */
} Placement;

typedef LIST(Placement *) Placements;

typedef struct Chooser {
    Scheduler *s;
    Context *ctx;
    const Machine *machine;
    Config asked;
    Config sizes;     /* at which the variants will be timed, if that is known */
    bool may_overlap; /* the output may be an input, so launches stay as the header promises */

    Choices offered; /* every setting so far */
    Map numbers;     /* by qualified name: its place among those */
    Names stages;    /* that settings may name */
    Map stage_set, asked_values;
    Placements placements;
    Map placed; /* tensor -> its Placement */

    /* Of the schedule in hand. */
    const char *stage;
    Mode mode;
    bool is_idle;           /* `sizes` never reach it, so its settings are not worth varying */
    bool is_nested;         /* in a chain */
    unsigned allowed, made; /* assumptions */
    Expr *assumed;
    Choices choices;
} Chooser;

/* settings.c: the value of a setting. The values to try follow the reason for the first, which is
 * the default. A negative one is a place left empty. */
#define CHOOSE(c, name, reason, ...) \
    choose(c, name, reason, (int64_t[]){__VA_ARGS__}, COUNT_OF(((int64_t[]){__VA_ARGS__})))
int64_t choose(Chooser *c, const char *name, const char *reason, const int64_t *values, int count);

/* The same for a setting that changes the graph of stages. A NULL stage is the whole kernel. */
int64_t choose_for(Chooser *c, const char *stage, const char *name, const char *reason,
                   Integers values);

/* What the configuration asks of the stage in hand, without offering the setting. */
int64_t asked_setting(Chooser *c, const char *name, int64_t fallback);

/* Offers again, as their only values, those of a discarded attempt's settings that were not the
 * defaults. They led to this attempt, so its configuration must have them. */
void keep_departures(Chooser *c, Choices earlier);

void check_settings(Context *ctx, const Kernel *kernel, Config config);
void note_stage(Chooser *c, const char *stage);
void check_stages(const Chooser *c, const Kernel *kernel);
const char *qualified_name(Context *ctx, const Choice *choice);

/* Every setting that was offered. Names are bare if they all belong to one stage. */
Config chosen_config(const Chooser *c);

bool holds_when_tuning(Chooser *c, Expr *condition);
bool may_assume(const Chooser *c, Assumption assumption);
void assume(Chooser *c, Assumption assumption, Expr *condition);

/* widths.c */
int choose_width(Chooser *c, Block body);
int choose_vector_width(Chooser *c, Block body);
int choose_workers(Chooser *c);
int64_t choose_block(Chooser *c, int64_t smaller); /* a CPU's; `smaller` is also worth trying */
int chosen_subgroup(const Chooser *c);

/* placement.c: from a kernel to its launches. False if it breaks a requirement. */
bool choose_groups(Chooser *c, const Kernel *kernel, Groups *groups);

/* The name of each group's stage, from the tensor that it computes. */
Names launch_names(Context *ctx, Groups groups);

/* launches.c: for each group, a schedule and those for the sizes that it does not serve. */
ScheduleList choose_schedules(Chooser *c, Groups groups);

void begin_schedule(Chooser *c);

/* fill.c: the launches that take over from a schedule at the sizes where it would leave a GPU idle.
 * Those sizes are taken out of its `when`. */
ScheduleList choose_split(Chooser *c, const Group *group, Schedule *whole);
bool splits_by_size(const Chooser *c); /* whether the machine has such launches at all */

/* form.c: for a group with no inner ones. */
Schedule choose_form(Chooser *c, const Group *group);

/* The rest fill in a schedule that has its axes and body. Those that give false have left it. */
void choose_map(Chooser *c, Schedule *schedule);
void choose_rows(Chooser *c, const Group *group, Schedule *schedule);
bool choose_columns(Chooser *c, Schedule *schedule);
/* How many K-blocks of `depth` fit in shared memory, with so much padding for each step. */
int64_t stages_that_fit(const Chooser *c, const Product *product, int64_t depth, int padding);
bool choose_product(Chooser *c, Schedule *schedule);
bool choose_blocks(Chooser *c, Schedule *schedule);
bool choose_matrix_instructions(Chooser *c);
/* The warps' tiles, where each worker has so many rows by default. It leaves the K-block unset. */
void choose_fragment_tiles(Chooser *c, Schedule *schedule, int rows);
bool choose_tensor_cores(Chooser *c, Schedule *schedule);
void offer_pairs(Chooser *c, Schedule *schedule);
bool choose_blocks_on_gpu(Chooser *c, const Group *group, Schedule *schedule);
void shorten_totals(Chooser *c, Contractions sums); /* of dots, to 32 bits */
void choose_panels(Chooser *c, Schedule *schedule);
void choose_user_grid(Chooser *c, const Stmt *grid, Schedule *schedule);
void choose_pipeline(Chooser *c, const Group *group, Schedule *schedule);
void choose_chain(Chooser *c, const Group *group, Schedule *schedule);

/* product.c: moves the products to the front of the body. None, unless the rest has no loops. */
typedef bool ProductFinder(Context *ctx, Ranges axes, Expr *sum, Contraction *found);
Contractions find_products(Chooser *c, Ranges axes, Block *body, ProductFinder *find);

/* in_order.c */
void choose_recurrence(Chooser *c, Schedule *schedule);
void choose_scan(Chooser *c, Schedule *schedule);

/* loops.c: gives each scan a form that suits the machine. */
Block choose_scans(Chooser *c, Block block);
bool choose_to_nest_scans(Chooser *c, Block block);

/* Whether the host should run a loop that could be this recurrence. */
bool choose_host_loop(Chooser *c, const Group *recurrence);

/* short.c. Whether rows are assumed to be short; `lane` is then the axis whose rows are folded
 * together, or -1 for choose_short_rows(). */
bool assume_short_rows(Chooser *c, const Group *group, Schedule *schedule, int *lane);
void choose_short_rows(Chooser *c, const Group *group, Schedule *schedule);

/* panels.c: how many vectors of columns a register tile has, and how many rows. */
Spread choose_register_tile(Chooser *c, const Contraction *product, int width, int *rows);

/* lengths.c */
Expr **lengths_for_work(Context *ctx, Ranges axes, Expr *work);
Expr *even_length(Context *ctx, Expr *end, int64_t most, int64_t step);
int tiles_within(int tiles, const Expr *extent, int64_t span);

/* Unrolls the small loops of a body, if all are small. Gives how many copies of its innermost
 * statement that makes, or 0. */
int unroll_small_loops(Context *ctx, Block body);

/* kept_rows.c: for a program that has `slots` rows in hand, of at most `longest` elements. */
KeptRows choose_kept_rows(Chooser *c, const Group *group, Block body, int64_t slots,
                          int64_t longest);

/* live_rows.c: the indices of a user's grid that need only run to `end`, a multiple of `step`. */
typedef struct LiveRows {
    Map indices;
    Expr *end;
} LiveRows;

LiveRows find_live_rows(Scheduler *s, const Stmt *grid, int step);

/* index_split.c */
void split_indices(Chooser *c, Ranges *axes, Block *body);

/* stream.c */
void offer_streaming(Chooser *c, Block body, Range lane, Ranges unrolled);

/* prefetch.c */
bool choose_prefetching(Chooser *c);
void offer_prefetching(Chooser *c, Block body, Var *row);
void offer_prefetching_blocks(Chooser *c, Block body, Var *lane);

#endif
