/* The runtime API. There is one device, its memory is the host's, and every stream does its work
 * at once. */
#ifndef KILN_SIM_RUNTIME_H
#define KILN_SIM_RUNTIME_H

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "block.h"
#include "memory.h"
#include "sections.h"

enum cudaError_t {
    cudaSuccess = 0,
    cudaErrorMemoryAllocation = 2,
    cudaErrorInvalidConfiguration = 9,
    cudaErrorLaunchFailure = 719,
};

enum cudaMemcpyKind {
    cudaMemcpyHostToDevice = 1,
    cudaMemcpyDeviceToHost,
    cudaMemcpyDeviceToDevice,
    cudaMemcpyDefault,
};

typedef struct CUstream_st *cudaStream_t;

struct cudaLaunchConfig_t {
    dim3 gridDim, blockDim;
    size_t dynamicSmemBytes;
    cudaStream_t stream;
};

struct cudaDeviceProp {
    char name[256];
    int major, minor, multiProcessorCount;
};

/* A macro cannot see the function that follows it, so each bound has a section for its kernels.
 * The bound must be a plain number, and is enforced if it is a power of two or whole warps. */
#define __launch_bounds__(...) KILN_SIM_BOUND(__VA_ARGS__, 0)
#define KILN_SIM_BOUND(threads, ...) KILN_SIM_CODE("kiln_bound_" #threads)

/* clang-format off */
#define KILN_SIM_EACH_BOUND(X)                                                                \
    X(1) X(2) X(4) X(8) X(16) X(32) X(64) X(96) X(128) X(160) X(192) X(224) X(256) X(288)     \
    X(320) X(352) X(384) X(416) X(448) X(480) X(512) X(544) X(576) X(608) X(640) X(672)       \
    X(704) X(736) X(768) X(800) X(832) X(864) X(896) X(928) X(960) X(992)
/* clang-format on */
#define KILN_SIM_ENDS(n)                                                                           \
    extern KILN_SIM_MAYBE_ABSENT char kiln_sim_first_##n[] KILN_SIM_START(TEXT, "kiln_bound_" #n); \
    extern KILN_SIM_MAYBE_ABSENT char kiln_sim_last_##n[] KILN_SIM_STOP(TEXT, "kiln_bound_" #n);
KILN_SIM_EACH_BOUND(KILN_SIM_ENDS)

namespace kiln_sim
{

constexpr unsigned MAX_BLOCK_DEPTH = 64;
constexpr unsigned MAX_GRID_WIDTH = 0x7fffffff;
constexpr unsigned MAX_GRID_HEIGHT = 65535;
constexpr size_t PARAMETER_LIMIT = 4096;
constexpr size_t ALLOCATION_ALIGNMENT = 256;

static pthread_mutex_t launch_lock = PTHREAD_MUTEX_INITIALIZER;

static inline bool is_within(dim3 size, dim3 limit)
{
    return size.x - 1 < limit.x && size.y - 1 < limit.y && size.z - 1 < limit.z;
}

static inline unsigned launch_bound(uintptr_t kernel)
{
#define KILN_SIM_ROW(n) {n, kiln_sim_first_##n, kiln_sim_last_##n},
    static const struct {
        unsigned threads;
        const char *start, *end;
    } sections[] = {KILN_SIM_EACH_BOUND(KILN_SIM_ROW)};
    for (const auto &section : sections)
        if (kernel >= reinterpret_cast<uintptr_t>(section.start) &&
            kernel < reinterpret_cast<uintptr_t>(section.end))
            return section.threads;
    return MAX_THREADS;
}

static inline void check_launch(const cudaLaunchConfig_t &config, unsigned bound,
                                size_t parameter_bytes)
{
    const dim3 grid = config.gridDim, size = config.blockDim;
    if (!is_within(grid, {MAX_GRID_WIDTH, MAX_GRID_HEIGHT, MAX_GRID_HEIGHT}))
        refuse_launch("a grid of %u x %u x %u blocks is empty, or past the limit of %u x %u x %u",
                      grid.x, grid.y, grid.z, MAX_GRID_WIDTH, MAX_GRID_HEIGHT, MAX_GRID_HEIGHT);
    else if (!is_within(size, {MAX_THREADS, MAX_THREADS, MAX_BLOCK_DEPTH}) ||
             size.x * size.y * size.z > MAX_THREADS)
        refuse_launch("a block of %u x %u x %u threads is empty, or past the limit of %d threads "
                      "and a depth of %u",
                      size.x, size.y, size.z, MAX_THREADS, MAX_BLOCK_DEPTH);
    else if (size.x * size.y * size.z > bound)
        refuse_launch("a block of %u threads is past the kernel's launch bound of %u",
                      size.x * size.y * size.z, bound);
    else if (config.dynamicSmemBytes > SHARED_LIMIT)
        refuse_launch("the launch asks for %zu bytes of shared memory, and the limit is %zu",
                      config.dynamicSmemBytes, SHARED_LIMIT);
    else if (parameter_bytes > PARAMETER_LIMIT)
        refuse_launch("the parameters take %zu bytes, and the limit is %zu", parameter_bytes,
                      PARAMETER_LIMIT);
}

static inline void number_threads()
{
    block.thread_count = static_cast<int>(blockDim.x * blockDim.y * blockDim.z);
    block.warp_count = (block.thread_count + warpSize - 1) / warpSize;
    for (unsigned t = 0; t < static_cast<unsigned>(block.thread_count); t++) {
        const unsigned row = t / blockDim.x;
        block.threads[t] = {};
        block.threads[t].index = {t % blockDim.x, row % blockDim.y, row / blockDim.y};
    }
}

static inline void run_grid()
{
    const char *order = getenv("KILN_SIM_ORDER");
    block.is_reversed = order && strcmp(order, "reverse") == 0;
    number_threads();
    const uint64_t count = static_cast<uint64_t>(gridDim.x) * gridDim.y * gridDim.z;
    block.is_running = true;
    for (uint64_t turn = 0; turn < count && !is_refused(); turn++) {
        const uint64_t number = block.is_reversed ? count - 1 - turn : turn;
        const unsigned row = static_cast<unsigned>(number / gridDim.x);
        blockIdx = {static_cast<unsigned>(number % gridDim.x), row % gridDim.y, row / gridDim.y};
        run_block();
    }
    block.is_running = false;
    if (is_refused())
        drop_fibers(); /* some of them are part way through the kernel */
}

__attribute__((noinline, unused)) static cudaError_t launch(const cudaLaunchConfig_t &config,
                                                            unsigned bound, void (*kernel)(void *),
                                                            void *arguments, size_t bytes)
{
    pthread_mutex_lock(&launch_lock);
    kiln_sim_message[0] = '\0';
    cudaError_t error = cudaErrorInvalidConfiguration;
    check_launch(config, bound, bytes);
    if (!is_refused()) {
        gridDim = config.gridDim;
        blockDim = config.blockDim;
        block.dynamic_bytes = config.dynamicSmemBytes;
        block.kernel = kernel;
        block.arguments = arguments;
        run_grid();
        error = is_refused() ? cudaErrorLaunchFailure : cudaSuccess;
    }
    pthread_mutex_unlock(&launch_lock);
    return error;
}

} // namespace kiln_sim

