/* The part of remote.c for OpenCL kernels. Devices go by their place in the loader's own order. */
#define CL_TARGET_OPENCL_VERSION 120
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#ifdef __APPLE__
#include <OpenCL/cl.h>
#else
#include <CL/cl.h>
#endif

enum { MOST_DEVICES = 64 };

static cl_device_id devices[MOST_DEVICES], chosen_device;
static cl_uint device_count;
static cl_context context;
static cl_command_queue queue;

static void require(cl_int status, const char *action)
{
    if (status != CL_SUCCESS)
        refuse("OpenCL cannot %s: error %d", action, (int)status);
}

static void start_device(void)
{
    cl_platform_id platforms[MOST_DEVICES];
    cl_uint platform_count = 0;
    if (clGetPlatformIDs(MOST_DEVICES, platforms, &platform_count) != CL_SUCCESS)
        return;
    for (cl_uint i = 0; i < platform_count && i < MOST_DEVICES; i++) {
        cl_uint room = MOST_DEVICES - device_count, count = 0;
        if (room && !clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, room, devices + device_count,
                                    &count))
            device_count += count < room ? count : room;
    }
}

static void use_threads(int threads)
{
    (void)threads;
}

static uint64_t device_allocate(size_t bytes)
{
    return (uintptr_t)clCreateBuffer(context, CL_MEM_READ_WRITE, bytes, NULL, NULL);
}

static void device_write(uint64_t memory, size_t offset, const char *data, size_t bytes)
{
    require(clEnqueueWriteBuffer(queue, (cl_mem)(uintptr_t)memory, CL_TRUE, offset, bytes, data, 0,
                                 NULL, NULL),
            "upload a tensor");
}

/* Valid until the next. */
static const char *device_read(uint64_t memory, size_t offset, size_t bytes)
{
    static char *copy;
    free(copy);
    copy = (char *)room_for(bytes);
    require(clEnqueueReadBuffer(queue, (cl_mem)(uintptr_t)memory, CL_TRUE, offset, bytes, copy, 0,
                                NULL, NULL),
            "download a tensor");
    return copy;
}

static void device_finish(void)
{
    require(clFinish(queue), "finish the kernels");
}

static cl_device_id device_asked_for(void)
{
    uint64_t place = number();
    if (place >= device_count)
        refuse("the OpenCL device is no longer there");
    return devices[place];
}

static void serve_count(void)
{
    answer("%x", (unsigned)device_count);
}

static void serve_info(void)
{
    cl_device_id device = device_asked_for();
    cl_device_info name = (cl_device_info)number();
    size_t bytes = 0;
    if (clGetDeviceInfo(device, name, 0, NULL, &bytes) != CL_SUCCESS)
        bytes = 0;
    char *value = (char *)room_for(bytes);
    clGetDeviceInfo(device, name, bytes, value, NULL);
    answer_data(value, bytes);
    free(value);
}

static void serve_select(void)
{
    cl_platform_id platform = NULL;
    cl_int status;
    chosen_device = device_asked_for();
    clGetDeviceInfo(chosen_device, CL_DEVICE_PLATFORM, sizeof platform, &platform, NULL);
    cl_context_properties properties[] = {CL_CONTEXT_PLATFORM, (cl_context_properties)platform, 0};
    context = clCreateContext(properties, 1, &chosen_device, NULL, NULL, &status);
    require(status, "make a context");
    queue = clCreateCommandQueue(context, chosen_device, 0, &status);
    require(status, "make a queue");
    answer("done");
}

/* The status, the program and the queue; then the log. */
static void serve_load(void)
{
    const char *name = word();
    const remote_set *set = remote_sets;
    while (set->name && strcmp(set->name, name) != 0)
        set++;
    if (!set->name)
        refuse("the program lacks '%s'", name);
    void *program = NULL;
    int status = set->create(context, chosen_device, &program);
    answer("%x %" PRIx64 " %" PRIx64, status, (uint64_t)(uintptr_t)program,
           (uint64_t)(uintptr_t)queue);
    answer_data(set->log(program), strlen(set->log(program)));
}

static const request device_requests[] = {{"count", serve_count},
                                          {"info", serve_info},
                                          {"select", serve_select},
                                          {"load", serve_load},
                                          {NULL, NULL}};
