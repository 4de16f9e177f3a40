/* The names under which kernels and devices are recorded. Stored records are found by these texts,
 * so their form must never change. */
#include "tune/identity.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/path.h"
#include "base/template.h"
#include "base/text.h"
#include "base/utf8.h"

const char *identify_kernel(Context *ctx, const Request *request)
{
    const char *name = request->name;
    EACH (transform, request->transforms)
        name = format_text(ctx, "%s(%s%s%s)", transform_names[transform->kind], name,
                           transform->operands.count ? "," : "",
                           join_names(ctx, transform->operands, ","));
    return name;
}

bool is_in_catalogue(const Kernel *kernel)
{
    for (const Source *file = templates; file->name; file++)
        if (file->text == kernel->position.source->text)
            return true;
    return false;
}

/* Both paths are absolute, and the directory's ends in a slash. */
static const char *relative_path(Context *ctx, const char *file, const char *directory)
{
    size_t shared = 0;
    for (size_t i = 0; directory[i] && directory[i] == file[i]; i++)
        shared = directory[i] == '/' ? i + 1 : shared;
    Text path = {ctx};
    for (const char *c = directory + shared; *c; c++)
        text_add(&path, *c == '/' ? "../" : "");
    text_add(&path, file + shared);
    return text_string(&path);
}

const char *identify_file(Context *ctx, const Kernel *kernel, const char *records)
{
    if (is_in_catalogue(kernel))
        return CATALOGUE_FILE;
    const char *file = path_real(ctx, kernel->position.source->name);
    const char *directory = path_real(ctx, path_parent(ctx, records));
    if (!file || !directory)
        return "";
    directory = format_text(ctx, "%s/", same_text(directory, "/") ? "" : directory);
    return utf8_text(ctx, relative_path(ctx, file, directory));
}

static const char *plain_value(Context *ctx, const char *value)
{
    Type type;
    int64_t size;
    if (type_from_name(value, &type))
        return type_name(type);
    if (size_from_text(value, &size))
        return format_text(ctx, "%" PRId64, size);
    char *end;
    double number = strtod(value, &end);
    return end == value || *end ? value : format_text(ctx, "%.15g", number);
}

static void bind(Context *ctx, Bindings *bindings, const char *name, const char *value)
{
    EACH (binding, *bindings) {
        if (same_text(binding->name, name)) {
            binding->value = value;
            return;
        }
    }
    PUSH(ctx, *bindings, (Binding){name, value});
}

static bool is_parameter(Declareds parameters, const char *name)
{
    EACH (parameter, parameters)
        if (same_text(parameter->name, name))
            return true;
    return false;
}

