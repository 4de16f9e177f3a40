/* A device that is reached through a runner. It has memory of its own, as a GPU has, and each thing
 * that is asked of it is a request to the runner's program. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "device/runner.h"
#include "templates/device/wire.h"

/* The first try at reaching a device has this long, and the second twice as long. */
static const double GREETING_SECONDS = 10;

/* ---- Finding ---- */

static const char *kept_text(Context *lasting, Context *ctx)
{
    const char *text = session_text(ctx);
    return trim_text(lasting, text, strlen(text));
}

static Device *describe_cpu(Context *lasting, Context *ctx)
{
    session_send(ctx, "identify");
    Device *cpu = NEW(lasting, Device);
    *cpu = (Device){DEVICE_CPU, "cpu", .driver = "", .has_f64 = true};
    cpu->key = device_key_of_cpu(lasting, kept_text(lasting, ctx));
    cpu->name = kept_text(lasting, ctx);
    Names sections = split_text(ctx, session_text(ctx), ',');
    for (int isa = 0; isa < ISA_COUNT; isa++)
        cpu->isas |= (unsigned)names_have(sections, isa_names[isa]) << isa;
    Config facts = config_parse(ctx, session_text(ctx));
    cpu->cores = (int)config_get(facts, "cores", 1);
    cpu->memory_bytes = config_get(facts, "memory", 0);
    const int64_t caches[] = {config_get(facts, "l1", 0), config_get(facts, "l2", 0),
                              config_get(facts, "l3", 0)};
    complete_cpu(lasting, cpu, cpu->cores, caches);
    return cpu;
}

static Text ask_opencl(Context *ctx, const void *device, unsigned name)
{
    session_send(ctx, "info\n%x\n%x", (unsigned)*(const int *)device, name);
    return session_data(ctx);
}

typedef struct Survey {
    Context *lasting;
    const Runner *runner;
    double seconds;
    Devices devices;
} Survey;

static void add_opencl_devices(Context *ctx, Survey *survey)
{
    session_send(ctx, "count");
    OpenclIds ids = {0};
    for (int place = 0, count = (int)session_number(ctx); place < count; place++)
        PUSH(ctx, ids, (OpenclId){ask_opencl, duplicate(ctx, &place, sizeof place)});
    ids = opencl_usable(ctx, ids);
    for (int i = 0; i < ids.count; i++) {
        Device *device = opencl_describe(survey->lasting, ids.items[i], i);
        Runner *runner = duplicate(survey->lasting, survey->runner, sizeof *runner);
        runner->place = *(const int *)ids.items[i].device;
        device->runner = runner;
        PUSH(survey->lasting, survey->devices, device);
    }
}

static void survey_devices(Context *ctx, void *data)
{
    Survey *survey = data;
    survey->devices = (Devices){0};
    session_start(ctx, survey->runner, (Binaries){0}, (Patience){survey->seconds});
    if (survey->runner->kind == DEVICE_OPENCL) {
        add_opencl_devices(ctx, survey);
        return;
    }
    Device *cpu = describe_cpu(survey->lasting, ctx);
    cpu->runner = survey->runner;
    PUSH(survey->lasting, survey->devices, cpu);
}

Devices remote_devices(Context *ctx, const char *command, Target target, int threads)
{
    DeviceKind kind = target == TARGET_OPENCL ? DEVICE_OPENCL : DEVICE_CPU;
    Survey survey = {ctx, runner_new(ctx, command, kind, threads), GREETING_SECONDS};
    if (context_try_scoped(ctx, survey_devices, &survey))
        return survey.devices;
    survey.seconds *= 2;
    context_scoped(ctx, survey_devices, &survey);
    return survey.devices;
}

/* ---- Running ---- */

void device_open(Context *ctx, const Device *device, Binaries binaries, Patience patience)
{
    if (!device->runner)
        return;
    EACH (binary, binaries)
        if ((*binary)->error)
            fail(ctx, NOWHERE, "%s", (*binary)->error);
    session_start(ctx, device->runner, binaries, patience);
    if (device->kind != DEVICE_OPENCL)
        return;
    session_send(ctx, "select\n%x", (unsigned)device->runner->place);
    session_text(ctx);
}

