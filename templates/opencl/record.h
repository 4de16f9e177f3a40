typedef struct {
    cl_mem buffer;
    cl_event written;
} kiln_record;

static int kiln_open_record(kiln_record *record, const kiln_program *program)
{
    cl_int error = CL_SUCCESS;
    record->written = NULL;
    record->buffer = clCreateBuffer(program->context, CL_MEM_READ_WRITE,
                                    KILN_RECORD_LENGTH * sizeof(cl_long), NULL, &error);
    return kiln_status(error);
}

/* Waits for the work, and frees the record. */
static int kiln_close_record(int status, const kiln_record *record, cl_command_queue queue,
                             cl_event *done, const kiln_site *sites, kiln_check *check)
{
    int64_t copy[KILN_RECORD_LENGTH] = {0};
    if (status == KILN_OK && clEnqueueReadBuffer(queue, record->buffer, CL_TRUE, 0, sizeof copy,
                                                 copy, 1, &record->written, NULL))
        status = KILN_DEVICE_ERROR;
    clReleaseMemObject(record->buffer);
    status = kiln_report(status, copy, sites, check);
    if (status == KILN_OK && done)
        *done = record->written;
    else if (record->written)
        clReleaseEvent(record->written);
    return status;
}
