/* Calls team.kiln's OpenCL on the first device. Any allocation in a call is a failure. */
#include "team_cl.h"
#include "team_data.h"

static cl_context context;

static cl_mem buffer_of(void *values, int64_t bytes)
{
    return clCreateBuffer(context, values ? CL_MEM_COPY_HOST_PTR : CL_MEM_READ_WRITE, (size_t)bytes,
                          values, NULL);
}

static int is_built;
#define clCreateBuffer(...) (is_built ? abort(), (cl_mem)NULL : clCreateBuffer(__VA_ARGS__))
#include "team_cl.c"

enum { COUNT = 700, BYTES = COUNT * sizeof(float) };

int main(void)
{
    cl_platform_id platform;
    cl_device_id device;
    EXPECT(!clGetPlatformIDs(1, &platform, NULL));
    EXPECT(!clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    team_cl_program *program;
    EXPECT(team_cl_create(context, device, &program) == KILN_OK);
    is_built = 1;

    float *values = ramp(COUNT), *results = ramp(COUNT);
    cl_mem x = buffer_of(values, BYTES), y = buffer_of(NULL, BYTES);
    const int64_t bytes = relax_cl_workspace(COUNT, COUNT);
    cl_mem lent[] = {NULL, buffer_of(NULL, bytes - 1), buffer_of(NULL, bytes)};
    for (int i = 0; i < 3; i++)
        EXPECT(relax_cl_with(program, queue, x, 0, COUNT, 1, y, 0, COUNT, 0, NULL, NULL, lent[i]) ==
               (i == 2 ? KILN_OK : KILN_BAD_ARGUMENT));
    EXPECT(!clEnqueueReadBuffer(queue, y, CL_TRUE, 0, BYTES, results, 0, NULL, NULL));
    expect_relaxed(values, results, COUNT);

    int32_t places[3] = {0, 9, 1};
    kiln_check check;
    EXPECT(pick_cl_with(program, queue, x, 0, buffer_of(places, sizeof places), 0, y, 0, 3, &check,
                        0, NULL, NULL, buffer_of(NULL, pick_cl_workspace(3))) == KILN_CHECK_FAILED);
    EXPECT(check.value == 9 && check.index[0] == 1);
    return 0;
}
