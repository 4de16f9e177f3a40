/* What the targets' writers share: a file's names, its sections, and functions printed once. */
#include "emit/unit.h"

#include "emit/overlap.h"
#include "emit/tables.h"
#include "emit/workspace.h"

#include <ctype.h>
#include <string.h>

static void reserve(Unit *unit, const char *name)
{
    PUSH(unit->lasting, unit->globals, name);
    map_put_named(unit->lasting, &unit->taken, name, unit);
    EACH (printer, unit->printers)
        printer_reserve_global(*printer, name);
}

const char *unique_global(Unit *unit, const char *wanted)
{
    const char *name =
        vacant_name(unit->ctx, variable_name(unit->ctx, wanted), "_", &unit->taken, NULL);
    name = copy_string(unit->lasting, name);
    reserve(unit, name);
    return name;
}

static Printer *add_printer(Unit *unit, Target target, Isa isa)
{
    Printer *printer = printer_new(unit->ctx, target, isa);
    EACH (name, unit->globals)
        printer_reserve_global(printer, *name);
    bool is_gpu_host = target == TARGET_C && unit->backend->target != TARGET_C;
    printer_define_tables_by(printer, is_gpu_host ? define_host_table : define_table, unit);
    PUSH(unit->ctx, unit->printers, printer);
    return printer;
}

/* A name that callers see cannot be changed to make it unique. */
static void reserve_public(Unit *unit, const char *name, Position position)
{
    if (map_get_named(&unit->taken, name))
        fail(unit->ctx, position, "the generated files would define '%s' twice", name);
    reserve(unit, name);
}

static void reserve_public_names(Unit *unit)
{
    static const char *const opencl_names[] = {"program", "create", "release",
                                               "log",     "save",   "restore"};
    Context *ctx = unit->ctx;
    for (int i = 0; unit->backend->target == TARGET_OPENCL && i < COUNT_OF(opencl_names); i++)
        reserve(unit, format_text(ctx, "%s_cl_%s", unit->set->name, opencl_names[i]));
    EACH (routine, unit->routines) {
        reserve_public(unit, routine->name, routine->kernel->position);
        if (routine->fills)
            reserve_public(unit, routine->size_name, routine->kernel->position);
        if (routine->twin_name) {
            reserve_public(unit, routine->twin_name, routine->kernel->position);
            reserve_public(unit, routine->workspace_name, routine->kernel->position);
        }
        if (unit->set->thunks)
            reserve_public(unit, format_text(ctx, "%s_call", routine->name), NOWHERE);
    }
}

static const EntryPoint *owner_of_packers(const FileSet *set, const EntryPoint *entry)
{
    EACH (other, set->entries)
        if (set->thunks && other->kernel == entry->kernel)
            return other;
    return entry;
}

const char *packer_name(Context *ctx, const FileSet *set, const EntryPoint *entry,
                        const Tensor *input)
{
    return format_text(ctx, "%s_%s_pack", owner_of_packers(set, entry)->name, input->name);
}

static Routine routine_new(const Unit *unit, Printer *namer, const EntryPoint *entry)
{
    Target target = unit->backend->target;
    const char *section = unit->set->section_name;
    return (Routine){
        .entry = entry,
        .kernel = entry->kernel,
        .name = format_text(unit->ctx, "%s%s%s", entry->name, section ? "_" : target_suffix(target),
                            section ? section : ""),
        .fields = name_arguments(unit->ctx, namer, entry->kernel, target, unit->set->name),
        .in_place = promised_in_place(unit->ctx, entry->kernel),
    };
}

static void add_twin(const Unit *unit, Routine *routine)
{
    Context *ctx = unit->ctx;
    const Loan *loan = target_loan(unit->backend->target);
    if (!(unit->set->teams >> unit->backend->target & 1) || !loan)
        return;
    routine->twin_name = format_text(ctx, "%s%s", routine->name, loan->suffix);
    routine->workspace_name = format_text(ctx, "%s_workspace", routine->name);
    routine->workspace_fields = workspace_arguments(ctx, routine->kernel, routine->fields);
}

static void add_packers(Unit *unit, Printer *namer, const EntryPoint *entry)
{
    Context *ctx = unit->ctx;
    Target target = unit->backend->target;
    EACH (param, entry->kernel->params) {
        const PackedLayout *layout = packed_layout(param->tensor, target);
        if (!layout)
            continue;
        EntryPoint packer = {layout->packer, packer_name(ctx, unit->set, entry, param->tensor)};
        Routine routine = routine_new(unit, namer, duplicate(ctx, &packer, sizeof packer));
        routine.fills = layout;
        routine.size_name = format_text(ctx, "%s_%s_size%s", entry->name, param->tensor->name,
                                        target_suffix(target));
        PUSH(ctx, unit->routines, routine);
    }
}

Unit *unit_new(Context *ctx, const FileSet *set, const Backend *backend)
{
    Unit *unit = NEW(ctx, Unit);
    *unit = (Unit){.ctx = ctx, .lasting = ctx, .set = set, .backend = backend, .most_sizes = 1};
    Printer *namer = printer_new(ctx, TARGET_C, ISA_PORTABLE);
    EACH (entry, set->entries) {
        Routine routine = routine_new(unit, namer, entry);
        add_twin(unit, &routine);
        PUSH(ctx, unit->routines, routine);
        if (owner_of_packers(set, entry) == entry && !set->section_name)
            add_packers(unit, namer, entry);
    }
    reserve_public_names(unit);
    EACH (routine, unit->routines)
        routine->args_type = unique_global(unit, format_text(ctx, "%s_args", routine->entry->name));
    unit->host = add_printer(unit, TARGET_C, ISA_PORTABLE);
    return unit;
}

