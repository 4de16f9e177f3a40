/* Scratch comes and goes in the stream's order, which a graph can capture. */
KILN_INLINE cudaError_t kiln_allocate(const int64_t *bytes, int count, void **parts, void **block,
                                      cudaStream_t stream)
{
    const size_t size = kiln_block_size(bytes, count);
    const cudaError_t error =
        size ? cudaMallocAsync(block, size, stream) : cudaErrorMemoryAllocation;
    if (error == cudaSuccess)
        kiln_divide(*block, bytes, count, parts);
    return error;
}

/* Gives the earlier error, if there was one. */
KILN_INLINE cudaError_t kiln_free(void *block, cudaStream_t stream, cudaError_t earlier)
{
    const cudaError_t error = cudaFreeAsync(block, stream);
    return earlier == cudaSuccess ? error : earlier;
}
