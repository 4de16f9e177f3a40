/* What the commands share: the parsed command line, the kernels that it names, and output. */
#ifndef KILN_CLI_CLI_H
#define KILN_CLI_CLI_H

#include <jansson.h>

#include "base/text.h"
#include "device/device.h"
#include "lang/lang.h"

/* What was not given is zero, empty or NULL. */
typedef struct Options {
    Names words;        /* whatever is not an option, after the command's name */
    bool takes_inputs;  /* the command's words may be ARGs */
    const char *source; /* -e */
    const char *output; /* -o */
    const char *name, *database, *device, *depfile, *stage, *format;
    unsigned targets; /* bit `Target` for each */
    bool interprets;  /* -t interp */
    unsigned isas;    /* bit `Isa` for each */
    int arch;         /* 90 for sm_90 */
    Bindings bindings;
    Shapes shapes;
    Transforms transforms;
    Config config;
    Configs sizes; /* one for each --size */
    double budget; /* seconds */
    int threads;
    int shard, shards; /* --shard I/N, where 0 <= I < N */
    bool binds_torch;
    bool json, diff, strict;
} Options;

/* The place of an option's value among its choices, in any case; or else a usage error. */
int find_choice(Context *ctx, const char *option, const char *text, Names choices);

/* One kernel that the command line asks for. */
typedef struct Job {
    Request request;      /* an export's own settings, then the command line's */
    const Kernel *kernel; /* its name is the C name */
    const char *bindings; /* as a banner or a record shows them: "T = bf16, N = 4096" */
    Arrays inputs;     /* the ARGs, named for their parameters and of the types that those take */
    const Array *like; /* where a function's operands were flattened, one of them as it was */
} Job;

typedef LIST(Job) Jobs;

/* Kernels that share one set of generated files. */
typedef struct Unit {
    const char *name; /* of the files */
    Names words;      /* the arguments that ask for these kernels alone */
    Names paths;      /* of the source files read */
    Jobs jobs;
} Unit;

typedef LIST(Unit) Units;

/* Each WHAT is a unit, unless --name makes them one. Any ARGs go to every kernel, and settle type
 * variables and a function's shapes. There is always a job; otherwise it fails. */
Units resolve_units(Context *ctx, const Options *options);

/* The same for a command that takes exactly one kernel. */
Job resolve_job(Context *ctx, const Options *options);

/* Lets a block kernel bind those of the sizes that its locals need. */
void hint_at_size(Context *ctx, Request *request, Config sizes);

/* What the WHATs name, as they stand in their source: nothing is bound or checked. */
Requests resolve_requests(Context *ctx, const Options *options);

/* The one target of -t; TARGET_COUNT if there is only a --device; else C. */
Target chosen_target(Context *ctx, const Options *options);

/* The device that -t, --device and --isa ask for. */
const Device *chosen_device(Context *ctx, const Options *options);

/* The same device's machine; but one that -t and --isa describe need not be present. */
Machine chosen_machine(Context *ctx, const Options *options);

/* New arguments with the job's inputs given, to be completed by the caller. */
Arguments *job_arguments(Context *ctx, const Job *job);

/* --db, which must exist; else kiln.db if there is one; else NULL. */
const char *records_path(Context *ctx, const Options *options);

/* What `kiln gen` does: writes the files of the units to -o, with the database's winners. It reads
 * the database afresh, prints what it wrote unless `quiet`, and gives the exit code. */
int generate_units(Context *ctx, const Options *options, Units units, bool quiet);

/* "c,opencl", from bits that stand for some of `count` names. */
const char *set_text(Context *ctx, unsigned bits, const char *const *names, int count);

/* On standard error, in colour if that is a terminal. */
void print_diagnostic(Context *ctx, const Diagnostic *diagnostic);

/* On standard error: "kiln: warning: ...". */
void warn(const char *format, ...) PRINTF_LIKE(1);

/* Bytes that are not UTF-8, as in a comment saved in Latin-1, become question marks. */
json_t *json_text(Context *ctx, const char *text);
json_t *json_names(Context *ctx, Names names);

/* Prints the value on standard output, and releases it. */
void print_json(Context *ctx, json_t *value);

/* Rows of texts, printed in aligned columns. The first row is the heading. */
typedef LIST(Names) Table;

void table_add(Context *ctx, Table *table, const char *const *cells); /* up to a NULL */
#define TABLE_ROW(ctx, table, ...) table_add(ctx, table, (const char *const[]){__VA_ARGS__, NULL})
void print_table(Context *ctx, Table table);

/* One for each command. They give the exit code, or fail. */
int command_ops(Context *ctx, const Options *options);
int command_show(Context *ctx, const Options *options);
int command_gen(Context *ctx, const Options *options);
int command_run(Context *ctx, const Options *options);
int command_variants(Context *ctx, const Options *options);
int command_tune(Context *ctx, const Options *options);
int command_bench(Context *ctx, const Options *options);
int command_devices(Context *ctx, const Options *options);
int command_db(Context *ctx, const Options *options);
int command_report(Context *ctx, const Options *options);

#endif
