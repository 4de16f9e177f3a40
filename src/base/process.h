/* Child processes: programs, run with no shell, and functions, run in a copy of this process.
 *
 * A child has no input, its output is captured, and on Linux it dies with its parent. */
#ifndef KILN_BASE_PROCESS_H
#define KILN_BASE_PROCESS_H

#include "base/context.h"

typedef enum Ending {
    ENDING_SUCCESS,
    ENDING_FAILURE, /* `code` is the exit status */
    ENDING_CRASH,   /* `code` is the signal */
    ENDING_TIMEOUT,
    ENDING_MISSING, /* the program could not be started; `code` is the errno */
    ENDING_STOPPED  /* by `receive` */
} Ending;

/* A function's way back to its parent. */
typedef struct Channel Channel;

typedef struct Process {
    /* Either a program, found through $PATH, and its arguments... */
    Names command;
    Names environment;     /* "NAME=value", on top of this process's */
    const char *directory; /* to run in, or NULL */

    /* ...or a function, with a context of its own. It sees this process's memory as it was at the
     * start. If it fails, the ending is ENDING_FAILURE and `error` says why. */
    void (*body)(Context *ctx, void *data, Channel *channel);

    /* Runs in the parent for each message, which is aligned for any type and lives as long as the
     * context. False kills the child. */
    bool (*receive)(Context *ctx, void *data, const void *message, size_t size);
    void *data;

    double seconds; /* allowed from the start, and again from each message; 0 is no limit */

    /* The result. */
    Ending ending;
    int code;
    const char *output; /* stdout and stderr together, up to 1 MiB */
    const char *error;  /* the message that `body` failed with, or NULL */
} Process;

/* Runs them all, in order and at most `at_once` at a time. How they end is never a failure here. */
void process_run_all(Context *ctx, Process *processes, int count, int at_once);

/* Whether it ended in success. */
bool process_run(Context *ctx, Process *process);

/* Whether this process is one that runs a function for its parent. */
bool process_is_child(void);

/* A message that has been sent arrives, however the child ends. */
void channel_send(Channel *channel, const void *message, size_t size);

/* "crashed (Segmentation fault)", "timed out after 5 s", or the function's own error. */
const char *process_ending_text(Context *ctx, const Process *process);

/* Splits `text` at spaces. Quotes keep a word whole; nothing is expanded. */
void command_add_words(Context *ctx, Names *command, const char *text);

/* The words of an environment variable such as $CC, or of `fallback` if it is unset or blank. */
Names command_from_environment(Context *ctx, const char *variable, const char *fallback);

/* Where $PATH has a program, or NULL. A name with a slash stands for itself. */
const char *program_path(Context *ctx, const char *name);

/* Seconds on a clock that never steps back. */
double clock_seconds(void);

#endif
