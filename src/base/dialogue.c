/* Keeps both of a program's outputs drained while writing to it, so that neither side can block the
 * other. */
#include "base/dialogue.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/process.h"
#include "base/system.h"
#include "base/text.h"

enum { STREAMS = 3, HEARD_BYTES = 64 << 10, NOISE_BYTES = 240, TICK_MILLISECONDS = 50 };

/* For a wrapper to tidy up in, once its program has ended. */
static const double PARTING_SECONDS = 2;

struct Dialogue {
    pid_t pid; /* 0 once it is reaped */
    bool has_own_group, is_silent;
    int status;
    int fds[STREAMS]; /* by the program's numbers for them; -1 once closed */
    double seconds;
    char heard[HEARD_BYTES + 1];
    size_t taken, length; /* of what was heard */
    char noise[NOISE_BYTES + 1];
};

static void close_stream(Dialogue *dialogue, int stream)
{
    if (dialogue->fds[stream] >= 0)
        close(dialogue->fds[stream]);
    dialogue->fds[stream] = -1;
}

static void note_noise(Dialogue *dialogue, const char *bytes, size_t length)
{
    char *noise = dialogue->noise;
    size_t added = length < NOISE_BYTES ? length : NOISE_BYTES, had = strlen(noise);
    size_t kept = had + added > NOISE_BYTES ? NOISE_BYTES - added : had;
    memmove(noise, noise + had - kept, kept);
    for (size_t i = 0; i < added; i++) {
        char letter = bytes[length - added + i];
        noise[kept + i] = (char)(letter >= ' ' && letter <= '~' ? letter : ' ');
    }
    noise[kept + added] = '\0';
}

/* Half of the room is made free, since a line that long is only noise. */
static void read_output(Dialogue *dialogue)
{
    if (dialogue->length - dialogue->taken > HEARD_BYTES / 2)
        dialogue->taken = dialogue->length - HEARD_BYTES / 2;
    dialogue->length -= dialogue->taken;
    memmove(dialogue->heard, dialogue->heard + dialogue->taken, dialogue->length);
    dialogue->taken = 0;
    ssize_t got = read(dialogue->fds[STDOUT_FILENO], dialogue->heard + dialogue->length,
                       HEARD_BYTES - dialogue->length);
    if (got > 0)
        dialogue->length += (size_t)got;
    else if (got == 0 || errno != EINTR)
        close_stream(dialogue, STDOUT_FILENO);
}

static void read_errors(Dialogue *dialogue)
{
    char bytes[4096];
    ssize_t got = read(dialogue->fds[STDERR_FILENO], bytes, sizeof bytes);
    if (got > 0)
        note_noise(dialogue, bytes, (size_t)got);
    else if (got == 0 || errno != EINTR)
        close_stream(dialogue, STDERR_FILENO);
}

/* Leaves it unreaped, so that its id still names its process group. */
static bool has_exited(const Dialogue *dialogue)
{
    siginfo_t info = {0};
    return !dialogue->pid ||
           waitid(P_PID, (id_t)dialogue->pid, &info, WEXITED | WNOHANG | WNOWAIT) != 0 ||
           info.si_pid != 0;
}

/* Waits a moment, and reads what comes. False if nothing did. */
static bool listen_briefly(Dialogue *dialogue, bool wants_to_write, int milliseconds)
{
    struct pollfd watched[STREAMS] = {{wants_to_write ? dialogue->fds[STDIN_FILENO] : -1, POLLOUT},
                                      {dialogue->fds[STDOUT_FILENO], POLLIN},
                                      {dialogue->fds[STDERR_FILENO], POLLIN}};
    int ready = poll(watched, STREAMS, milliseconds);
    if (watched[STDOUT_FILENO].revents)
        read_output(dialogue);
    if (watched[STDERR_FILENO].revents)
        read_errors(dialogue);
    return ready != 0;
}

/* False if there is no more to wait for. Something that the program started may hold its streams
 * open after it has gone. */
static bool attend(Dialogue *dialogue, bool wants_to_write, double since)
{
    dialogue->is_silent = dialogue->seconds > 0 && clock_seconds() > since + dialogue->seconds;
    if (dialogue->is_silent || dialogue->fds[STDOUT_FILENO] < 0)
        return false;
    bool had_exited = has_exited(dialogue);
    return listen_briefly(dialogue, wants_to_write, TICK_MILLISECONDS) || !had_exited;
}

