/* Lists the devices, and picks one. */
#include <stdatomic.h>
#include <string.h>
#include <strings.h>

#include "base/system.h"
#include "base/text.h"
#include "device/runtime.h"

enum { PROBE_SECONDS = 120 };

static atomic_bool is_driver_started[DEVICE_KINDS];

const Runtime *runtime_of(DeviceKind kind)
{
    static const Runtime *const runtimes[DEVICE_KINDS] = {
        [DEVICE_CPU] = &cpu_runtime,
        [DEVICE_CUDA] = &cuda_runtime,
        [DEVICE_SIM] = &sim_runtime,
        [DEVICE_OPENCL] = &opencl_runtime,
    };
    return runtimes[kind];
}

const Runtime *device_runtime(const Device *device)
{
    return device->runner ? &remote_runtime : runtime_of(device->kind);
}

void note_driver_started(DeviceKind kind)
{
    is_driver_started[kind] = true;
}

/* ---- Asking a driver from a child process ---- */

/* A message is a tag, then either a problem's text, or a Device and each of its strings. */
enum { TAG_DEVICE = 'd', TAG_PROBLEM = 'p' };

static const size_t string_fields[] = {
    offsetof(Device, id),         offsetof(Device, name),   offsetof(Device, key.key),
    offsetof(Device, key.family), offsetof(Device, driver), offsetof(Device, properties),
};

static const char **string_field(Device *device, int field)
{
    return (const char **)(void *)((char *)device + string_fields[field]);
}

typedef struct Survey {
    const Runtime *runtime;
    Devices *devices;
    Names *problems;
} Survey;

static void send_device(Context *ctx, Channel *channel, Device device)
{
    Text message = {ctx};
    text_format(&message, "%c", TAG_DEVICE);
    text_add_bytes(&message, (const char *)&device, sizeof device);
    for (int field = 0; field < COUNT_OF(string_fields); field++) {
        const char *string = *string_field(&device, field);
        text_add_bytes(&message, string, strlen(string) + 1);
    }
    channel_send(channel, message.bytes, message.length);
}

static void send_findings(Context *ctx, void *data, Channel *channel)
{
    const Survey *survey = data;
    Devices devices = {0};
    Names problems = {0};
    survey->runtime->list(ctx, &devices, &problems);
    EACH (device, devices)
        send_device(ctx, channel, **device);
    EACH (problem, problems) {
        const char *message = format_text(ctx, "%c%s", TAG_PROBLEM, *problem);
        channel_send(channel, message, strlen(message) + 1);
    }
}

static bool receive_finding(Context *ctx, void *data, const void *message, size_t size)
{
    (void)size;
    const Survey *survey = data;
    const char *next = message;
    if (*next++ == TAG_PROBLEM) {
        PUSH(ctx, *survey->problems, next);
        return true;
    }
    Device *device = duplicate(ctx, next, sizeof *device);
    next += sizeof *device;
    for (int field = 0; field < COUNT_OF(string_fields); field++) {
        *string_field(device, field) = next;
        next += strlen(next) + 1;
    }
    PUSH(ctx, *survey->devices, device);
    return true;
}

/* Once this process has started a driver, a child could not use it, so it asks for itself. */
static void add_devices(Context *ctx, DeviceKind kind, Devices *devices, Names *problems)
{
    const Runtime *runtime = runtime_of(kind);
    if (!runtime->has_driver || is_driver_started[kind]) {
        runtime->list(ctx, devices, problems);
        return;
    }
    Process child = {.body = send_findings,
                     .receive = receive_finding,
                     .data = &(Survey){runtime, devices, problems},
                     .seconds = PROBE_SECONDS};
    if (!process_run(ctx, &child))
        PUSH(ctx, *problems,
             format_text(ctx, "the search for %s devices failed: %s", target_names[runtime->target],
                         process_ending_text(ctx, &child)));
}

Devices device_list(Context *ctx, Names *problems)
{
    Devices devices = {0};
    Names unwanted = {0};
    for (DeviceKind kind = 0; kind < DEVICE_KINDS; kind++)
        add_devices(ctx, kind, &devices, problems ? problems : &unwanted);
    return devices;
}

/* ---- Picking ---- */

