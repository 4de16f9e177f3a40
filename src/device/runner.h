/* Building the program that a runner runs, starting it, and speaking to it. */
#ifndef KILN_DEVICE_RUNNER_H
#define KILN_DEVICE_RUNNER_H

#include "base/dialogue.h"
#include "base/text.h"
#include "device/runtime.h"

struct Runner {
    Names command;
    DeviceKind kind;
    const char *directory; /* with the program's sources, and its object */
    Names flags;           /* for every compile and link */
    bool is_static;
    int place; /* of an OpenCL device, among those that the program finds */
};

/* Compiles the part of the program that is always the same. */
Runner *runner_new(Context *ctx, const char *command, DeviceKind kind, int threads);

/* One run of the program. A process has one at a time. */
typedef struct Session {
    Context *ctx;
    const Runner *runner;
    Dialogue *dialogue;
    Patience patience;
    uint64_t record; /* the address of room for a `kiln_check` */
    Map sent, seen;  /* contents, by the text of their digest */
} Session;

/* Links the program with the binaries, and starts it. It ends with the context. */
void session_start(Context *ctx, const Runner *runner, Binaries binaries, Patience patience);
Session *session_current(Context *ctx);

/* The words of a request have newlines between them. All of these fail, saying what became of the
 * runner, if it does not answer. */
void session_send(Context *ctx, const char *format, ...) PRINTF_LIKE(2);
void session_send_data(Context *ctx, const char *data, size_t bytes);
const char *session_text(Context *ctx); /* valid until the next */
uint64_t session_number(Context *ctx);
Text session_data(Context *ctx);

#endif