Section *unit_section(Unit *unit, Isa isa)
{
    Context *ctx = unit->ctx;
    const FileSet *set = unit->set;
    Target target = unit->backend->target == TARGET_PTX ? TARGET_CUDA : unit->backend->target;
    bool is_known = set->machine && set->machine->target == target;
    Section *section = NEW(ctx, Section);
    section->machine = is_known ? *set->machine : machine_default(target, isa);
    section->machine.isa = isa;
    section->machine.lacks = set->lacks;
    if (target == TARGET_CUDA && set->arch)
        section->machine.arch = set->arch;
    /* Two printers of plain C would define the same helpers. */
    bool is_plain = target == TARGET_C && isa == ISA_PORTABLE;
    section->printer = is_plain ? unit->host : add_printer(unit, target, isa);
    if (target == TARGET_C && !is_plain)
        printer_share_helpers(section->printer, unit->host);
    section->passes = section->plans = (Text){ctx};
    return section;
}

static void work_in(Unit *unit, Context *ctx)
{
    unit->ctx = ctx;
    EACH (printer, unit->printers)
        printer_work_in(*printer, ctx);
}

typedef struct Errand {
    Unit *unit;
    void (*body)(Unit *unit, void *data);
    void *data;
} Errand;

static void run_errand(Context *ctx, void *data)
{
    const Errand *errand = data;
    work_in(errand->unit, ctx);
    errand->body(errand->unit, errand->data);
}

void unit_scoped(Unit *unit, void (*body)(Unit *unit, void *data), void *data)
{
    Context *outer = unit->ctx;
    expr_scoped(outer, run_errand, &(Errand){unit, body, data});
    work_in(unit, outer);
}

const char *feature_macro(Context *ctx, unsigned features)
{
    char *macro = format_text(ctx, "KILN_%s", feature_names[highest_feature(features)]);
    for (char *letter = macro; *letter; letter++)
        *letter = (char)toupper((unsigned char)*letter);
    return macro;
}

const char *feature_guard(Context *ctx, unsigned features)
{
    return features ? format_text(ctx, "defined(%s)", feature_macro(ctx, features)) : NULL;
}

const char *featured_role(Context *ctx, const char *role, unsigned features)
{
    static const char *const endings[FEATURE_COUNT] = {"vnni",    "vnni", "bf16",
                                                       "dotprod", "i8mm", "bf16"};
    return features ? format_text(ctx, "%s_%s", role, endings[highest_feature(features)]) : role;
}

const char *unit_define(Unit *unit, const Routine *owner, Text *out, Definition definition)
{
    Context *ctx = unit->ctx;
    const char *key = format_text(ctx, "%p %p %s %s(%s)%s", (const void *)owner, (void *)out,
                                  definition.guard ? definition.guard : "", definition.head,
                                  definition.parameters, definition.body);
    const char *name = map_get_named(&unit->functions, key);
    if (name)
        return name;
    name = unique_global(unit, definition.name);
    map_put_named(unit->lasting, &unit->functions, copy_string(unit->lasting, key), (void *)name);

    if (definition.guard)
        text_format(out, "#if %s\n", definition.guard);
    if (definition.comment && definition.comment[0])
        text_format(out, "/* %s */\n", comment_text(ctx, definition.comment));
    const char *line_end = strrchr(definition.head, '\n');
    const char *last_line = line_end ? line_end + 1 : definition.head;
    text_add_bytes(out, definition.head, (size_t)(last_line - definition.head));
    print_line(out, 0, "%s%s(%s)", last_line, name, definition.parameters);
    text_format(out, "{\n%s}\n%s\n", definition.body, definition.guard ? "#endif\n" : "");
    return name;
}

int device_number(Unit *unit, DeviceKey device)
{
    if (device.key)
        device_number(unit, (DeviceKey){NULL, device.family});
    for (int i = 0; i < unit->devices.count; i++) {
        DeviceKey known = unit->devices.items[i];
        bool same_key =
            known.key && device.key ? same_text(known.key, device.key) : known.key == device.key;
        if (same_key && same_text(known.family, device.family))
            return i + 1;
    }
    PUSH(unit->lasting, unit->devices, device);
    return unit->devices.count;
}

const char *device_rows(Unit *unit)
{
    Context *ctx = unit->ctx;
    Text rows = {ctx};
    for (int i = 0; i < unit->devices.count; i++) {
        DeviceKey device = unit->devices.items[i];
        const char *key = device.key ? device.key : format_text(ctx, "%s/", device.family);
        text_format(&rows, "    {%s, %d}, /* %d */\n", string_literal(ctx, key, strlen(key)),
                    device_number(unit, (DeviceKey){NULL, device.family}), i + 1);
    }
    return text_string(&rows);
}

const char *function_name(Context *ctx, const Section *section, const Routine *routine,
                          const char *role)
{
    const char *name = routine->entry->name;
    if (section->machine.target != TARGET_C)
        return format_text(ctx, "%s_%s", name, role);
    return format_text(ctx, "%s_%s_%s", name, isa_names[section->machine.isa], role);
}
