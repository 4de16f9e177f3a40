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
