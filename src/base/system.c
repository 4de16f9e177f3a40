/* The only file that sees the C library's extensions. */
#define _GNU_SOURCE
#include "base/system.h"

#include <fcntl.h>
#include <math.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/prctl.h>
#endif

bool open_private_pipe(int ends[2])
{
#ifdef __linux__
    return pipe2(ends, O_CLOEXEC) == 0;
#else
    return pipe(ends) == 0 && fcntl(ends[0], F_SETFD, FD_CLOEXEC) == 0 &&
           fcntl(ends[1], F_SETFD, FD_CLOEXEC) == 0;
#endif
}

void die_with_parent(void)
{
#ifdef __linux__
    prctl(PR_SET_PDEATHSIG, SIGKILL);
#endif
}

static void *anonymous_pages(size_t bytes, int protection, int flags)
{
    void *start = mmap(NULL, bytes, protection, MAP_ANON | flags, -1, 0);
    return start == MAP_FAILED ? NULL : start;
}

void *reserve_pages(size_t bytes)
{
    return anonymous_pages(bytes, PROT_NONE, MAP_PRIVATE | MAP_NORESERVE);
}

void *share_pages(size_t bytes)
{
    return anonymous_pages(bytes, PROT_READ | PROT_WRITE, MAP_SHARED);
}

Switches thread_switches(void)
{
    struct rusage usage = {0};
#ifdef RUSAGE_THREAD
    getrusage(RUSAGE_THREAD, &usage);
#else
    getrusage(RUSAGE_SELF, &usage);
#endif
    return (Switches){usage.ru_nvcsw, usage.ru_nivcsw};
}

const char *find_bytes(const char *bytes, size_t length, const char *part, size_t part_length)
{
    return memmem(bytes, length, part, part_length);
}

bool contains_in_any_case(const char *text, const char *part)
{
    return strcasestr(text, part) != NULL;
}

time_t utc_seconds(struct tm *parts)
{
    return timegm(parts);
}

#ifndef __GLIBC__
#define j0l(x) j0((double)(x))
#define j1l(x) j1((double)(x))
#endif

long double long_j0(long double x)
{
    return j0l(x);
}

long double long_j1(long double x)
{
    return j1l(x);
}
