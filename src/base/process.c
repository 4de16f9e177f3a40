/* Starts children, gathers what they write, and ends those that overstay. */
#include "base/process.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/system.h"
#include "base/text.h"

enum { OUTPUT_LIMIT = 1 << 20, READ_BYTES = 16 << 10, TICK_MILLISECONDS = 100 };

struct Channel {
    int fd;
};

typedef enum FrameKind { FRAME_MESSAGE, FRAME_ERROR, FRAME_ERRNO } FrameKind;

/* Precedes each run of bytes on a channel. */
typedef struct Frame {
    uint64_t kind, size;
} Frame;

enum { PIPE_OUTPUT, PIPE_CHANNEL, PIPE_COUNT };

typedef struct Child {
    Process *process;
    pid_t pid;           /* 0 where the slot is free */
    int fds[PIPE_COUNT]; /* -1 once closed */
    Text output, frames;
    double deadline;
    bool is_decided; /* the ending is known, whatever the exit status says */
} Child;

typedef struct Batch {
    Process *processes;
    int count;
    Child *slots;
    int slot_count;
} Batch;

double clock_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

/* ---- In the child ---- */

static bool is_child;

bool process_is_child(void)
{
    return is_child;
}

static void write_fully(int fd, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = write(fd, (const char *)bytes + done, size - done);
        if (written < 0 && errno != EINTR)
            _exit(EXIT_FAILURE); /* nobody is listening any more */
        done += written < 0 ? 0 : (size_t)written;
    }
}

static void send_frame(const Channel *channel, FrameKind kind, const void *bytes, size_t size)
{
    Frame frame = {kind, size};
    write_fully(channel->fd, &frame, sizeof frame);
    write_fully(channel->fd, bytes, size);
}

void channel_send(Channel *channel, const void *message, size_t size)
{
    send_frame(channel, FRAME_MESSAGE, message, size);
}

typedef struct Task {
    const Process *process;
    Channel *channel;
} Task;

static void run_task(Context *ctx, void *data)
{
    const Task *task = data;
    task->process->body(ctx, task->process->data, task->channel);
}

/* Leaves by _exit(), because exit handlers and stdio's buffers are the parent's. */
static _Noreturn void become_function(const Process *process, Channel *channel)
{
    is_child = true;
    Context *ctx = context_create();
    if (!ctx)
        _exit(EXIT_FAILURE);
    bool ok = context_try(ctx, run_task, &(Task){process, channel});
    if (!ok)
        send_frame(channel, FRAME_ERROR, ctx->error.message, strlen(ctx->error.message));
    context_destroy(ctx);
    _exit(ok ? EXIT_SUCCESS : EXIT_FAILURE);
}

static _Noreturn void become_program(const Process *process, char **arguments,
                                     const Channel *channel)
{
    EACH (setting, process->environment)
        putenv((char *)*setting);
    if (!process->directory || chdir(process->directory) == 0)
        execvp(arguments[0], arguments);
    int error = errno;
    send_frame(channel, FRAME_ERRNO, &error, sizeof error);
    _exit(EXIT_FAILURE);
}

/* A process group of its own lets the parent end a compiler's subprocesses with it. */
static void detach(pid_t parent, int output)
{
    setpgid(0, 0);
    die_with_parent();
    if (getppid() != parent)
        _exit(EXIT_FAILURE);
    static const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGINT, SIGTERM};
    for (int i = 0; i < COUNT_OF(faults); i++)
        signal(faults[i], SIG_DFL);
    int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (nothing >= 0)
        dup2(nothing, STDIN_FILENO);
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
}

/* ---- In the parent ---- */

static void close_pipes(int *fds)
{
    for (int i = 0; i < PIPE_COUNT; i++) {
        if (fds[i] >= 0)
            close(fds[i]);
        fds[i] = -1;
    }
}

static bool open_pipes(int *readers, int *writers)
{
    for (int i = 0; i < PIPE_COUNT; i++) {
        int ends[2];
        if (!open_private_pipe(ends))
            return false;
        readers[i] = ends[0];
        writers[i] = ends[1];
    }
    return true;
}

static void renew_deadline(Child *child)
{
    double seconds = child->process->seconds;
    child->deadline = seconds > 0 ? clock_seconds() + seconds : INFINITY;
}

