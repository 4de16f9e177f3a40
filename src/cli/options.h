/* The command line's options, and which commands take them. */
#ifndef KILN_CLI_OPTIONS_H
#define KILN_CLI_OPTIONS_H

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

/* From the arguments after the command's name. */
Options options_parse(Context *ctx, const Command *command, int count, char **arguments);

/* "; did you mean 'gen'?", or nothing. */
const char *suggestion(Context *ctx, const char *name, Names candidates);

/* A line for each option that the command takes. */
void options_describe(Context *ctx, const Command *command);

#endif
