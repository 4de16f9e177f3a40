/* One target's files while they are being made. Only the files behind generate.h include this.
 *
 * Every target has the same host code. The entry point checks its arguments and packs them into a
 * struct. A chooser, where there is a choice, picks a plan for the device, sizes and alignment. The
 * plan's function gets scratch and runs the passes. Only the last two are written by the target. */
#ifndef KILN_EMIT_UNIT_H
#define KILN_EMIT_UNIT_H

#include "emit/generate.h"
#include "emit/printer.h"

/* One argument of an entry point. Those with neither tensor nor variable are the target's own. */
typedef struct Field {
    const char *type, *name;
    const Tensor *tensor;
    const Var *var;
    bool is_offset; /* into the tensor's buffer */
} Field;

typedef LIST(Field) Fields;

/* An entry, in one target's files. */
typedef struct Routine {
    const EntryPoint *entry;
    const Kernel *kernel;
    const char *name;      /* with the target's suffix */
    const char *args_type; /* the struct of its arguments */
    Fields fields;         /* of that struct */
    int scratch_slots;     /* C: the struct also has `kiln_scratch` of this length, if any */
    bool has_workspaces;   /* C: and `kiln_work`, for tasks with large locals */
    Names records;         /* the tuning that it uses, for the banner */
} Routine;

/* An instruction set's part of a C file, or all of a GPU target's code. */
typedef struct Section {
    Machine machine;
    Printer *printer; /* of passes */
    Text passes, plans;
} Section;

typedef struct Unit Unit;

/* One pass as defined. */
typedef struct Launch {
    const Pass *pass;
    const char *name;        /* of the function to run */
    Params inputs;           /* parameters in the signature's order, then scratch */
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
} Backend;

/* A kernel of the OpenCL program. */
typedef struct DeviceKernel {
    const char *name;
    const Routine *routine;
    int workers, subgroup;
    bool is_for_cpu;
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
    LIST(DeviceKey) devices; /* as numbered in the file, from 1; a family's own row has no key */
    int most_sizes;          /* that any table of choices tells apart */
};

/* unit.c */
Unit *unit_new(Context *ctx, const FileSet *set, const Backend *backend);
Section *unit_section(Unit *unit, Isa isa);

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

/* Adds a function to `out` and gives its name, unless the same one is there already. Only one with
 * no `owner` is shared among routines. */
const char *unit_define(Unit *unit, const Routine *owner, Text *out, Definition definition);

const char *declaration(Context *ctx, const char *type, const char *name);
const char *string_literal(Context *ctx, const char *text, size_t length);
const char *pointer_type(Context *ctx, const char *element, bool is_written);

/* "gelu_f32_avx2_plan", or on a GPU "gelu_f32_plan". */
const char *function_name(Context *ctx, const Section *section, const Routine *routine,
                          const char *role);

/* fixed_text.c */

/* Adds a template and an empty line. `fills` is NULL, or a marker such as "@SET@", its text, and
 * so on to a NULL. */
void add_template(Text *out, const char *name, const char *const *fills);
const char *template_block(Context *ctx, const char *name, const char *const *fills);

/* Fixed text that a file holds only if something in it mentions `symbol`. */
typedef struct Fragment {
    const char *symbol;
    const char *template;
} Fragment;

/* Includes the header, and adds what `code` needs of the shared fragments and then of the target's
 * `own`, which end with an empty row. A fragment may use those before it. */
void add_host_prologue(Unit *unit, Text *out, const char *header, const Fragment *own,
                       const char *code);

/* Whether the prologue defines the entry point's name as a macro, which its definition must undo.
 */
bool is_hidden(const Unit *unit, const Routine *routine);

void add_heading(Text *out, const char *title);

/* signature.c */
const char *target_suffix(Target target);

/* Begins a function of `printer`, in which these are the names. */
Fields name_arguments(Context *ctx, Printer *printer, const Kernel *kernel, Target target,
                      const char *set_name);
const char *signature_text(Context *ctx, const char *name, Fields arguments);

/* An OpenCL tensor's offset is the field after it. */
const Field *routine_field(Context *ctx, const Routine *routine, Param param);
const char *field_text(Context *ctx, const Routine *routine, Param param); /* "args->x" */

