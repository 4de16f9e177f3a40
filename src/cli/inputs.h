/* The ARGs of a command: their values, and what they say of a kernel's types and shapes. */
#ifndef KILN_CLI_INPUTS_H
#define KILN_CLI_INPUTS_H

#include "cli/cli.h"

/* Whether a word has the form of an ARG. */
bool word_is_input(const char *word);

/* The value of the last binding of that name, or NULL. */
const char *bound_value(Bindings bindings, const char *name);

/* Adds to the job's request what the `words` imply, then fills in its kernel and inputs. */
void job_instantiate(Context *ctx, const Options *options, Job *job, Names words);

#endif
