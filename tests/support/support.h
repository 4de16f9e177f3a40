/* What the tests share: cmocka, child processes, scratch files and skipping.
 *
 * A test program starts with support_start(), which moves into a fresh directory that is removed at
 * exit. Everything that these functions return lives until then. */
#ifndef KILN_TESTS_SUPPORT_H
#define KILN_TESTS_SUPPORT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* cmocka's macro would hide the library's function. Tests use fail_test(). */
#undef fail
#include "base/file.h"
#include "base/text.h"

_Noreturn void fail_test(const char *format, ...) PRINTF_LIKE(1);

/* The environment's KILN_TEST, if set, is a pattern such as "*npy*" for the cases to run. */
void support_start(void);

/* The program's own context. If the library fails in it, the test fails with the message. */
Context *test_context(void);

/* Runs `body` in a fresh context, expects it to fail, and gives the message as a user sees it. */
const char *failure_of(void (*body)(Context *, void *), void *data);

typedef struct Captured {
    int status; /* the exit code, or 128 plus the signal */
    const char *out, *err;
} Captured;

/* `arguments` ends with NULL. No shell is involved; the program "kiln" is the one just built. */
Captured capture(const char *const *arguments);
#define CAPTURE(...) capture((const char *const[]){__VA_ARGS__, NULL})
#define KILN(...) CAPTURE("kiln", __VA_ARGS__)

/* Runs a line in which `kiln` is the command under test. */
Captured shell(const char *line);

const char *kiln_path(void);

/* Standard output of a command that must succeed. */
const char *output_of(Captured captured);

/* The command must exit with `status`, and its standard error must hold `part`. */
void assert_refused(Captured captured, int status, const char *part);

const char *first_line(const char *text);
void assert_contains(const char *text, const char *part);
void assert_lacks(const char *text, const char *part);
int occurrences(const char *text, const char *part);

/* Of a file in the source tree, given relative to its root. */
const char *source_path(const char *path);

/* Of a file in tests/data/generated/. */
const char *fixture(const char *name);

void put_file(const char *path, const char *text);
const char *get_file(const char *path);

/* The environment's KILN_SEED, or 0. */
uint64_t test_seed(void);

/* True of one key in `share`, by that seed; of every key if KILN_FULL is set. */
bool is_sampled(const char *key, int share);

/* What generated C must build under. */
#define STRICT_WARNINGS \
    "-Wall -Wextra -Wpedantic -Wconversion -Wshadow -Wdouble-promotion -Wcast-qual -Wvla -Werror"

/* As capture(), of words with spaces between. */
Captured capture_words(const char *format, ...) PRINTF_LIKE(1);

/* Whether the program is on the PATH. */
bool has_tool(const char *name);

/* Skips the test if it is not. */
void need_tool(const char *name);

#endif
