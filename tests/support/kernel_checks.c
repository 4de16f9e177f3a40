/* Whole kernels against the interpreter. */
#include "kernel_checks.h"

#include <string.h>

#include "base/file.h"
#include "base/random.h"
#include "interp/interp.h"
#include "language.h"
#include "schedule/schedule.h"
#include "sections.h"
#include "transform/transform.h"

/* Variants in one file, and elements checked in each tensor. */
enum { BATCH = 64, SAMPLES = 3000 };

typedef struct Variant {
    const KernelCase *source;
    EntryPoint entry;
} Variant;

typedef LIST(Variant) Variants;

typedef struct Batch {
    const Rig *rig;
    KernelCases cases;
    Text *faults;
} Batch;

KernelCases kernel_cases_named(Context *ctx, KernelCases cases, const char *prefix)
{
    KernelCases chosen = {0};
    EACH (source, cases)
        if (!prefix || starts_with(source->name, prefix))
            PUSH(ctx, chosen, *source);
    return chosen;
}

KernelCases kernel_cases_of_type(Context *ctx, KernelCases cases, const char *type)
{
    KernelCases chosen = {0};
    EACH (source, cases) {
        const char *bound = strstr(source->bindings, "T=");
        const char *own = bound ? copy_text(ctx, bound + 2, strcspn(bound + 2, " ")) : "f32";
        if (!type || same_text(own, type))
            PUSH(ctx, chosen, *source);
    }
    return chosen;
}

KernelCases kernel_cases_sample(Context *ctx, KernelCases cases, int count, uint64_t seed)
{
    KernelCases chosen = {0};
    Random random = {seed};
    for (int i = 0; i < cases.count; i++)
        if (!count || (int)random_below(&random, cases.count - i) < count - chosen.count)
            PUSH(ctx, chosen, cases.items[i]);
    return chosen;
}

EntryPoint kernel_case_entry(Context *ctx, const KernelCase *source, int number)
{
    Request request = request_of_text(ctx, source->name, source->bindings);
    if (source->file) {
        File file = file_read(ctx, source_path(source->file), 1 << 20);
        Source text = {source->file, file.bytes, file.length};
        request.module = module_load(ctx, duplicate(ctx, &text, sizeof text));
    }
    return (EntryPoint){transform_request(ctx, &request),
                        format_text(ctx, "%s_%d", source->name, number),
                        .config = config_parse(ctx, source->config ? source->config : "")};
}

static Configs some_variants(Context *ctx, const Rig *rig, EntryPoint entry)
{
    const Machine *machine = &rig->device->machine;
    Configs chosen = {0};
    PUSH(ctx, chosen,
         rig->has_no_fallback ? schedule_kernel(ctx, entry.kernel, machine, entry.config).config
                              : entry.config);
    Configs all = rig->variants ? nearest_variants(ctx, entry.kernel, machine) : chosen;
    Random random = {hash_bytes(HASH_SEED, entry.name, strlen(entry.name)) + test_seed()};
    for (int left = all.count - 1; left > 0 && chosen.count <= rig->variants; left--) {
        int pick = 1 + (int)random_below(&random, left);
        PUSH(ctx, chosen, all.items[pick]);
        all.items[pick] = all.items[left];
    }
    return chosen;
}

/* With no sizes given, a vector fills more than one program of a GPU. */
static Config sizes_of(Context *ctx, const Kernel *kernel, const char *text)
{
    Config sizes = config_parse(ctx, text);
    for (int i = 0; i < kernel->sizes.count && !*text; i++)
        sizes = config_with(ctx, sizes, kernel->sizes.items[i]->name,
                            kernel->sizes.count == 1 ? 2101 : 21 - 4 * i);
    return sizes;
}

static bool is_too_large(const Rig *rig, Config sizes)
{
    int64_t elements = 1;
    EACH (size, sizes)
        elements *= size->value;
    return rig->most_elements && elements > rig->most_elements;
}

/* A block kernel's `tune` constants may change its rounding, so each variant gets its own
 * reference. */
static const char *mismatch(Context *ctx, const Device *device, Call call, EntryPoint entry,
                            Config sizes, Setup setup)
{
    Arguments *arguments = arguments_new(ctx, entry.kernel);
    EACH (size, sizes)
        arguments_set_size(ctx, arguments, size->name, size->value);
    arguments_complete(ctx, arguments, setup);
    ReferenceOptions options = {entry.config, SAMPLES, .flushes = device->flushes};
    Reference *reference = reference_new(ctx, arguments, options);
    Resident *resident = resident_new(ctx, device, arguments);
    resident_upload(ctx, resident);
    call_run(ctx, call, resident);
    resident_download(ctx, resident);
    return reference_mismatch(ctx, reference, arguments);
}

typedef struct Check {
    const Rig *rig;
    Call call;
    const Variant *variant;
    Config sizes; /* the latest tried */
} Check;

