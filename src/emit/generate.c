/* Checks a request for files, and hands it to each target's writer. */
#include "emit/code_hash.h"
#include "emit/dispatch.h"
#include "emit/files.h"
#include "emit/launches.h"
#include "emit/pass.h"
#include "emit/tables.h"
#include "lower/lower.h"

#include <string.h>
#include <strings.h>

static const struct Writer {
    const Backend *backend;
    void (*add_files)(Unit *unit, GeneratedFiles *files);
} writers[TARGET_COUNT] = {
    [TARGET_C] = {&c_backend, add_c_files},
    [TARGET_CUDA] = {&cuda_backend, add_cuda_files},
    [TARGET_PTX] = {&ptx_backend, add_ptx_files},
    [TARGET_OPENCL] = {&opencl_backend, add_opencl_files},
};

static void check_entry_name(Context *ctx, const EntryPoint *entry)
{
    const char *name = entry->name;
    const char *note = "choose another with --name, or in an export";
    if (!is_identifier(name))
        fail_with_note(ctx, NOWHERE, note, "'%s' cannot be the name of a C function", name);
    if (name_is_reserved(name))
        fail_with_note(ctx, NOWHERE, note, "the name '%s' is reserved by C, C++ or libc", name);
    if (strncasecmp(name, "kiln_", strlen("kiln_")) == 0)
        fail_with_note(ctx, NOWHERE, note,
                       "the name '%s' is reserved: generated code's own names "
                       "begin with 'kiln_'",
                       name);
}

static void check_set(Context *ctx, const FileSet *set)
{
    if (!set->entries.count)
        fail(ctx, NOWHERE, "there is nothing to generate");
    EACH (entry, set->entries)
        check_entry_name(ctx, entry);
    if (!is_identifier(set->name))
        fail_with_note(ctx, NOWHERE, "choose another with --name",
                       "'%s' cannot name a set of files, since it is part of C names", set->name);
}

GeneratedFiles generate_files(Context *ctx, const FileSet *set)
{
    check_set(ctx, set);
    unsigned targets = set->targets ? set->targets : 1U << TARGET_C;
    GeneratedFiles files = {0};
    for (Target target = 0; target < TARGET_COUNT; target++)
        if (targets >> target & 1)
            writers[target].add_files(unit_new(ctx, set, writers[target].backend), &files);
    return files;
}

uint64_t generate_hash(Context *ctx, const Kernel *kernel, const Machine *machine, Config config)
{
    FileSet set = {.name = "variant", .machine = machine, .lacks = machine->lacks};
    PUSH(ctx, set.entries, (EntryPoint){kernel, "variant", .config = config});
    Unit *unit = unit_new(ctx, &set, writers[machine->target].backend);
    Section *section = unit_section(unit, machine->isa);
    add_routine(unit, section, unit->routines.items);
    const char *code = format_text(ctx, "%s%s%s%s%s", tables_text(unit, section->printer, ""),
                                   printer_helpers(unit->host), printer_helpers(section->printer),
                                   text_string(&section->passes), text_string(&section->plans));
    return code_hash(ctx, code);
}

VariantLaunches variant_launches(Context *ctx, const Kernel *kernel, const Machine *machine,
                                 Config config)
{
    FileSet set = {.name = kernel->name, .machine = machine, .lacks = machine->lacks};
    PUSH(ctx, set.entries, (EntryPoint){kernel, kernel->name, .config = config});
    bool is_cuda = machine->target == TARGET_CUDA;
    Unit *unit = unit_new(ctx, &set, writers[is_cuda ? TARGET_PTX : machine->target].backend);
    Section *section = unit_section(unit, machine->isa);
    Plans plans = plan_kernel(ctx, kernel, machine, config);
    VariantLaunches variant = {0};
    EACH (plan, plans) {
        Launches launches = add_passes(unit, section, unit->routines.items, plan);
        PUSH(ctx, variant.plans, (PlanLaunches){plan, launches});
    }
    variant.cuda = is_cuda ? ptx_source(unit, section) : NULL;
    return variant;
}
