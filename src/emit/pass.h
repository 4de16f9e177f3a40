/* The parts of a pass's function that are alike on every target. */
#ifndef KILN_EMIT_PASS_H
#define KILN_EMIT_PASS_H

#include "emit/unit.h"

/* Defines the functions of a plan's passes. A pass that repeats another shares its function. */
Launches add_passes(Unit *unit, Section *section, Routine *routine, const Plan *plan);

int64_t local_bytes(const Tensor *local);
int64_t total_bytes(Tensors locals);
int scratch_slot(const Plan *plan, const Tensor *tensor); /* -1 for a parameter */

/* A pass whose function is being printed. */
typedef struct Draft {
    Printer *printer;
    Pass pass; /* as it will print */
    Uses uses;
    Tensors locals; /* that it uses */
    Launch launch;  /* with no name yet */
} Draft;

/* Begins a function of the section's printer. */
Draft begin_pass(const Unit *unit, const Section *section, const Routine *routine,
                 const Pass *lowered);

/* A scalar or a pointer, in C or CUDA. */
const char *parameter_type(Context *ctx, Printer *printer, Param input, bool is_written);
const char *parameter_text(Context *ctx, Printer *printer, Param input, bool is_written);

/* Declares a pointer for each view, such as a field, that the pass uses. `space` starts their
 * types. */
void add_field_pointers(Text *out, const Draft *draft, const char *space);

/* The plan's settings, less those of other passes. */
const char *pass_settings(Context *ctx, const Plan *plan, const Pass *pass);

/* Of an array for a local or for scratch: "float sums[64]". */
const char *array_declaration(Context *ctx, Printer *printer, const Tensor *tensor);

/* The target's words for a worker's number and for its programs. No step means a step of 1. */
typedef struct Geometry {
    const char *worker, *first, *end, *step;
} Geometry;

void add_program_loop(Text *out, const Draft *draft, Geometry geometry);

typedef struct LoopStyle {
    const char *condition; /* NULL, or what must also hold for a loop to go on */
    const char *fields;    /* C: "args->", to store each turn where tasks find it */
} LoopStyle;

/* The host's loops that begin before a plan's pass number `at`, and those that end after it. The
 * first gives the depth of the pass's own lines. */
int open_loops(Unit *unit, Text *out, const Plan *plan, int at, LoopStyle style);
void close_loops(Text *out, const Plan *plan, int at);

#endif
