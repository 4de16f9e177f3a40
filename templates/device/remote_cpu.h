/* The part of remote.c for C kernels: the device is this processor, and its memory is ours. */
#include <stdbool.h>

#include "../c/cpuid.h"
#include "../c/identify.h"
#include "../c/shared_int.h"
#include "../c/vector.h"
#include "../c/wasm.h"
#include "../c/x86_features.h"
#include "evict.h"

#ifdef _OPENMP
#include <omp.h>
#endif
#ifdef __linux__
#include <sched.h>
static cpu_set_t allowed_cores;
#endif

/* Keeps this thread on one of the allowed cores, counted round and round, and gives its number. */
static int pin(int place)
{
    int core = 0;
#ifdef __linux__
    if (!CPU_COUNT(&allowed_cores))
        return 0;
    for (place %= CPU_COUNT(&allowed_cores); !CPU_ISSET(core, &allowed_cores) || place--;)
        core++;
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(core, &one);
    sched_setaffinity(0, sizeof one, &one);
#endif
    (void)place;
    return core;
}

static int own_core;

/* Cores may differ, so the one that is identified is the one that is timed. */
static void start_device(void)
{
#ifdef __linux__
    sched_getaffinity(0, sizeof allowed_cores, &allowed_cores);
#endif
    own_core = pin(0);
}

/* OpenMP's threads spin, so two on one core would cost each call a time slice. */
static void use_threads(int threads)
{
#ifdef _OPENMP
    static int pinned;
    omp_set_num_threads(threads);
    if (threads != pinned) {
#pragma omp parallel
        pin(omp_get_thread_num());
    }
    pinned = threads;
#endif
    (void)threads;
}

static uint64_t device_allocate(size_t bytes)
{
    char *block = (char *)malloc(bytes + 64);
    return block ? (uintptr_t)(block + 64 - (uintptr_t)block % 64) : 0;
}

static void device_write(uint64_t memory, size_t offset, const char *data, size_t bytes)
{
    memcpy((char *)(uintptr_t)memory + offset, data, bytes);
}

static const char *device_read(uint64_t memory, size_t offset, size_t bytes)
{
    (void)bytes;
    return (const char *)(uintptr_t)memory + offset;
}

static void device_finish(void)
{
}

static void serve_evict(void)
{
    uint64_t memory = number();
    kiln_evict((const char *)(uintptr_t)memory, (size_t)number());
    answer("done");
}

static long long cache_fact(int index, const char *name)
{
    char path[96];
    long long fact = 0;
    snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu%d/cache/index%d/%s", own_core, index,
             name);
    FILE *file = fopen(path, "r");
    if (file && fscanf(file, "%lld", &fact) != 1)
        fact = 0;
    if (file)
        fclose(file);
    return fact;
}

/* Its key, its name, its sections, and its sizes. */
static void serve_identify(void)
{
    char key[64];
    unsigned brand[13] = {0};
    kiln_identify(key, sizeof key);
    answer("%s", key);
#if defined(__GNUC__) && defined(__x86_64__)
    for (unsigned *part = brand, leaf = 0x80000002; part < brand + 12; part += 4, leaf++)
        __get_cpuid(leaf, part, part + 1, part + 2, part + 3);
    const char *sections = kiln_has_avx512() ? "avx512,avx2," : kiln_has_avx2() ? "avx2," : "";
#elif defined(__aarch64__) && defined(__ARM_NEON)
    const char *sections = "neon,";
#elif defined(KILN_WASM)
    const char *sections = "wasm128,";
#else
    const char *sections = "";
#endif
    answer("%s", brand[0] ? (const char *)brand : key);
#ifdef KILN_VECTOR
    answer("%svector,portable", sections);
#else
    answer("%sportable", sections);
#endif
    long long caches[4] = {0}, cores = 1, memory = 0;
    for (int index = 7; index >= 0; index--)
        caches[cache_fact(index, "level") & 3] = 1024 * cache_fact(index, "size");
#if defined(_SC_NPROCESSORS_CONF) && defined(_SC_PHYS_PAGES)
    cores = sysconf(_SC_NPROCESSORS_CONF);
    memory = (long long)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
#endif
    answer("cores=%lld,l1=%lld,l2=%lld,l3=%lld,memory=%lld", cores, caches[1], caches[2], caches[3],
           memory > 0 ? memory : 0);
}

static const request device_requests[] = {
    {"evict", serve_evict}, {"identify", serve_identify}, {NULL, NULL}};
