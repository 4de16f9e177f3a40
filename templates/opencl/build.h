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

/* One step down the ladder. */
typedef struct {
    unsigned rung;
    cl_program *built;
    const unsigned char *binary; /* that was saved, or NULL to compile the source */
    size_t binary_bytes;
    bool wanted[KILN_KERNEL_COUNT];
    bool shuffles;
} kiln_step;

/* Shuffles and dots of bytes need a later language than 1.2, so only a program that has them asks
 * for it. Warnings are off because some drivers print them. */
static void kiln_options(const kiln_program *program, const kiln_limits *limits,
                         const kiln_step *step, char *options, size_t room)
{
    const cl_device_fp_config exact = CL_FP_DENORM | CL_FP_INF_NAN | CL_FP_ROUND_TO_NEAREST;
    const bool can_round = (limits->f32 & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0;
    const bool has_dots = limits->has_dots ? @DOTS@ : false;
    const char *later = limits->version[strlen("OpenCL ")] == '2' ? "2.0" : "3.0";
    snprintf(options, room,
             "-w -cl-std=CL%s -DKILN_RUNG=%u -DKILN_MAX_WORKERS=%llu -DKILN_LOCAL_BYTES=%llu"
             "%s%s%s%s%s",
             step->shuffles || has_dots ? later : "1.2", step->rung,
             (unsigned long long)limits->workers, (unsigned long long)limits->local_bytes,
             can_round ? " -cl-fp32-correctly-rounded-divide-sqrt" : "",
             step->shuffles ? " -DKILN_HAS_SUBGROUPS" : "", has_dots ? " -DKILN_HAS_DOTS" : "",
             (limits->f16 & exact) == exact ? " -DKILN_HAS_HALF" : "",
             program->cuts_loops ? " -DKILN_CUTS_LOOPS" : "");
}

static cl_int kiln_build(kiln_program *program, const kiln_limits *limits, kiln_step *step)
{
    cl_int error;
    const cl_uint lines = sizeof kiln_source / sizeof kiln_source[0];
    cl_program built = *step->built =
        step->binary ? clCreateProgramWithBinary(program->context, 1, &program->id,
                                                 &step->binary_bytes, &step->binary, NULL, &error)
                     : clCreateProgramWithSource(program->context, lines, kiln_source, NULL, &error);
    if (error)
        return error;
    char options[256];
    kiln_options(program, limits, step, options, sizeof options);
    error = clBuildProgram(built, 1, &program->id, options, NULL, NULL);

    size_t length = 0;
    clGetProgramBuildInfo(built, program->id, CL_PROGRAM_BUILD_LOG, 0, NULL, &length);
    char *end = kiln_extend_log(program, length);
    if (end)
        clGetProgramBuildInfo(built, program->id, CL_PROGRAM_BUILD_LOG, length, end, NULL);
    return error;
}

static void kiln_refuse(kiln_program *program, int number)
{
    program->is_refused[number] = true;
    kiln_log_line(program, kiln_kernels[number].name,
                  kiln_kernels[number].subgroup ? "needs wider subgroups, or a larger device"
                                                : "is too large for this device");
}

/* Whether the kernel is worth building, by what the device says of itself. */
static bool kiln_is_wanted(kiln_program *program, int number, const kiln_limits *limits)
{
    if (program->kernels[number] || program->is_refused[number] ||
        (kiln_kernels[number].needs_f64 && !limits->f64))
        return false;
    if (kiln_kernels[number].workers > limits->workers ||
        kiln_kernels[number].local_bytes > limits->local_bytes ||
        (kiln_kernels[number].subgroup && !limits->has_subgroups))
        kiln_refuse(program, number);
    return !program->is_refused[number];
}

/* A kernel's own limits, which depend on its registers, may be below the device's. */
static cl_int kiln_load_kernel(kiln_program *program, int number, cl_program built,
                               const kiln_limits *limits)
{
    cl_int error;
    cl_kernel kernel = clCreateKernel(built, kiln_kernels[number].name, &error);
    if (error)
        return error;
    cl_device_id device = program->id;
    size_t most = 0;
    cl_ulong bytes = 0;
    clGetKernelWorkGroupInfo(kernel, device, CL_KERNEL_WORK_GROUP_SIZE, sizeof most, &most, NULL);
    clGetKernelWorkGroupInfo(kernel, device, CL_KERNEL_LOCAL_MEM_SIZE, sizeof bytes, &bytes, NULL);
    if (kiln_kernels[number].workers <= most && bytes <= limits->local_bytes@SHUFFLES@) {
        program->kernels[number] = kernel;
        return CL_SUCCESS;
    }
    kiln_refuse(program, number);
    return clReleaseKernel(kernel);
}

static cl_int kiln_take_step(kiln_program *program, const kiln_limits *limits, kiln_step *step)
{
    bool has_work = false;
    for (int i = 0; i < KILN_KERNEL_COUNT; i++) {
        step->wanted[i] = (kiln_kernels[i].rungs & step->rung) && kiln_is_wanted(program, i, limits);
        step->shuffles = step->shuffles || (step->wanted[i] && kiln_kernels[i].subgroup);
        has_work = has_work || step->wanted[i];
    }
    cl_int error = has_work ? kiln_build(program, limits, step) : CL_SUCCESS;
    for (int i = 0; i < KILN_KERNEL_COUNT && !error; i++)
        if (step->wanted[i])
            error = kiln_load_kernel(program, i, *step->built, limits);
    return error;
}

/* A kernel that shuffles has a plain twin on the same rung. */
static bool kiln_must_step_down(const kiln_program *program, unsigned rung)
{
    for (int i = 0; i < KILN_KERNEL_COUNT; i++)
        if ((kiln_kernels[i].rungs & rung) && program->is_refused[i] && !kiln_kernels[i].subgroup)
            return true;
    return false;
}
