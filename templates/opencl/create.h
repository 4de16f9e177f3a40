/* What `save` writes before the binaries of the steps. */
typedef struct {
    uint64_t checksum; /* of all that follows it */
    uint64_t identity, cuts_loops;
    uint64_t bytes[KILN_MOST_STEPS];
} kiln_saved;

/* FNV-1a. */
static uint64_t kiln_hash(uint64_t hash, const void *bytes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        hash = (hash ^ ((const unsigned char *)bytes)[i]) * 0x100000001B3u;
    return hash;
}

static uint64_t kiln_checksum(const void *saved, size_t bytes)
{
    return kiln_hash(1, (const char *)saved + sizeof(uint64_t), bytes - sizeof(uint64_t));
}

static uint64_t kiln_identity(cl_device_id device, const kiln_limits *limits)
{
    char names[2][1024] = {"", ""};
    clGetDeviceInfo(device, CL_DEVICE_NAME, sizeof names[0], names[0], NULL);
    clGetDeviceInfo(device, CL_DRIVER_VERSION, sizeof names[1], names[1], NULL);
    uint64_t hash = kiln_hash(kiln_hash(1, names, sizeof names), limits, sizeof *limits);
    for (size_t i = 0; i < sizeof kiln_source / sizeof kiln_source[0]; i++)
        hash = kiln_hash(hash, kiln_source[i], strlen(kiln_source[i]));
    return hash;
}

/* Drivers trust a binary, and some crash on a bad one, so none sees it before this has. */
static bool kiln_read_saved(kiln_program *program, const void *saved, size_t bytes,
                            kiln_saved *head)
{
    const char *fault = "is damaged";
    if (saved && bytes >= sizeof *head) {
        memcpy(head, saved, sizeof *head);
        if (head->checksum == kiln_checksum(saved, bytes))
            fault = head->identity == program->identity
                        ? NULL
                        : "is of other kernels, or for another device or driver";
    }
    if (fault)
        kiln_log_line(program, "the saved program", fault);
    program->cuts_loops = !fault && head->cuts_loops;
    return !fault;
}

/* `binaries` is NULL, or those of which `head` has the lengths. */
static cl_int kiln_descend(kiln_program *program, const kiln_limits *limits, const kiln_saved *head,
                           const unsigned char *binaries)
{
    const unsigned ladders[2][KILN_MOST_STEPS] = {
        {kiln_family(limits->vendor), KILN_64_ITEMS, KILN_32_ITEMS, KILN_1_ITEM},
        {KILN_CPU, KILN_SMALL_CPU, KILN_1_ITEM, 0},
    };
    for (int i = 0; i < KILN_MOST_STEPS; i++) {
        const unsigned rung = ladders[program->is_cpu][i];
        kiln_step step = {rung, &program->built[i], NULL, (size_t)head->bytes[i], {false}, false};
        if (step.binary_bytes) {
            step.binary = binaries;
            binaries += step.binary_bytes;
        }
        const cl_int error = kiln_take_step(program, limits, &step);
        if (error || !kiln_must_step_down(program, rung))
            return error;
    }
    return CL_SUCCESS;
}

static void kiln_log_lacks(kiln_program *program, const kiln_limits *limits)
{
    if (program->cuts_loops)
        kiln_log_line(program, "this driver cuts long loops short,", "which fails such calls");
    for (int i = 0; i < KILN_KERNEL_COUNT && !limits->f64; i++)
        if (kiln_kernels[i].needs_f64 &&
            (i == 0 || strcmp(kiln_kernels[i].entry, kiln_kernels[i - 1].entry)))
            kiln_log_line(program, kiln_kernels[i].entry, "needs f64, which this device lacks");
}