static void start(Context *ctx, Child *child, Process *process)
{
    char **arguments = NEW_ARRAY(ctx, char *, process->command.count + 1);
    for (int i = 0; i < process->command.count; i++)
        arguments[i] = (char *)process->command.items[i];
    process->error = NULL;
    *child = (Child){.process = process, .fds = {-1, -1}, .output = {ctx}, .frames = {ctx}};

    int writers[PIPE_COUNT] = {-1, -1};
    pid_t parent = getpid();
    pid_t pid = open_pipes(child->fds, writers) ? fork() : -1;
    if (pid == 0) {
        Channel channel = {writers[PIPE_CHANNEL]};
        close_pipes(child->fds);
        detach(parent, writers[PIPE_OUTPUT]);
        if (process->body)
            become_function(process, &channel);
        become_program(process, arguments, &channel);
    }
    int error = errno;
    close_pipes(writers);
    if (pid < 0) {
        close_pipes(child->fds);
        fail(ctx, NOWHERE, "cannot start a process: %s", strerror(error));
    }
    setpgid(pid, pid); /* as the child does: either may come first */
    child->pid = pid;
    renew_deadline(child);
}

static void decide(Child *child, Ending ending, int code)
{
    if (child->is_decided)
        return;
    child->is_decided = true;
    child->process->ending = ending;
    child->process->code = code;
}

static void take_frame(Context *ctx, Child *child, Frame frame, const char *bytes)
{
    Process *process = child->process;
    if (frame.kind == FRAME_ERRNO) {
        int error;
        memcpy(&error, bytes, sizeof error);
        decide(child, ENDING_MISSING, error);
    } else if (frame.kind == FRAME_ERROR) {
        process->error = copy_text(ctx, bytes, frame.size);
    } else if (!child->is_decided) {
        if (process->receive &&
            !process->receive(ctx, process->data, copy_text(ctx, bytes, frame.size), frame.size))
            decide(child, ENDING_STOPPED, 0);
        renew_deadline(child);
    }
}

/* Hands on the complete frames, and keeps the rest. */
static void take_frames(Context *ctx, Child *child)
{
    Text *frames = &child->frames;
    size_t used = 0;
    while (frames->length - used >= sizeof(Frame)) {
        Frame frame;
        memcpy(&frame, frames->bytes + used, sizeof frame);
        if (frames->length - used - sizeof frame < frame.size)
            break;
        take_frame(ctx, child, frame, frames->bytes + used + sizeof frame);
        used += sizeof frame + frame.size;
    }
    if (used) {
        frames->length -= used;
        memmove(frames->bytes, frames->bytes + used, frames->length);
    }
}

static void read_pipe(Context *ctx, Child *child, int which)
{
    char bytes[READ_BYTES];
    ssize_t length = read(child->fds[which], bytes, sizeof bytes);
    if (length < 0 && errno == EINTR)
        return;
    if (length <= 0) {
        close(child->fds[which]);
        child->fds[which] = -1;
    } else if (which == PIPE_CHANNEL) {
        text_add_bytes(&child->frames, bytes, (size_t)length);
        take_frames(ctx, child);
    } else if (child->output.length < OUTPUT_LIMIT) {
        text_add_bytes(&child->output, bytes, (size_t)length);
    }
}

static bool is_readable(int fd)
{
    return fd >= 0 && poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 0) > 0;
}

/* Leaves the child unreaped, so that its id still names its process group. */
static bool has_exited(const Child *child)
{
    siginfo_t info = {0};
    int result = waitid(P_PID, (id_t)child->pid, &info, WEXITED | WNOHANG | WNOWAIT);
    return result != 0 ? errno == ECHILD : info.si_pid != 0;
}

/* Ends the child and whatever it started, and gives its wait status. */
static int reap(Child *child)
{
    int status = 0;
    kill(-child->pid, SIGKILL);
    while (waitpid(child->pid, &status, 0) < 0 && errno == EINTR)
        continue;
    child->pid = 0;
    return status;
}

static void finish(Context *ctx, Child *child)
{
    bool is_late = !has_exited(child);
    int status = reap(child);
    for (int which = 0; which < PIPE_COUNT; which++)
        while (is_readable(child->fds[which]))
            read_pipe(ctx, child, which);
    close_pipes(child->fds);
    child->process->output = text_string(&child->output);
    if (is_late)
        decide(child, ENDING_TIMEOUT, 0);
    else if (WIFSIGNALED(status))
        decide(child, ENDING_CRASH, WTERMSIG(status));
    else
        decide(child, WEXITSTATUS(status) ? ENDING_FAILURE : ENDING_SUCCESS, WEXITSTATUS(status));
}

/* A child's pipes close as it exits, so once they have, it is worth looking again soon. */
static int patience_milliseconds(const Child *child)
{
    if (child->fds[PIPE_OUTPUT] < 0 && child->fds[PIPE_CHANNEL] < 0)
        return 1;
    double left = 1e3 * (child->deadline - clock_seconds());
    return (int)fmin(TICK_MILLISECONDS, fmax(0, ceil(left)));
}

