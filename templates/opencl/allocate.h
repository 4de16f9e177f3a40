/* Empty scratch is a null buffer, which a kernel may be given. */
static cl_mem kiln_allocate(kiln_chain *chain, int64_t bytes)
{
    if (!chain->error && (bytes < 0 || (int64_t)(size_t)bytes != bytes))
        chain->error = CL_INVALID_BUFFER_SIZE;
    if (chain->error || !bytes)
        return NULL;
    return clCreateBuffer(chain->program->context, CL_MEM_READ_WRITE, (size_t)bytes, NULL,
                          &chain->error);
}

/* OpenCL keeps the buffer until the work that uses it is done. */
static void kiln_free(cl_mem buffer)
{
    if (buffer)
        clReleaseMemObject(buffer);
}
