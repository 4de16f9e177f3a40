/* What code is made for: a target, an instruction set or a GPU's limits, and a configuration. */
#ifndef KILN_IR_TARGET_H
#define KILN_IR_TARGET_H

#include "base/context.h"

typedef enum Target { TARGET_C, TARGET_CUDA, TARGET_PTX, TARGET_OPENCL, TARGET_COUNT } Target;

/* The sections of a C file, best first. */
typedef enum Isa {
    ISA_AVX512,
    ISA_AVX2,
    ISA_NEON,
    ISA_WASM128,
    ISA_VECTOR,
    ISA_PORTABLE,
    ISA_COUNT
} Isa;

/* Instructions that only some processors of a section have. Within a section, a processor that has
 * one of these has those before it. */
typedef enum Feature {
    FEATURE_AVXVNNI,
    FEATURE_AVX512VNNI,
    FEATURE_AVX512BF16,
    FEATURE_DOTPROD,
    FEATURE_I8MM,
    FEATURE_ARMBF16,
    FEATURE_COUNT
} Feature;

enum { ALL_FEATURES = (1 << FEATURE_COUNT) - 1 };

extern const char *const feature_names[FEATURE_COUNT];
extern const Isa feature_sections[FEATURE_COUNT];

/* The last of a set that is not empty. */
Feature highest_feature(unsigned features);

extern const char *const target_names[TARGET_COUNT];
extern const char *const isa_names[ISA_COUNT];

/* The makers of OpenCL GPUs that have defaults of their own. */
typedef enum GpuFamily {
    GPU_OTHER,
    GPU_AMD,
    GPU_INTEL,
    GPU_ADRENO,
    GPU_MALI,
    GPU_FAMILY_COUNT
} GpuFamily;

/* Of the caches of a CPU. */
enum { LINE_BYTES = 64 };

typedef struct Machine {
    Target target; /* never TARGET_PTX, which is compiled from CUDA */
    Isa isa;       /* C */
    int arch;      /* CUDA: 75, 80, 90... */
    int max_workers;
    int64_t local_bytes;
    int subgroup; /* workers that can shuffle: 32 on CUDA; 0 for none */
    bool is_cpu;  /* OpenCL on a CPU. Like the caches, it only steers the variants offered */
    int64_t cache_bytes[3]; /* of levels 1 to 3; 0 if unknown */
    unsigned lacks;         /* C: bit `Feature` for each that may not be used */
    GpuFamily family;       /* OpenCL */
} Machine;

/* What `gen` assumes with no device to ask. It does not depend on the host. */
Machine machine_default(Target target, Isa isa);

/* A schedule: named integers. What it leaves out takes its default. */
typedef struct Setting {
    const char *name;
    int64_t value;
} Setting;

typedef LIST(Setting) Config;
typedef LIST(Config) Configs;

/* From and to "block=4096,width=8,tiles=2". */
Config config_parse(Context *ctx, const char *text);
const char *config_text(Context *ctx, Config config);
struct json_t *config_json(Config config);

int64_t config_get(Config config, const char *name, int64_t fallback);

/* A copy with one setting changed or added. */
Config config_with(Context *ctx, Config config, const char *name, int64_t value);

#endif
