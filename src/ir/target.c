/* Machines and configurations. */
#include "ir/target.h"

#include "base/json.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

const char *const target_names[TARGET_COUNT] = {"c", "cuda", "ptx", "opencl"};
const char *const isa_names[ISA_COUNT] = {"avx512",  "avx2",   "neon",
                                          "wasm128", "vector", "portable"};
const char *const feature_names[FEATURE_COUNT] = {"avxvnni", "avx512vnni", "avx512bf16",
                                                  "dotprod", "i8mm",       "armbf16"};
const Isa feature_sections[FEATURE_COUNT] = {ISA_AVX2, ISA_AVX512, ISA_AVX512,
                                             ISA_NEON, ISA_NEON,   ISA_NEON};

Feature highest_feature(unsigned features)
{
    return (Feature)(31 - __builtin_clz(features));
}

Machine machine_default(Target target, Isa isa)
{
    if (target == TARGET_C)
        return (Machine){TARGET_C, isa, .max_workers = 1, .local_bytes = 16 << 20, .is_cpu = true};
    if (target == TARGET_OPENCL)
        return (Machine){TARGET_OPENCL, isa, .max_workers = 256, .local_bytes = 32 << 10};
    return (Machine){TARGET_CUDA,   isa, 75, .max_workers = 1024, .local_bytes = 48 << 10,
                     .subgroup = 32};
}

Config config_parse(Context *ctx, const char *text)
{
    Config config = {0};
    for (const char *at = text; *at;) {
        size_t length = strcspn(at, "=,");
        char *end = NULL;
        int64_t value = at[length] == '=' ? strtoll(at + length + 1, &end, 10) : 0;
        if (!length || !end || end == at + length + 1 || (*end && *end != ','))
            fail(ctx, NOWHERE, "'%s' is not a list of NAME=NUMBER", text);
        PUSH(ctx, config, (Setting){copy_text(ctx, at, length), value});
        at = *end ? end + 1 : end;
    }
    return config;
}

const char *config_text(Context *ctx, Config config)
{
    Text text = {ctx};
    EACH (setting, config)
        text_format(&text, "%s%s=%" PRId64, text.length ? "," : "", setting->name, setting->value);
    return text_string(&text);
}

int64_t config_get(Config config, const char *name, int64_t fallback)
{
    EACH (setting, config)
        if (same_text(setting->name, name))
            return setting->value;
    return fallback;
}

Config config_with(Context *ctx, Config config, const char *name, int64_t value)
{
    Config copy = {0};
    bool found = false;
    EACH (setting, config) {
        bool matches = same_text(setting->name, name);
        PUSH(ctx, copy, (Setting){setting->name, matches ? value : setting->value});
        found |= matches;
    }
    if (!found)
        PUSH(ctx, copy, (Setting){name, value});
    return copy;
}

struct json_t *config_json(Config config)
{
    json_t *object = json_object();
    EACH (setting, config)
        json_object_set_new(object, setting->name, json_integer(setting->value));
    return object;
}
