/* OpenCL devices, through the ICD loader. Kernels are built and launched by the generated host
 * file; this supplies the context, the queue and the buffers. */
#include <string.h>

#include "base/template.h"
#include "device/runtime.h"
#include "templates/opencl/include.h"

enum { MAX_PLATFORMS = 32, MAX_DEVICES = 64 };

/* The loader's CL_PLATFORM_NOT_FOUND_KHR, which not all headers have. */
enum { NO_PLATFORM = -1001 };

/* A device's context and queue are made at its first use, and last as long as the process. */
typedef struct Link {
    cl_device_id id;
    cl_context context;
    cl_command_queue queue;
} Link;

static Link links[MAX_DEVICES];

static void require(Context *ctx, cl_int status, const char *action)
{
    static const struct {
        cl_int status;
        const char *meaning;
    } usual[] = {
        {CL_DEVICE_NOT_AVAILABLE, "the device is not available"},
        {CL_MEM_OBJECT_ALLOCATION_FAILURE, "the device is out of memory"},
        {CL_OUT_OF_RESOURCES, "the device is out of resources"},
        {CL_OUT_OF_HOST_MEMORY, "the host is out of memory"},
        {CL_INVALID_BUFFER_SIZE, "the device allows no buffer of that size"},
        {CL_BUILD_PROGRAM_FAILURE, "the build failed"},
    };
    if (status == CL_SUCCESS)
        return;
    for (int i = 0; i < COUNT_OF(usual); i++)
        if (usual[i].status == status)
            fail(ctx, NOWHERE, "OpenCL cannot %s: %s", action, usual[i].meaning);
    fail(ctx, NOWHERE, "OpenCL cannot %s: error %d", action, status);
}

/* ---- Listing ---- */

static Text ask_driver(Context *ctx, const void *device, unsigned name)
{
    size_t size = 0;
    if (clGetDeviceInfo((cl_device_id)device, name, 0, NULL, &size) != CL_SUCCESS)
        size = 0;
    Text answer = {ctx, allocate(ctx, 1, size + 1), size, size + 1};
    clGetDeviceInfo((cl_device_id)device, name, size, answer.bytes, NULL);
    return answer;
}

static const char *text_info(Context *ctx, OpenclId id, cl_device_info name)
{
    return id.ask(ctx, id.device, name).bytes;
}

/* One of several of a width, or the only one if that is 0; and 0 where the driver has no answer. */
static int64_t number_in(Text answer, size_t width, size_t place)
{
    int64_t number = 0;
    width = width ? width : answer.length;
    if (width <= sizeof number && (place + 1) * width <= answer.length)
        memcpy(&number, answer.bytes + place * width, width);
    return number;
}

static int64_t number_info(Context *ctx, OpenclId id, cl_device_info name)
{
    return number_in(id.ask(ctx, id.device, name), 0, 0);
}

/* Of a list of size_t, which behind a runner may be narrower than it is here. */
static int64_t listed_size(Context *ctx, OpenclId id, cl_device_info name, size_t place)
{
    size_t width = id.ask(ctx, id.device, CL_DEVICE_MAX_WORK_GROUP_SIZE).length;
    return number_in(id.ask(ctx, id.device, name), width, place);
}

/* Oclgrind claims every type, and is of most use on a GPU's schedules. */
static bool is_cpu(Context *ctx, OpenclId id)
{
    return (number_info(ctx, id, CL_DEVICE_TYPE) & (CL_DEVICE_TYPE_CPU | CL_DEVICE_TYPE_GPU)) ==
           CL_DEVICE_TYPE_CPU;
}

/* Sorts devices the same way whatever order the loader gives. */
static const char *rank_of(Context *ctx, OpenclId id)
{
    return format_text(ctx, "%d%d%s", is_cpu(ctx, id),
                       !number_info(ctx, id, CL_DEVICE_DOUBLE_FP_CONFIG),
                       text_info(ctx, id, CL_DEVICE_NAME));
}

OpenclIds opencl_usable(Context *ctx, OpenclIds ids)
{
    OpenclIds usable = {0};
    EACH (id, ids) {
        if (usable.count == MAX_DEVICES || !number_info(ctx, *id, CL_DEVICE_AVAILABLE) ||
            !number_info(ctx, *id, CL_DEVICE_COMPILER_AVAILABLE))
            continue;
        PUSH(ctx, usable, *id);
        int place = usable.count - 1;
        for (; place > 0 && strcmp(rank_of(ctx, usable.items[place - 1]), rank_of(ctx, *id)) > 0;
             place--)
            usable.items[place] = usable.items[place - 1];
        usable.items[place] = *id;
    }
    return usable;
}

