typedef struct {
    size_t workers;
    cl_ulong local_bytes;
    cl_device_type type;
    cl_device_fp_config f32, f64;
} kiln_limits;

static cl_int kiln_ask_device(cl_device_id device, kiln_limits *limits)
{
    size_t extents[16] = {0};
    const struct {
        cl_device_info name;
        size_t size;
        void *value;
    } questions[] = {
        {CL_DEVICE_MAX_WORK_GROUP_SIZE, sizeof limits->workers, &limits->workers},
        {CL_DEVICE_MAX_WORK_ITEM_SIZES, sizeof extents, extents},
        {CL_DEVICE_LOCAL_MEM_SIZE, sizeof limits->local_bytes, &limits->local_bytes},
        {CL_DEVICE_TYPE, sizeof limits->type, &limits->type},
        {CL_DEVICE_SINGLE_FP_CONFIG, sizeof limits->f32, &limits->f32},
    };
    cl_int error = CL_SUCCESS;
    for (size_t i = 0; i < sizeof questions / sizeof questions[0] && !error; i++)
        error = clGetDeviceInfo(device, questions[i].name, questions[i].size, questions[i].value,
                                NULL);
    if (extents[0] < limits->workers)
        limits->workers = extents[0];
    /* Some devices without f64 refuse the question. */
    if (clGetDeviceInfo(device, CL_DEVICE_DOUBLE_FP_CONFIG, sizeof limits->f64, &limits->f64, NULL))
        limits->f64 = 0;
    return error;
}

/* Room for `more` characters at the end of the log, or NULL. */
static char *kiln_extend_log(kiln_program *program, size_t more)
{
    const size_t length = program->log ? strlen(program->log) : 0;
    char *log = (char *)realloc(program->log, length + more + 1);
    if (!log)
        return NULL;
    program->log = log;
    return (char *)memset(log + length, 0, more + 1);
}

static void kiln_log_line(kiln_program *program, const char *subject, const char *remark)
{
    const size_t length = strlen(subject) + strlen(remark) + 2;
    char *end = kiln_extend_log(program, length);
    if (end)
        snprintf(end, length + 1, "%s %s\n", subject, remark);
}

static cl_int kiln_build(kiln_program *program, cl_device_id device, const kiln_limits *limits)
{
    cl_int error;
    const cl_uint lines = sizeof kiln_source / sizeof kiln_source[0];
    const char **source = (const char **)kiln_source;
    program->built = clCreateProgramWithSource(program->context, lines, source, NULL, &error);
    if (error)
        return error;

    /* Warnings are off because some drivers print them. */
    char options[256];
    const bool can_round = (limits->f32 & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0;
    snprintf(options, sizeof options,
             "-w %s -DKILN_IS_CPU=%d -DKILN_MAX_WORKERS=%llu -DKILN_LOCAL_BYTES=%llu%s%s",
             @LANGUAGE@, program->is_cpu, (unsigned long long)limits->workers,
             (unsigned long long)limits->local_bytes,
             can_round ? " -cl-fp32-correctly-rounded-divide-sqrt" : "",
             program->cuts_loops ? " -DKILN_CUTS_LOOPS" : "");
    error = clBuildProgram(program->built, 1, &device, options, NULL, NULL);

    size_t length = 0;
    clGetProgramBuildInfo(program->built, device, CL_PROGRAM_BUILD_LOG, 0, NULL, &length);
    char *end = kiln_extend_log(program, length);
    if (end)
        clGetProgramBuildInfo(program->built, device, CL_PROGRAM_BUILD_LOG, length, end, NULL);
    return error;
}

/* A kernel's own limits, which depend on its registers, may be below the device's. */
static bool kiln_can_run(cl_kernel kernel, size_t workers, cl_device_id device,
                         const kiln_limits *limits)
{
    size_t most = 0;
    cl_ulong bytes = 0;
    clGetKernelWorkGroupInfo(kernel, device, CL_KERNEL_WORK_GROUP_SIZE, sizeof most, &most, NULL);
    clGetKernelWorkGroupInfo(kernel, device, CL_KERNEL_LOCAL_MEM_SIZE, sizeof bytes, &bytes, NULL);
    return workers <= most && bytes <= limits->local_bytes;
}

static cl_int kiln_load_kernel(kiln_program *program, int number, cl_device_id device,
                               const kiln_limits *limits)
{
    if (kiln_kernels[number].is_for_cpu && !program->is_cpu)
        return CL_SUCCESS;
    if (kiln_kernels[number].needs_f64 && !limits->f64) {
        const char *entry = kiln_kernels[number].entry;
        if (number == 0 || strcmp(entry, kiln_kernels[number - 1].entry))
            kiln_log_line(program, entry, "needs f64, which this device lacks");
        return CL_SUCCESS;
    }
    cl_int error;
    cl_kernel kernel = clCreateKernel(program->built, kiln_kernels[number].name, &error);
    if (error && error != CL_INVALID_KERNEL_NAME)
        return error;
    if (!error && kiln_can_run(kernel, kiln_kernels[number].workers, device, limits)@SHUFFLES@) {
        program->kernels[number] = kernel;
        return CL_SUCCESS;
    }
    kiln_log_line(program, kiln_kernels[number].name,
                  kiln_kernels[number].subgroup ? "needs wider subgroups, or a larger device"
                                                : "is too large for this device");
    return error ? CL_SUCCESS : clReleaseKernel(kernel);
}

int @SET@_cl_create(cl_context context, cl_device_id device, @SET@_cl_program **result)
{
    kiln_program *program = (kiln_program *)calloc(1, sizeof *program);
    *result = NULL;
    if (!program || KILN_LOCK_CREATE(&program->lock)) {
        free(program);
        return KILN_NO_MEMORY;
    }
    *result = program;
    program->context = context;

    kiln_limits limits = {0, 0, 0, 0, 0};
    cl_int error = kiln_ask_device(device, &limits);
    /* A simulator may claim to be both. */
    program->is_cpu = (limits.type & CL_DEVICE_TYPE_CPU) && !(limits.type & CL_DEVICE_TYPE_GPU);
@IDENTIFY@    if (!error && (~limits.f32 & (CL_FP_ROUND_TO_NEAREST | CL_FP_INF_NAN))) {
        kiln_log_line(program, "this device lacks", "rounding to nearest, or infinity and NaN");
        error = CL_INVALID_DEVICE;
    }
    if (!error && program->is_cpu)
        error = kiln_try_long_loop(program, device);
    if (program->cuts_loops)
        kiln_log_line(program, "this driver cuts long loops short,", "which fails such calls");
    if (!error)
        error = kiln_build(program, device, &limits);
@UPLOAD_TABLES@    for (int i = 0; i < KILN_KERNEL_COUNT && !error; i++)
        error = kiln_load_kernel(program, i, device, &limits);
    if (error) {
        char number[16];
        snprintf(number, sizeof number, "%d", (int)error);
        kiln_log_line(program, "the build failed with OpenCL error", number);
    }
    return kiln_status(error);
}

void @SET@_cl_release(@SET@_cl_program *program)
{
    if (!program)
        return;
    for (int i = 0; i < KILN_KERNEL_COUNT; i++)
        if (program->kernels[i])
            clReleaseKernel(program->kernels[i]);
@RELEASE_TABLES@    if (program->built)
        clReleaseProgram(program->built);
    KILN_LOCK_DESTROY(&program->lock);
    free(program->log);
    free(program);
}

const char *@SET@_cl_log(const @SET@_cl_program *program)
{
    return program && program->log ? program->log : "";
}
