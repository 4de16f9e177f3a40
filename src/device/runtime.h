/* What each kind of device supplies to the rest of this directory. */
#ifndef KILN_DEVICE_RUNTIME_H
#define KILN_DEVICE_RUNTIME_H

#include "base/process.h"
#include "base/text.h"
#include "device/device.h"

/* The value of one argument of an entry point, or a handle on device memory. */
typedef union Slot {
    uint64_t bits;
    void *pointer;
} Slot;

typedef LIST(Slot) Slots;
typedef int (*Thunk)(void **arguments);

struct Loaded {
    const Binary *binary;
    void *library;
    Thunk *thunks;                /* one for each entry */
    Slots before, after;          /* the arguments that stand around the kernel's own */
    const char *(*explain)(void); /* why the latest call failed, where the library can say */
    const char *remarks;          /* what was said when it was loaded; NULL or empty if nothing */
};

/* One tensor's memory on a device: a copy of `bytes` at `host`, placed `lead` bytes in so that it
 * is aligned as the host's is. */
typedef struct Mirror {
    Slot memory;
    char *host;
    size_t lead, bytes;
} Mirror;

typedef enum Direction { TO_DEVICE, TO_HOST } Direction;

/* Each turn, `step` enqueues one call or launch. */
typedef struct Work {
    void (*step)(Context *ctx, void *data);
    void *data;
    int turns;
} Work;

typedef enum Limit { LIMIT_READ, LIMIT_COPY, LIMIT_FLOPS, LIMIT_COUNT } Limit;

/* A loop that presses against one limit, and the bytes or operations of one turn of it. Which way
 * is best may depend on the size, so a limit may have several. */
typedef struct Trial {
    Limit limit;
    Work work;
    double amount;
} Trial;

typedef LIST(Trial) Trials;

/* Each half of a trial's working set is a multiple of this many bytes. */
enum { TRIAL_GRANULE = 4096 };

typedef struct Runtime {
    Target target;
    bool has_driver; /* which a process that forks must not start */
    void (*list)(Context *ctx, Devices *devices, Names *problems);

    const char *entry_suffix;
    void (*load)(Context *ctx, Loaded *loaded);

    /* Both are NULL where the device uses the host's memory. Allocations go with the context. */
    Slot (*allocate)(Context *ctx, const Device *device, size_t bytes);
    void (*copy)(Context *ctx, const Device *device, const Mirror *mirror, Direction direction);
    void (*evict)(Context *ctx, const Mirror *mirror); /* a CPU's */

    /* Does the work, waits for it, and gives the seconds that it took. */
    double (*perform)(Context *ctx, const Device *device, Work work);
    void (*perform_captured)(Context *ctx, const Device *device, Work work); /* or NULL */

    Trials (*trials)(Context *ctx, const Device *device, size_t bytes, int threads); /* or NULL */
} Runtime;

extern const Runtime cpu_runtime, cuda_runtime, sim_runtime, opencl_runtime, remote_runtime;

const Runtime *runtime_of(DeviceKind kind);

/* Its kind's, or remote_runtime, which only loads and keeps memory. */
const Runtime *device_runtime(const Device *device);

/* Each frame is what a thunk takes: the addresses of `width` slots. */
typedef struct Frames {
    void ***items;
    int count, width;
} Frames;

/* remote.c. A call gives the seconds for all its turns, and the status of the last. */
Devices remote_devices(Context *ctx, const char *command, Target target, int threads);
double remote_call(Context *ctx, const char *routine, Frames frames, int threads, int turns,
                   int *status);
Slot remote_record_slot(Context *ctx);
void remote_read_record(Context *ctx, int64_t *record);

/* cpu.c: sets the rest, from its `isas` and the sizes of its three caches. */
void complete_cpu(Context *ctx, Device *cpu, int all_cores, const int64_t *caches);

/* opencl.c. A device, here or behind a runner, as something that answers clGetDeviceInfo(). An
 * answer is terminated, and is empty if there is none. */
typedef struct OpenclId {
    Text (*ask)(Context *ctx, const void *device, unsigned name);
    const void *device;
} OpenclId;

typedef LIST(OpenclId) OpenclIds;

OpenclIds opencl_usable(Context *ctx, OpenclIds ids); /* in the order of their ordinals */
Device *opencl_describe(Context *ctx, OpenclId id, int ordinal);

/* Completes a binary from what its `create` gave, or fails with the log. */
void opencl_adopt(Context *ctx, Loaded *loaded, int status, const char *log, Slot program,
                  Slot queue);

/* Runtimes with a driver call this before they first touch it. */
void note_driver_started(DeviceKind kind);

void work_enqueue(Context *ctx, Work work);

/* Runtime.perform for work that is done when its steps return. */
double perform_on_host(Context *ctx, const Device *device, Work work);

/* Builds a template as if it had been generated, and gives the library. */
void *library_of_template(Context *ctx, const Device *device, const char *name, Names flags);

void *library_open(Context *ctx, const Binary *binary);

/* Both fail if the library lacks the name. */
typedef void (*AnyFunction)(void);
void *library_data(Context *ctx, void *library, const char *name);
AnyFunction library_routine(Context *ctx, void *library, const char *name);

/* What a binary for a runner is built as. */
const char *binary_object(Context *ctx, const Binary *binary);

/* Runs $CC with these arguments, and its own files in `directory`. Fails if it does. */
void run_c_compiler(Context *ctx, const char *directory, Names arguments);

/* The first few errors in a compiler's output. */
const char *first_errors(Context *ctx, const char *output);

#endif
