/* Variants: their configurations and the hashes of their code. */
#include "tune/variant.h"

#include "schedule/schedule.h"

Variant *variant_new(Context *ctx, Config config)
{
    Variant *variant = NEW(ctx, Variant);
    *variant = (Variant){config, config_text(ctx, config), .reason = ""};
    return variant;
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

bool variant_code(Context *ctx, const Kernel *kernel, const Machine *machine, Config config,
                  uint64_t *code)
{
    Hashing hashing = {kernel, machine, config};
    bool is_legal = context_try(ctx, hash_code, &hashing);
    *code = hashing.code;
    return is_legal;
}

Config variant_complete(Context *ctx, const Kernel *kernel, const Machine *machine, Config config)
{
    return schedule_kernel(ctx, kernel, machine, config).items[0].config;
}

Config variant_default(Context *ctx, const Kernel *kernel, const Machine *machine)
{
    /* Untuned code knows only whether the device is a CPU, so its default may not be the device's.
     */
    Machine unknown = machine_default(machine->target, machine->isa);
    unknown.is_cpu = machine->is_cpu;
    Config config = variant_complete(ctx, kernel, &unknown, (Config){0});
    uint64_t code;
    if (variant_code(ctx, kernel, machine, config, &code))
        return config;
    return variant_complete(ctx, kernel, machine, (Config){0});
}
