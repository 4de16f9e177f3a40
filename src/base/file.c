/* Reading files. replace.c writes them. */
#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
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

void fail_on_file(Context *ctx, const char *verb, const char *path, int error)
{
    fail(ctx, NOWHERE, "cannot %s %s: %s", verb, path, strerror(error));
}

static int open_to_read(Context *ctx, const char *path)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        fail_on_file(ctx, "read", path, errno);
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
        fail_on_file(ctx, "read", path, error);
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
