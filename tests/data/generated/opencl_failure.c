/* Gives the host file a driver that finds out only at a launch that it has no memory, and a device
 * that rounds towards zero. */
#include "expect.h"
#include "set_cl.h"

enum { SKIPPED = 77 };
static int allowed = 1 << 30;

static cl_device_fp_config lacking;

static cl_int device_info(cl_device_id device, cl_device_info name, size_t size, void *value,
                          size_t *length)
{
    const cl_int error = clGetDeviceInfo(device, name, size, value, length);
    if (name == CL_DEVICE_SINGLE_FP_CONFIG)
        *(cl_device_fp_config *)value &= ~lacking;
    return error;
}

#define clGetDeviceInfo device_info
#define clEnqueueNDRangeKernel(...) \
    (allowed-- > 0 ? clEnqueueNDRangeKernel(__VA_ARGS__) : CL_MEM_OBJECT_ALLOCATION_FAILURE)
#include "set_cl.c"

int main(void)
{
    cl_platform_id platform;
    cl_device_id device;
    if (clGetPlatformIDs(1, &platform, NULL) ||
        clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL))
        return SKIPPED;
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    float values[2] = {1, 2};
    cl_mem x = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof values, values, NULL);
    set_cl_program *program;
    EXPECT(set_cl_create(context, device, &program) == KILN_OK);

    allowed = 0;
    EXPECT(flip_cl(program, queue, x, 0, 2, 0, NULL, NULL) == KILN_NO_MEMORY);
    allowed = 1;
    EXPECT(flip_cl(program, queue, x, 0, 2, 0, NULL, NULL) == KILN_DEVICE_ERROR);

    lacking = CL_FP_ROUND_TO_NEAREST;
    EXPECT(set_cl_create(context, device, &program) == KILN_DEVICE_ERROR);
    EXPECT(strstr(set_cl_log(program), "rounding to nearest"));
    return clFinish(queue);
}
