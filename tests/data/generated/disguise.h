/* Included before a host file, it makes any device look like a GPU of the maker in $VENDOR, whose
 * built kernels allow $ITEMS work-items. It claims subnormal halves, which a CPU has anyway. With
 * $TRACE, each build and launch is printed. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

static inline cl_int disguised_device(cl_device_id device, cl_device_info name, size_t size,
                                      void *value, size_t *length)
{
    enum { HALF_FP_CONFIG = 0x1033 };
    const cl_int error = clGetDeviceInfo(device, name, size, value, length);
    if (name == CL_DEVICE_TYPE)
        *(cl_device_type *)value = CL_DEVICE_TYPE_GPU;
    if (name == CL_DEVICE_VENDOR && getenv("VENDOR"))
        snprintf((char *)value, size, "%s", getenv("VENDOR"));
    if (name == HALF_FP_CONFIG)
        *(cl_device_fp_config *)value |= CL_FP_DENORM;
    return error;
}

static inline cl_int disguised_kernel(cl_kernel kernel, cl_device_id device,
                                      cl_kernel_work_group_info name, size_t size, void *value,
                                      size_t *length)
{
    const cl_int error = clGetKernelWorkGroupInfo(kernel, device, name, size, value, length);
    if (name == CL_KERNEL_WORK_GROUP_SIZE && getenv("ITEMS"))
        *(size_t *)value = strtoul(getenv("ITEMS"), NULL, 10);
    return error;
}

static inline const char *traced_build(const char *options)
{
    if (getenv("TRACE"))
        printf("built with %s\n", options);
    return options;
}

static inline const size_t *traced_launch(const size_t *items)
{
    if (getenv("TRACE"))
        printf("launched %zu items\n", *items);
    return items;
}

#define clGetDeviceInfo disguised_device
#define clGetKernelWorkGroupInfo disguised_kernel
#define clBuildProgram(program, count, devices, options, ...) \
    clBuildProgram(program, count, devices, traced_build(options), __VA_ARGS__)
#define clEnqueueNDRangeKernel(queue, kernel, rank, offset, total, items, ...) \
    clEnqueueNDRangeKernel(queue, kernel, rank, offset, total, traced_launch(items), __VA_ARGS__)