/* Declares a scalar or size in the function at hand, from `args`. */
void add_unpacking(Text *out, Printer *printer, const Routine *routine, Var *var);
void add_args_struct(Text *out, const Routine *routine);
void add_entry_point(Unit *unit, Text *out, const Routine *routine, const char *callee);

/* A GPU file's host code from its plans on. `callees` has what add_routine() gave, by routine. */
const char *launchers_text(Unit *unit, const Section *section, const char *const *callees);

/* record.c */

/* What callers pass: a checked kernel's record gives way to a `kiln_check` after the sizes. */
Fields public_arguments(Context *ctx, const Kernel *kernel, Fields fields);

/* What a checked entry point passes on for `field`; NULL if that is its own argument. */
const char *record_value(const Kernel *kernel, Target target, const Field *field);
void add_record_opening(Text *out, const Kernel *kernel, Target target);

/* The expression that finishes the call and gives its status. */
const char *record_closing(Context *ctx, const Kernel *kernel, Target target, Fields fields,
                           const char *status);

/* header.c */
const char *banner_text(Unit *unit, const char *name);
void add_prefixed(Text *out, const char *prefix, const char *text); /* each line */
const char *file_name(Unit *unit, const char *extension);

/* A banner, then `text`. */
GeneratedFile finished_file(Unit *unit, const char *extension, const Text *text);
GeneratedFile header_file(Unit *unit, const char *includes, const char *declarations);

/* checks.c */
void add_checks(Unit *unit, Text *out, const Kernel *kernel);
void add_refusal(Text *out, const char *condition);

Expr *scratch_elements(Context *ctx, const Tensor *scratch);

/* Gives KILN_OVERFLOW if it is too large. */
const char *scratch_bytes_text(Unit *unit, const Tensor *scratch);

/* Declares an array of those for all the plan's scratch, and gives its name. */
const char *add_scratch_sizes(Unit *unit, Text *out, const Plan *plan);

/* The requirements that are tested on entry. */
Requirements entry_requirements(Context *ctx, const Kernel *kernel);

/* variants.c */
typedef struct Tuned {
    const Choice *choice;
    int variant;
} Tuned;

typedef struct Variants {
    LIST(Plans) all; /* the first is the default */
    int cpu_default; /* OpenCL: the default on a CPU */
    Plans fallback;  /* OpenCL: for a device that can run none of a variant's plans */
    LIST(Tuned) tuned;
} Variants;

Variants gather_variants(Unit *unit, const Section *section, Routine *routine);
const char *choice_note(const Choice *choice);

/* dispatch.c */

/* Adds the routine's passes, plans and chooser, and gives the function that takes its `args`. */
const char *add_routine(Unit *unit, Section *section, Routine *routine);
const char *device_rows(Unit *unit);

/* Backend.conditions, where tensors are pointers. */
Names pointer_conditions(Context *ctx, const Routine *routine, const Plan *plan, Launches launches);

/* pass.c */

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
Draft begin_pass(Context *ctx, const Section *section, const Routine *routine, const Pass *lowered);

/* A scalar or a pointer, in C or CUDA. */
const char *parameter_text(Context *ctx, Printer *printer, const Uses *uses, Param input);

/* Of an array for a local or for scratch: "float sums[64]". */
const char *array_declaration(Context *ctx, Printer *printer, const Tensor *tensor);

/* The target's words for a worker's number and for its programs. No step means a step of 1. */
typedef struct Geometry {
    const char *worker, *first, *end, *step;
} Geometry;

void add_program_loop(Text *out, const Draft *draft, Geometry geometry);

/* turns.c: a size up to which no worker's loops can reach a driver's limit; 0 if none is known. */
int64_t largest_short_size(Context *ctx, const Plan *plan);

/* file_c.c, file_cuda.c, file_ptx.c and file_opencl.c */
extern const Backend c_backend, cuda_backend, ptx_backend, opencl_backend;
void add_c_files(Unit *unit, GeneratedFiles *files);
void add_cuda_files(Unit *unit, GeneratedFiles *files);
void add_ptx_files(Unit *unit, GeneratedFiles *files);
void add_opencl_files(Unit *unit, GeneratedFiles *files);

/* PTX is made of these two. The second gives a section's includes, helpers and kernels. */
Launch add_cuda_kernel(Unit *unit, Section *section, Routine *routine, const Plan *plan,
                       const Pass *lowered);
const char *cuda_device_code(Context *ctx, const Section *section);

#endif
