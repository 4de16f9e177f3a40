/* Uses the OpenCL entry points on the first device. Exits 77 if there is none. */
#include <pthread.h>
#include <string.h>

#include "expect.h"
#include "set_cl.h"

enum { COUNT = 1500, OFFSET = 3, SKIPPED = 77 };

static cl_device_id device;
static cl_context context;
static set_cl_program *program;

static cl_command_queue new_queue(void)
{
    cl_command_queue queue =
        clCreateCommandQueue(context, device, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, NULL);
    return queue ? queue : clCreateCommandQueue(context, device, 0, NULL);
}

static cl_mem new_ramp(void)
{
    float values[COUNT];
    for (int i = 0; i < COUNT; i++)
        values[i] = (float)i;
    return clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof values, values, NULL);
}

/* Only the events order these calls, one of which has no work and one two passes. */
static void *check_chain(void *factor)
{
    const float a = *(const float *)factor;
    const int count = COUNT - OFFSET;
    cl_command_queue queue = new_queue();
    cl_mem x = new_ramp(), y = new_ramp();
    cl_event events[4] = {clCreateUserEvent(context, NULL)};
    EXPECT(axpy_cl(program, queue, a, x, 0, y, OFFSET, count, 1, events, events + 1) == KILN_OK);
    EXPECT(flip_cl(program, queue, y, 0, 0, 1, events + 1, events + 2) == KILN_OK);
    EXPECT(flip_cl(program, queue, y, OFFSET, count, 1, events + 2, events + 3) == KILN_OK);

    cl_int state = CL_COMPLETE;
    clGetEventInfo(events[3], CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, NULL);
    EXPECT(state > CL_RUNNING);
    clSetUserEventStatus(events[0], CL_COMPLETE);
    float values[COUNT];
    EXPECT(!clEnqueueReadBuffer(queue, y, CL_TRUE, 0, sizeof values, values, 1, events + 3, NULL));
    for (int i = 0; i < OFFSET; i++)
        EXPECT(values[i] == (float)i);
    for (int i = 0; i < count; i++)
        EXPECT(values[COUNT - 1 - i] == (float)(i + OFFSET) + a * (float)i);

    for (int i = 0; i < 4; i++)
        clReleaseEvent(events[i]);
    clReleaseMemObject(x);
    clReleaseMemObject(y);
    clReleaseCommandQueue(queue);
    return NULL;
}

static void check_threads(void)
{
    float factors[] = {3, 5, 7};
    pthread_t threads[3];
    for (int i = 0; i < 3; i++)
        EXPECT(pthread_create(&threads[i], NULL, check_chain, &factors[i]) == 0);
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
}

static void check_statuses(void)
{
    cl_command_queue queue = new_queue();
    cl_mem x = new_ramp();
    EXPECT(flip_cl(program, queue, x, 0, -1, 0, NULL, NULL) == KILN_BAD_ARGUMENT);
    EXPECT(flip_cl(NULL, queue, x, 0, 1, 0, NULL, NULL) == KILN_BAD_ARGUMENT);
    EXPECT(flip_cl(program, NULL, x, 0, 8, 0, NULL, NULL) == KILN_DEVICE_ERROR);

    cl_device_fp_config f64 = 0;
    clGetDeviceInfo(device, CL_DEVICE_DOUBLE_FP_CONFIG, sizeof f64, &f64, NULL);
    const int status = thirds_cl(program, queue, x, 0, x, 0, 4, 0, NULL, NULL);
    EXPECT(status == (f64 ? KILN_OK : KILN_DEVICE_ERROR));
    EXPECT(!strstr(set_cl_log(program), "thirds_cl needs f64") == !!f64);
    clFinish(queue);
    clReleaseMemObject(x);
    clReleaseCommandQueue(queue);
}

static void check_totals(void)
{
    enum { LENGTH = 100 };
    cl_command_queue queue = new_queue();
    cl_mem x = new_ramp(), y = new_ramp();
    cl_event done;
    float totals[2];
    EXPECT(totals_cl(program, queue, x, 0, y, 0, 2, LENGTH, 0, NULL, &done) == KILN_OK);
    EXPECT(!clEnqueueReadBuffer(queue, y, CL_TRUE, 0, sizeof totals, totals, 1, &done, NULL));
    EXPECT(totals[0] == LENGTH * (LENGTH - 1) / 2 && totals[1] == totals[0] + LENGTH * LENGTH);
    clReleaseEvent(done);
    clReleaseMemObject(x);
    clReleaseMemObject(y);
    clReleaseCommandQueue(queue);
}

/* Prints each status. A sum that is wrong must not come with KILN_OK. */
static void check_long_rows(void)
{
    enum { LONGEST = 1 << 23 };
    static float ones[LONGEST];
    for (int i = 0; i < LONGEST; i++)
        ones[i] = 1;
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    cl_mem x = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof ones, ones, NULL);
    cl_mem y = new_ramp();
    for (int length = LONGEST; length > 1000; length /= 64) {
        float total = 0;
        const int status = totals_cl(program, queue, x, 0, y, 0, 1, length, 0, NULL, NULL);
        EXPECT(!clEnqueueReadBuffer(queue, y, CL_TRUE, 0, sizeof total, &total, 0, NULL, NULL));
        EXPECT(status != KILN_OK || total == (float)length);
        printf("a row of %d gives %d\n", length, status);
    }
    clReleaseMemObject(x);
    clReleaseMemObject(y);
    clReleaseCommandQueue(queue);
}

/* A run with a file restores the program from it, and if that is refused, builds and saves it. */
static int restore_or_create(const char *path)
{
    static char saved[1 << 23];
    FILE *file = fopen(path, "rb");
    size_t bytes = file ? fread(saved, 1, sizeof saved, file) : 0;
    if (file)
        fclose(file);
    int status = set_cl_restore(context, device, saved, bytes, &program);
    printf("restoring gives %d\n%s", status, set_cl_log(program));
    if (status == KILN_OK)
        return status;
    EXPECT(set_cl_save(program, saved, sizeof saved) == 0);
    set_cl_release(program);
    status = set_cl_create(context, device, &program);

    bytes = set_cl_save(program, NULL, 0);
    EXPECT(bytes > 0 && bytes < sizeof saved);
    saved[bytes - 1] = saved[bytes] = 7;
    EXPECT(set_cl_save(program, saved, bytes - 1) == bytes && saved[bytes - 1] == 7);
    EXPECT(set_cl_save(program, saved, bytes) == bytes && saved[bytes] == 7);
    file = fopen(path, "wb");
    EXPECT(file && fwrite(saved, 1, bytes, file) == bytes && !fclose(file));
    return status;
}

int main(int argc, char **argv)
{
    cl_platform_id platform;
    if (clGetPlatformIDs(1, &platform, NULL) ||
        clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL))
        return SKIPPED;
    context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    const int status =
        argc > 2 ? restore_or_create(argv[2]) : set_cl_create(context, device, &program);
    printf("status %d\n%s", status, set_cl_log(program));
    if (status == KILN_OK) {
        float factor = 2;
        check_chain(&factor);
        check_statuses();
        check_totals();
        if (argc > 1 && strcmp(argv[1], "threads") == 0)
            check_threads();
        if (argc > 1 && strcmp(argv[1], "long") == 0)
            check_long_rows();
    }
    set_cl_release(program);
    clReleaseContext(context);
    return 0;
}
