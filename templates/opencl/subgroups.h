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
