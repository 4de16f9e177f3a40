/* What the commands share: the kernels, devices and data that a command line names, and output. */
#ifndef KILN_CLI_CLI_H
#define KILN_CLI_CLI_H

#include <stdio.h>

#include "api/bundle.h"
#include "base/json.h"
#include "device/device.h"

/* Moves the ARGs from the words to `inputs`. */
void separate_inputs(Context *ctx, Options *options);

/* The VALUE of an ARG, which may be NAME=VALUE. */
const char *input_value(const char *word);

/* Adds to the job's request what the ARGs imply, then fills in its kernel and inputs. */
void job_take_inputs(Context *ctx, const Options *options, Job *job);

/* Each WHAT is a bundle, unless --name makes them one. Any ARGs go to every kernel, and settle type
 * variables and a function's shapes. There is always a job; otherwise it fails. */
Bundles resolve_bundles(Context *ctx, const Options *options);

/* The same for a command that takes exactly one kernel. */
Job resolve_job(Context *ctx, const Options *options);

/* What the WHATs name, as they stand in their source: nothing is bound or checked. */
Requests resolve_requests(Context *ctx, const Options *options);

/* The device that -t, --device and --runner ask for; that as --isa narrows it; and both at once. */
const Device *reached_device(Context *ctx, const Options *options);
const Device *narrowed_device(Context *ctx, const Options *options, const Device *device);
const Device *chosen_device(Context *ctx, const Options *options);

/* The same device's machine; but one that -t and --isa describe need not be present. */
Machine chosen_machine(Context *ctx, const Options *options);

/* New arguments with the job's inputs given, to be completed by the caller. */
Arguments *job_arguments(Context *ctx, const Job *job);

/* --db, or else kiln.db, whether it exists or not. */
const char *database_path(const Options *options);

/* --db, which must exist; else kiln.db if there is one; else NULL. */
const char *records_path(Context *ctx, const Options *options);

/* What `kiln gen` does: writes the files of the bundles to -o, with the database's winners. It
 * reads the database afresh, prints what it wrote unless `quiet`, and gives the exit code. */
int generate_bundles(Context *ctx, const Options *options, Bundles bundles, bool quiet);

/* What `kiln run --first-nan` does. It gives the exit code. */
int report_first_nan(Context *ctx, const Options *options);

/* What `kiln show --stage launch` does. It gives the exit code. */
int show_launches(Context *ctx, const Options *options);

/* Whether colour and progress may be shown there. */
bool is_terminal(FILE *stream);

/* On standard error, in colour if that is a terminal. */
void print_diagnostic(Context *ctx, const Diagnostic *diagnostic);

/* On standard error: "kiln: warning: ...". */
void warn(const char *format, ...) PRINTF_LIKE(1);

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
