/* Runs a generated softmax on the first OpenCL device. */
#include <stdio.h>
#include <stdlib.h>

#include "softmax_f32_cl.h"

enum { ROWS = 2, COLUMNS = 4, MOST_PLATFORMS = 16 };

/* CL_SUCCESS and KILN_OK are both 0. */
static void check(int status, const char *what)
{
    if (status != 0) {
        fprintf(stderr, "cannot %s: error %d\n", what, status);
        exit(1);
    }
}

/* A platform may have no device. */
static cl_device_id first_device(void)
{
    cl_platform_id platforms[MOST_PLATFORMS];
    cl_uint count = 0;
    check(clGetPlatformIDs(MOST_PLATFORMS, platforms, &count), "find an OpenCL platform");
    cl_device_id device = NULL;
    cl_int status = CL_DEVICE_NOT_FOUND;
    for (cl_uint i = 0; i < count && i < MOST_PLATFORMS && status != CL_SUCCESS; i++)
        status = clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    check(status, "find an OpenCL device");
    return device;
}

int main(void)
{
    float values[ROWS][COLUMNS] = {{0, 0, 0, 0}, {1, 2, 3, 4}};

    cl_int status;
    cl_device_id device = first_device();
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    check(status, "make a context");
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, &status);
    check(status, "make a queue");
    cl_mem x = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof values, values, &status);
    check(status, "make a buffer");

    softmax_f32_cl_program *program;
    status = softmax_f32_cl_create(context, device, &program);
    if (status != KILN_OK)
        fputs(softmax_f32_cl_log(program), stderr);
    check(status, "build the kernels");

    /* The header says that the output may be the input. */
    cl_event done;
    check(softmax_f32_cl(program, queue, x, 0, x, 0, ROWS, COLUMNS, 0, NULL, &done), "launch");
    check(clEnqueueReadBuffer(queue, x, CL_TRUE, 0, sizeof values, values, 1, &done, NULL), "read");
    for (int i = 0; i < ROWS; i++)
        printf("%.3f %.3f %.3f %.3f\n", values[i][0], values[i][1], values[i][2], values[i][3]);

    clReleaseEvent(done);
    softmax_f32_cl_release(program);
    clReleaseMemObject(x);
    clReleaseCommandQueue(queue);
    clReleaseContext(context);
    return 0;
}