static void end_dialogue(void *resource)
{
    Dialogue *dialogue = resource;
    if (!dialogue->pid)
        return;
    close_stream(dialogue, STDIN_FILENO);
    double deadline = clock_seconds() + (dialogue->is_silent ? 0 : PARTING_SECONDS);
    while (!has_exited(dialogue) && clock_seconds() < deadline)
        listen_briefly(dialogue, false, 1);
    listen_briefly(dialogue, false, 0);
    kill(dialogue->has_own_group ? -dialogue->pid : dialogue->pid, SIGKILL);
    while (waitpid(dialogue->pid, &dialogue->status, 0) < 0 && errno == EINTR)
        continue;
    dialogue->pid = 0;
    close_stream(dialogue, STDOUT_FILENO);
    close_stream(dialogue, STDERR_FILENO);
}

static _Noreturn void become_program(char **arguments, const int *fds, bool has_own_group)
{
    if (has_own_group)
        setpgid(0, 0);
    die_with_parent();
    for (int stream = 0; stream < STREAMS; stream++)
        dup2(fds[stream], stream);
    execvp(arguments[0], arguments);
    const char *cause = strerror(errno);
    _exit(write(STDERR_FILENO, cause, strlen(cause)) < 0 ? 126 : 127);
}

/* A child's whole group is ended with it, so there the program stays in that. */
Dialogue *dialogue_start(Context *ctx, Names command, double seconds)
{
    char **arguments = NEW_ARRAY(ctx, char *, command.count + 1);
    for (int i = 0; i < command.count; i++)
        arguments[i] = (char *)command.items[i];
    Dialogue *dialogue = NEW(ctx, Dialogue);
    dialogue->seconds = seconds;
    dialogue->has_own_group = !process_is_child();
    int far[STREAMS];
    bool is_piped = true;
    for (int stream = 0; stream < STREAMS; stream++) {
        int ends[2] = {-1, -1};
        is_piped &= open_private_pipe(ends);
        dialogue->fds[stream] = ends[stream == STDIN_FILENO];
        far[stream] = ends[stream != STDIN_FILENO];
    }
    pid_t pid = is_piped ? fork() : -1;
    if (pid == 0)
        become_program(arguments, far, dialogue->has_own_group);
    int error = errno;
    for (int stream = 0; stream < STREAMS; stream++) {
        close(far[stream]);
        if (pid < 0)
            close_stream(dialogue, stream);
    }
    if (pid < 0)
        fail(ctx, NOWHERE, "cannot start a process: %s", strerror(error));
    if (dialogue->has_own_group)
        setpgid(pid, pid); /* as the child does: either may come first */
    dialogue->pid = pid;
    fcntl(dialogue->fds[STDIN_FILENO], F_SETFL, O_NONBLOCK);
    context_defer(ctx, end_dialogue, dialogue);
    return dialogue;
}

bool dialogue_send(Dialogue *dialogue, const char *bytes, size_t length)
{
    void (*on_broken_pipe)(int) = signal(SIGPIPE, SIG_IGN);
    for (double since = clock_seconds(); length;) {
        ssize_t written = write(dialogue->fds[STDIN_FILENO], bytes, length);
        if (written > 0) {
            bytes += written;
            length -= (size_t)written;
            since = clock_seconds();
        } else if ((errno != EAGAIN && errno != EINTR) || !attend(dialogue, true, since)) {
            break;
        }
    }
    signal(SIGPIPE, on_broken_pipe);
    return length == 0;
}

const char *dialogue_receive(Dialogue *dialogue, const char *mark)
{
    double since = clock_seconds();
    do {
        char *line = dialogue->heard + dialogue->taken, *end;
        for (; (end = memchr(line, '\n', dialogue->length - dialogue->taken)); line = end + 1) {
            size_t length = (size_t)(end - line);
            dialogue->taken += length + 1;
            const char *found = find_bytes(line, length, mark, strlen(mark));
            if (!found) {
                note_noise(dialogue, line, length ? length + 1 : 0);
                continue;
            }
            while (end > found && end[-1] == '\r')
                end--;
            *end = '\0';
            return found + strlen(mark);
        }
    } while (attend(dialogue, false, since));
    return NULL;
}

const char *dialogue_ending(Context *ctx, Dialogue *dialogue)
{
    end_dialogue(dialogue);
    Process process = {.seconds = dialogue->seconds, .ending = ENDING_TIMEOUT};
    if (!dialogue->is_silent) {
        bool is_signalled = WIFSIGNALED(dialogue->status);
        process.ending = is_signalled ? ENDING_CRASH : ENDING_FAILURE;
        process.code = is_signalled ? WTERMSIG(dialogue->status) : WEXITSTATUS(dialogue->status);
    }
    const char *noise = trim_text(ctx, dialogue->noise, strlen(dialogue->noise));
    return format_text(ctx, "%s%s%s", process_ending_text(ctx, &process),
                       *noise ? ", having said: " : "", noise);
}
