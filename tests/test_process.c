/* Child processes, and the files and temporary directories of a process that is killed. */
#include "support/support.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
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
    assert_false(file_exists("temporary"));
    unsetenv("TMPDIR");
}

/* A signal that arrives at the second link, while drafts are written, or at the second rename. */
typedef struct Interruption {
    const char *call;
    int signal;
    bool hits_caller; /* otherwise the writer's process group, as from a shell */
    int status;
} Interruption;

static Interruption interruption;
static pid_t writer;

static void interrupt(const char *call)
{
    static int calls;
    if (same_text(call, interruption.call) && ++calls == 2)
        kill(interruption.hits_caller ? getpid() : -writer, interruption.signal);
}

/* These two take the place of libc's. */
int link(const char *from, const char *to)
{
    interrupt("link");
    return linkat(AT_FDCWD, from, AT_FDCWD, to, 0);
}

int rename(const char *old, const char *new)
{
    interrupt("rename");
    return renameat(AT_FDCWD, old, AT_FDCWD, new);
}

static void write_set(const char *text)
{
    File files[] = {{"set/a", text, 1}, {"set/b", text, 1}, {"set/c", text, 1}};
    files_write(test_context(), (Files){files, COUNT_OF(files)});
}

/* Gives the end of a pipe, which closes when the writer and its children have all gone. */
static int start_writer(Interruption how)
{
    int ends[2];
    write_set("0");
    assert_int_equal(pipe(ends), 0);
    writer = fork();
    if (writer == 0) {
        setpgid(0, 0);
        signal(how.signal, SIG_DFL);
        writer = getpid();
        interruption = how;
        write_set("1");
        _exit(0);
    }
    close(ends[1]);
    return ends[0];
}

static int finish_writer(int end)
{
    char byte;
    int status;
    assert_int_equal(read(end, &byte, 1), 0);
    close(end);
    assert_int_equal(waitpid(writer, &status, 0), writer);
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

static const char *set_listing(void)
{
    return output_of(CAPTURE("env", "LC_ALL=C", "ls", "-A", "set"));
}

static const char *set_contents(void)
{
    return output_of(CAPTURE("cat", "set/a", "set/b", "set/c"));
}

static void an_interrupted_write_is_whole_and_leaves_nothing(void **state)
{
    (void)state;
    static const Interruption cases[] = {
        {"link", SIGINT, false, 130},    {"link", SIGTERM, false, 143},
        {"link", SIGHUP, false, 129},    {"rename", SIGINT, false, 130},
        {"rename", SIGKILL, false, 137}, {"rename", SIGTERM, true, 0},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(finish_writer(start_writer(cases[i])), cases[i].status);
        assert_string_equal(set_contents(), "111");
        assert_string_equal(set_listing(), "a\nb\nc\n");
    }
}

static void the_next_write_removes_the_drafts_of_a_killed_one(void **state)
{
    (void)state;
    assert_int_equal(finish_writer(start_writer((Interruption){"link", SIGKILL})), 137);
    assert_string_equal(set_contents(), "000");
    assert_contains(set_listing(), ".kiln-");
    put_file("set/.kiln-1-2", "");
    put_file("set/.kiln-1-2-old", "");
    put_file("set/.kiln-1-2.notes", "the user's");
    file_write(test_context(), "set/a", "2", 1);
    assert_string_equal(set_listing(), ".kiln-1-2.notes\na\nb\nc\n");
    assert_int_equal(unlink("set/.kiln-1-2.notes"), 0);
}

static void the_drafts_of_a_living_writer_are_left_alone(void **state)
{
    (void)state;
    int end = start_writer((Interruption){"link", SIGSTOP});
    assert_int_equal(waitpid(writer, NULL, WUNTRACED), writer);
    const char *before = set_listing();
    file_write(test_context(), "set/c", "2", 1);
    const char *after = set_listing();
    kill(writer, SIGCONT);
    assert_int_equal(finish_writer(end), 0);
    assert_contains(before, ".kiln-");
    assert_string_equal(after, before);
    assert_string_equal(set_contents(), "111");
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
        cmocka_unit_test(an_interrupted_write_is_whole_and_leaves_nothing),
        cmocka_unit_test(the_next_write_removes_the_drafts_of_a_killed_one),
        cmocka_unit_test(the_drafts_of_a_living_writer_are_left_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
