/* kiln devices: lists what kernels can run on here. */
#include "cli/cli.h"

static const char *isas_text(Context *ctx, const Device *device)
{
    return set_text(ctx, device->isas, isa_names, ISA_COUNT);
}

static json_t *device_json(Context *ctx, const Device *device)
{
    json_t *isas = json_array();
    for (int isa = 0; isa < ISA_COUNT; isa++)
        if (device->isas >> isa & 1)
            json_array_append_new(isas, json_string(isa_names[isa]));
    return json_pack("{ss ss so so so so si sI sI sb}", "id", device->id, "target",
                     target_names[device->machine.target], "name", json_text(ctx, device->name),
                     "key", json_text(ctx, device->key.key), "driver",
                     json_text(ctx, device->driver), "isas", isas, "cores", device->cores,
                     "memory_bytes", (json_int_t)device->memory_bytes, "cache_bytes",
                     (json_int_t)device->cache_bytes, "f64", device->has_f64);
}

static void print_devices(Context *ctx, Devices devices)
{
    Table table = {0};
    TABLE_ROW(ctx, &table, "ID", "TARGET", "CORES", "MEMORY", "NAME", "DETAILS");
    EACH (item, devices) {
        const Device *device = *item;
        TABLE_ROW(ctx, &table, device->id, target_names[device->machine.target],
                  format_text(ctx, "%d", device->cores),
                  format_text(ctx, "%.1f GiB", (double)device->memory_bytes / (1 << 30)),
                  device->name,
                  device->kind == DEVICE_CPU ? isas_text(ctx, device) : device->driver);
    }
    print_table(ctx, table);
}

int command_devices(Context *ctx, const Options *options)
{
    Names problems = {0};
    Devices devices = device_list(ctx, &problems);
    EACH (problem, problems)
        warn("%s", *problem);
    if (!options->json) {
        print_devices(ctx, devices);
        return 0;
    }
    json_t *list = json_array();
    EACH (device, devices)
        json_array_append_new(list, device_json(ctx, *device));
    print_json(ctx, list);
    return 0;
}
