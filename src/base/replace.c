/* Replaces a set of files, all or none, however the process ends.
 *
 * Each file is written in full as a hidden draft beside its target, and only then are the drafts
 * renamed. Signals that can be caught wait until that is done. SIGKILL cannot be, so a child
 * process does the renaming, and the next writer to a directory removes the drafts that nobody
 * holds a lock for:
 *
 *     .kiln-PID-N          the lock, one in each directory
 *     .kiln-PID-N-I        the draft of file I
 *     .kiln-PID-N-I-old    a link to what the draft replaces
 */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/path.h"
#include "base/text.h"

typedef struct Replacement {
    const File *file;
    const char *target, *draft;
    const char *backup; /* NULL if there was no file, or the file system has no links */
    ino_t inode;        /* of the draft */
    bool existed;
} Replacement;

typedef struct Lock {
    const char *directory; /* with its last slash */
    const char *path;
    int descriptor;
} Lock;

typedef struct Transaction {
    LIST(Replacement) replacements;
    LIST(Lock) locks;
    Names directories; /* that it made, outermost first */
} Transaction;

/* ---- Locks, and what killed writers left ---- */

/* The length of the lock's name with which `name` starts; 0 if it is not one of the three above. */
static size_t lock_name_length(const char *name)
{
    int lock = 0, draft = 0;
    (void)sscanf(name, ".kiln-%*[0-9]-%*[0-9]%n-%*[0-9]%n", &lock, &draft);
    const char *rest = name + (draft ? draft : lock);
    return !rest[0] || same_text(rest, "-old") ? (size_t)lock : 0;
}

