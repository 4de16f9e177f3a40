/* A heat: a few built variants, checked and then timed in turns by one child process. */
#ifndef KILN_TUNE_HEAT_H
#define KILN_TUNE_HEAT_H

#include "base/process.h"
#include "tune/checks.h"

/* In a round, each variant gives one sample. */
typedef struct Pace {
    int least_rounds, most_rounds;
    double seconds;    /* of timing, after which only the least rounds are run */
    bool drops_losers; /* but never the first entrant */
    int offset;        /* of the buffers, in bytes past a cache line's start */
} Pace;

typedef enum Phase { PHASE_SETTING_UP, PHASE_LOADING, PHASE_CALLING, PHASE_FINISHED } Phase;

enum { MOST_ENTRANTS = 32 };

/* Memory that the child shares with its parent, so that it survives a crash. */
typedef struct Scoreboard {
    Phase phase;
    int current; /* the entrant at work */
    bool is_wrong, is_runner_lost;
    bool is_checked[MOST_ENTRANTS];
    Timing timings[MOST_ENTRANTS], ratios[MOST_ENTRANTS];
} Scoreboard;

typedef struct Heat {
    const Task *task;
    Checks *checks;
    Workload work;
    Variants entrants;
    Pace pace;
    int first_core;
    double deadline; /* past it, the heat ends with what it has */
    volatile Scoreboard *board;
    double patience; /* seconds allowed to each step */
} Heat;

/* A Process.body, with a Heat as its data. It sends an empty message now and then while all is
 * well, and fails at the first entrant that does, since that one may have damaged anything. */
void heat_run(Context *ctx, void *data, Channel *channel);

#endif
