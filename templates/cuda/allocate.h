/* Scratch comes and goes in the stream's order, which a graph can capture. */
KILN_INLINE cudaError_t kiln_allocate(const int64_t *bytes, int count, void **parts, void **block,
                                      cudaStream_t stream)
{
    bool is_empty = true;
    for (int i = 0; i < count; i++) {
        is_empty = is_empty && !bytes[i];
        parts[i] = *block = NULL;
    }
    if (is_empty)
        return cudaSuccess;
    const size_t size = kiln_block_size(bytes, count);
    const cudaError_t error =
        size ? cudaMallocAsync(block, size, stream) : cudaErrorMemoryAllocation;
    if (error != cudaSuccess)
        return error;
    char *rest = (char *)*block;
    kiln_divide(&rest, bytes, count, parts);
    return cudaSuccess;
}

/* Gives the status of the whole call. */
KILN_INLINE int kiln_free(void *block, cudaStream_t stream, int status)
{
    return block && cudaFreeAsync(block, stream) && !status ? KILN_DEVICE_ERROR : status;
}
