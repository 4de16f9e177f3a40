#ifndef KILN_TEAM_DEFINED
#define KILN_TEAM_DEFINED
/* One thread's place among the `size` that make a call together. `barrier(context)` returns once
 * all of them have called it, and may be NULL if `size` is 1. */
typedef struct {
    void *workspace;
    int rank, size;
    void (*barrier)(void *context);
    void *context;
} kiln_team;
#endif

/* NAME_part is NAME on your own threads and memory, with the same results. Every thread calls it
 * with the same arguments and workspace, and its own rank from 0. It begins with a barrier, and
 * the outputs are complete once all have returned. NAME_workspace gives the bytes for the whole
 * team, at any alignment, or -1 for bad sizes. */
