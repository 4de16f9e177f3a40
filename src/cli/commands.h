/* The table of commands, from which the help, the man page and the completions are all made. */
#ifndef KILN_CLI_COMMANDS_H
#define KILN_CLI_COMMANDS_H

#include "cli/cli.h"

typedef struct Command {
    const char *name;
    int (*run)(Context *ctx, const Options *options);
    const char *operands; /* for the usage line */
    const char *summary;
    const char *options; /* the names of those that it takes, with spaces between */
    const char *example;
    bool takes_inputs;
} Command;

/* The last has no name. */
extern const Command commands[];

extern const char kiln_summary[], what_help[], input_help[];

Names command_names(Context *ctx);
bool command_takes_what(const Command *command);

/* "kiln gen WHAT... -o DIR [OPTION...]" */
const char *command_usage(Context *ctx, const Command *command);

/* "-t, --target TARGET,..." */
const char *option_form(Context *ctx, const Option *option);

#endif