/* Waits until some child has news, and deals with it. Gives how many have ended. */
static int attend(Context *ctx, Batch *batch, struct pollfd *watched)
{
    int wait = TICK_MILLISECONDS;
    for (int i = 0; i < batch->slot_count; i++) {
        const Child *child = &batch->slots[i];
        for (int which = 0; which < PIPE_COUNT; which++)
            watched[i * PIPE_COUNT + which] =
                (struct pollfd){.fd = child->pid ? child->fds[which] : -1, .events = POLLIN};
        int patience = child->pid ? patience_milliseconds(child) : wait;
        wait = patience < wait ? patience : wait;
    }
    poll(watched, (nfds_t)batch->slot_count * PIPE_COUNT, wait);

    int ended = 0;
    for (int i = 0; i < batch->slot_count; i++) {
        Child *child = &batch->slots[i];
        if (!child->pid)
            continue;
        for (int which = 0; which < PIPE_COUNT; which++)
            if (watched[i * PIPE_COUNT + which].revents)
                read_pipe(ctx, child, which);
        if (child->is_decided || has_exited(child) || clock_seconds() >= child->deadline) {
            finish(ctx, child);
            ended++;
        }
    }
    return ended;
}

static void run_batch(Context *ctx, void *data)
{
    Batch *batch = data;
    struct pollfd *watched = NEW_ARRAY(ctx, struct pollfd, batch->slot_count * PIPE_COUNT);
    for (int started = 0, ended = 0; ended < batch->count;) {
        for (int i = 0; i < batch->slot_count && started < batch->count; i++)
            if (!batch->slots[i].pid)
                start(ctx, &batch->slots[i], &batch->processes[started++]);
        ended += attend(ctx, batch, watched);
    }
}

void process_run_all(Context *ctx, Process *processes, int count, int at_once)
{
    int slot_count = at_once < 1 ? 1 : at_once;
    Batch batch = {processes, count, NEW_ARRAY(ctx, Child, slot_count), slot_count};
    if (context_try(ctx, run_batch, &batch))
        return;
    for (Child *child = batch.slots; child < batch.slots + slot_count; child++) {
        if (child->pid)
            reap(child);
        if (child->process)
            close_pipes(child->fds);
    }
    fail_again(ctx);
}

bool process_run(Context *ctx, Process *process)
{
    process_run_all(ctx, process, 1, 1);
    return process->ending == ENDING_SUCCESS;
}

const char *process_ending_text(Context *ctx, const Process *process)
{
    switch (process->ending) {
    case ENDING_SUCCESS:
        return "succeeded";
    case ENDING_FAILURE:
        return process->error ? process->error
                              : format_text(ctx, "exited with status %d", process->code);
    case ENDING_CRASH:
        return format_text(ctx, "crashed (%s)", strsignal(process->code));
    case ENDING_TIMEOUT:
        return format_text(ctx, "timed out after %g s", process->seconds);
    case ENDING_MISSING:
        return format_text(ctx, "could not be started (%s)", strerror(process->code));
    case ENDING_STOPPED:
        break;
    }
    return "was stopped";
}

/* ---- Commands ---- */

void command_add_words(Context *ctx, Names *command, const char *text)
{
    while (*text) {
        if (isspace((unsigned char)*text)) {
            text++;
            continue;
        }
        Text word = {ctx};
        for (char quote = 0; *text && (quote || !isspace((unsigned char)*text)); text++) {
            if (*text == quote)
                quote = 0;
            else if (!quote && (*text == '"' || *text == '\''))
                quote = *text;
            else
                text_add_bytes(&word, text, 1);
        }
        PUSH(ctx, *command, text_string(&word));
    }
}

Names command_from_environment(Context *ctx, const char *variable, const char *fallback)
{
    const char *value = getenv(variable);
    Names command = {0};
    command_add_words(ctx, &command, value ? value : "");
    if (!command.count)
        command_add_words(ctx, &command, fallback);
    return command;
}

static bool is_program(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

const char *program_path(Context *ctx, const char *name)
{
    if (strchr(name, '/'))
        return is_program(name) ? name : NULL;
    const char *directories = getenv("PATH");
    while (directories && *directories) {
        int length = (int)strcspn(directories, ":");
        const char *path = format_text(ctx, "%.*s/%s", length, directories, name);
        if (length && is_program(path))
            return path;
        directories += length + (directories[length] == ':');
    }
    return NULL;
}