static int compare_texts(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

const char *identify_bindings(Context *ctx, const Request *request, const Kernel *kernel)
{
    Bindings bindings = {0};
    EACH (hint, request->hints)
        if (!kernel_has_size(kernel, hint->name) && request_can_bind(ctx, request, hint->name))
            bind(ctx, &bindings, hint->name, plain_value(ctx, hint->value));
    EACH (binding, request->bindings)
        if (request_can_bind(ctx, request, binding->name))
            bind(ctx, &bindings, binding->name, plain_value(ctx, binding->value));

    /* Leaving a type variable out means f32. T is then spelled out, and the others never are. */
    if (request_can_bind(ctx, request, "T")) {
        bool is_bound = false;
        EACH (binding, bindings)
            is_bound |= same_text(binding->name, "T");
        if (!is_bound)
            bind(ctx, &bindings, "T", "f32");
    }
    Declareds parameters = request_parameters(ctx, request);
    Names texts = {0};
    EACH (binding, bindings)
        if (!same_text(binding->value, "f32") || same_text(binding->name, "T") ||
            is_parameter(parameters, binding->name))
            PUSH(ctx, texts, format_text(ctx, "%s=%s", binding->name, binding->value));
    EACH (shape, request->shapes)
        PUSH(ctx, texts,
             format_text(ctx, "%s=[%s]", shape->operand, join_names(ctx, shape->dims, ",")));
    EACH (packed, request->packs)
        PUSH(ctx, texts, format_text(ctx, "%s=packed", packed->name));
    SORT(texts, compare_texts);
    return join_names(ctx, texts, ",");
}

static const char *const cache_names[] = {"l1", "l2", "l3"};

static bool problem_is_cold(Context *ctx, const Problem *problem)
{
    return config_get(config_parse(ctx, problem->device.properties), "cold", 0);
}

DeviceRecord identify_device(Context *ctx, const Device *device, bool is_cold)
{
    /* The limits go along so that `gen` can remake the same code on any other machine. */
    const Machine *machine = &device->machine;
    Config properties = config_parse(ctx, device->properties);
    if (is_cold)
        properties = config_with(ctx, properties, "cold", 1);
    if (machine->target != TARGET_C) {
        properties = config_with(ctx, properties, "arch", machine->arch);
        properties = config_with(ctx, properties, "max_workers", machine->max_workers);
        properties = config_with(ctx, properties, "local_bytes", machine->local_bytes);
        properties = config_with(ctx, properties, "subgroup", machine->subgroup);
        properties = config_with(ctx, properties, "is_cpu", machine->is_cpu);
    }
    for (int level = 0; level < COUNT_OF(cache_names); level++)
        if (machine->cache_bytes[level])
            properties =
                config_with(ctx, properties, cache_names[level], machine->cache_bytes[level]);
    return (DeviceRecord){device->key.key, device->key.family, device->name,
                          settings_text(ctx, properties)};
}

static int index_of(const char *const *names, int count, const char *name, int fallback)
{
    for (int i = 0; i < count; i++)
        if (same_text(names[i], name))
            return i;
    return fallback;
}

Machine problem_machine(Context *ctx, const Problem *problem)
{
    Target target = index_of(target_names, TARGET_COUNT, problem->target, TARGET_C);
    Isa isa = index_of(isa_names, ISA_COUNT, problem->isa, ISA_PORTABLE);
    Machine machine = machine_default(target, isa);
    Config properties = config_parse(ctx, problem->device.properties);
    if (target != TARGET_C) {
        machine.arch = (int)config_get(properties, "arch", machine.arch);
        machine.max_workers = (int)config_get(properties, "max_workers", machine.max_workers);
        machine.local_bytes = config_get(properties, "local_bytes", machine.local_bytes);
        machine.subgroup = (int)config_get(properties, "subgroup", machine.subgroup);
        machine.is_cpu = starts_with(problem->device.family, "cpu/");
        machine.family = gpu_family_of(problem->device.family);
    }
    for (int level = 0; level < COUNT_OF(cache_names); level++)
        machine.cache_bytes[level] = config_get(properties, cache_names[level], 0);
    return machine;
}

const char *device_filter(Context *ctx, const char *wanted)
{
    if (same_text(wanted, "cpu"))
        return device_key_of_host(ctx).key;
    /* Asking the drivers is slow, so it is done only for what looks like an id. */
    if (!wanted || (!same_text(wanted, "sim") && !strchr(wanted, ':')))
        return wanted;
    Devices devices = device_list(ctx, NULL);
    EACH (device, devices)
        if (same_text((*device)->id, wanted))
            return (*device)->key.key;
    return wanted;
}

static const char *with_detail(Context *ctx, const char *text, const char *detail)
{
    return *detail ? format_text(ctx, "%s %s", text, detail) : text;
}

const char *problem_kernel_text(Context *ctx, const Problem *problem)
{
    const char *text = with_detail(ctx, problem->kernel, problem->bindings);
    if (!*problem->file || same_text(problem->file, CATALOGUE_FILE))
        return text;
    return format_text(ctx, "%s in %s%s%s", text, problem->file, *problem->export ? ":" : "",
                       problem->export);
}

const char *problem_target_text(Context *ctx, const Problem *problem)
{
    return with_detail(ctx, problem->target, problem->isa);
}

const char *problem_size_text(Context *ctx, const Problem *problem)
{
    const char *sizes = *problem->sizes ? problem->sizes : "its fixed size";
    if (problem->threads > 1)
        sizes = format_text(ctx, "%s, %d threads", sizes, problem->threads);
    return problem_is_cold(ctx, problem) ? format_text(ctx, "%s, cold", sizes) : sizes;
}

bool same_device(const DeviceRecord *a, const DeviceRecord *b)
{
    return same_text(a->key, b->key) && same_text(a->family, b->family) &&
           same_text(a->name, b->name) && same_text(a->properties, b->properties);
}
