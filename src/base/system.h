/* What kiln needs beyond POSIX.1-2008. All else is compiled with only that standard's names, so
 * what differs between Linux and macOS is here. */
#ifndef KILN_BASE_SYSTEM_H
#define KILN_BASE_SYSTEM_H

#include <stdbool.h>
#include <stddef.h>
#include <time.h>

/* Linker flags for a shared library: those that let it use its loader's symbols, and those that
 * stand for the C library after -nodefaultlibs. */
#ifdef __APPLE__
#define LINK_TO_LOADER "-Wl,-undefined,dynamic_lookup"
#define LINK_TO_LIBC "-lSystem"
#else
#define LINK_TO_LOADER ""
#define LINK_TO_LIBC "-lm -lpthread -lc -lgcc"
#endif

/* A pipe that no other program inherits. */
bool open_private_pipe(int ends[2]);

/* Has this process killed when its parent ends. Only Linux can. */
void die_with_parent(void);

/* Zeroed pages for munmap(), or NULL with errno set. Reserved ones allow no access yet, and shared
 * ones stay shared with forked children. */
void *reserve_pages(size_t bytes);
void *share_pages(size_t bytes);

/* How often this thread has left its core. Where the system does not say, this process's threads.
 */
typedef struct Switches {
    long waits, preemptions;
} Switches;

Switches thread_switches(void);

/* The first place of `part` in `bytes`, or NULL. */
const char *find_bytes(const char *bytes, size_t length, const char *part, size_t part_length);
bool contains_in_any_case(const char *text, const char *part);

time_t utc_seconds(struct tm *parts);

/* In double precision, where libm has no wider. */
long double long_j0(long double x);
long double long_j1(long double x);

#endif
