#if defined(CUDART_VERSION) && CUDART_VERSION < 11080
#error "This file needs CUDA 11.8 or later, for cudaLaunchKernelEx."
#endif

/* Flushing subnormals would break the error bounds, so ptxas is given a reason to stop. With
 * --use_fast_math, also pass -ftz=false: its other parts do not change this file's results. */
#if defined(__NVCC__) && defined(__CUDA_ARCH__)
extern "C" __device__ int __nvvm_reflect(const char *);

static __device__ __attribute__((used)) void kiln_refuse_flushing()
{
    if (__nvvm_reflect("__CUDA_FTZ"))
        asm volatile("build_this_file_with_ftz_false_or_without_use_fast_math;");
}
#endif

/* A block takes further programs in turn, so no size meets the limit on a grid. */
#ifndef KILN_MAX_BLOCKS
#define KILN_MAX_BLOCKS 1048576
#endif

template <typename... Parameters, typename... Arguments>
static cudaError_t kiln_launch(void (*kernel)(Parameters...), int64_t programs, unsigned workers,
                               cudaStream_t stream, Arguments... arguments)
{
    if (programs <= 0)
        return cudaSuccess;
    cudaLaunchConfig_t config = {};
    config.gridDim = dim3((unsigned)(programs < KILN_MAX_BLOCKS ? programs : KILN_MAX_BLOCKS));
    config.blockDim = dim3(workers);
    config.stream = stream;
    return cudaLaunchKernelEx(&config, kernel, arguments..., programs);
}

KILN_INLINE int kiln_status(cudaError_t error)
{
    if (error == cudaSuccess)
        return KILN_OK;
    return error == cudaErrorMemoryAllocation ? KILN_NO_MEMORY : KILN_DEVICE_ERROR;
}
