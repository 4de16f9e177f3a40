/* What pipeline.c, which has the loops of a pipeline, shares with line_buffers.c. */
#ifndef KILN_SCHEDULE_PIPELINE_H
#define KILN_SCHEDULE_PIPELINE_H

#include "schedule/build/build.h"

typedef struct Piper {
    Context *ctx;
    const Machine *machine;
    const Schedule *schedule;
    Range *tiles;   /* of each axis: what is in hand at once */
    Expr *is_first; /* band of the strip */
    Map buffers;    /* by tensor */
    Block setup;    /* for a program, before its first band */
} Piper;

bool rolls(const Piper *piper, Region region);

/* Gives the stage's results their buffers; the second moves a body's accesses to those. */
void add_buffers(Piper *piper, const Stage *stage);
Block in_buffers(Piper *piper, Block body);

/* Computes in `setup` what depends on the lanes' index alone. Gives the body that reads that. */
Block with_tables(Piper *piper, Block body, Range lanes);

#endif
