/* Which file a path means, however it is spelled. */
#include "base/path.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"

/* As many as Linux follows. */
enum { MOST_LINKS = 40 };

const char *path_base(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *path_parent(Context *ctx, const char *path)
{
    size_t length = (size_t)(path_base(path) - path);
    return length > 1 ? copy_text(ctx, path, length - 1) : length ? "/" : ".";
}

static const char *joined(Context *ctx, const char *directory, const char *name)
{
    return format_text(ctx, "%s/%s", same_text(directory, "/") ? "" : directory, name);
}

const char *path_real(Context *ctx, const char *path)
{
    char real[PATH_MAX];
    return realpath(path, real) ? copy_string(ctx, real) : NULL;
}

static const char *link_target(Context *ctx, const char *path)
{
    char target[PATH_MAX];
    ssize_t length = readlink(path, target, sizeof target);
    return length > 0 ? copy_text(ctx, target, (size_t)length) : NULL;
}

static const char *resolve(Context *ctx, const char *path, int *links)
{
    const char *real = path_real(ctx, path), *name = path_base(path);
    if (real || same_text(path, ".") || strlen(path) >= PATH_MAX)
        return real ? real : path;
    const char *directory = resolve(ctx, path_parent(ctx, path), links);
    if (!name[0] || same_text(name, "."))
        return directory;
    if (same_text(name, ".."))
        return path_parent(ctx, directory);
    const char *whole = joined(ctx, directory, name), *target = link_target(ctx, whole);
    if (!target || ++*links > MOST_LINKS)
        return whole;
    return resolve(ctx, target[0] == '/' ? target : joined(ctx, directory, target), links);
}

const char *path_resolve(Context *ctx, const char *path)
{
    int links = 0;
    return resolve(ctx, path, &links);
}

const char *path_identity(Context *ctx, const char *path)
{
    const char *resolved = path_resolve(ctx, path);
    struct stat status;
    if (stat(path, &status) != 0 && stat(resolved, &status) != 0)
        return resolved;
    if (!S_ISREG(status.st_mode))
        return NULL;
    return format_text(ctx, "%jx:%jx", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
}

/* The rest of `path` if it is `directory` or lies below it; else NULL. */
static const char *below(const char *path, const char *directory)
{
    size_t length = strlen(directory);
    if (strncmp(path, directory, length) != 0 || (path[length] && path[length] != '/'))
        return NULL;
    return path + length + strspn(path + length, "/");
}

/* Only the directory is resolved, since a link's own name is the one that its user knows. */
static const char *from_directory(Context *ctx, const char *path, const char *directory)
{
    if (below(path, directory))
        return below(path, directory);
    const char *real = joined(ctx, path_resolve(ctx, path_parent(ctx, path)), path_base(path));
    Text steps = {ctx};
    for (; !same_text(directory, "/"); directory = path_parent(ctx, directory)) {
        if (below(real, directory))
            return format_text(ctx, "%s%s", text_string(&steps), below(real, directory));
        text_add(&steps, "../");
    }
    return path;
}

const char *path_relative(Context *ctx, const char *path)
{
    const char *directory = path[0] == '/' ? path_real(ctx, ".") : NULL;
    if (directory)
        path = from_directory(ctx, path, directory);
    while (starts_with(path, "./"))
        path += 1 + strspn(path + 1, "/");
    size_t length = strlen(path);
    while (length > 1 && path[length - 1] == '/')
        length--;
    return length ? copy_text(ctx, path, length) : ".";
}