/* Fails at the first wrong result, or if the call does. */
static void try_sizes(Context *ctx, void *data)
{
    static const Setup setups[] = {
        {GUARD_PAGE_AFTER, .poison = true, .fill = FILL_PLAIN, .seed = 1},
        {GUARD_PAGE_BEFORE, .poison = true, .fill = FILL_SPECIAL, .seed = 2}};
    Check *check = data;
    EntryPoint entry = check->variant->entry;
    for (const char *const *text = check->variant->source->sizes; *text; text++) {
        Config sizes = check->sizes = sizes_of(ctx, entry.kernel, *text);
        for (int i = 0; i < COUNT_OF(setups) && !is_too_large(check->rig, sizes); i++) {
            const char *fault =
                mismatch(ctx, check->rig->device, check->call, entry, sizes, setups[i]);
            if (fault)
                fail(ctx, NOWHERE, "%s", fault);
        }
    }
}

/* Its default variant turns more loops than llvmpipe allows, and the call must say so. */
static bool is_rightly_refused(const Context *ctx, const Check *check)
{
    return same_text(check->variant->source->name, "polygamma") && !check->rig->config.count &&
           strstr(ctx->error.message, "KILN_DEVICE_ERROR") &&
           strstr(ctx->error.note, "cuts long loops short");
}

static void check_variant(Context *ctx, const Batch *batch, Call call, const Variant *variant)
{
    Check check = {batch->rig, call, variant};
    if (!context_try(ctx, try_sizes, &check) && !is_rightly_refused(ctx, &check))
        text_format(batch->faults, "%s %s [%s] at %s on %s: %s\n", variant->source->name,
                    variant->source->bindings, config_text(ctx, variant->entry.config),
                    config_text(ctx, check.sizes), device_label(batch->rig->device),
                    ctx->error.message);
}

static Variants list_variants(Context *ctx, const Batch *batch)
{
    const Device *device = batch->rig->device;
    Variants variants = {0};
    EACH (source, batch->cases) {
        EntryPoint entry = kernel_case_entry(ctx, source, variants.count);
        if (!device->has_f64 && kernel_uses_f64(ctx, entry.kernel))
            continue;
        EACH (setting, batch->rig->config)
            entry.config = config_with(ctx, entry.config, setting->name, setting->value);
        Configs configs = some_variants(ctx, batch->rig, entry);
        EACH (config, configs) {
            entry.name = format_text(ctx, "%s_%d", source->name, variants.count);
            entry.config = *config;
            PUSH(ctx, variants, (Variant){source, entry});
        }
    }
    return variants;
}

static void check_batch(Context *ctx, void *data)
{
    const Batch *batch = data;
    const Rig *rig = batch->rig;
    Variants variants = list_variants(ctx, batch);
    EntryPoints entries = {0};
    EACH (variant, variants)
        PUSH(ctx, entries, variant->entry);
    if (!variants.count)
        return;
    const Loaded *loaded = (rig->is_as_shipped ? load_as_shipped : load_entries_with)(
        ctx, rig->device, entries, rig->flags);
    for (int i = 0; i < variants.count; i++)
        check_variant(ctx, batch, (Call){loaded, i, .is_captured = rig->is_captured},
                      &variants.items[i]);
}

const char *check_kernels(Context *ctx, const Rig *rig, KernelCases cases)
{
    Text faults = {ctx};
    int step = 1 + BATCH / (1 + rig->variants);
    for (int first = 0; first < cases.count; first += step) {
        KernelCases part = {cases.items + first,
                            first + step < cases.count ? step : cases.count - first};
        context_scoped(ctx, check_batch, &(Batch){rig, part, &faults});
    }
    return text_string(&faults);
}

const char *check_in_section(Context *ctx, const Emulator *emulator, Isa isa, unsigned lacks,
                             KernelCases cases)
{
    EntryPoints entries = {0};
    SectionCalls calls = {0};
    LIST(Reference *) references = {0};
    Names labels = {0};
    EACH (source, cases) {
        EntryPoint entry = kernel_case_entry(ctx, source, entries.count);
        for (int i = 0; source->sizes[i / 2]; i++) {
            Arguments *arguments = arguments_new(ctx, entry.kernel);
            Config sizes = sizes_of(ctx, entry.kernel, source->sizes[i / 2]);
            EACH (size, sizes)
                arguments_set_size(ctx, arguments, size->name, size->value);
            arguments_complete(ctx, arguments,
                               (Setup){GUARD_PAGE_AFTER, .poison = true,
                                       .fill = i % 2 ? FILL_SPECIAL : FILL_PLAIN,
                                       .seed = (uint64_t)i});
            PUSH(ctx, references,
                 reference_new(ctx, arguments, (ReferenceOptions){entry.config, SAMPLES / 10}));
            PUSH(ctx, calls, (SectionCall){entries.count, arguments});
            PUSH(ctx, labels,
                 format_text(ctx, "%s %s at %s", source->name, source->bindings,
                             source->sizes[i / 2]));
        }
        PUSH(ctx, entries, entry);
    }
    section_run_on(ctx, emulator, isa, lacks, entries, calls);
    Text faults = {ctx};
    for (int i = 0; i < calls.count; i++) {
        const char *fault = reference_mismatch(ctx, references.items[i], calls.items[i].arguments);
        if (fault)
            text_format(&faults, "%s: %s\n", labels.items[i], fault);
    }
    return text_string(&faults);
}
