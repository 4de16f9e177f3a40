/* Small CUDA kernels, right and wrong, for tests/test_simulator.c. Each argument names one to run.
 * The program prints its first outputs and their sum, or why the launch was refused. */
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_pipeline_primitives.h>
#include <cuda_runtime.h>
#include <stdio.h>
#include <string.h>

enum { COUNT = 1024, ALL_LANES = 0xffffffff };

static __global__ void coordinates(float *y)
{
    const unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    const unsigned thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    const unsigned i = block * blockDim.x * blockDim.y * blockDim.z + thread;
    y[i] += i;
}

static __global__ void block_sum(float *y)
{
    __shared__ float partial[32];
    float sum = threadIdx.x + blockIdx.x;
    for (int step = 16; step > 0; step /= 2)
        sum += __shfl_xor_sync(ALL_LANES, sum, step);
    if (threadIdx.x % 32 == 0)
        partial[threadIdx.x / 32] = sum;
    __syncthreads();
    if (threadIdx.x == 0)
        for (unsigned warp = 0; warp < blockDim.x / 32; warp++)
            y[blockIdx.x] += partial[warp];
}

/* The upper half of the warp leaves first, which is allowed. */
static __global__ void half_warp(float *y)
{
    if (threadIdx.x >= 16)
        return;
    const double next = __shfl_down_sync(ALL_LANES, (double)threadIdx.x, 1, 4);
    const unsigned odd = __ballot_sync(ALL_LANES, threadIdx.x % 2);
    if (threadIdx.x < 4)
        y[threadIdx.x] = next + (odd == 0xaaaa ? 10 : 0);
}

static __global__ void race(float *y)
{
    __shared__ float value;
    if (threadIdx.x == 0)
        value = 7;
    if (threadIdx.x == 32)
        y[0] = value;
}

/* Two batches of one copy each, of which only the first is waited for. */
static __global__ void late_copy(float *y)
{
    __shared__ __align__(16) float values[8];
    y[4] = y[8] = values[4] = 7;
    for (int batch = 0; batch < 2; batch++) {
        __pipeline_memcpy_async(values + 4 * batch, y + 4 + 4 * batch, 16);
        __pipeline_commit();
    }
    __pipeline_wait_prior(1);
    y[0] = values[0];
    y[1] = values[4] == 7;
    __pipeline_wait_prior(0);
    y[2] = values[4];
}

static __global__ void misaligned_copy(float *y)
{
    __shared__ __align__(16) float values[4];
    __pipeline_memcpy_async(values, y + 2, 16);
}

static __global__ void stale_shared(float *y)
{
    __shared__ volatile float value;
    if (blockIdx.x == 0)
        value = 7;
    y[blockIdx.x] = value;
}

static __global__ void narrow(float *y)
{
    y[0] = __half_as_ushort(__float2half_rn(1 + 0x3p-11f));
    y[1] = __half_as_ushort(__float2half_rn(65520));
    y[2] = __bfloat16_as_ushort(__float2bfloat16_rn(1 + 0x1p-8f));
    for (unsigned bits = 0; bits <= 0x7c00; bits++)
        y[3] += __half_as_ushort(__float2half_rn(__half2float(__ushort_as_half(bits)))) != bits;
    for (unsigned bits = 0; bits <= 0x7f80; bits++) {
        const float x = __uint_as_float(bits << 16);
        y[3] += __bfloat162float(__ushort_as_bfloat16(bits)) != x;
        y[3] += __bfloat16_as_ushort(__float2bfloat16_rn(x)) != bits;
    }
    y[3] += __half2float(__ushort_as_half(1)) != 0x1p-24f;
}

static __global__ void misaligned_load(float *y)
{
    float4 wide;
    wide = *(const float4 *)(y + 4 + threadIdx.x);
    y[0] = wide.x + wide.w;
}

static __global__ void misaligned_store(float *y)
{
    *(uint2 *)(y + 3 * threadIdx.x) = make_uint2(1, 2);
}

static __global__ void skipped_barrier(float *)
{
    if (threadIdx.x < 40)
        __syncthreads();
}

static __global__ void two_barriers(float *y)
{
    if (threadIdx.x < 32) {
        __syncthreads();
    } else {
        y[0] = 1;
        __syncthreads();
    }
}

static __global__ void skipped_shuffle(float *y)
{
    if (threadIdx.x < 8)
        y[0] = __shfl_xor_sync(ALL_LANES, 1.0f, 1);
    __syncthreads();
}

static __global__ void absent_lane(float *y)
{
    y[0] = __shfl_xor_sync(ALL_LANES, 1.0f, 16);
}

static __global__ void outside_mask(float *y)
{
    y[0] = __shfl_xor_sync(0xffff, 1.0f, 1);
}

static __global__ void full_shared(float *y)
{
    __shared__ __align__(64) float first[8192];
    __shared__ __align__(64) float second[4096];
    first[threadIdx.x] = second[threadIdx.x] = 1;
    y[0] = first[0] + second[0];
}

static __global__ void excess_shared(float *y)
{
    __shared__ float first[8192];
    __shared__ float second[4097];
    y[0] = first[0] + second[0];
}

static __global__ void shared_overrun(float *y)
{
    __shared__ float row[32];
    float *volatile place = row;
    y[0] = place[threadIdx.x];
}

