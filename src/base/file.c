/* Reading files, and writing them so that a failure leaves nothing partial. */
#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"

bool file_exists(const char *path)
{
    return access(path, F_OK) == 0;
}

bool file_has_extension(const char *path, const char *extension)
{
    size_t length = strlen(path), tail = strlen(extension);
    return length >= tail && strcasecmp(path + length - tail, extension) == 0;
}

static _Noreturn void fail_to(Context *ctx, const char *verb, const char *path, int error)
{
    fail(ctx, NOWHERE, "cannot %s %s: %s", verb, path, strerror(error));
}

static int open_to_read(Context *ctx, const char *path)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        fail_to(ctx, "read", path, errno);
    return descriptor;
}

static File read_and_close(Context *ctx, const char *path, int descriptor, size_t limit)
{
    Text text = {ctx};
    char block[1 << 14];
    int error = 0;
    while (!error && text.length <= limit) {
        size_t room = limit - text.length;
        ssize_t count = read(descriptor, block, room < sizeof block ? room + 1 : sizeof block);
        if (count == 0)
            break;
        if (count > 0)
            text_add_bytes(&text, block, (size_t)count);
        else if (errno != EINTR)
            error = errno;
    }
    close(descriptor);
    if (error)
        fail_to(ctx, "read", path, error);
    return (File){path, text_string(&text), text.length};
}

File file_read(Context *ctx, const char *path, size_t limit)
{
    return read_and_close(ctx, path, open_to_read(ctx, path), limit);
}

static void unmap(void *resource)
{
    File *file = resource;
    munmap((void *)file->bytes, file->length);
}

File file_map(Context *ctx, const char *path)
{
    File *file = NEW(ctx, File);
    int descriptor = open_to_read(ctx, path);
    struct stat status;
    void *bytes = MAP_FAILED;
    if (fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode) && status.st_size > 0)
        bytes = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (bytes == MAP_FAILED)
        return read_and_close(ctx, path, descriptor, SIZE_MAX);
    close(descriptor);
    *file = (File){path, bytes, (size_t)status.st_size};
    context_defer(ctx, unmap, file);
    return *file;
}

/* One file on its way: written in full as `draft`, and only then renamed to `target`. */
typedef struct Replacement {
    const char *target;
    const char *draft;  /* NULL for a device or a pipe, which is written directly */
    const char *backup; /* a link to what was there before, if the file system allows one */
    bool existed, is_done;
} Replacement;

typedef struct Transaction {
    Files files;
    Replacement *replacements;
    Names directories; /* that it made, outermost first */
} Transaction;

static void make_parents(Context *ctx, Transaction *transaction, const char *path)
{
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        const char *directory = copy_text(ctx, path, (size_t)(slash - path));
        if (slash == path || file_exists(directory))
            continue;
        if (mkdir(directory, 0777) == 0)
            PUSH(ctx, transaction->directories, directory);
        else if (errno != EEXIST)
            fail_to(ctx, "make the directory", directory, errno);
    }
}

static void write_and_close(Context *ctx, const File *file, int descriptor)
{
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
        fail_to(ctx, "write", file->path, error);
}

/* So that writing through a symbolic link keeps the link. */
static const char *resolve_links(Context *ctx, const char *path)
{
    char *resolved = NEW_ARRAY(ctx, char, PATH_MAX);
    return realpath(path, resolved) ? resolved : path;
}

/* Beside the target, since a rename cannot cross file systems. */
static int open_draft(Context *ctx, Replacement *replacement)
{
    const char *slash = strrchr(replacement->target, '/');
    int prefix = slash ? (int)(slash + 1 - replacement->target) : 0;
    for (;;) {
        const char *draft = format_text(ctx, "%.*s.kiln-%ld-%d", prefix, replacement->target,
                                        (long)getpid(), ctx->next_id++);
        int descriptor = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (descriptor >= 0)
            replacement->draft = draft;
        if (descriptor >= 0 || errno != EEXIST)
            return descriptor;
    }
}

static void prepare(Context *ctx, const File *file, Replacement *replacement)
{
    struct stat status;
    replacement->existed = stat(file->path, &status) == 0;
    replacement->target = resolve_links(ctx, file->path);
    bool is_special = replacement->existed && !S_ISREG(status.st_mode);
    int descriptor =
        is_special ? open(file->path, O_WRONLY | O_CLOEXEC) : open_draft(ctx, replacement);
    if (descriptor < 0)
        fail_to(ctx, "write", file->path, errno);
    write_and_close(ctx, file, descriptor);
    if (is_special || !replacement->existed)
        return;
    chmod(replacement->draft, status.st_mode & 0777);
    const char *backup = format_text(ctx, "%s-old", replacement->draft);
    if (link(replacement->target, backup) == 0)
        replacement->backup = backup;
}

static void replace_all(Context *ctx, void *data)
{
    Transaction *transaction = data;
    const File *files = transaction->files.items;
    for (int i = 0; i < transaction->files.count; i++) {
        make_parents(ctx, transaction, files[i].path);
        prepare(ctx, &files[i], &transaction->replacements[i]);
    }
    for (int i = 0; i < transaction->files.count; i++) {
        Replacement *replacement = &transaction->replacements[i];
        if (replacement->draft && rename(replacement->draft, replacement->target) != 0)
            fail_to(ctx, "write", files[i].path, errno);
        replacement->is_done = true;
    }
}

static void undo(const Replacement *replacement)
{
    if (!replacement->draft)
        return;
    if (!replacement->is_done)
        unlink(replacement->draft);
    else if (replacement->backup)
        (void)rename(replacement->backup, replacement->target);
    else if (!replacement->existed)
        unlink(replacement->target);
}

void files_write(Context *ctx, Files files)
{
    Transaction transaction = {files, NEW_ARRAY(ctx, Replacement, files.count)};
    bool succeeded = context_try(ctx, replace_all, &transaction);
    for (int i = files.count - 1; i >= 0; i--) {
        if (!succeeded)
            undo(&transaction.replacements[i]);
        if (transaction.replacements[i].backup)
            unlink(transaction.replacements[i].backup);
    }
    if (succeeded)
        return;
    for (int i = transaction.directories.count - 1; i >= 0; i--)
        rmdir(transaction.directories.items[i]);
    fail_again(ctx);
}

void file_write(Context *ctx, const char *path, const void *bytes, size_t length)
{
    File file = {path, bytes, length};
    files_write(ctx, (Files){&file, 1, 1});
}