template <typename... Parameters, typename... Arguments>
static cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t *config,
                                      void (*kernel)(Parameters...), Arguments... arguments)
{
    auto call = [=] { kernel(arguments...); };
    auto invoke = [](void *closure) { (*static_cast<decltype(call) *>(closure))(); };
    const unsigned bound = kiln_sim::launch_bound(reinterpret_cast<uintptr_t>(kernel));
    return kiln_sim::launch(*config, bound, invoke, &call, (sizeof(Parameters) + ... + 0));
}

static inline const char *cudaGetErrorString(cudaError_t error)
{
    if (error == cudaSuccess)
        return "no error";
    return error == cudaErrorMemoryAllocation ? "out of memory" : kiln_sim_refusal();
}

static inline cudaError_t cudaGetDevice(int *device)
{
    *device = 0;
    return cudaSuccess;
}

/* No real device has this capability, so the simulator never takes a GPU's tuning as its own. */
static inline cudaError_t cudaGetDeviceProperties(cudaDeviceProp *properties, int)
{
    *properties = {"CUDA simulator", 0, 0, 1};
    return cudaSuccess;
}

template <typename T>
static inline cudaError_t cudaMallocAsync(T **place, size_t bytes, cudaStream_t)
{
    void *memory = nullptr;
    if (posix_memalign(&memory, kiln_sim::ALLOCATION_ALIGNMENT, bytes ? bytes : 1) != 0)
        return cudaErrorMemoryAllocation;
    *place = static_cast<T *>(memset(memory, kiln_sim::POISON, bytes));
    return cudaSuccess;
}

static inline cudaError_t cudaFreeAsync(void *memory, cudaStream_t)
{
    free(memory);
    return cudaSuccess;
}

template <typename T> static inline cudaError_t cudaMalloc(T **place, size_t bytes)
{
    return cudaMallocAsync(place, bytes, nullptr);
}

static inline cudaError_t cudaFree(void *memory)
{
    return cudaFreeAsync(memory, nullptr);
}

static inline cudaError_t cudaMemcpyAsync(void *target, const void *source, size_t bytes,
                                          cudaMemcpyKind, cudaStream_t = nullptr)
{
    memcpy(target, source, bytes);
    return cudaSuccess;
}

static inline cudaError_t cudaMemcpy(void *target, const void *source, size_t bytes,
                                     cudaMemcpyKind kind)
{
    return cudaMemcpyAsync(target, source, bytes, kind);
}

static inline cudaError_t cudaMemsetAsync(void *target, int value, size_t bytes,
                                          cudaStream_t = nullptr)
{
    memset(target, value, bytes);
    return cudaSuccess;
}

static inline cudaError_t cudaStreamCreate(cudaStream_t *stream)
{
    *stream = nullptr;
    return cudaSuccess;
}

static inline cudaError_t cudaStreamDestroy(cudaStream_t)
{
    return cudaSuccess;
}

static inline cudaError_t cudaStreamSynchronize(cudaStream_t)
{
    return cudaSuccess;
}

/* A launch has returned its own error already. */
static inline cudaError_t cudaGetLastError()
{
    return cudaSuccess;
}

#endif
