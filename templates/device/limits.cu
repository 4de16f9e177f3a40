/* The kernels that measure a CUDA device. Each launcher gives a cudaError_t. */
#include <cuda_runtime.h>

enum { BLOCK = 256, UNROLL = 4, CHAINS = 8, STEPS = 4096 };

/* The memory holds zeros, so these stores never happen; but the compiler cannot know that. */
static __global__ void read_kernel(uint4 *memory, size_t count)
{
    size_t first = (size_t)blockIdx.x * BLOCK * UNROLL + threadIdx.x;
    unsigned bits = 0;
#pragma unroll
    for (int k = 0; k < UNROLL; k++) {
        if (first + k * BLOCK < count) {
            uint4 value = memory[first + k * BLOCK];
            bits |= value.x | value.y | value.z | value.w;
        }
    }
    if (bits)
        memory->x = bits;
}

static __global__ void copy_kernel(const uint4 *source, uint4 *target, size_t count)
{
    size_t i = (size_t)blockIdx.x * BLOCK + threadIdx.x;
    if (i < count)
        target[i] = source[i];
}

static __global__ void multiply_and_add_kernel(float *memory)
{
    float factor = memory[CHAINS];
    float sums[CHAINS];
    for (int k = 0; k < CHAINS; k++)
        sums[k] = memory[k];
#pragma unroll 32
    for (int step = 0; step < STEPS; step++)
        for (int k = 0; k < CHAINS; k++)
            sums[k] = fmaf(sums[k], factor, sums[k]);
    for (int k = 0; k < CHAINS; k++)
        if (sums[k] != 0)
            memory[k] = sums[k];
}

static unsigned blocks_for(size_t count, size_t each)
{
    return (unsigned)((count + each - 1) / each);
}

extern "C" int read_all(char *memory, size_t bytes, cudaStream_t stream)
{
    size_t count = bytes / sizeof(uint4);
    read_kernel<<<blocks_for(count, BLOCK * UNROLL), BLOCK, 0, stream>>>((uint4 *)memory, count);
    return cudaGetLastError();
}

extern "C" int copy_by_kernel(char *memory, size_t bytes, cudaStream_t stream)
{
    size_t count = bytes / 2 / sizeof(uint4);
    uint4 *source = (uint4 *)memory;
    copy_kernel<<<blocks_for(count, BLOCK), BLOCK, 0, stream>>>(source, source + count, count);
    return cudaGetLastError();
}

extern "C" int copy_by_runtime(char *memory, size_t bytes, cudaStream_t stream)
{
    return cudaMemcpyAsync(memory + bytes / 2, memory, bytes / 2, cudaMemcpyDeviceToDevice, stream);
}

extern "C" const double flops_of_a_block = 2.0 * BLOCK * CHAINS * STEPS;

extern "C" int multiply_and_add(char *memory, size_t blocks, cudaStream_t stream)
{
    multiply_and_add_kernel<<<(unsigned)blocks, BLOCK, 0, stream>>>((float *)memory);
    return cudaGetLastError();
}
