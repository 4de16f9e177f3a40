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

static bool kiln_has_subgroups(cl_device_id device)
{
    return kiln_has_extension(device, "cl_khr_subgroup_shuffle") &&
           (kiln_has_extension(device, "cl_khr_subgroups") ||
            kiln_has_extension(device, "cl_intel_subgroups"));
}

/* Shuffles need a later language than 1.2, so only a device that has them is asked for it. */
static const char *kiln_language(cl_device_id device)
{
    char version[1024] = "";
    clGetDeviceInfo(device, CL_DEVICE_VERSION, sizeof version - 1, version, NULL);
    const char major = version[strlen("OpenCL ")];
    if (major < '2' || !kiln_has_subgroups(device))
        return "-cl-std=CL1.2";
    return major == '2' ? "-cl-std=CL2.0 -DKILN_HAS_SUBGROUPS" : "-cl-std=CL3.0 -DKILN_HAS_SUBGROUPS";
}

/* The driver picks a subgroup's width for each kernel; any multiple of what it needs will do. */
static bool kiln_can_shuffle(cl_kernel kernel, int number, cl_device_id device)
{
    enum { WIDTH_FOR_THIS_GROUP = 0x2033 };
    cl_int(CL_API_CALL *ask)(cl_kernel, cl_device_id, cl_uint, size_t, const void *, size_t, void *,
                             size_t *);
    if (!kiln_kernels[number].subgroup)
        return true;
    cl_platform_id platform = NULL;
    clGetDeviceInfo(device, CL_DEVICE_PLATFORM, sizeof platform, &platform, NULL);
    void *found = clGetExtensionFunctionAddressForPlatform(platform, "clGetKernelSubGroupInfoKHR");
    memcpy(&ask, &found, sizeof ask);
    size_t width = 0;
    if (found)
        ask(kernel, device, WIDTH_FOR_THIS_GROUP, sizeof(size_t), &kiln_kernels[number].workers,
            sizeof width, &width, NULL);
    return width && width % kiln_kernels[number].subgroup == 0;
}
