/* A buffer starts aligned, unless it is the caller's own memory. */
static bool kiln_is_aligned(cl_mem buffer, cl_ulong offset_bytes)
{
    void *host = NULL;
    if (buffer)
        clGetMemObjectInfo(buffer, CL_MEM_HOST_PTR, sizeof host, &host, NULL);
    return (uintptr_t)host % 16 == 0 && offset_bytes % 16 == 0;
}
