/* A work-group takes further programs in turn, so no size overflows a device's counters. */
#ifndef KILN_MAX_BLOCKS
#define KILN_MAX_BLOCKS 262144
#endif

/* The steps of one call, each of which waits for the one before. After an error they do nothing. */
typedef struct {
    kiln_program *program;
    cl_command_queue queue;
    cl_uint wait_count;
    const cl_event *wait_list;
    cl_event latest;
    cl_int error;
} kiln_chain;

typedef struct {
    size_t size;
    const void *value;
} kiln_argument;

#define KILN_ARGUMENT(value) {sizeof(value), &(value)}

/* The count of programs is the kernel's last argument. */
static void kiln_launch(kiln_chain *chain, int number, cl_long programs,
                        const kiln_argument *arguments, cl_uint count)
{
    cl_kernel kernel = chain->program->kernels[number];
    if (!chain->error && !kernel)
        chain->error = CL_INVALID_KERNEL;
    if (chain->error || programs <= 0)
        return;
    const size_t workers = kiln_kernels[number].workers;
    const size_t groups = (size_t)(programs < KILN_MAX_BLOCKS ? programs : KILN_MAX_BLOCKS);
    const size_t total = groups * workers;
    cl_event event = NULL;

    KILN_LOCK(&chain->program->lock);
    cl_int error = clSetKernelArg(kernel, count, sizeof programs, &programs);
    for (cl_uint i = 0; i < count && !error; i++)
        error = clSetKernelArg(kernel, i, arguments[i].size, arguments[i].value);
    if (!error)
        error = clEnqueueNDRangeKernel(chain->queue, kernel, 1, NULL, &total, &workers,
                                       chain->wait_count, chain->wait_list, &event);
    KILN_UNLOCK(&chain->program->lock);

    if (chain->latest)
        clReleaseEvent(chain->latest);
    chain->latest = event;
    chain->wait_count = 1;
    chain->wait_list = &chain->latest;
    chain->error = error;
}

static int kiln_finish(kiln_chain *chain, cl_event *done)
{
    if (chain->error || !done) {
        if (chain->latest)
            clReleaseEvent(chain->latest);
    } else if (chain->latest) {
        *done = chain->latest;
    } else { /* There was no work, but the caller's order must hold. */
        chain->error =
            clEnqueueMarkerWithWaitList(chain->queue, chain->wait_count, chain->wait_list, done);
    }
    return kiln_status(chain->error);
}