static __global__ void __launch_bounds__(96, 1) bounded(float *y)
{
    y[threadIdx.x] = 1;
}

/* These call the functions that generated files wrap inline PTX in. */
#ifdef KILN_SIMULATOR
/* Gives 1 + 16 * `term`, less 1, in units of 2^-23. */
static __device__ float add_sixteen(float term)
{
    const uint32_t a = 0x10001U * __bfloat16_as_ushort(__float2bfloat16_rn(term));
    const uint32_t left[] = {a, a, a, a}, right[] = {0x3f803f80, 0x3f803f80};
    float c[] = {1, 1, 1, 1};
    kiln_mma_k16_bf16(c, left, right);
    return (c[0] - 1) * 0x1p23f;
}

static __global__ void truncation(float *y)
{
    const float results[] = {add_sixteen(0x1p-24f), add_sixteen(0x1p-25f), add_sixteen(0x1p-26f),
                             add_sixteen(0x7p-26f)};
    if (threadIdx.x == 0)
        memcpy(y, results, sizeof results);
}

enum Fence { NO_FENCE, BY_READERS, BY_COPIER, TOO_SOON };

/* The second warp reads a stage, and the first thread refills it. */
static __device__ void refill(float *y, Fence fence)
{
    __shared__ __align__(16) uint16_t stage[32][8];
    __shared__ uint64_t arrivals;
    if (threadIdx.x == 0)
        kiln_mbarrier_init(&arrivals, 1);
    __syncthreads();
    uint32_t fragment[4];
    if (threadIdx.x >= 32)
        kiln_ldmatrix(fragment, stage[threadIdx.x - 32]);
    if (threadIdx.x >= 32 ? fence == BY_READERS : fence == TOO_SOON)
        kiln_fence_proxy();
    __syncthreads();
    if (threadIdx.x == 0) {
        if (fence == BY_COPIER)
            kiln_fence_proxy();
        kiln_bulk_copy(stage[5], y + 4, 16, &arrivals);
        y[0] = 7;
    }
}

template <Fence FENCE> static __global__ void refill(float *y)
{
    refill(y, FENCE);
}
#endif

static const struct {
    const char *name;
    void (*kernel)(float *);
    dim3 grid, block;
    size_t dynamic_bytes = 0;
} cases[] = {
    {"coordinates", coordinates, {2, 3, 2}, {5, 3, 4}},
    {"block_sum", block_sum, 3, 1024},
    {"half_warp", half_warp, 1, 32},
    {"race", race, 1, 64},
    {"stale_shared", stale_shared, 2, 1},
    {"late_copy", late_copy, 1, 1},
    {"misaligned_copy", misaligned_copy, 1, 1},
    {"narrow", narrow, 1, 1},
    {"full_shared", full_shared, 2, 1},
    {"misaligned_load", misaligned_load, 1, 2},
    {"misaligned_store", misaligned_store, 1, 2},
    {"skipped_barrier", skipped_barrier, 1, 64},
    {"two_barriers", two_barriers, 1, 64},
    {"skipped_shuffle", skipped_shuffle, 1, 32},
    {"absent_lane", absent_lane, 1, 16},
    {"outside_mask", outside_mask, 1, 32},
    {"excess_shared", excess_shared, 1, 1},
    {"shared_overrun", shared_overrun, 1, 33},
    {"empty_grid", race, 0, 1},
    {"tall_grid", race, {1, 65536}, 1},
    {"wide_grid", race, 0x80000000, 1},
    {"large_block", race, 1, {33, 32}},
    {"deep_block", race, 1, {1, 1, 65}},
    {"at_bound", bounded, 1, {48, 2}, 48 << 10},
    {"past_bound", bounded, 1, 97},
    {"excess_dynamic", bounded, 1, 1, (48 << 10) + 1},
    {"excess_together", full_shared, 1, 1, 4},
#ifdef KILN_SIMULATOR
    {"truncation", truncation, 1, 32},
    {"no_fence", refill<NO_FENCE>, 1, 64},
    {"fence_too_soon", refill<TOO_SOON>, 1, 64},
    {"readers_fence", refill<BY_READERS>, 1, 64},
    {"copier_fences", refill<BY_COPIER>, 1, 64},
#endif
};

static void run(const char *name, const cudaLaunchConfig_t &config, void (*kernel)(float *))
{
    alignas(16) float y[COUNT] = {};
    const cudaError_t error = cudaLaunchKernelEx(&config, kernel, y);
    double sum = 0;
    for (float value : y)
        sum += value;
    if (error != cudaSuccess)
        printf("%s: %s\n", name, cudaGetErrorString(error));
    else if (sum != sum)
        printf("%s: NaN\n", name);
    else
        printf("%s: %g %g %g %g, sum %.0f\n", name, y[0], y[1], y[2], y[3], sum);
}

int main(int count, char **names)
{
    for (int i = 1; i < count; i++) {
        for (const auto &known : cases) {
            cudaLaunchConfig_t config = {};
            config.gridDim = known.grid;
            config.blockDim = known.block;
            config.dynamicSmemBytes = known.dynamic_bytes;
            if (strcmp(names[i], known.name) == 0)
                run(known.name, config, known.kernel);
        }
    }
}
