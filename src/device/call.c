/* Loads built code, puts arguments on a device, and calls and times entry points. */
#include <string.h>
#include <time.h>

#include "base/system.h"
#include "device/pool.h"
#include "device/team.h"
#include "emit/variants.h"
#include "ir/packing.h"

/* Device allocations are aligned to at least this. */
enum { MIRROR_ALIGNMENT = 64 };

/* For which a runner may keep silent, where nothing says how long a call should take. */
static const double RUNNING_SECONDS = 600;

/* What entry points return. */
enum { STATUS_OK, STATUS_BAD_ARGUMENT, STATUS_NO_MEMORY, STATUS_CHECK_FAILED, STATUS_DEVICE_ERROR };

struct Resident {
    const Device *device;
    const Arguments *arguments;
    Mirror *mirrors; /* one for each parameter, or NULL where the device uses the host's memory */
    int64_t check[2 * RECORD_LENGTH]; /* room for a `kiln_check`, which begins as a record does */
    Resident **packed; /* for each packed parameter, its memory as the one argument of a resident */
    bool is_packed;    /* the first call fills those */

    Context *home;  /* that it lives in */
    Slot workspace; /* on a device that lends: as large as any call so far has needed */
    int64_t workspace_bytes;
};

/* ---- Loading ---- */

static Thunk thunk_named(Context *ctx, const Loaded *loaded, const char *entry)
{
    const char *suffix = runtime_of(loaded->binary->device->kind)->entry_suffix;
    return (Thunk)library_routine(ctx, loaded->library,
                                  format_text(ctx, "%s%s_call", entry, suffix));
}

Loaded *binary_load(Context *ctx, const Binary *binary)
{
    Loaded *loaded = NEW(ctx, Loaded);
    loaded->binary = binary;
    if (!binary->device->runner) {
        loaded->library = library_open(ctx, binary);
        loaded->thunks = NEW_ARRAY(ctx, Thunk, binary->set.entries.count);
        for (int i = 0; i < binary->set.entries.count; i++)
            loaded->thunks[i] = thunk_named(ctx, loaded, binary->set.entries.items[i].name);
    }
    device_runtime(binary->device)->load(ctx, loaded);
    return loaded;
}

/* ---- Memory ---- */

static Mirror mirror_new(Context *ctx, const Device *device, const Argument *argument)
{
    const Buffer *buffer = &argument->buffer;
    const Runtime *runtime = device_runtime(device);
    Mirror mirror = {.host = buffer->start - buffer->before,
                     .bytes = buffer->before + buffer->bytes + buffer->after};
    /* OpenCL's offsets count whole elements, and a complex one may lie between two such. */
    size_t stray = (uintptr_t)buffer->data % (size_t)type_info[argument->tensor->declared].bytes;
    mirror.lead = ((uintptr_t)mirror.host - stray) % MIRROR_ALIGNMENT;
    mirror.memory = runtime->allocate(ctx, device, mirror.lead + (mirror.bytes ? mirror.bytes : 1));
    if (mirror.bytes)
        runtime->copy(ctx, device, &mirror, TO_DEVICE);
    return mirror;
}

/* Tensors that are one buffer on the host, as for a call in place, are one on the device too. */
static Mirror mirror_for(Context *ctx, const Resident *resident, int param)
{
    const Argument *params = resident->arguments->params;
    const Buffer *buffer = &params[param].buffer;
    for (int i = 0; i < param; i++)
        if (params[i].tensor && params[i].buffer.start == buffer->start &&
            params[i].buffer.bytes == buffer->bytes)
            return resident->mirrors[i];
    return mirror_new(ctx, resident->device, &params[param]);
}

/* The arguments of a kernel whose one output is so many bytes. If it is guarded, that starts as
 * poison and ends at a forbidden page. */
static Arguments *byte_memory(Context *ctx, const char *name, int64_t bytes, bool is_guarded)
{
    Expr *length = expr_int(ctx, bytes);
    Kernel *holder = NEW(ctx, Kernel);
    PUSH(ctx, holder->params, (Param){tensor_new(ctx, name, ROLE_OUTPUT, TYPE_U8, 1, &length)});
    Arguments *memory = arguments_new(ctx, holder);
    arguments_complete(ctx, memory,
                       (Setup){is_guarded ? GUARD_PAGE_AFTER : GUARD_NONE, .poison = is_guarded});
    return memory;
}

static Resident *packed_memory(Context *ctx, const Resident *resident, const Argument *input)
{
    const PackedLayout *layout = packed_layout(input->tensor, resident->device->machine.target);
    if (!layout)
        return NULL;
    int64_t bytes = arguments_evaluate(resident->arguments, layout->bytes).integer;
    bool is_guarded = input->buffer.before || input->buffer.after;
    return resident_new(ctx, resident->device,
                        byte_memory(ctx, input->tensor->name, bytes, is_guarded));
}