static void load_remote(Context *ctx, Loaded *loaded)
{
    if (loaded->binary->device->kind != DEVICE_OPENCL)
        return;
    session_send(ctx, "load\n%s", loaded->binary->set.name);
    char *rest;
    int status = (int)strtoul(session_text(ctx), &rest, 16);
    Slot program = {strtoull(rest, &rest, 16)};
    Slot queue = {strtoull(rest, NULL, 16)};
    opencl_adopt(ctx, loaded, status, session_data(ctx).bytes, program, queue);
}

static Slot allocate_remote(Context *ctx, const Device *device, size_t bytes)
{
    (void)device;
    session_send(ctx, "allocate\n%zx", bytes);
    return (Slot){session_number(ctx)};
}

/* The same contents go up again before every check, and mostly the same come back, so each crosses
 * only once. */
static void upload(Context *ctx, const Mirror *mirror)
{
    Session *session = session_current(ctx);
    const char *digest =
        format_text(session->ctx, "%" PRIx64, wire_digest(mirror->host, mirror->bytes));
    if (!map_get_named(&session->sent, digest)) {
        session_send(ctx, "keep\n%s\n%zx", digest, mirror->bytes);
        session_send_data(ctx, mirror->host, mirror->bytes);
        session_text(ctx);
        map_put_named(session->ctx, &session->sent, digest, session);
    }
    session_send(ctx, "write\n%" PRIx64 "\n%zx\n%s", mirror->memory.bits, mirror->lead, digest);
    session_text(ctx);
}

static void download(Context *ctx, const Mirror *mirror)
{
    Session *session = session_current(ctx);
    const char *where =
        format_text(ctx, "%" PRIx64 "\n%zx\n%zx", mirror->memory.bits, mirror->lead, mirror->bytes);
    session_send(ctx, "digest\n%s", where);
    uint64_t digest = session_number(ctx);
    if (digest == wire_digest(mirror->host, mirror->bytes))
        return;
    const char *key = format_text(session->ctx, "%" PRIx64, digest);
    const char *contents = map_get_named(&session->seen, key);
    if (!contents) {
        session_send(ctx, "read\n%s", where);
        Text data = session_data(session->ctx);
        if (data.length != mirror->bytes)
            fail(ctx, NOWHERE, "the runner damaged a request");
        contents = data.bytes;
        map_put_named(session->ctx, &session->seen, key, data.bytes);
    }
    memcpy(mirror->host, contents, mirror->bytes);
}

static void copy_remote(Context *ctx, const Device *device, const Mirror *mirror,
                        Direction direction)
{
    (void)device;
    (direction == TO_DEVICE ? upload : download)(ctx, mirror);
}

static void evict_remote(Context *ctx, const Mirror *mirror)
{
    session_send(ctx, "evict\n%" PRIx64 "\n%zx", mirror->memory.bits + mirror->lead, mirror->bytes);
    session_text(ctx);
}

double remote_call(Context *ctx, const char *routine, Frames frames, int threads, int turns,
                   int *status)
{
    Text slots = {ctx};
    for (int i = 0; i < frames.count; i++)
        for (int k = 0; k < frames.width; k++)
            text_format(&slots, "\n%" PRIx64, ((const Slot *)frames.items[i][k])->bits);
    unsigned life = (unsigned)ceil(fmin(session_current(ctx)->patience.seconds, 1e6));
    session_send(ctx, "call\n%s\n%x\n%x\n%x\n%x\n%x%s", routine, life,
                 (unsigned)(threads ? threads : 1), (unsigned)turns, (unsigned)frames.width,
                 (unsigned)frames.count, text_string(&slots));
    char *rest;
    *status = (int)strtoul(session_text(ctx), &rest, 16);
    return (double)strtoull(rest, NULL, 16) / 1e9;
}

Slot remote_record_slot(Context *ctx)
{
    return (Slot){session_current(ctx)->record};
}

void remote_read_record(Context *ctx, int64_t *record)
{
    session_send(ctx, "record");
    Text data = session_data(ctx);
    if (data.length >= RECORD_LENGTH * sizeof *record)
        memcpy(record, data.bytes, RECORD_LENGTH * sizeof *record);
}

const Runtime remote_runtime = {
    .load = load_remote,
    .allocate = allocate_remote,
    .copy = copy_remote,
    .evict = evict_remote,
};
