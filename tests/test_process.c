/* Child processes and temporary directories. */
#include "support/support.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/process.h"
#include "base/temporary.h"

static Process program(const char *words)
{
    Process process = {0};
    command_add_words(test_context(), &process.command, words);
    return process;
}

static void reports_how_a_program_ended(void **state)
{
    (void)state;
    Context *ctx = test_context();
    Process all[] = {program("echo '$HOME; *' two"), program("sh -c 'echo wrong >&2; exit 3'"),
                     program("sh -c 'kill -SEGV $$'"), program("./absent"),
                     program("sh -c 'echo begun; sleep 60 & wait'")};
    all[4].seconds = 0.5;
    process_run_all(ctx, all, COUNT_OF(all), 2);
    assert_int_equal(all[0].ending, ENDING_SUCCESS);
    assert_string_equal(all[0].output, "$HOME; * two\n");
    assert_string_equal(process_ending_text(ctx, &all[1]), "exited with status 3");
    assert_string_equal(all[1].output, "wrong\n");
    assert_int_equal(all[2].ending, ENDING_CRASH);
    assert_int_equal(all[2].code, SIGSEGV);
    assert_int_equal(all[3].ending, ENDING_MISSING);
    assert_int_equal(all[3].code, ENOENT);
    assert_string_equal(process_ending_text(ctx, &all[4]), "timed out after 0.5 s");
}

static void runs_several_at_once(void **state)
{
    (void)state;
    assert_int_equal(mkfifo("pipe", 0600), 0);
    Process pair[] = {program("cat pipe"), program("sh -c 'echo $GREETING >pipe'")};
    PUSH(test_context(), pair[1].environment, "GREETING=hello");
    pair[0].seconds = pair[1].seconds = 60;
    process_run_all(test_context(), pair, 2, 2);
    assert_string_equal(pair[0].output, "hello\n");
}

static void bounds_endless_output(void **state)
{
    (void)state;
    Process process = program("sh -c 'yes | head -c 5000000'");
    assert_true(process_run(test_context(), &process));
    assert_in_range(strlen(process.output), 1 << 20, 2 << 20);
}

static void takes_a_command_from_the_environment(void **state)
{
    (void)state;
    Context *ctx = test_context();
    setenv("KILN_TEST_CC", "  ccache \"my gcc\"\t-D'A B' ", 1);
    assert_string_equal(join_names(ctx, command_from_environment(ctx, "KILN_TEST_CC", "cc"), "|"),
                        "ccache|my gcc|-DA B");
    setenv("KILN_TEST_CC", " ", 1);
    assert_string_equal(command_from_environment(ctx, "KILN_TEST_CC", "cc").items[0], "cc");
}

enum { LARGE = 300000 };

static void send_then_crash(Context *ctx, void *data, Channel *channel)
{
    (void)data;
    channel_send(channel, memset(allocate(ctx, 1, LARGE), 'x', LARGE), LARGE);
    channel_send(channel, "last", 4);
    abort();
}

static void send_for_ever(Context *ctx, void *data, Channel *channel)
{
    (void)ctx, (void)data;
    for (;;)
        channel_send(channel, "again", 5);
}

static void give_up(Context *ctx, void *data, Channel *channel)
{
    (void)data, (void)channel;
    fail(ctx, NOWHERE, "no luck");
}

static bool collect_three(Context *ctx, void *data, const void *message, size_t size)
{
    Names *messages = data;
    PUSH(ctx, *messages, copy_text(ctx, message, size));
    return messages->count < 3;
}

static void passes_messages_from_a_function(void **state)
{
    (void)state;
    Names before_crash = {0};
    Names endless = {0};
    Process all[] = {{.body = send_then_crash, .receive = collect_three, .data = &before_crash},
                     {.body = send_for_ever, .receive = collect_three, .data = &endless},
                     {.body = give_up}};
    process_run_all(test_context(), all, COUNT_OF(all), 3);
    assert_int_equal(all[0].ending, ENDING_CRASH);
    assert_int_equal(before_crash.count, 2);
    assert_int_equal(strspn(before_crash.items[0], "x"), LARGE);
    assert_string_equal(before_crash.items[1], "last");
    assert_int_equal(all[1].ending, ENDING_STOPPED);
    assert_int_equal(endless.count, 3);
    assert_string_equal(process_ending_text(test_context(), &all[2]), "no luck");
}

static const char *filled_directory(Context *ctx)
{
    const char *directory = temporary_directory(ctx);
    assert_int_equal(mkdir(format_text(ctx, "%s/inner", directory), 0700), 0);
    put_file(format_text(ctx, "%s/inner/file", directory), "text");
    return directory;
}

static void fill_and_fail(Context *ctx, void *data)
{
    (void)data;
    fail(ctx, NOWHERE, "made %s", filled_directory(ctx));
}

static void fill_and_hang(Context *ctx, void *data, Channel *channel)
{
    filled_directory(ctx);
    send_for_ever(ctx, data, channel);
}

static void removes_temporary_files(void **state)
{
    (void)state;
    setenv("TMPDIR", "temporary", 1);
    assert_contains(failure_of(fill_and_fail, NULL), "cannot make a temporary directory");

    assert_int_equal(mkdir("temporary", 0700), 0);
    assert_contains(failure_of(fill_and_fail, NULL), "/temporary/kiln-");
    assert_int_equal(rmdir("temporary"), 0);

    assert_int_equal(mkdir("temporary", 0700), 0);
    Process killed = {.body = fill_and_hang, .receive = collect_three, .data = &(Names){0}};
    process_run(test_context(), &killed);
    assert_int_equal(killed.ending, ENDING_STOPPED);
    for (int tries = 0; tries < 3000 && rmdir("temporary") != 0; tries++)
        usleep(10000);
    assert_false(has_file("temporary"));
    unsetenv("TMPDIR");
}

int main(void)
{
    support_start();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reports_how_a_program_ended),
        cmocka_unit_test(runs_several_at_once),
        cmocka_unit_test(bounds_endless_output),
        cmocka_unit_test(takes_a_command_from_the_environment),
        cmocka_unit_test(passes_messages_from_a_function),
        cmocka_unit_test(removes_temporary_files),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
