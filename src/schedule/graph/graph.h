/* The graph of stages: which statements run together, and what passes between them. */
#ifndef KILN_SCHEDULE_GRAPH_H
#define KILN_SCHEDULE_GRAPH_H

#include "schedule/analyse/regions.h"
#include "schedule/normalise/normalise.h"

/* inline.c. A pointwise temporary that could be inlined, and how it is read. */
typedef struct Producer {
    Tensor *tensor;
    int cost;          /* of one element, in instructions */
    int inherited;     /* the part of that which is other temporaries' that are inlined in it */
    int loads;         /* in the source */
    double reads;      /* of each element, with the trips of a window's loops */
    bool is_shifted;   /* read at subscripts that are not plain indices */
    bool is_broadcast; /* the same elements are read for each of many rows */
    bool saves_memory; /* if inlined; not so where a reduction's result would take its place */
    bool pads_pixels;  /* it only adds a border, whose tests hold for whole rows of channels */
} Producer;

typedef bool (*InlinePolicy)(void *data, const Producer *producer);
Block inline_temporaries(Scheduler *s, Block block, InlinePolicy policy, void *data);

/* split.c: cuts a long reduction into chunks that programs can share. */
typedef struct Splitting {
    int64_t shortest; /* chunk; 0 if the statement cannot be split */
    bool is_along;    /* memory */
} Splitting;

Splitting splitting_of(Scheduler *s, const Stmt *stmt);
void split_reduction(Context *ctx, Block *out, const Stmt *stmt, int64_t chunks, int64_t shortest);

typedef LIST(struct Group) Groups;

/* A loop on the host, around launches. */
typedef struct HostLoop {
    Range range;
    const struct HostLoop *outer;
} HostLoop;

/* Statements that run as one launch: for each value of the axes, in order. */
typedef struct Group {
    Ranges axes;
    Block statements; /* with their other ranges */
    Accesses accesses;
    bool is_sealed; /* takes no statement that would cost it an axis */
    bool is_closed; /* takes none at all: a scatter, a scan, a grid or a loop */
    Map own;        /* the temporaries that no other group touches */

    /* Earlier groups that run inside this one's tiles: the stages of a pipeline, each with a region
     * for each of its axes; or a chain, all of whose groups start with the same `shared_axes`. */
    Groups inner;
    const Region *regions;
    int shared_axes;

    const HostLoop *loop; /* the innermost that it is in, or NULL */
} Group;

/* group.c */
Group group_copy(Rewriter *rewriter, const Group *group); /* with indices of its own */
Groups group_members(Context *ctx, const Group *group);   /* the inner groups, then itself alone */
Group group_with_inlined(Scheduler *s, const Group *group, const Map *tensors);
const Tensor *group_result(const Group *group);

/* Of the structure, whatever the names. */
uint64_t group_hash(Context *ctx, const Group *group);

/* Each tensor's first and last group, as pointers into `groups`. */
typedef struct Lifetimes {
    Map first, last;
} Lifetimes;

Lifetimes lifetimes_of(Context *ctx, Groups groups);

/* The last axis that is longer than a pixel's channels, or -1. */
int long_axis(Ranges axes);

/* Whether the group is pointwise but for small windows. */
bool is_stencil(Context *ctx, const Group *group);

/* fuse.c */
typedef struct Fusion {
    bool is_split;      /* some reduction's chunks are an axis */
    bool has_pipelines; /* so stencils are left apart for form_pipelines() */
} Fusion;

Groups fuse(Scheduler *s, Block block, Fusion fusion);

bool has_chunks(const Stmt *stmt); /* as split_reduction() gives it */

/* chunks.c: one launch as several, in which chunks of its long loops are the last axis. */
typedef struct Chunking {
    Expr *length, *count; /* of the chunks, which cover the longest loop */
    int64_t shortest;     /* a loop that cannot be longer than this stays whole */
    bool has_teams;       /* a program's workers share one point of the axes */
} Chunking;

Exprs long_reductions(Context *ctx, const Group *group, int64_t shortest); /* that would be cut */
Groups cut_into_chunks(Context *ctx, const Group *group, Chunking how);

/* pipeline.c: moves stencils into the groups that read them, but for the tensors in `apart`. */
Groups form_pipelines(Scheduler *s, Groups groups, const Map *apart);

/* chain.c: gathers products, and what lies between them, that can go a block of rows at a time. */
Groups form_chains(Scheduler *s, Groups groups);

/* The temporaries that pass between a chain's groups, or that hold a row within one. */
Tensors chain_temporaries(Context *ctx, const Group *chain);

/* recurrence.c. A copy of a `for` whose index is a turn, so that its body can be scheduled as a
 * kernel's is; and the temporaries that such a body may not do away with. */
Stmt with_turn(Context *ctx, const Stmt *loop);
void note_carried(Scheduler *s, Block block);

/* One group for a whole loop with turns, whose axes are the indices along which no turn reads
 * another's elements. Its one statement is the loop. */
Group recurrence_of(Scheduler *s, Stmt *loop);

/* scans.c: moves each scan into the statement that reads it; and, if `nests`, into another scan. */
Block join_scans(Scheduler *s, Block block, bool nests);

/* The position of the range along which the statement's one reduction is a scan of any kind, or -1.
 * The statement is then changed so that it is a plain one. */
int straighten_scan(Scheduler *s, Stmt *stmt);

/* Adds a `for` along the scan, whose body takes all of the other ranges at once. */
void add_scan_as_loop(Scheduler *s, Block *out, const Stmt *stmt, int along);

/* Adds statements that scan chunks at once, and the chunks' totals in the same way. */
void add_scan_in_chunks(Scheduler *s, Block *out, const Stmt *stmt, int along, int levels);

/* body.c: a group's statements as Block IR, for one value of its axes. */
Block group_body(Scheduler *s, const Group *group);

typedef LIST(Block) Phases;
Phases cut_into_phases(Context *ctx, Block body);

/* in_place.c. The output that these groups write last, if that is all that they do with it, or
 * NULL. `unsafe` gains the tensors that may not be the same memory. */
const Tensor *find_overwriter(Context *ctx, Groups groups, Map *unsafe);

/* If the last group is a chain, it writes a temporary instead, which a further group copies out.
 * Self-attention's output may be its keys, which later blocks of rows still read. */
Groups with_output_staged(Scheduler *s, Groups groups);

#endif
