/* Finding devices, and building, loading, calling and timing generated code on them.
 *
 * OpenCL and CUDA do not survive a fork, so a process that runs functions in children (see
 * base/process.h) must leave the drivers to those children. The first two parts below never start
 * a driver in the calling process. The others do, for all but the CPU and the simulator. */
#ifndef KILN_DEVICE_DEVICE_H
#define KILN_DEVICE_DEVICE_H

#include "emit/generate.h"
#include "tensor/arguments.h"

/* ---- Finding ---- */

typedef enum DeviceKind {
    DEVICE_CPU,
    DEVICE_CUDA,
    DEVICE_SIM,
    DEVICE_OPENCL,
    DEVICE_KINDS
} DeviceKind;

typedef struct Runner Runner;

typedef struct Device {
    DeviceKind kind;
    const char *id; /* "cpu", "cuda:0", "sim", "opencl:1" */
    int ordinal;    /* the number in the id */
    const char *name;
    DeviceKey key;
    const char *driver; /* its name and version; "" where there is none */
    Machine machine;    /* of a CPU, with its best instruction set */
    unsigned isas;      /* CPU: bit `Isa` for each section that it can run */
    int cores;          /* physical cores that this process may use, or compute units */
    int64_t memory_bytes;
    int64_t cache_bytes; /* of the last level; 0 if unknown */
    bool has_f64;
    bool flushes; /* it may flush f32 subnormals, or round `/` and sqrt loosely */

    /* What tells apart devices of one name, and never varies between runs: "units=108,l2=..." */
    const char *properties;

    const Runner *runner; /* through which it is reached; NULL if it is here */
    bool lends;           /* calls take a workspace, and on a CPU a team, as --team allows */
} Device;

typedef LIST(const Device *) Devices;

/* The CPU, CUDA devices, the simulator, then OpenCL devices with GPUs first. `problems`, unless
 * NULL, gains a line for each driver that is installed but could not be used. */
Devices device_list(Context *ctx, Names *problems);

/* The device for `target` (TARGET_COUNT for any) that has `wanted` as its id or in its name, in any
 * case. NULL takes the first, but never the simulator. Fails, listing the choices, if there is no
 * such device or several differing ones. */
const Device *device_pick(Context *ctx, Target target, const char *wanted);

/* The same among the CPU, or the OpenCL devices, that `command` reaches when it is given a program
 * that $CC has built. Calls on it may then have up to `threads` threads. */
const Device *device_pick_through(Context *ctx, const char *command, Target target,
                                  const char *wanted, int threads);

/* The CPU as one with only this section, less some features. Fails if it cannot run it. */
const Device *device_with_isa(Context *ctx, const Device *device, Isa isa, unsigned lacks);

/* The version line of what compiles the device's kernels: $CC, $NVCC, $CXX for the simulator, or
 * the OpenCL driver. Fails, saying what to install, if it is missing. */
const char *device_compiler(Context *ctx, const Device *device);

/* ---- Building ---- */

/* A set of generated files and the shared object made of them, in a temporary directory that lasts
 * as long as the context. */
typedef struct Binary {
    const Device *device;
    FileSet set;
    const char *directory;
    Names flags;       /* further arguments for the compiler, which the caller may add */
    double seconds;    /* allowed to its build; 0 is no limit */
    const char *error; /* once built: NULL, or why it failed, with the compiler's first errors */
} Binary;

typedef LIST(const Binary *) Binaries;

/* Generates the set's entries for this device alone, and writes the files. It sets `targets`,
 * `thunks` and, if they are unset, `name`, `command`, `arch` and `isas`. It leaves `machine`: point
 * that at the device's for variants that only it can run. */
Binary *binary_new(Context *ctx, const Device *device, FileSet set);

/* Compiles `at_once` at a time. Sets each one's `error`, and
 * fails only if the compiler or its headers are missing. For OpenCL this builds the host file; the
 * driver compiles the kernels when they are loaded and first called. */
void binaries_build(Context *ctx, Binary **binaries, int count, int at_once);

/* For FileSet.compile_ptx. */
const char *compile_ptx(Context *ctx, const char *source, int arch);

/* What nvcc makes of a CUDA kernel. */
typedef struct Resources {
    int registers;
    int spilled_bytes;
} Resources;

/* One for each of the named kernels in `source`; or NULL if there is no nvcc. */
Resources *cuda_resources(Context *ctx, const char *source, int arch, Names kernels);

/* How many blocks one multiprocessor holds at once, and their share of the warps that it can hold.
 * Both are 0 for an architecture that kiln does not know. */
typedef struct Occupancy {
    int blocks;
    double share;
} Occupancy;

Occupancy cuda_occupancy(int arch, int threads, int registers, int64_t shared_bytes);

/* ---- Running ---- */

typedef struct Patience {
    double seconds;         /* for each answer; 0 is no limit */
    volatile bool *is_lost; /* unless NULL, it is set before failing because the runner has */
} Patience;

/* Comes before all the rest, with every binary that is to be loaded. It starts the device's runner,
 * if it has one, for as long as the context lasts. The binaries' names must all differ, and so must
 * their entries'. */
void device_open(Context *ctx, const Device *device, Binaries binaries, Patience patience);

/* A built binary, ready to call until the context ends. Fails with its `error`, or with the OpenCL
 * build log. */
typedef struct Loaded Loaded;
Loaded *binary_load(Context *ctx, const Binary *binary);

/* Completed arguments with their tensors, guard bytes and all, in the device's memory. The CPU and
 * the simulator use them where they are. Any entry of the same signature can be called on them.
 * The first call packs the inputs that are to be packed, before any clock starts. */
typedef struct Resident Resident;
Resident *resident_new(Context *ctx, const Device *device, Arguments *arguments); /* and uploads */

/* Copy the tensors that a kernel may write: to the device, say after arguments_restore(), or back.
 */
void resident_upload(Context *ctx, Resident *resident);
void resident_download(Context *ctx, Resident *resident);

/* On a CPU: takes the tensors that a kernel reads out of the caches. */
void resident_evict(Context *ctx, const Resident *resident);

typedef struct Call {
    const Loaded *loaded;
    int entry;        /* its place in the set */
    int threads;      /* CPU; 0 counts as 1 */
    bool is_captured; /* CUDA: through a captured graph */
} Call;

/* Calls the entry point and waits. Fails, saying why, unless it gives KILN_OK. */
void call_run(Context *ctx, Call call, Resident *resident);

/* Seconds for each of `repeats` whole calls made back to back, which take the `count` residents in
 * turn. CUDA is timed by events on its stream; the others by the host's clock, up to the end of the
 * last call, so that no OpenCL driver's clock is trusted. It does not warm up. */
double call_time(Context *ctx, Call call, Resident *const *residents, int count, int repeats);

/* Keeps this thread on one of the allowed cores, and further threads of CPU calls on the cores
 * after it. Children inherit that, so pin in the process that times. */
void device_pin(Context *ctx, int core);

/* Builds one entry, runs it on completed arguments, and leaves the outputs there. */
void device_run(Context *ctx, const Device *device, EntryPoint entry, Arguments *arguments,
                int threads);

/* ---- Measuring ---- */

/* Each is the best of several runs of a plain hand-written loop; all are 0 for the simulator. */
typedef struct Limits {
    double read_bytes; /* a second, over a working set of the size asked for */
    double copy_bytes; /* likewise, counting what is read and what is written */
    double flops;      /* f32, a fused multiply-add counting as two */
} Limits;

Limits device_limits(Context *ctx, const Device *device, size_t bytes, int threads);

#endif
