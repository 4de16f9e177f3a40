/* CUDA devices. Kernels are launched by the generated file, through the CUDA runtime that nvcc
 * links into it. That runtime adopts the device's primary context, which this makes current, so the
 * two share memory and streams. */
#include "device/cuda_driver.h"
#include "device/runtime.h"

enum { MAX_DEVICES = 64, NAME_BYTES = 256 };

/* Made at a device's first use, to last as long as the process. */
typedef struct Link {
    CudaHandle context, stream, start, stop;
} Link;

static Link links[MAX_DEVICES];

static bool start_driver(Context *ctx, Names *problems)
{
    note_driver_started(DEVICE_CUDA);
    return cuda_start(ctx, problems);
}

static CudaDevice handle_of(Context *ctx, int ordinal)
{
    CudaDevice handle = 0;
    cuda_require(ctx, cuda.device_get(&handle, ordinal), "find the device");
    return handle;
}

/* ---- Listing ---- */

static int attribute(Context *ctx, CudaDevice handle, int name)
{
    int value = 0;
    cuda_require(ctx, cuda.device_attribute(&value, name, handle), "read a device's properties");
    return value;
}

static const Device *describe(Context *ctx, int ordinal)
{
    CudaDevice handle = handle_of(ctx, ordinal);
    char *name = allocate(ctx, 1, NAME_BYTES + 1);
    size_t memory = 0;
    int version = 0;
    cuda_require(ctx, cuda.device_name(name, NAME_BYTES, handle), "read a device's name");
    cuda_require(ctx, cuda.device_memory(&memory, handle), "read a device's memory size");
    cuda_require(ctx, cuda.version(&version), "read the driver's version");
    int major = attribute(ctx, handle, CUDA_CAPABILITY_MAJOR);
    int minor = attribute(ctx, handle, CUDA_CAPABILITY_MINOR);

    Device *device = NEW(ctx, Device);
    *device = (Device){
        .kind = DEVICE_CUDA,
        .id = format_text(ctx, "cuda:%d", ordinal),
        .ordinal = ordinal,
        .name = name,
        .key = device_key_of_cuda(ctx, name, major, minor),
        .driver = format_text(ctx, "CUDA %d.%d", version / 1000, version % 1000 / 10),
        .machine = machine_default(TARGET_CUDA, ISA_PORTABLE),
        .cores = attribute(ctx, handle, CUDA_MULTIPROCESSORS),
        .memory_bytes = (int64_t)memory,
        .cache_bytes = attribute(ctx, handle, CUDA_L2_BYTES),
        .has_f64 = true,
    };
    device->machine.arch = 10 * major + minor;
    device->machine.max_workers = attribute(ctx, handle, CUDA_MAX_BLOCK_THREADS);
    device->machine.local_bytes = attribute(ctx, handle, CUDA_BLOCK_SHARED_BYTES);
    device->machine.cache_bytes[1] = device->cache_bytes;
    device->properties =
        format_text(ctx, "units=%d,l2=%lld,bus=%d", device->cores, (long long)device->cache_bytes,
                    attribute(ctx, handle, CUDA_MEMORY_BUS_BITS));
    return device;
}

static void list_cuda(Context *ctx, Devices *devices, Names *problems)
{
    int count = 0;
    if (start_driver(ctx, problems))
        cuda_require(ctx, cuda.device_count(&count), "count the devices");
    for (int ordinal = 0; ordinal < count && ordinal < MAX_DEVICES; ordinal++)
        PUSH(ctx, *devices, describe(ctx, ordinal));
}

/* ---- Running ---- */

/* The stream is a blocking one, so it is ordered with the copies, which use the default stream. */
static Link link_new(Context *ctx, const Device *device)
{
    if (!start_driver(ctx, &(Names){0}))
        fail(ctx, NOWHERE, "%s (%s) is no longer there", device->id, device->name);
    CudaDevice handle = handle_of(ctx, device->ordinal);
    Link link;
    cuda_require(ctx, cuda.context_retain(&link.context, handle), "open the device");
    cuda_require(ctx, cuda.context_enter(link.context), "open the device");
    cuda_require(ctx, cuda.stream_create(&link.stream, 0), "make a stream");
    cuda_require(ctx, cuda.event_create(&link.start, 0), "make an event");
    cuda_require(ctx, cuda.event_create(&link.stop, 0), "make an event");
    return link;
}

/* Makes the device this thread's current one. */
static const Link *enter(Context *ctx, const Device *device)
{
    Link *link = &links[device->ordinal];
    if (!link->context)
        *link = link_new(ctx, device);
    cuda_require(ctx, cuda.context_enter(link->context), "select the device");
    return link;
}

static void load_cuda(Context *ctx, Loaded *loaded)
{
    PUSH(ctx, loaded->after, (Slot){.pointer = enter(ctx, loaded->binary->device)->stream});
}

typedef struct Allocation {
    CudaHandle context;
    CudaAddress address;
} Allocation;

static void release_allocation(void *data)
{
    const Allocation *allocation = data;
    cuda.context_enter(allocation->context);
    cuda.release(allocation->address);
}