static int kiln_create(cl_context context, cl_device_id device, bool is_restored, const void *saved,
                       size_t bytes, kiln_program **result)
{
    kiln_program *program = (kiln_program *)calloc(1, sizeof *program);
    *result = NULL;
    if (!program || KILN_LOCK_CREATE(&program->lock)) {
        free(program);
        return KILN_NO_MEMORY;
    }
    *result = program;
    program->id = device;

    kiln_limits limits;
    cl_int error = kiln_ask_device(device, &limits);
    if (!error)
        error = clRetainContext(context);
    program->context = error ? NULL : context;
    program->identity = kiln_identity(device, &limits);
    /* A simulator may claim to be both. */
    program->is_cpu = (limits.type & CL_DEVICE_TYPE_CPU) && !(limits.type & CL_DEVICE_TYPE_GPU);
@IDENTIFY@    if (!error && (~limits.f32 & (CL_FP_ROUND_TO_NEAREST | CL_FP_INF_NAN))) {
        kiln_log_line(program, "this device lacks", "rounding to nearest, or infinity and NaN");
        error = CL_INVALID_DEVICE;
    }
    kiln_saved head = {0, 0, 0, {0}};
    if (!error && is_restored && !kiln_read_saved(program, saved, bytes, &head))
        return KILN_BAD_ARGUMENT;
    if (!error && !is_restored && program->is_cpu)
        error = kiln_try_long_loop(program, device);
    if (!error) {
        kiln_log_lacks(program, &limits);
        error = kiln_descend(program, &limits, &head,
                             is_restored ? (const unsigned char *)saved + sizeof head : NULL);
    }
@UPLOAD_TABLES@    if (error) {
        char number[16];
        snprintf(number, sizeof number, "%d", (int)error);
        kiln_log_line(program, "the build failed with OpenCL error", number);
    }
    program->is_ready = !error;
    return kiln_status(error);
}

int @SET@_cl_create(cl_context context, cl_device_id device, @SET@_cl_program **program)
{
    return kiln_create(context, device, false, NULL, 0, program);
}

int @SET@_cl_restore(cl_context context, cl_device_id device, const void *saved, size_t bytes,
    @SET@_cl_program **program)
{
    return kiln_create(context, device, true, saved, bytes, program);
}

/* The length of a device's binary, or 0. It is copied to `out` if there is that much `room`. A
 * program has a place for each device of its context. */
static size_t kiln_get_binary(cl_program built, cl_device_id device, unsigned char *out, size_t room)
{
    enum { MOST_DEVICES = 64 };
    cl_device_id devices[MOST_DEVICES] = {NULL};
    size_t lengths[MOST_DEVICES] = {0}, own = 0;
    unsigned char *places[MOST_DEVICES] = {NULL};
    if (clGetProgramInfo(built, CL_PROGRAM_DEVICES, sizeof devices, devices, NULL) ||
        clGetProgramInfo(built, CL_PROGRAM_BINARY_SIZES, sizeof lengths, lengths, NULL))
        return 0;
    size_t count = 0;
    for (; count < MOST_DEVICES && devices[count]; count++)
        own = devices[count] == device ? count : own;
    places[own] = out;
    if (out && lengths[own] <= room &&
        clGetProgramInfo(built, CL_PROGRAM_BINARIES, count * sizeof places[0], places, NULL))
        return 0;
    return lengths[own];
}

size_t @SET@_cl_save(const @SET@_cl_program *program, void *saved, size_t room)
{
    if (!program || !program->is_ready)
        return 0;
    kiln_saved head = {0, program->identity, program->cuts_loops, {0}};
    size_t bytes = sizeof head;
    for (int i = 0; i < KILN_MOST_STEPS; i++) {
        if (!program->built[i])
            continue;
        unsigned char *out = saved && bytes < room ? (unsigned char *)saved + bytes : NULL;
        head.bytes[i] = kiln_get_binary(program->built[i], program->id, out, room - bytes);
        if (!head.bytes[i])
            return 0;
        bytes += (size_t)head.bytes[i];
    }
    if (saved && bytes <= room) {
        memcpy(saved, &head, sizeof head);
        head.checksum = kiln_checksum(saved, bytes);
        memcpy(saved, &head, sizeof head);
    }
    return bytes;
}

void @SET@_cl_release(@SET@_cl_program *program)
{
    if (!program)
        return;
    for (int i = 0; i < KILN_KERNEL_COUNT; i++)
        if (program->kernels[i])
            clReleaseKernel(program->kernels[i]);
@RELEASE_TABLES@    for (int i = 0; i < KILN_MOST_STEPS; i++)
        if (program->built[i])
            clReleaseProgram(program->built[i]);
    if (program->context)
        clReleaseContext(program->context);
    KILN_LOCK_DESTROY(&program->lock);
    free(program->log);
    free(program);
}

const char *@SET@_cl_log(const @SET@_cl_program *program)
{
    return program && program->log ? program->log : "";
}
