/* Some drivers that run on a CPU end a work-item's loops, without a word, after so many turns in
 * all: Mesa's llvmpipe allows 65,535. A count to 2^20 shows whether this one does. */
static cl_int kiln_try_long_loop(kiln_program *program, cl_device_id device)
{
    const char *source = "__kernel void count(volatile __global uint *turns)\n"
                         "{ while (turns[0] < turns[1]) turns[0]++; }\n";
    cl_uint turns[2] = {0, 1 << 20};
    const size_t one = 1;
    cl_int error;
    cl_program built = clCreateProgramWithSource(program->context, 1, &source, NULL, &error);
    if (!error)
        error = clBuildProgram(built, 1, &device, "", NULL, NULL);
    cl_kernel kernel = error ? NULL : clCreateKernel(built, "count", &error);
    cl_command_queue queue =
        error ? NULL : clCreateCommandQueue(program->context, device, 0, &error);
    cl_mem buffer = error ? NULL
                          : clCreateBuffer(program->context, CL_MEM_COPY_HOST_PTR, sizeof turns,
                                           turns, &error);
    if (!error)
        error = clSetKernelArg(kernel, 0, sizeof buffer, &buffer);
    if (!error)
        error = clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &one, &one, 0, NULL, NULL);
    if (!error)
        error = clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof turns, turns, 0, NULL, NULL);
    program->cuts_loops = !error && turns[0] < turns[1];

    if (buffer)
        clReleaseMemObject(buffer);
    if (queue)
        clReleaseCommandQueue(queue);
    if (kernel)
        clReleaseKernel(kernel);
    if (built)
        clReleaseProgram(built);
    return error;
}
