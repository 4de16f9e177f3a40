/* Variants: their configurations and the hashes of their code. */
#include "tune/variant.h"

#include <string.h>

#include "emit/variants.h"
#include "schedule/schedule.h"

Variant *variant_new(Context *ctx, Config config)
{
    Variant *variant = NEW(ctx, Variant);
    *variant = (Variant){config, config_text(ctx, config), .reason = ""};
    return variant;
}

bool variant_is_tried(const Variant *variant)
{
    return variant->score > 0 || variant->status != STATUS_OK;
}

const char *variant_failure_text(Context *ctx, const Variant *variant)
{
    /* The other reasons say what kind of failure they are. */
    static const char *const kinds[STATUS_COUNT] = {
        [STATUS_BUILD_FAILED] = "failed build: ", [STATUS_WRONG] = "wrong answer: "};
    const char *kind = kinds[variant->status];
    return format_text(ctx, "%s: %s%s", variant->text, kind ? kind : "", variant->reason);
}

typedef struct Hashing {
    const Kernel *kernel;
    const Machine *machine;
    Config config;
    uint64_t code;
} Hashing;

static void hash_code(Context *ctx, void *data)
{
    Hashing *hashing = data;
    hashing->code = generate_hash(ctx, hashing->kernel, hashing->machine, hashing->config);
}

static void hash_code_scoped(Context *ctx, void *data)
{
    expr_scoped(ctx, hash_code, data);
}

bool variant_code(Context *ctx, const Kernel *kernel, const Machine *machine, Config config,
                  uint64_t *code)
{
    Hashing hashing = {kernel, machine, config};
    bool is_legal = context_try(ctx, hash_code_scoped, &hashing);
    *code = hashing.code;
    return is_legal;
}

/* Two temporaries may have swapped names, so a configuration that is still legal proves nothing. */
Config variant_recorded(Context *ctx, const Kernel *kernel, const Machine *machine,
                        const char *config, uint64_t code)
{
    Config recorded = config_parse(ctx, config);
    Config renamed =
        strchr(config, '.') ? space_renamed(ctx, (Space){kernel, machine}, recorded) : (Config){0};
    if (!renamed.count || same_text(config_text(ctx, renamed), config))
        return recorded;
    uint64_t now;
    if (variant_code(ctx, kernel, machine, renamed, &now) && now == code)
        return renamed;
    return variant_code(ctx, kernel, machine, recorded, &now) ? recorded : renamed;
}

Config variant_complete(Context *ctx, const Kernel *kernel, const Machine *machine, Config config)
{
    return schedule_kernel(ctx, kernel, machine, config).config;
}

Config variant_shipped(Context *ctx, const Kernel *kernel, const Machine *machine, Config pinned)
{
    Machine shipped = shipped_machine(ctx, kernel, machine, pinned);
    return variant_complete(ctx, kernel, machine, variant_complete(ctx, kernel, &shipped, pinned));
}

Config variant_default(Context *ctx, const Kernel *kernel, const Machine *machine)
{
    /* Untuned CUDA is written for the oldest architecture. */
    Machine untuned =
        machine->target == TARGET_CUDA ? machine_default(TARGET_CUDA, machine->isa) : *machine;
    return variant_shipped(ctx, kernel, &untuned, (Config){0});
}
