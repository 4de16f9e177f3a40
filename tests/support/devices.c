/* Running kernels in the test's own process, on each kind of device that is present. */
#include "devices.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* Listed once, because that forks, which is not safe after a driver has started. */
static const Device *first_device(const char *kind)
{
    static Devices all;
    if (!all.count)
        all = device_list(test_context(), NULL);
    EACH (device, all)
        if (strncmp((*device)->id, kind, strlen(kind)) == 0)
            return *device;
    return NULL;
}

/* Each test program takes one of the two plainest sections, by its name and the seed. */
static bool sits_out(Isa isa)
{
    bool takes_vector = is_sampled(program_invocation_short_name, 2);
    return !getenv("KILN_FULL") && isa == (takes_vector ? ISA_PORTABLE : ISA_VECTOR);
}

Devices devices_under_test(void **state)
{
    Context *ctx = test_context();
    const Device *device = first_device(*state);
    Devices devices = {0};
    if (!device) {
        skip();
    } else if (device->kind != DEVICE_CPU) {
        PUSH(ctx, devices, device);
    } else {
        for (int isa = 0; isa < ISA_COUNT; isa++)
            if (device->isas >> isa & 1 && !sits_out((Isa)isa))
                PUSH(ctx, devices, device_with_isa(ctx, device, (Isa)isa, 0));
    }
    return devices;
}

const char *device_label(const Device *device)
{
    if (device->kind != DEVICE_CPU)
        return device->id;
    return format_text(test_context(), "%s (%s)", device->id, isa_names[device->machine.isa]);
}

Device *scheduled_as_gpu(Context *ctx, const Device *device, int workers)
{
    Device *copy = duplicate(ctx, device, sizeof *device);
    Machine *machine = &copy->machine;
    *machine = machine_default(TARGET_OPENCL, device->machine.isa);
    machine->max_workers = workers;
    machine->subgroup = device->machine.subgroup;
    if (device->machine.local_bytes < machine->local_bytes)
        machine->local_bytes = device->machine.local_bytes;
    return copy;
}

Device *lending(Context *ctx, const Device *device)
{
    Device *copy = duplicate(ctx, device, sizeof *device);
    copy->lends = true;
    return copy;
}

static const Loaded *load_set(Context *ctx, const Device *device, FileSet set, Names flags)
{
    Binary *binary = binary_new(ctx, device, set);
    /* Compiling is most of the time. For OpenCL this is only the host code. */
    if (device->kind == DEVICE_SIM || device->kind == DEVICE_OPENCL)
        PUSH(ctx, binary->flags, "-O0");
    APPEND(ctx, binary->flags, flags);
    binaries_build(ctx, &binary, 1, 1);
    return binary_load(ctx, binary);
}

const Loaded *load_entries(Context *ctx, const Device *device, EntryPoints entries)
{
    return load_entries_with(ctx, device, entries, (Names){0});
}

const Loaded *load_entries_with(Context *ctx, const Device *device, EntryPoints entries,
                                Names flags)
{
    return load_set(ctx, device, (FileSet){.entries = entries, .machine = &device->machine}, flags);
}

const Loaded *load_as_shipped(Context *ctx, const Device *device, EntryPoints entries, Names flags)
{
    return load_set(ctx, device, (FileSet){.entries = entries}, flags);
}
