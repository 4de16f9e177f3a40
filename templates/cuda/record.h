static int kiln_open_record(int64_t **record, cudaStream_t stream)
{
    return kiln_status(cudaMallocAsync(record, KILN_RECORD_LENGTH * sizeof **record, stream));
}

/* Waits for the work, and frees the record. */
static int kiln_close_record(int status, int64_t *record, cudaStream_t stream,
                             const kiln_site *sites, kiln_check *check)
{
    int64_t copy[KILN_RECORD_LENGTH] = {0};
    if (status == KILN_OK &&
        cudaMemcpyAsync(copy, record, sizeof copy, cudaMemcpyDeviceToHost, stream))
        status = KILN_DEVICE_ERROR;
    const cudaError_t freed = cudaFreeAsync(record, stream);
    const cudaError_t finished = cudaStreamSynchronize(stream);
    if (status == KILN_OK && (freed || finished))
        status = KILN_DEVICE_ERROR;
    return kiln_report(status, copy, sites, check);
}