static Slot allocate_cuda(Context *ctx, const Device *device, size_t bytes)
{
    Allocation *allocation = NEW(ctx, Allocation);
    allocation->context = enter(ctx, device)->context;
    cuda_require(ctx, cuda.allocate(&allocation->address, bytes),
                 format_text(ctx, "allocate %zu bytes on %s", bytes, device->id));
    context_defer(ctx, release_allocation, allocation);
    return (Slot){.bits = allocation->address};
}

static void copy_cuda(Context *ctx, const Device *device, const Mirror *mirror, Direction direction)
{
    enter(ctx, device);
    CudaAddress address = mirror->memory.bits + mirror->lead;
    if (direction == TO_DEVICE)
        cuda_require(ctx, cuda.upload(address, mirror->host, mirror->bytes), "upload a tensor");
    else
        cuda_require(ctx, cuda.download(mirror->host, address, mirror->bytes), "download a tensor");
}

static double perform_cuda(Context *ctx, const Device *device, Work work)
{
    const Link *link = enter(ctx, device);
    float milliseconds = 0;
    cuda_require(ctx, cuda.context_wait(), "finish earlier work");
    cuda_require(ctx, cuda.event_record(link->start, link->stream), "record an event");
    work_enqueue(ctx, work);
    cuda_require(ctx, cuda.event_record(link->stop, link->stream), "record an event");
    cuda_require(ctx, cuda.event_wait(link->stop), "finish the kernels");
    cuda_require(ctx, cuda.event_elapsed(&milliseconds, link->start, link->stop), "read a time");
    return 1e-3 * milliseconds;
}

static void destroy_graph(void *graph)
{
    cuda.graph_destroy(graph);
}

static void destroy_runnable(void *runnable)
{
    cuda.runnable_destroy(runnable);
}

static void enqueue(Context *ctx, void *work)
{
    work_enqueue(ctx, *(const Work *)work);
}

/* The capture must end even if the call fails, or the stream would be useless afterwards. */
static void perform_captured(Context *ctx, const Device *device, Work work)
{
    const Link *link = enter(ctx, device);
    CudaHandle graph = NULL;
    CudaHandle runnable = NULL;
    cuda_require(ctx, cuda.capture_begin(link->stream, CUDA_CAPTURE_GLOBAL), "begin a capture");
    bool is_enqueued = context_try(ctx, enqueue, &work);
    CudaStatus status = cuda.capture_end(link->stream, &graph);
    if (graph)
        context_defer(ctx, destroy_graph, graph);
    if (!is_enqueued)
        fail_again(ctx);
    cuda_require(ctx, status, "capture the call in a graph");
    cuda_require(ctx, cuda.graph_instantiate(&runnable, graph, 0), "instantiate the graph");
    context_defer(ctx, destroy_runnable, runnable);
    cuda_require(ctx, cuda.graph_launch(runnable, link->stream), "launch the graph");
    cuda_require(ctx, cuda.context_wait(), "finish the graph");
}

/* ---- Limits ---- */

enum { BLOCKS_PER_CORE = 64 };

/* As templates/device/limits.cu has them. */
typedef int (*Launcher)(void *memory, size_t size, CudaHandle stream);

typedef struct Launch {
    Launcher launcher;
    void *memory;
    size_t size;
    CudaHandle stream;
} Launch;

static void enqueue_launch(Context *ctx, void *data)
{
    const Launch *launch = data;
    int status = launch->launcher(launch->memory, launch->size, launch->stream);
    if (status != 0)
        fail(ctx, NOWHERE, "CUDA cannot launch a measuring kernel: runtime error %d", status);
}

static Work launch_work(Context *ctx, void *library, const char *name, Launch launch)
{
    launch.launcher = (Launcher)library_routine(ctx, library, name);
    return (Work){enqueue_launch, duplicate(ctx, &launch, sizeof launch)};
}

static Trials cuda_trials(Context *ctx, const Device *device, size_t bytes, int threads)
{
    static const struct {
        Limit limit;
        const char *name;
    } movers[] = {
        {LIMIT_READ, "read_all"}, {LIMIT_COPY, "copy_by_kernel"}, {LIMIT_COPY, "copy_by_runtime"}};
    (void)threads;
    void *library = library_of_template(ctx, device, "device/limits.cu", (Names){0});
    Slot memory = allocate_cuda(ctx, device, bytes);
    cuda_require(ctx, cuda.fill(memory.bits, 0, bytes), "clear memory");

    Launch launch = {.memory = memory.pointer, .size = bytes, .stream = enter(ctx, device)->stream};
    Trials trials = {0};
    for (int i = 0; i < COUNT_OF(movers); i++)
        PUSH(ctx, trials,
             (Trial){movers[i].limit, launch_work(ctx, library, movers[i].name, launch),
                     (double)bytes});
    const double *flops = library_data(ctx, library, "flops_of_a_block");
    launch.size = (size_t)device->cores * BLOCKS_PER_CORE;
    PUSH(ctx, trials,
         (Trial){LIMIT_FLOPS, launch_work(ctx, library, "multiply_and_add", launch),
                 *flops * (double)launch.size});
    return trials;
}

const Runtime cuda_runtime = {
    .target = TARGET_CUDA,
    .has_driver = true,
    .list = list_cuda,
    .entry_suffix = "_cuda",
    .load = load_cuda,
    .allocate = allocate_cuda,
    .copy = copy_cuda,
    .perform = perform_cuda,
    .perform_captured = perform_captured,
    .trials = cuda_trials,
};
