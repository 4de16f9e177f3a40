/* All of a process's temporary directories lie below one root. A janitor process holds the reading
 * end of a pipe, which closes when the last process that could use the root has gone, even by
 * SIGKILL; it then removes the root. */
#include "base/temporary.h"

#include <errno.h>
#include <ftw.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/system.h"

enum { OPEN_DIRECTORIES = 16, SWEEPS = 20, SWEEP_NANOSECONDS = 50000000, USUAL_FD_LIMIT = 1024 };

static pthread_mutex_t root_lock = PTHREAD_MUTEX_INITIALIZER;

/* A forked child inherits this with its parent's users counted, and so never closes it. */
static struct {
    char path[PATH_MAX];
    int users;
    int lifeline;
    pid_t janitor;
} root;

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    remove(path);
    return 0;
}

static bool remove_tree(const char *path)
{
    nftw(path, remove_entry, OPEN_DIRECTORIES, FTW_DEPTH | FTW_PHYS);
    return access(path, F_OK) != 0;
}

/* It keeps none of its parent's files open, or whoever reads those would wait for it too. */
static _Noreturn void become_janitor(int lifeline)
{
    signal(SIGHUP, SIG_IGN);
    signal(SIGINT, SIG_IGN);
    signal(SIGTERM, SIG_IGN);
    dup2(lifeline, STDIN_FILENO);
    for (int fd = STDOUT_FILENO; fd < USUAL_FD_LIMIT + lifeline; fd++)
        close(fd);
    char byte;
    while (read(STDIN_FILENO, &byte, 1) < 0 && errno == EINTR)
        continue;
    /* An orphaned compiler may still be adding files. */
    for (int sweep = 0; sweep < SWEEPS && !remove_tree(root.path); sweep++)
        nanosleep(&(struct timespec){.tv_nsec = SWEEP_NANOSECONDS}, NULL);
    _exit(EXIT_SUCCESS);
}

static bool start_janitor(void)
{
    int ends[2];
    if (!open_private_pipe(ends))
        return false;
    root.janitor = fork();
    if (root.janitor == 0)
        become_janitor(ends[0]);
    close(ends[0]);
    root.lifeline = ends[1];
    /* From this side, so that it has left the group before anything can be there to remove. */
    if (root.janitor > 0)
        setpgid(root.janitor, root.janitor);
    else
        close(root.lifeline);
    return root.janitor > 0;
}

/* Gives 0, or an errno. */
static int open_root(const char *parent)
{
    static const char name[] = "/kiln-XXXXXX";
    if (!realpath(parent, root.path))
        return errno;
    size_t length = strlen(root.path);
    if (length + sizeof name > sizeof root.path)
        return ENAMETOOLONG;
    memcpy(root.path + length, name, sizeof name);
    if (!mkdtemp(root.path))
        return errno;
    if (start_janitor())
        return 0;
    int error = errno;
    rmdir(root.path);
    return error;
}

static void leave_root(void *unused)
{
    (void)unused;
    pthread_mutex_lock(&root_lock);
    if (--root.users == 0) {
        remove_tree(root.path);
        kill(root.janitor, SIGKILL);
        waitpid(root.janitor, NULL, 0);
        close(root.lifeline);
    }
    pthread_mutex_unlock(&root_lock);
}

static void enter_root(Context *ctx)
{
    const char *parent = getenv("TMPDIR");
    parent = parent && *parent ? parent : "/tmp";
    pthread_mutex_lock(&root_lock);
    int error = root.users ? 0 : open_root(parent);
    root.users += error == 0;
    pthread_mutex_unlock(&root_lock);
    if (error)
        fail_with_note(ctx, NOWHERE, "set TMPDIR to a directory that you can write to",
                       "cannot make a temporary directory in '%s': %s", parent, strerror(error));
    context_defer(ctx, leave_root, NULL);
}

static void remove_directory(void *path)
{
    remove_tree(path);
}

const char *temporary_directory(Context *ctx)
{
    enter_root(ctx);
    char *path = format_text(ctx, "%s/XXXXXX", root.path);
    if (!mkdtemp(path))
        fail(ctx, NOWHERE, "cannot make a directory in '%s': %s", root.path, strerror(errno));
    context_defer(ctx, remove_directory, path);
    return path;
}