static const char *describe(Context *ctx, Devices devices)
{
    Names names = {0};
    EACH (device, devices)
        PUSH(ctx, names, format_text(ctx, "%s (%s)", (*device)->id, (*device)->name));
    return join_names(ctx, names, ", ");
}

static _Noreturn void fail_to_find(Context *ctx, Target target, const char *wanted, Devices devices,
                                   Names problems)
{
    if (target == TARGET_CUDA && !wanted)
        PUSH(ctx, problems, "--device sim runs the CUDA on this CPU");
    else if (devices.count)
        PUSH(ctx, problems, format_text(ctx, "choose from %s", describe(ctx, devices)));
    else
        PUSH(ctx, problems, "install a driver; pocl-opencl-icd runs OpenCL on the CPU");
    const char *note = join_names(ctx, problems, "; ");
    const char *kind =
        target == TARGET_COUNT ? "" : format_text(ctx, " for target %s", target_names[target]);
    if (wanted)
        fail_with_note(ctx, NOWHERE, note, "no device%s matches '%s'", kind, wanted);
    fail_with_note(ctx, NOWHERE, note, "no device%s was found", kind);
}

/* An id without its number stands for the first of its kind. */
static bool is_asked_for(const Device *device, const char *wanted)
{
    if (!wanted)
        return device->kind != DEVICE_SIM;
    size_t length = strlen(wanted);
    return strncasecmp(device->id, wanted, length) == 0 &&
           (device->id[length] == '\0' || device->id[length] == ':');
}

/* Identical cards are not worth an error: any of them will do. */
static const Device *match_name(Context *ctx, Devices devices, const char *wanted)
{
    Devices matches = {0};
    EACH (device, devices)
        if (contains_in_any_case((*device)->name, wanted))
            PUSH(ctx, matches, *device);
    EACH (match, matches)
        if (!same_text((*match)->key.key, matches.items[0]->key.key))
            fail_with_note(ctx, NOWHERE, "give its id", "'%s' matches several devices: %s", wanted,
                           describe(ctx, matches));
    return matches.count ? matches.items[0] : NULL;
}

static const Device *match_id(Devices devices, const char *wanted)
{
    EACH (device, devices)
        if (is_asked_for(*device, wanted))
            return *device;
    return NULL;
}

/* By its id, or else by its name. */
static const Device *pick_among(Context *ctx, Devices devices, Target target, const char *wanted,
                                Names problems)
{
    const Device *found = match_id(devices, wanted);
    if (!found && wanted)
        found = match_name(ctx, devices, wanted);
    if (!found)
        fail_to_find(ctx, target, wanted, devices, problems);
    return found;
}

const Device *device_pick(Context *ctx, Target target, const char *wanted)
{
    /* Those with no driver come first, since one of them may spare us the wait for a driver. */
    static const DeviceKind order[] = {DEVICE_CPU, DEVICE_SIM, DEVICE_CUDA, DEVICE_OPENCL};
    target = target == TARGET_PTX ? TARGET_CUDA : target;
    Devices devices = {0};
    Names problems = {0};
    for (int i = 0; i < COUNT_OF(order) && !match_id(devices, wanted); i++)
        if (target == TARGET_COUNT || target == runtime_of(order[i])->target)
            add_devices(ctx, order[i], &devices, &problems);
    return pick_among(ctx, devices, target, wanted, problems);
}

const Device *device_pick_through(Context *ctx, const char *command, Target target,
                                  const char *wanted, int threads)
{
    return pick_among(ctx, remote_devices(ctx, command, target, threads), target, wanted,
                      (Names){0});
}

const Device *device_with_isa(Context *ctx, const Device *device, Isa isa, unsigned lacks)
{
    if (!(device->isas >> isa & 1))
        fail(ctx, NOWHERE, "%s (%s) cannot run the %s section", device->id, device->name,
             isa_names[isa]);
    Device *narrowed = duplicate(ctx, device, sizeof *device);
    narrowed->isas = 1U << isa;
    narrowed->machine = machine_default(TARGET_C, isa);
    narrowed->machine.lacks = lacks;
    memcpy(narrowed->machine.cache_bytes, device->machine.cache_bytes,
           sizeof device->machine.cache_bytes);
    return narrowed;
}
