/* Prints what the CUDA Toolkit's calculator says of many kernels on a T4, an A100, an RTX 3090, an
 * RTX 4090, an H100 and an RTX 5090. */
#include <cstdio>
#include <cuda_occupancy.h>
#include <initializer_list>

struct Gpu {
    int arch, threads, shared_kib;
};

static int blocks(Gpu gpu, int threads, int registers, int shared)
{
    cudaOccDeviceProp device;
    device.computeMajor = gpu.arch / 10;
    device.computeMinor = gpu.arch % 10;
    device.maxThreadsPerBlock = 1024;
    device.maxThreadsPerMultiprocessor = gpu.threads;
    device.regsPerBlock = device.regsPerMultiprocessor = 65536;
    device.warpSize = 32;
    device.numSms = 1;
    device.reservedSharedMemPerBlock = gpu.arch >= 80 ? 1024 : 0;
    device.sharedMemPerBlock = 48 << 10;
    device.sharedMemPerMultiprocessor = gpu.shared_kib << 10;
    device.sharedMemPerBlockOptin = (gpu.shared_kib << 10) - device.reservedSharedMemPerBlock;

    cudaOccFuncAttributes kernel;
    kernel.maxThreadsPerBlock = threads;
    kernel.numRegs = registers;
    kernel.sharedSizeBytes = shared;
    cudaOccDeviceState state;
    cudaOccResult result;
    if (cudaOccMaxActiveBlocksPerMultiprocessor(&result, &device, &kernel, &state, threads, 0))
        return -1;
    return result.activeBlocksPerMultiprocessor;
}

int main()
{
    const char *separator = "";
    for (Gpu gpu : {Gpu{75, 1024, 64}, Gpu{80, 2048, 164}, Gpu{86, 1536, 100}, Gpu{89, 1536, 100},
                    Gpu{90, 2048, 228}, Gpu{120, 1536, 100}})
        for (int threads : {32, 96, 256, 1024})
            for (int registers : {19, 41, 64, 168, 255})
                for (int shared : {0, 4100, 20000, 49152}) {
                    printf("%sarch=%d,threads=%d,registers=%d,shared=%d,blocks=%d", separator,
                           gpu.arch, threads, registers, shared,
                           blocks(gpu, threads, registers, shared));
                    separator = ";";
                }
}
