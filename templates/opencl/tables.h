/* These tables are too large for the constant memory of every device, so they become buffers. */
static cl_int kiln_upload_tables(kiln_program *program)
{
    const struct {
        const void *values;
        size_t bytes;
    } tables[] = {
@TABLES@    };
    cl_int error = CL_SUCCESS;
    for (size_t i = 0; i < sizeof tables / sizeof tables[0] && !error; i++)
        program->tables[i] =
            clCreateBuffer(program->context, CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR,
                           tables[i].bytes, (void *)tables[i].values, &error);
    return error;
}

static void kiln_release_tables(kiln_program *program)
{
    for (size_t i = 0; i < sizeof program->tables / sizeof program->tables[0]; i++)
        if (program->tables[i])
            clReleaseMemObject(program->tables[i]);
}