Resident *resident_new(Context *ctx, const Device *device, Arguments *arguments)
{
    int count = arguments->kernel->params.count;
    Resident *resident = NEW(ctx, Resident);
    *resident =
        (Resident){device, arguments, .packed = NEW_ARRAY(ctx, Resident *, count), .home = ctx};
    for (int i = 0; i < count; i++)
        resident->packed[i] = packed_memory(ctx, resident, &arguments->params[i]);
    if (!device_runtime(device)->allocate)
        return resident;
    resident->mirrors = NEW_ARRAY(ctx, Mirror, count);
    for (int i = 0; i < count; i++)
        if (arguments->params[i].tensor)
            resident->mirrors[i] = mirror_for(ctx, resident, i);
    return resident;
}

/* From a runner, an input that has not changed costs nothing to fetch, so that is checked too. */
static void copy_written(Context *ctx, const Resident *resident, Direction direction)
{
    const Arguments *arguments = resident->arguments;
    const Device *device = resident->device;
    bool with_inputs = device->runner && direction == TO_HOST;
    for (int i = 0; resident->mirrors && i < arguments->kernel->params.count; i++) {
        const Tensor *tensor = arguments->params[i].tensor;
        if (tensor && (tensor->role != ROLE_INPUT || with_inputs) &&
            tensor != arguments->kernel->record && resident->mirrors[i].bytes)
            device_runtime(device)->copy(ctx, device, &resident->mirrors[i], direction);
    }
}

void resident_upload(Context *ctx, Resident *resident)
{
    copy_written(ctx, resident, TO_DEVICE);
}

void resident_download(Context *ctx, Resident *resident)
{
    copy_written(ctx, resident, TO_HOST);
}

static void evict_tensor(Context *ctx, const Resident *resident, int param)
{
    const Buffer *buffer = &resident->arguments->params[param].buffer;
    Mirror here = {.host = buffer->start, .bytes = buffer->bytes};
    device_runtime(resident->device)
        ->evict(ctx, resident->mirrors ? &resident->mirrors[param] : &here);
}

void resident_evict(Context *ctx, const Resident *resident)
{
    for (int i = 0; i < resident->arguments->kernel->params.count; i++) {
        const Tensor *tensor = resident->arguments->params[i].tensor;
        if (resident->packed[i])
            evict_tensor(ctx, resident->packed[i], 0);
        else if (tensor && tensor->role != ROLE_OUTPUT)
            evict_tensor(ctx, resident, i);
    }
}

/* ---- Calling ---- */

/* Every supported machine is little-endian, so a narrower value lies at the start of its slot. */
static Slot scalar_slot(const Argument *argument)
{
    return (Slot){.bits = value_encode(argument->value, argument->scalar->type)};
}

static void add_tensor(Context *ctx, Slots *slots, const Resident *resident, int param)
{
    const Argument *argument = &resident->arguments->params[param];
    if (!resident->mirrors) {
        PUSH(ctx, *slots, (Slot){.pointer = argument->buffer.data});
        return;
    }
    const Mirror *mirror = &resident->mirrors[param];
    size_t offset = mirror->lead + (size_t)(argument->buffer.data - mirror->host);
    if (resident->device->kind == DEVICE_OPENCL) {
        PUSH(ctx, *slots, mirror->memory);
        PUSH(ctx, *slots,
             (Slot){.bits = offset / (size_t)type_info[argument->tensor->declared].bytes});
    } else {
        PUSH(ctx, *slots, (Slot){.bits = mirror->memory.bits + offset});
    }
}

static void add_frame(Context *ctx, Frames *frames, const Loaded *loaded, Slots own)
{
    int width = loaded->before.count + own.count + loaded->after.count;
    void **frame = NEW_ARRAY(ctx, void *, width + 1); /* with room for a workspace */
    frames->width = 0;
    EACH (slot, loaded->before)
        frame[frames->width++] = slot;
    EACH (slot, own)
        frame[frames->width++] = slot;
    EACH (slot, loaded->after)
        frame[frames->width++] = slot;
    frames->items[frames->count++] = frame;
}

static Slots entry_slots(Context *ctx, Resident *resident)
{
    const Arguments *arguments = resident->arguments;
    Slots slots = {0};
    bool is_checked = arguments->kernel->record != NULL;
    for (int i = 0; i < arguments->kernel->params.count - is_checked; i++) {
        if (resident->packed[i])
            add_tensor(ctx, &slots, resident->packed[i], 0);
        else if (arguments->params[i].tensor)
            add_tensor(ctx, &slots, resident, i);
        else
            PUSH(ctx, slots, scalar_slot(&arguments->params[i]));
    }
    for (int i = 0; i < arguments->kernel->sizes.count; i++)
        PUSH(ctx, slots, (Slot){.bits = (uint64_t)arguments->sizes[i]});
    if (is_checked)
        PUSH(ctx, slots,
             resident->device->runner ? remote_record_slot(ctx)
                                      : (Slot){.pointer = resident->check});
    return slots;
}

