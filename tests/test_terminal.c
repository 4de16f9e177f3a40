/* Colour and progress appear on a terminal, and nowhere else. */
#include "support/support.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define TUNE "\"$KILN\" tune relu --isa portable --size N=64 --budget 0.2"

/* What the line writes to a terminal that is both of its outputs. */
static const char *on_terminal(const char *line)
{
    int screen = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    assert_true(screen >= 0 && grantpt(screen) == 0 && unlockpt(screen) == 0);
    const char *script = format_text(
        test_context(), "exec >\"$0\" 2>&1; export TERM=xterm; unset NO_COLOR; %s", line);
    int far_end = open(ptsname(screen), O_WRONLY | O_NOCTTY);
    char *arguments[] = {"sh", "-c", (char *)script, ptsname(screen), NULL};
    pid_t child;
    assert_int_equal(posix_spawnp(&child, "sh", NULL, NULL, arguments, environ), 0);
    close(far_end); /* Reading ends when the child's copy is closed too. */
    Text shown = {test_context()};
    char bytes[1024];
    for (ssize_t count; (count = read(screen, bytes, sizeof bytes)) > 0;)
        text_add_bytes(&shown, bytes, (size_t)count);
    close(screen);
    waitpid(child, NULL, 0);
    return text_string(&shown);
}

static void assert_plain(const char *text, const char *part)
{
    assert_contains(text, part);
    assert_lacks(text, "\033");
}

static void colour_needs_a_terminal_that_wants_it(void **state)
{
    (void)state;
    assert_contains(on_terminal("\"$KILN\" gen"), "\033[1;31merror:\033[0m");
    assert_contains(on_terminal("\"$KILN\" db list"), "\033[1mkernel");
    assert_contains(on_terminal("NO_COLOR= \"$KILN\" gen"), "\033[");
    assert_plain(on_terminal("NO_COLOR=1 \"$KILN\" gen"), "error:");
    assert_plain(on_terminal("NO_COLOR=1 \"$KILN\" db list"), "kernel");
    assert_plain(on_terminal("TERM=dumb \"$KILN\" gen"), "error:");
    assert_plain(on_terminal("\"$KILN\" gen 2>&1 | cat"), "error:");
    assert_plain(on_terminal("\"$KILN\" db list | cat"), "kernel");
}

static void progress_needs_a_terminal(void **state)
{
    (void)state;
    assert_contains(on_terminal(TUNE " --db shown.db >results"), "\rrelu_f32: ");
    assert_plain(get_file("results"), "variants timed");
    assert_lacks(get_file("results"), "\r");
    const char *shown = on_terminal(TUNE " --db hidden.db 2>errors");
    assert_contains(shown, "variants timed");
    assert_lacks(shown, "\rrelu_f32: ");
    assert_string_equal(get_file("errors"), "");
}

int main(void)
{
    support_start();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(colour_needs_a_terminal_that_wants_it),
        cmocka_unit_test(progress_needs_a_terminal),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
