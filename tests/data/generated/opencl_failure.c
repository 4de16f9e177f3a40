/* Gives the host file a driver that finds out only at a launch that it has no memory. */
#include "expect.h"
#include "set_cl.h"

enum { SKIPPED = 77 };
static int allowed = 1 << 30;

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
    return clFinish(queue);
}
