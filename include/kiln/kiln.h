/* libkiln: what `kiln gen` does, in memory. Build with `pkg-config --cflags --libs kiln`.
 *
 * Any number of threads may call these functions at once. None of them prints, exits, writes a file
 * or starts a process. */
#ifndef LIBKILN_H
#define LIBKILN_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

/* The generated files, or the reason why there are none. It never changes, and the texts that it
 * gives last until it is freed. NULL is the result of running out of memory. */
typedef struct kiln_result kiln_result;

/* Such as "1.2.3". */
const char *kiln_version(void);

/* `arguments` are the words after `kiln gen`, up to a NULL; NULL itself means none. They may hold
 * WHATs and the options
 *
 *     -e -t --isa --arch -D --dtype --shape --jvp --vjp --batch --check --pack --config --name
 *     --bind
 *
 * but not the target ptx, which needs nvcc. No tuning records are read.
 *
 * `source`, unless NULL, is the text of the .kiln file that the arguments name, which then need not
 * exist. If they name no file, it is the value of -e.
 *
 * An `import` in it reads a file, relative to the named file or else to the working directory. An
 * error may quote that file, so keep a stranger's source from reaching files that are private. */
kiln_result *kiln_generate(const char *source, const char *const *arguments);

/* NULL after success; otherwise what the command would print. `line` and `column` may be NULL. They
 * count from 1, and are 0 where no place in the source is to blame. The message names the file that
 * they are in, which may be an imported one. */
const char *kiln_error(const kiln_result *result, int *line, int *column);

/* The name, with no directory, and the text of the files in turn; NULL past the last. */
const char *kiln_file_name(const kiln_result *result, size_t index);
const char *kiln_file_text(const kiln_result *result, size_t index);

void kiln_result_free(kiln_result *result);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
