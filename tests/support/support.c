/* What the tests share: child processes, scratch files and skipping. */
#include "support.h"

#include <fcntl.h>
#include <ftw.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/map.h"
#include "base/path.h"
#include "base/process.h"
#include "base/random.h"

static Context *shared;
static const char *scratch, *kiln, *root;
static pid_t owner;

void fail_test(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    _fail(__FILE__, __LINE__);
    abort();
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static void clean_up(void)
{
    if (getpid() == owner)
        nftw(scratch, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    context_destroy(shared);
}

/* An error in the shared context comes here in place of a jump to context_try(). */
static void report_uncaught(Context *ctx)
{
    fail_test("%s", diagnostic_text(ctx, &ctx->error));
}

/* The fallbacks serve a test program that is run by hand from the root of the tree. */
static const char *absolute_setting(const char *name, const char *fallback)
{
    const char *value = getenv(name) ? getenv(name) : fallback;
    return value[0] == '/' ? value : path_resolve(shared, value);
}

void support_start(void)
{
    shared = context_create();
    assert_non_null(shared);
    shared->uncaught = report_uncaught;
    shared->verifies = true;
    kiln = absolute_setting("KILN", "build/src/cli/kiln");
    setenv("KILN", kiln, 1); /* for the scripts that tests run */
    root = absolute_setting("KILN_SOURCE", ".");
    const char *temporary = absolute_setting("TMPDIR", "/tmp");
    scratch = mkdtemp(format_text(shared, "%s/kiln-test-XXXXXX", temporary));
    if (!scratch || chdir(scratch) != 0)
        fail_test("cannot make a directory in %s", temporary);
    owner = getpid();
    atexit(clean_up);
    if (getenv("KILN_TEST"))
        cmocka_set_test_filter(getenv("KILN_TEST"));
}

Context *test_context(void)
{
    return shared;
}

const char *failure_of(void (*body)(Context *, void *), void *data)
{
    Context *ctx = context_create();
    assert_non_null(ctx);
    ctx->verifies = true;
    bool succeeded = context_try(ctx, body, data);
    const char *message = succeeded ? NULL : diagnostic_text(shared, &ctx->error);
    context_destroy(ctx);
    if (succeeded)
        fail_test("an error was expected");
    return message;
}

Captured capture(const char *const *arguments)
{
    const char *out = format_text(shared, "%s/.stdout", scratch);
    const char *err = format_text(shared, "%s/.stderr", scratch);
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_addopen(&files, 0, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&files, 1, out, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    posix_spawn_file_actions_addopen(&files, 2, err, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    const char *program = same_text(arguments[0], "kiln") ? kiln : arguments[0];
    pid_t child;
    int error = posix_spawnp(&child, program, &files, NULL, (char *const *)arguments, environ);
    posix_spawn_file_actions_destroy(&files);
    if (error)
        fail_test("cannot run %s: %s", program, strerror(error));
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    int code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    return (Captured){code, get_file(out), get_file(err)};
}

Captured capture_words(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    const char *line = format_list(shared, format, values);
    va_end(values);
    Names words = {0};
    command_add_words(shared, &words, line);
    PUSH(shared, words, NULL);
    return capture(words.items);
}

Captured shell(const char *line)
{
    return CAPTURE("sh", "-c", format_text(shared, "kiln() { \"$0\" \"$@\"; }; %s", line), kiln);
}

const char *kiln_path(void)
{
    return kiln;
}

const char *output_of(Captured captured)
{
    if (captured.status != 0)
        fail_test("exit status %d:\n%s%s", captured.status, captured.out, captured.err);
    return captured.out;
}

void assert_refused(Captured captured, int status, const char *part)
{
    if (captured.status != status)
        fail_test("exit status %d, not %d:\n%s", captured.status, status, captured.err);
    assert_contains(captured.err, part);
}

const char *first_line(const char *text)
{
    return copy_text(shared, text, strcspn(text, "\n"));
}

void assert_contains(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_test("'%s' is missing from:\n%.4000s", part, text);
}

void assert_lacks(const char *text, const char *part)
{
    if (strstr(text, part))
        fail_test("'%s' should not be in:\n%.4000s", part, text);
}

int occurrences(const char *text, const char *part)
{
    int count = 0;
    for (; (text = strstr(text, part)); text++)
        count++;
    return count;
}

const char *source_path(const char *path)
{
    return format_text(shared, "%s/%s", root, path);
}

const char *fixture(const char *name)
{
    return source_path(format_text(shared, "tests/data/generated/%s", name));
}

void put_file(const char *path, const char *text)
{
    FILE *file = fopen(path, "wb");
    if (!file)
        fail_test("cannot write %s", path);
    fputs(text, file);
    assert_int_equal(fclose(file), 0);
}

const char *get_file(const char *path)
{
    return file_read(shared, path, SIZE_MAX).bytes;
}

uint64_t test_seed(void)
{
    const char *seed = getenv("KILN_SEED");
    return strtoull(seed ? seed : "0", NULL, 10);
}

bool is_sampled(const char *key, int share)
{
    Random random = {hash_bytes(HASH_SEED, key, strlen(key)) + test_seed()};
    return getenv("KILN_FULL") || random_below(&random, share) == 0;
}

bool has_tool(const char *name)
{
    return program_path(shared, name) != NULL;
}

void need_tool(const char *name)
{
    if (has_tool(name))
        return;
    print_message("needs %s\n", name);
    skip();
}