static void remove_if_abandoned(int directory, const char *name)
{
    char lock_name[NAME_MAX + 1] = "";
    memcpy(lock_name, name, lock_name_length(name));
    if (!lock_name[0])
        return;
    int lock = openat(directory, lock_name, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
    if (lock < 0 ? errno == ENOENT : flock(lock, LOCK_SH | LOCK_NB) == 0)
        unlinkat(directory, name, 0);
    if (lock >= 0)
        close(lock);
}

static void sweep(const char *path)
{
    DIR *directory = opendir(path);
    if (!directory)
        return;
    for (const struct dirent *entry; (entry = readdir(directory));)
        remove_if_abandoned(dirfd(directory), entry->d_name);
    closedir(directory);
}

/* False if the name is taken, or if another writer's sweep came between creating and locking. */
static bool try_lock(Context *ctx, Lock *lock, const File *file)
{
    lock->path =
        format_text(ctx, "%s.kiln-%ld-%d", lock->directory, (long)getpid(), ctx->next_id++);
    lock->descriptor = open(lock->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (lock->descriptor < 0 && errno != EEXIST)
        fail_on_file(ctx, "write", file->path, errno);
    if (lock->descriptor < 0)
        return false;
    flock(lock->descriptor, LOCK_EX);
    if (file_exists(lock->path))
        return true;
    close(lock->descriptor);
    return false;
}

/* Beside the target, since a rename cannot cross file systems. */
static const char *lock_beside(Context *ctx, Transaction *transaction,
                               const Replacement *replacement)
{
    const char *target = replacement->target;
    Lock lock = {copy_text(ctx, target, (size_t)(path_base(target) - target))};
    EACH (held, transaction->locks)
        if (same_text(held->directory, lock.directory))
            return held->path;
    sweep(lock.directory);
    while (!try_lock(ctx, &lock, replacement->file))
        continue;
    PUSH(ctx, transaction->locks, lock);
    return lock.path;
}

/* ---- Drafts ---- */

static void make_parents(Context *ctx, Transaction *transaction, const char *path)
{
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        const char *directory = copy_text(ctx, path, (size_t)(slash - path));
        if (slash == path || file_exists(directory))
            continue;
        if (mkdir(directory, 0777) == 0)
            PUSH(ctx, transaction->directories, directory);
        else if (errno != EEXIST)
            fail_on_file(ctx, "make the directory", directory, errno);
    }
}

static void write_to(Context *ctx, const File *file, const char *path, int flags)
{
    int descriptor = open(path, O_WRONLY | O_CLOEXEC | flags, 0666);
    if (descriptor < 0)
        fail_on_file(ctx, "write", file->path, errno);
    int error = 0;
    for (size_t done = 0; !error && done < file->length;) {
        ssize_t count = write(descriptor, file->bytes + done, file->length - done);
        if (count >= 0)
            done += (size_t)count;
        else if (errno != EINTR)
            error = errno;
    }
    if (close(descriptor) != 0 && !error)
        error = errno;
    if (error)
        fail_on_file(ctx, "write", file->path, error);
}

static void write_draft(Context *ctx, Transaction *transaction, Replacement *replacement)
{
    const File *file = replacement->file;
    make_parents(ctx, transaction, file->path);
    /* So that writing through a symbolic link keeps the link. */
    replacement->target = path_resolve(ctx, file->path);
    replacement->draft = format_text(ctx, "%s-%td", lock_beside(ctx, transaction, replacement),
                                     replacement - transaction->replacements.items);
    write_to(ctx, file, replacement->draft, O_CREAT | O_EXCL);
    struct stat status;
    if (stat(replacement->draft, &status) == 0)
        replacement->inode = status.st_ino;
    replacement->existed = stat(replacement->target, &status) == 0;
    if (!replacement->existed)
        return;
    chmod(replacement->draft, status.st_mode & 0777);
    const char *backup = format_text(ctx, "%s-old", replacement->draft);
    if (link(replacement->target, backup) == 0)
        replacement->backup = backup;
}

/* ---- Renaming ---- */

static bool is_in_place(const Replacement *replacement)
{
    struct stat status;
    return replacement->draft && stat(replacement->target, &status) == 0 &&
           status.st_ino == replacement->inode;
}

/* Gives the first that fails, with errno set; or NULL. */
static const Replacement *rename_drafts(const Transaction *transaction)
{
    EACH (replacement, transaction->replacements)
        if (!is_in_place(replacement) && rename(replacement->draft, replacement->target) != 0)
            return replacement;
    return NULL;
}

static void remove_hidden_files(const Transaction *transaction)
{
    EACH (replacement, transaction->replacements) {
        if (replacement->draft)
            unlink(replacement->draft);
        if (replacement->backup)
            unlink(replacement->backup);
    }
    EACH (lock, transaction->locks) {
        unlink(lock->path);
        close(lock->descriptor);
    }
}

/* The child has a session of its own, so it finishes even if the whole job is killed. Gives whether
 * it did. */
static bool rename_in_child(const Transaction *transaction)
{
    pid_t child = fork();
    if (child == 0) {
        setsid();
        if (rename_drafts(transaction))
            _exit(1);
        remove_hidden_files(transaction);
        _exit(0);
    }
    int status;
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

static void replace_all(Context *ctx, void *data)
{
    Transaction *transaction = data;
    EACH (replacement, transaction->replacements)
        write_draft(ctx, transaction, replacement);
    if (transaction->replacements.count > 1 && rename_in_child(transaction))
        return;
    const Replacement *failed = rename_drafts(transaction);
    if (failed)
        fail_on_file(ctx, "write", failed->file->path, errno);
}

static void undo(const Replacement *replacement)
{
    if (!is_in_place(replacement))
        return;
    if (replacement->backup)
        (void)rename(replacement->backup, replacement->target);
    else if (!replacement->existed)
        unlink(replacement->target);
}

static bool carry_out(Context *ctx, Transaction *transaction)
{
    bool succeeded = context_try(ctx, replace_all, transaction);
    if (!succeeded)
        EACH (replacement, transaction->replacements)
            undo(replacement);
    remove_hidden_files(transaction);
    for (int i = transaction->directories.count - 1; i >= 0 && !succeeded; i--)
        rmdir(transaction->directories.items[i]);
    return succeeded;
}

/* ---- Signals ---- */

static volatile sig_atomic_t postponed_signal;

static void postpone(int number)
{
    postponed_signal = number;
}

/* Blocking the signals would not do: a driver's threads could still take them. */
static bool carry_out_uninterrupted(Context *ctx, Transaction *transaction)
{
    static const int signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};
    struct sigaction before[COUNT_OF(signals)];
    struct sigaction during = {.sa_handler = postpone, .sa_flags = SA_RESTART};
    postponed_signal = 0;
    for (int i = 0; i < COUNT_OF(signals); i++)
        sigaction(signals[i], &during, &before[i]);
    bool succeeded = carry_out(ctx, transaction);
    for (int i = 0; i < COUNT_OF(signals); i++)
        sigaction(signals[i], &before[i], NULL);
    if (postponed_signal)
        raise(postponed_signal);
    return succeeded;
}

void files_write(Context *ctx, Files files)
{
    Transaction transaction = {0};
    /* A device or a pipe is written directly, and while signals can still end a wait for it. */
    EACH (file, files) {
        if (path_identity(ctx, file->path))
            PUSH(ctx, transaction.replacements, (Replacement){file});
        else
            write_to(ctx, file, file->path, 0);
    }
    if (!carry_out_uninterrupted(ctx, &transaction))
        fail_again(ctx);
}

void file_write(Context *ctx, const char *path, const void *bytes, size_t length)
{
    File file = {path, bytes, length};
    files_write(ctx, (Files){&file, 1, 1});
}