static void add_platform(Context *ctx, OpenclIds *found, cl_platform_id platform, Names *problems)
{
    cl_device_id ids[MAX_DEVICES];
    cl_uint count = 0;
    cl_int status = clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, MAX_DEVICES, ids, &count);
    if (status != CL_SUCCESS && status != CL_DEVICE_NOT_FOUND)
        PUSH(ctx, *problems,
             format_text(ctx, "an OpenCL platform cannot list its devices: error %d", status));
    for (cl_uint i = 0; status == CL_SUCCESS && i < count && i < MAX_DEVICES; i++)
        PUSH(ctx, *found, (OpenclId){ask_driver, ids[i]});
}

static OpenclIds find_devices(Context *ctx, Names *problems)
{
    note_driver_started(DEVICE_OPENCL);
    cl_platform_id platforms[MAX_PLATFORMS];
    cl_uint count = 0;
    cl_int status = clGetPlatformIDs(MAX_PLATFORMS, platforms, &count);
    if (status != CL_SUCCESS && status != NO_PLATFORM)
        PUSH(ctx, *problems,
             format_text(ctx, "OpenCL cannot list its platforms: error %d", status));
    OpenclIds found = {0};
    for (cl_uint i = 0; status == CL_SUCCESS && i < count && i < MAX_PLATFORMS; i++)
        add_platform(ctx, &found, platforms[i], problems);
    return opencl_usable(ctx, found);
}

/* The narrowest subgroup that a kernel is likely to get, or 0 if there are no shuffles. The
 * generated host file asks about each kernel, so a wrong guess costs only a variant. */
static int subgroup_of(Context *ctx, OpenclId id)
{
    enum { INTELS_WIDTHS = 0x4108, AMDS_WIDTH = 0x4043, PREFERRED_MULTIPLE = 0x1067 };
    enum { NARROWEST = 4, WIDEST = 32, MOST_WIDTHS = 16 };
    const char *names = format_text(ctx, "%s ", text_info(ctx, id, CL_DEVICE_EXTENSIONS));
    if (!strstr(names, "cl_khr_subgroup_shuffle ") ||
        !(strstr(names, "cl_khr_subgroups ") || strstr(names, "cl_intel_subgroups ")))
        return 0;
    int64_t widths[MOST_WIDTHS] = {0};
    for (size_t i = 0; i < MOST_WIDTHS; i++)
        widths[i] = listed_size(ctx, id, INTELS_WIDTHS, i);
    if (!widths[0]) {
        int64_t width = number_info(ctx, id, AMDS_WIDTH);
        width = width ? width : number_info(ctx, id, PREFERRED_MULTIPLE);
        widths[0] = width ? width & -width : NARROWEST;
    }
    int64_t least = WIDEST;
    for (int i = 0; i < MOST_WIDTHS; i++)
        if (widths[i] >= NARROWEST && widths[i] < least)
            least = widths[i];
    return (int)least;
}

static Machine machine_of(Context *ctx, OpenclId id)
{
    int64_t item_limit = listed_size(ctx, id, CL_DEVICE_MAX_WORK_ITEM_SIZES, 0);
    item_limit = item_limit ? item_limit : 1;
    int64_t group_limit = number_info(ctx, id, CL_DEVICE_MAX_WORK_GROUP_SIZE);

    Machine machine = machine_default(TARGET_OPENCL, ISA_PORTABLE);
    machine.max_workers = (int)(group_limit < item_limit ? group_limit : item_limit);
    machine.local_bytes = number_info(ctx, id, CL_DEVICE_LOCAL_MEM_SIZE);
    machine.subgroup = subgroup_of(ctx, id);
    machine.is_cpu = is_cpu(ctx, id);
    return machine;
}

Device *opencl_describe(Context *ctx, OpenclId id, int ordinal)
{
    const int64_t exact = CL_FP_DENORM | CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT;
    Device *device = NEW(ctx, Device);
    *device = (Device){
        .kind = DEVICE_OPENCL,
        .id = format_text(ctx, "opencl:%d", ordinal),
        .ordinal = ordinal,
        .name = text_info(ctx, id, CL_DEVICE_NAME),
        .driver = format_text(ctx, "%s, driver %s", text_info(ctx, id, CL_DEVICE_VERSION),
                              text_info(ctx, id, CL_DRIVER_VERSION)),
        .machine = machine_of(ctx, id),
        .cores = (int)number_info(ctx, id, CL_DEVICE_MAX_COMPUTE_UNITS),
        .memory_bytes = number_info(ctx, id, CL_DEVICE_GLOBAL_MEM_SIZE),
        .cache_bytes = number_info(ctx, id, CL_DEVICE_GLOBAL_MEM_CACHE_SIZE),
        .has_f64 = number_info(ctx, id, CL_DEVICE_DOUBLE_FP_CONFIG) != 0,
        .flushes = (number_info(ctx, id, CL_DEVICE_SINGLE_FP_CONFIG) & exact) != exact,
    };
    device->key = device_key_of_opencl(ctx, device->name, text_info(ctx, id, CL_DEVICE_VENDOR),
                                       device->machine.is_cpu);
    device->machine.family = gpu_family_of(device->key.family);
    device->properties = format_text(
        ctx, "units=%d,group=%d,local=%lld,cache=%lld", device->cores, device->machine.max_workers,
        (long long)device->machine.local_bytes, (long long)device->cache_bytes);
    return device;
}

