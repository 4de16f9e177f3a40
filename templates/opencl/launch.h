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
    bool has_begun; /* to write */
    cl_mem cut;     /* where kernels note that the driver cut their loops, if it may */
} kiln_chain;

typedef struct {
    size_t size;
    const void *value;
} kiln_argument;

#define KILN_ARGUMENT(value) {sizeof(value), &(value)}

/* The count of programs follows the kernel's own arguments. */
static void kiln_launch(kiln_chain *chain, int number, cl_long programs,
                        const kiln_argument *arguments, cl_uint count)
{
    cl_kernel kernel = chain->program->kernels[number];
    if (!chain->error && !kernel)
        chain->error = CL_INVALID_KERNEL;
    if (!chain->error && chain->program->cuts_loops && !chain->cut) {
        cl_uint uncut[2] = {0, 3};
        chain->cut = clCreateBuffer(chain->program->context, CL_MEM_COPY_HOST_PTR, sizeof uncut,
                                    uncut, &chain->error);
    }
    if (chain->error || programs <= 0)
        return;
    const size_t workers = kiln_kernels[number].workers;
    const size_t groups = (size_t)(programs < KILN_MAX_BLOCKS ? programs : KILN_MAX_BLOCKS);
    const size_t total = groups * workers;
    cl_event event = NULL;

    KILN_LOCK(&chain->program->lock);
    cl_int error = clSetKernelArg(kernel, count, sizeof programs, &programs);
    if (!error && chain->cut)
        error = clSetKernelArg(kernel, count + 1, sizeof chain->cut, &chain->cut);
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
    chain->has_begun = chain->has_begun || !error;
}

/* Waits for the work, to learn whether its loops ran to their ends. */
static cl_int kiln_await_loops(const kiln_chain *chain)
{
    cl_uint is_cut = 0;
    const cl_int error = clEnqueueReadBuffer(chain->queue, chain->cut, CL_TRUE, 0, sizeof is_cut,
                                             &is_cut, 1, &chain->latest, NULL);
    return is_cut ? CL_OUT_OF_RESOURCES : error;
}

/* `may_be_long` is false if the sizes are too small for any driver to cut the loops. */
static int kiln_finish(kiln_chain *chain, cl_event *done, bool may_be_long)
{
    if (chain->cut && !chain->error && chain->latest && may_be_long)
        chain->error = kiln_await_loops(chain);
    if (chain->cut)
        clReleaseMemObject(chain->cut);
    if (chain->error || !done) {
        if (chain->latest)
            clReleaseEvent(chain->latest);
    } else if (chain->latest) {
        *done = chain->latest;
    } else { /* There was no work, but the caller's order must hold. */
        chain->error =
            clEnqueueMarkerWithWaitList(chain->queue, chain->wait_count, chain->wait_list, done);
    }
    /* A driver may put an allocation off, but KILN_NO_MEMORY says that nothing was written. */
    return chain->error && chain->has_begun ? KILN_DEVICE_ERROR : kiln_status(chain->error);
}
