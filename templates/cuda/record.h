static int kiln_open_record(int64_t **record, cudaStream_t stream)
{
    return kiln_status(cudaMallocAsync(record, KILN_RECORD_LENGTH * sizeof **record, stream));
}

/* Waits for the work. */
static int kiln_read_record(int status, const int64_t *record, cudaStream_t stream,
                            const kiln_site *sites, kiln_check *check)
{
    int64_t copy[KILN_RECORD_LENGTH] = {0};
    if (status == KILN_OK &&
        cudaMemcpyAsync(copy, record, sizeof copy, cudaMemcpyDeviceToHost, stream))
        status = KILN_DEVICE_ERROR;
    if (cudaStreamSynchronize(stream) && status == KILN_OK)
        status = KILN_DEVICE_ERROR;
    return kiln_report(status, copy, sites, check);
}

static int kiln_close_record(int status, int64_t *record, cudaStream_t stream,
                             const kiln_site *sites, kiln_check *check)
{
    status = kiln_read_record(status, record, stream, sites, check);
    return cudaFreeAsync(record, stream) && status == KILN_OK ? KILN_DEVICE_ERROR : status;
}