static void list_opencl(Context *ctx, Devices *devices, Names *problems)
{
    OpenclIds found = find_devices(ctx, problems);
    for (int i = 0; i < found.count; i++)
        PUSH(ctx, *devices, opencl_describe(ctx, found.items[i], i));
}

/* ---- Running ---- */

static const Link *link_of(Context *ctx, const Device *device)
{
    Link *link = &links[device->ordinal];
    if (link->queue)
        return link;
    OpenclIds found = find_devices(ctx, &(Names){0});
    if (!found.items || device->ordinal >= found.count)
        fail(ctx, NOWHERE, "%s (%s) is no longer there", device->id, device->name);
    link->id = (cl_device_id)found.items[device->ordinal].device;
    cl_context_properties properties[] = {
        CL_CONTEXT_PLATFORM, number_info(ctx, (OpenclId){ask_driver, link->id}, CL_DEVICE_PLATFORM),
        0};
    cl_int status = CL_SUCCESS;
    if (!link->context)
        link->context = clCreateContext(properties, 1, &link->id, NULL, NULL, &status);
    require(ctx, status, "make a context");
    link->queue = clCreateCommandQueue(link->context, link->id, 0, &status);
    require(ctx, status, "make a queue");
    return link;
}

static AnyFunction set_routine(Context *ctx, const Loaded *loaded, const char *verb)
{
    const char *name = format_text(ctx, "%s_cl_%s", loaded->binary->set.name, verb);
    return library_routine(ctx, loaded->library, name);
}

void opencl_adopt(Context *ctx, Loaded *loaded, int status, const char *log, Slot program,
                  Slot queue)
{
    const Device *device = loaded->binary->device;
    loaded->remarks = first_errors(ctx, log);
    if (status != 0)
        fail(ctx, NOWHERE, "%s (%s) cannot build the kernels:\n%s", device->id, device->name,
             loaded->remarks);
    PUSH(ctx, loaded->before, program);
    PUSH(ctx, loaded->before, queue);
    PUSH(ctx, loaded->after, (Slot){.bits = 0});       /* wait_count */
    PUSH(ctx, loaded->after, (Slot){.pointer = NULL}); /* wait_list */
    PUSH(ctx, loaded->after, (Slot){.pointer = NULL}); /* done */
}

static void load_opencl(Context *ctx, Loaded *loaded)
{
    typedef int (*Create)(cl_context, cl_device_id, void **);
    typedef const char *(*Log)(const void *);
    const Device *device = loaded->binary->device;
    const Link *link = link_of(ctx, device);
    void *program = NULL;
    int status = ((Create)set_routine(ctx, loaded, "create"))(link->context, link->id, &program);
    if (!program)
        fail(ctx, NOWHERE, "there is no memory for an OpenCL program");
    context_defer(ctx, (void (*)(void *))set_routine(ctx, loaded, "release"), program);
    opencl_adopt(ctx, loaded, status, ((Log)set_routine(ctx, loaded, "log"))(program),
                 (Slot){.pointer = program}, (Slot){.pointer = link->queue});
}

static void release_buffer(void *buffer)
{
    clReleaseMemObject(buffer);
}

static Slot allocate_opencl(Context *ctx, const Device *device, size_t bytes)
{
    cl_int status;
    cl_mem buffer =
        clCreateBuffer(link_of(ctx, device)->context, CL_MEM_READ_WRITE, bytes, NULL, &status);
    require(ctx, status, format_text(ctx, "allocate %zu bytes on %s", bytes, device->id));
    context_defer(ctx, release_buffer, buffer);
    return (Slot){.pointer = buffer};
}

static void copy_opencl(Context *ctx, const Device *device, const Mirror *mirror,
                        Direction direction)
{
    cl_command_queue queue = link_of(ctx, device)->queue;
    cl_mem buffer = mirror->memory.pointer;
    if (direction == TO_DEVICE)
        require(ctx,
                clEnqueueWriteBuffer(queue, buffer, CL_TRUE, mirror->lead, mirror->bytes,
                                     mirror->host, 0, NULL, NULL),
                "upload a tensor");
    else
        require(ctx,
                clEnqueueReadBuffer(queue, buffer, CL_TRUE, mirror->lead, mirror->bytes,
                                    mirror->host, 0, NULL, NULL),
                "download a tensor");
}