static Slots packer_slots(Context *ctx, const Resident *resident, int param)
{
    const Arguments *arguments = resident->arguments;
    const Kernel *packer =
        packed_layout(arguments->params[param].tensor, resident->device->machine.target)->packer;
    Slots slots = {0};
    add_tensor(ctx, &slots, resident, param);
    add_tensor(ctx, &slots, resident->packed[param], 0);
    EACH (other, packer->params)
        if (other->scalar)
            PUSH(ctx, slots, scalar_slot(arguments_find(arguments, other->scalar->name)));
    EACH (size, packer->sizes)
        PUSH(ctx, slots, (Slot){.bits = arguments_value(arguments, *size).bits});
    return slots;
}

static _Noreturn void fail_call(Context *ctx, Call call, int status)
{
    static const char *const reasons[] = {
        [STATUS_BAD_ARGUMENT] = "it refused its sizes or scalars (KILN_BAD_ARGUMENT)",
        [STATUS_NO_MEMORY] = "there is no memory for its scratch (KILN_NO_MEMORY)",
        [STATUS_DEVICE_ERROR] = "the device reported an error (KILN_DEVICE_ERROR)",
    };
    const Binary *binary = call.loaded->binary;
    const char *reason = status > STATUS_OK && status < COUNT_OF(reasons)
                             ? reasons[status]
                             : format_text(ctx, "it returned %d", status);
    const char *detail = call.loaded->explain ? call.loaded->explain() : "";
    const char *note = status == STATUS_DEVICE_ERROR ? call.loaded->remarks : NULL;
    fail_with_note(ctx, NOWHERE, note, "%s failed on %s: %s",
                   binary->set.entries.items[call.entry].name, binary->device->id,
                   *detail ? detail : reason);
}

typedef struct Calling {
    Call call;
    const char *routine;
    Thunk thunk; /* NULL behind a runner */
    Frames frames;
    int next_frame;
    bool is_lent; /* each frame ends with a workspace */
} Calling;

/* A failed check is a result, and is in the record. */
static bool has_failed(int status)
{
    return status != STATUS_OK && status != STATUS_CHECK_FAILED;
}

/* Timing includes this, so it does not divide. */
static void call_once(Context *ctx, void *data)
{
    Calling *calling = data;
    int status = calling->thunk(calling->frames.items[calling->next_frame]);
    if (has_failed(status))
        fail_call(ctx, calling->call, status);
    if (++calling->next_frame == calling->frames.count)
        calling->next_frame = 0;
}

/* Gives the seconds that all the turns took. */
static double perform_calls(Context *ctx, Calling *calling, int turns)
{
    const Device *device = calling->call.loaded->binary->device;
    bool is_team = calling->is_lent && device->kind == DEVICE_CPU;
    if (!device->runner && !is_team)
        return runtime_of(device->kind)->perform(ctx, device, (Work){call_once, calling, turns});
    int status;
    double seconds = is_team
                         ? team_call(ctx, device, calling->thunk, calling->frames, turns, &status)
                         : remote_call(ctx, calling->routine, calling->frames,
                                       calling->call.threads, turns, &status);
    if (has_failed(status))
        fail_call(ctx, calling->call, status);
    return seconds;
}

/* Every variant reads the same layout, so the first that is called packs for all. */
static void pack_once(Context *ctx, Call call, Resident *resident)
{
    const FileSet *set = &call.loaded->binary->set;
    for (int i = 0; !resident->is_packed && i < resident->arguments->kernel->params.count; i++) {
        if (!resident->packed[i])
            continue;
        const char *name = packer_name(ctx, set, &set->entries.items[call.entry],
                                       resident->arguments->params[i].tensor);
        Calling calling = {call,
                           name,
                           resident->device->runner ? NULL : thunk_named(ctx, call.loaded, name),
                           {NEW(ctx, void **)}};
        add_frame(ctx, &calling.frames, call.loaded, packer_slots(ctx, resident, i));
        perform_calls(ctx, &calling, 1);
    }
    resident->is_packed = true;
}

/* Host memory is guarded and poisoned, so that a check finds a workspace that is too small. */
static Slot new_workspace(Context *ctx, const Device *device, int64_t bytes)
{
    const Runtime *runtime = device_runtime(device);
    if (runtime->allocate)
        return runtime->allocate(ctx, device, (size_t)bytes);
    return (Slot){.pointer = byte_memory(ctx, "workspace", bytes, true)->params->buffer.data};
}

