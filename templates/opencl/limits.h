typedef struct {
    size_t workers;
    cl_ulong local_bytes;
    cl_device_type type;
    cl_device_fp_config f16, f32, f64;
    char vendor[256], version[256];
    bool has_subgroups, has_dots;
} kiln_limits;

static bool kiln_has_extension(cl_device_id device, const char *name)
{
    size_t size = 0;
    clGetDeviceInfo(device, CL_DEVICE_EXTENSIONS, 0, NULL, &size);
    char *names = (char *)calloc(size + 1, 1);
    bool is_there = false;
    if (names && !clGetDeviceInfo(device, CL_DEVICE_EXTENSIONS, size, names, NULL))
        for (const char *at = names; !is_there && (at = strstr(at, name)) != NULL; at++)
            is_there = at[strlen(name)] == ' ' || at[strlen(name)] == '\0';
    free(names);
    return is_there;
}

/* A device may refuse any of these questions. */
static void kiln_ask_options(cl_device_id device, kiln_limits *limits)
{
    enum { HALF_FP_CONFIG = 0x1033 };
    clGetDeviceInfo(device, CL_DEVICE_DOUBLE_FP_CONFIG, sizeof limits->f64, &limits->f64, NULL);
    if (kiln_has_extension(device, "cl_khr_fp16"))
        clGetDeviceInfo(device, HALF_FP_CONFIG, sizeof limits->f16, &limits->f16, NULL);
    clGetDeviceInfo(device, CL_DEVICE_VENDOR, sizeof limits->vendor - 1, limits->vendor, NULL);
    clGetDeviceInfo(device, CL_DEVICE_VERSION, sizeof limits->version - 1, limits->version, NULL);
    if (limits->version[strlen("OpenCL ")] < '2')
        return;
    limits->has_dots = kiln_has_extension(device, "cl_khr_integer_dot_product");
    limits->has_subgroups = kiln_has_extension(device, "cl_khr_subgroup_shuffle") &&
                            (kiln_has_extension(device, "cl_khr_subgroups") ||
                             kiln_has_extension(device, "cl_intel_subgroups"));
}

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
    memset(limits, 0, sizeof *limits);
    cl_int error = CL_SUCCESS;
    for (size_t i = 0; i < sizeof questions / sizeof questions[0] && !error; i++)
        error = clGetDeviceInfo(device, questions[i].name, questions[i].size, questions[i].value,
                                NULL);
    if (extents[0] < limits->workers)
        limits->workers = extents[0];
    kiln_ask_options(device, limits);
    return error;
}