static double perform_opencl(Context *ctx, const Device *device, Work work)
{
    cl_command_queue queue = link_of(ctx, device)->queue;
    require(ctx, clFinish(queue), "finish earlier work");
    double start = clock_seconds();
    work_enqueue(ctx, work);
    require(ctx, clFinish(queue), "finish the kernels");
    return clock_seconds() - start;
}

/* ---- Limits ---- */

/* Drivers that interpret loops cap their turns, so STEPS is modest. */
enum { LOADS = 8, CHAINS = 6, STEPS = 512, ITEMS_PER_CORE = 4096 };

typedef struct Bench {
    const Link *link;
    cl_program program;
    cl_mem memory;
} Bench;

typedef struct Launch {
    cl_command_queue queue;
    cl_kernel kernel;
    size_t items;
} Launch;

static void release_program(void *program)
{
    clReleaseProgram(program);
}

static void release_kernel(void *kernel)
{
    clReleaseKernel(kernel);
}

static void enqueue_launch(Context *ctx, void *data)
{
    const Launch *launch = data;
    require(ctx,
            clEnqueueNDRangeKernel(launch->queue, launch->kernel, 1, NULL, &launch->items, NULL, 0,
                                   NULL, NULL),
            "launch a measuring kernel");
}

static Work launch_work(Context *ctx, const Bench *bench, const char *name, size_t items)
{
    cl_int status;
    Launch launch = {bench->link->queue, clCreateKernel(bench->program, name, &status), items};
    require(ctx, status, "make a measuring kernel");
    context_defer(ctx, release_kernel, launch.kernel);
    require(ctx, clSetKernelArg(launch.kernel, 0, sizeof(cl_mem), &bench->memory),
            "pass a measuring kernel its memory");
    return (Work){enqueue_launch, duplicate(ctx, &launch, sizeof launch)};
}

static cl_program build_limits(Context *ctx, const Link *link, int lanes)
{
    const char *source = template_text(ctx, "device/limits.cl");
    const char *options = format_text(ctx, "-w -DVECTOR=float%d -DLOADS=%d -DCHAINS=%d -DSTEPS=%d",
                                      lanes, LOADS, CHAINS, STEPS);
    cl_int status;
    cl_program program = clCreateProgramWithSource(link->context, 1, &source, NULL, &status);
    require(ctx, status, "make the measuring program");
    context_defer(ctx, release_program, program);
    require(ctx, clBuildProgram(program, 1, &link->id, options, NULL, NULL),
            "build the measuring program");
    return program;
}

static Trials opencl_trials(Context *ctx, const Device *device, size_t bytes, int threads)
{
    (void)threads;
    const Link *link = link_of(ctx, device);
    size_t largest =
        (size_t)number_info(ctx, (OpenclId){ask_driver, link->id}, CL_DEVICE_MAX_MEM_ALLOC_SIZE);
    bytes = bytes < largest ? bytes : largest - largest % (2 * TRIAL_GRANULE);
    int lanes = device->machine.is_cpu ? 16 : 4;
    Bench bench = {link, build_limits(ctx, link, lanes),
                   allocate_opencl(ctx, device, bytes).pointer};
    Mirror zeros = {{.pointer = bench.memory}, allocate(ctx, 1, bytes), .bytes = bytes};
    copy_opencl(ctx, device, &zeros, TO_DEVICE);

    size_t vectors = bytes / (sizeof(float) * (size_t)lanes);
    size_t items = (size_t)device->cores * ITEMS_PER_CORE;
    Trials trials = {0};
    PUSH(ctx, trials,
         (Trial){LIMIT_READ, launch_work(ctx, &bench, "read_all", vectors / LOADS), (double)bytes});
    PUSH(ctx, trials,
         (Trial){LIMIT_COPY, launch_work(ctx, &bench, "copy_half", vectors / 2), (double)bytes});
    PUSH(ctx, trials,
         (Trial){LIMIT_FLOPS, launch_work(ctx, &bench, "multiply_and_add", items),
                 2.0 * CHAINS * STEPS * lanes * (double)items});
    return trials;
}

const Runtime opencl_runtime = {
    .target = TARGET_OPENCL,
    .has_driver = true,
    .list = list_opencl,
    .entry_suffix = "_cl",
    .load = load_opencl,
    .allocate = allocate_opencl,
    .copy = copy_opencl,
    .perform = perform_opencl,
    .trials = opencl_trials,
};
