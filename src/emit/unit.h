/* One target's files while they are being made. Only the files behind generate.h include this.
 *
 * Every target has the same host code. The entry point checks its arguments and packs them into a
 * struct. A chooser, where there is a choice, picks a plan for the device, sizes and alignment. The
 * plan's function gets scratch and runs the passes. Only the last two are written by the target. */
#ifndef KILN_EMIT_UNIT_H
#define KILN_EMIT_UNIT_H

#include "emit/arguments.h"
#include "emit/generate.h"
#include "ir/packing.h"
#include "schedule/schedule.h"

/* An entry, in one target's files. */
typedef struct Routine {
    const EntryPoint *entry;
    const Kernel *kernel;
    const char *name;      /* with the target's suffix */
    const char *args_type; /* the struct of its arguments */
    Fields fields;         /* of that struct */
    InPlace in_place;      /* what the header allows */
    int scratch_slots;     /* C: the struct also has `kiln_scratch` of this length, if any */
    int turn_slots;        /* C: and `kiln_turn`, for the host's loops around a launch */
    bool has_workspaces;   /* C: and `kiln_work`, for tasks with large locals */
    Names records;         /* the tuning that it uses, for the banner */

    /* With --team, except in a packer. See workspace.h. */
    const char *twin_name, *workspace_name;
    Fields workspace_fields;
    Names workspace_lines; /* that count each plan's memory */

    /* Of a packer, which follows the entry that it serves. */
    const PackedLayout *fills;
    const char *size_name;
} Routine;

/* An instruction set's part of a C file, or all of a GPU target's code. */
typedef struct Section {
    Machine machine;
    Printer *printer; /* of passes */
    Text passes, plans;
} Section;

typedef struct Unit Unit;
typedef struct FileTable FileTable;

/* One pass as defined. */
typedef struct Launch {
    const Pass *pass;
    const char *name;    /* of the function to run */
    Params inputs;       /* parameters in the signature's order, then turns, tables and scratch */
    int64_t local_bytes; /* of one program: on a GPU, its shared memory */
    int64_t workspace_bytes; /* C: that each task borrows; 0 if its locals are on the stack */
} Launch;

typedef LIST(Launch) Launches;

typedef struct Backend {
    Target target;

    /* Defines the function that does a pass's work. */
    Launch (*add_pass)(Unit *unit, Section *section, Routine *routine, const Plan *plan,
                       const Pass *pass);

    /* The statements that run a plan. They may use `args`, and the host printer with the sizes. */
    void (*add_launches)(Unit *unit, Text *out, Routine *routine, const Plan *plan,
                         Launches launches);

    /* NULL, or defines what calls the pass's function for one launch, and gives its name. */
    const char *(*add_caller)(Unit *unit, Section *section, Routine *routine, const Plan *plan,
                              const Launch *launch);

    /* What the plan needs of the pointers and the device, as tests of `args`. */
    Names (*conditions)(Context *ctx, const Routine *routine, const Plan *plan, Launches launches);

    const char *device; /* host code for the device's number in the file's table */

    /* NULL, or what runs in place of add_launches() on each thread of a team. */
    void (*add_team_launches)(Unit *unit, Text *out, Routine *routine, const Plan *plan,
                              Launches launches);
} Backend;

/* A kernel of the OpenCL program. */
typedef struct DeviceKernel {
    const char *name;
    const Routine *routine;
    int workers, subgroup;
    int64_t local_bytes;
    unsigned rungs;    /* of all the plans that launch it */
    size_t begin, end; /* of its text among the section's passes */
} DeviceKernel;

struct Unit {
    Context *lasting; /* holds the files, and all that this struct points to */
    Context *ctx;     /* the same, or the present scope of unit_scoped() */
    const FileSet *set;
    const Backend *backend;
    Printer *host;
    LIST(Printer *) printers;
    Names globals;
    Map taken;
    Map functions; /* from the text of each function so far to its name */
    LIST(Routine) routines;
    LIST(DeviceKernel) kernels;
    LIST(FileTable *) tables, table_buffers;
    LIST(DeviceKey) devices; /* as numbered in the file, from 1; a family's own row has no key */
    int most_sizes;          /* that any table of choices tells apart */
};

Unit *unit_new(Context *ctx, const FileSet *set, const Backend *backend);
Section *unit_section(Unit *unit, Isa isa);

/* Takes a name like `wanted` for the whole file. */
const char *unique_global(Unit *unit, const char *wanted);

/* Runs `body` with the unit and its printers in a context of its own, which is then destroyed. */
void unit_scoped(Unit *unit, void (*body)(Unit *unit, void *data), void *data);

typedef struct Definition {
    const char *name;    /* wanted */
    const char *comment; /* or NULL */
    const char *head;    /* what precedes the name */
    const char *parameters;
    const char *body;
    const char *guard; /* for an #if around it, or NULL */
} Definition;

/* The macro that is the target attribute for a set of features, where the compiler has them; and
 * the guard that tests for it, or NULL for the empty set. */
const char *feature_macro(Context *ctx, unsigned features);
const char *feature_guard(Context *ctx, unsigned features);

/* What a function that needs them is called: "micro_kernel_vnni". */
const char *featured_role(Context *ctx, const char *role, unsigned features);

/* Adds a function to `out` and gives its name, unless the same one is there already. Only one with
 * no `owner` is shared among routines. */
const char *unit_define(Unit *unit, const Routine *owner, Text *out, Definition definition);

/* A device's number in the file's table, which it joins if need be; and that table's rows. */
int device_number(Unit *unit, DeviceKey device);
const char *device_rows(Unit *unit);

/* "gelu_f32_avx2_plan", or on a GPU "gelu_f32_plan". */
const char *function_name(Context *ctx, const Section *section, const Routine *routine,
                          const char *role);

#endif
