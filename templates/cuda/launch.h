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