/* Ends the latest frame with the resident's workspace, which grows if the call needs more. All the
 * frames share the first's, as an engine's calls would. */
static void lend_workspace(Context *ctx, Calling *calling, Resident *first)
{
    typedef int64_t (*Measure)(void **arguments, int threads);
    const char *suffix = runtime_of(first->device->kind)->entry_suffix;
    Measure measure =
        (Measure)library_routine(ctx, calling->call.loaded->library,
                                 format_text(ctx, "%s%s_workspace_call", calling->routine, suffix));
    void **frame = calling->frames.items[calling->frames.count - 1];
    int64_t bytes = measure(frame, calling->call.threads > 1 ? calling->call.threads : 1);
    if (bytes > first->workspace_bytes) {
        first->workspace = new_workspace(first->home, first->device, bytes);
        first->workspace_bytes = bytes;
    }
    frame[calling->frames.width++] = &first->workspace;
}

static Calling calling_of(Context *ctx, Call call, Resident *const *residents, int count)
{
    const Binary *binary = call.loaded->binary;
    if (binary->device->kind == DEVICE_CPU && !binary->device->runner)
        pool_resize(ctx, call.threads);
    Calling calling = {call,
                       binary->set.entries.items[call.entry].name,
                       call.loaded->thunks ? call.loaded->thunks[call.entry] : NULL,
                       {NEW_ARRAY(ctx, void **, count)},
                       .is_lent = binary->set.teams};
    for (int i = 0; i < count; i++) {
        pack_once(ctx, call, residents[i]);
        add_frame(ctx, &calling.frames, call.loaded, entry_slots(ctx, residents[i]));
        if (calling.is_lent)
            lend_workspace(ctx, &calling, residents[0]);
    }
    return calling;
}

void work_enqueue(Context *ctx, Work work)
{
    for (int turn = 0; turn < work.turns; turn++)
        work.step(ctx, work.data);
}

typedef struct Usage {
    double seconds;
    Switches switches;
} Usage;

static Usage thread_usage(void)
{
    struct timespec time = {0};
    Switches switches = thread_switches();
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (Usage){(double)time.tv_sec + (double)time.tv_nsec / 1e9, switches};
}

double perform_on_host(Context *ctx, const Device *device, Work work)
{
    (void)device;
    Usage before = thread_usage();
    double start = clock_seconds();
    work_enqueue(ctx, work);
    double seconds = clock_seconds() - start;
    Usage after = thread_usage();
    /* On a busy machine, the time for which another program had the core is not this work's. */
    bool was_only_preempted = after.switches.preemptions > before.switches.preemptions &&
                              after.switches.waits == before.switches.waits;
    double own = after.seconds - before.seconds;
    return was_only_preempted && pool_threads() <= 1 && own > 0 && own < seconds ? own : seconds;
}

void call_run(Context *ctx, Call call, Resident *resident)
{
    const Device *device = call.loaded->binary->device;
    const Runtime *runtime = runtime_of(device->kind);
    Calling calling = calling_of(ctx, call, &resident, 1);
    bool is_checked = resident->arguments->kernel->record != NULL;
    if (call.is_captured && runtime->perform_captured && !is_checked)
        runtime->perform_captured(ctx, device, (Work){call_once, &calling, 1});
    else
        perform_calls(ctx, &calling, 1);
    if (is_checked && device->runner)
        remote_read_record(ctx, resident->check);
    if (is_checked)
        memcpy(arguments_record(resident->arguments), resident->check,
               RECORD_LENGTH * sizeof *resident->check);
}

double call_time(Context *ctx, Call call, Resident *const *residents, int count, int repeats)
{
    Calling calling = calling_of(ctx, call, residents, count < repeats ? count : repeats);
    return perform_calls(ctx, &calling, repeats) / repeats;
}

void device_run(Context *ctx, const Device *device, EntryPoint entry, Arguments *arguments,
                int threads)
{
    Machine machine = device->machine;
    if (entry.config.count)
        machine = shipped_machine(ctx, entry.kernel, &device->machine, entry.config);
    FileSet set = {.machine = entry.config.count ? &machine : NULL};
    PUSH(ctx, set.entries, entry);
    Binary *binary = binary_new(ctx, device, set);
    binaries_build(ctx, &binary, 1, 1);
    const Binary *built = binary;
    device_open(ctx, device, (Binaries){&built, 1, 1}, (Patience){RUNNING_SECONDS});
    Call call = {binary_load(ctx, binary), .threads = threads};
    Resident *resident = resident_new(ctx, device, arguments);
    call_run(ctx, call, resident);
    resident_download(ctx, resident);
}
