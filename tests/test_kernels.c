/* Reductions, indexing, products and block kernels against the interpreter: on every device,
 * between guard pages, at ragged and empty sizes, with plain and with special data.
 *
 * Each kernel runs as its default and a seeded choice of its other variants. KILN_VARIANTS says how
 * many of those, and KILN_KERNEL keeps only the kernels whose names start with it. */
#include "support/devices.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/random.h"
#include "interp/interp.h"
#include "ir/verify.h"
#include "lang/lang.h"
#include "lower/lower.h"
#include "schedule/schedule.h"

#define ENGINE "docs/examples/kernels.kiln"
#define SCIENCE "docs/examples/science.kiln"
#define ROWS "M=5,N=77", "M=1,N=1", "M=0,N=3", "M=19,N=3", "M=2,N=20011"
#define PRODUCTS "M=13,N=37,K=19", "M=1,N=131,K=67", "M=7,N=5,K=0", "M=0,N=9,K=9", "M=9,N=1,K=33"
#define HEADS "H=2,S=37,L=71", "H=1,S=101,L=5", "H=1,S=1,L=1", "H=1,S=3,L=0"

typedef struct Case {
    const char *file, *name;
    const char *bindings; /* NAME=VALUE, with spaces between */
    const char *sizes[7];
} Case;

static const Case cases[] = {
    {NULL, "reduce_sum", "T=f32", {ROWS, "M=3,N=0"}},
    {NULL, "reduce_sum", "T=i8", {ROWS}},
    {NULL, "reduce_max", "T=bf16", {ROWS}},
    {NULL, "reduce_argmin", "T=f32", {ROWS}},
    {NULL, "reduce_all", "T=i32", {ROWS}},
    {NULL, "var_mean", "T=f64", {ROWS}},
    {NULL, "softmax", "T=f32", {ROWS, "M=3,N=0"}},
    {NULL, "softmax", "T=f16 N=200", {"M=9"}},
    {NULL, "layer_norm", "T=bf16", {ROWS}},
    {NULL, "transpose", "T=f32", {"M=67,N=131", "M=1,N=9", "M=0,N=2"}},
    {NULL, "transpose", "T=f16", {"M=67,N=131"}},
    {NULL, "gather_rows", "T=f32", {"V=7,M=11,N=37", "V=0,M=2,N=3"}},
    {NULL, "scatter_add_rows", "T=bf16", {"V=7,M=11,N=37", "V=0,M=2,N=3"}},
    {NULL, "rope", "T=f32", {"S=3,H=5,D=19"}},
    {NULL, "matmul", "T=f32", {PRODUCTS, "M=271,N=523,K=11", "M=5,N=17,K=601"}},
    {NULL, "matmul", "T=f64", {PRODUCTS}},
    {NULL, "matmul", "T=i8", {PRODUCTS}},
    {NULL, "linear", "T=f32", {PRODUCTS, "M=5,N=17,K=601"}},
    {NULL, "gated_linear", "T=bf16", {PRODUCTS}},
    {NULL, "bmm", "T=f16", {"B=3,M=9,N=17,K=11", "B=2,M=1,N=70,K=70"}},
    {NULL, "attention", "T=f32 D=24", {HEADS}},
    {NULL, "causal_attention", "T=f16 D=32", {HEADS}},
    {ENGINE, "add_rms_norm", "T=bf16", {"M=5,N=77,ldx=90", "M=2,N=1,ldx=1"}},
    {ENGINE, "kv_store", "T=f32 U=bf16", {"S=5,H=3,D=19,SLOTS=9,ldx=60"}},
    {ENGINE, "paged_decode", "T=bf16 U=bf16 G=4 D=32 PS=8", {"B=3,KH=2,PAGES=11,MAXP=4"}},
    {ENGINE, "q8_0_dequant", "T=f32", {"NB=11"}},
    {ENGINE, "q8_0_matvec", "", {"R=7,NB=19", "R=1,NB=0"}},
    {ENGINE, "quant_rows", "T=f16", {"M=5,N=77"}},
    {ENGINE, "adamw", "T=bf16", {"N=77"}},
    {ENGINE, "max_pool2d", "size=3 step=2 pad=1", {"C=2,H=9,W=75", "C=1,H=1,W=1"}},
    {ENGINE, "im2col", "T=f16 step=2 pad=1", {"C=3,H=7,W=9,OH=4,OW=5,KH=3,KW=3"}},
    {ENGINE, "concat", "T=f16", {"M=3,A=70,B=45", "M=2,A=0,B=3"}},
    {ENGINE, "heat_step", "T=f64", {"H=5,W=77,ld=80", "H=1,W=2,ld=2"}},
    {ENGINE, "histogram", "low=-1 high=1", {"N=777,BINS=13"}},
    {SCIENCE, "fir", "", {"N=77,K=9", "N=3,K=300"}},
    {SCIENCE, "frames", "hop=7", {"L=100,W=37,F=13"}},
    {SCIENCE, "overlap_add", "hop=7", {"L=130,W=37,F=13"}},
    {SCIENCE, "conv2d", "", {"C=3,O=5,H=4,W=21"}},
    {SCIENCE, "to_planes", "", {"H=9,W=21"}},
    {SCIENCE, "bilinear", "", {"H=3,W=2,N=37"}},
    {SCIENCE, "gravity", "", {"N=37"}},
    {SCIENCE, "csr_matvec", "", {"M=11,N=13,Z=47"}},
    {SCIENCE, "nearest", "T=i32", {"N=13,K=7,D=19"}},
    {SCIENCE, "standardise", "", {"M=77,N=131", "M=1,N=3"}},
    {SCIENCE, "unit_length", "", {"M=7,N=11", "M=3,N=20011"}},
    {SCIENCE, "prefix_sums", "", {"M=3,N=37"}},
    {SCIENCE, "dequantised_linear", "T=f16", {PRODUCTS}},
};

typedef struct Run {
    const Device *device;
    const Case *first;
    int count;
} Run;

typedef struct Variant {
    const Case *source;
    EntryPoint entry;
} Variant;

static const Kernel *instantiate(Context *ctx, const Case *source)
{
    Request request = {module_catalogue(ctx), source->name};
    if (source->file) {
        File file = file_read(ctx, source_path(source->file), 1 << 20);
        Source text = {source->file, file.bytes, file.length};
        request.module = module_load(ctx, duplicate(ctx, &text, sizeof text));
    }
    char *words = format_text(ctx, "%s", source->bindings);
    for (char *word = strsep(&words, " "); word && *word; word = strsep(&words, " ")) {
        const char *name = strsep(&word, "=");
        PUSH(ctx, request.bindings, (Binding){name, word});
    }
    return request_instantiate(ctx, &request);
}

static Configs some_variants(Context *ctx, const Kernel *kernel, const Device *device,
                             Random *random)
{
    const char *asked = getenv("KILN_VARIANTS");
    long wanted = asked ? strtol(asked, NULL, 10) : 0;
    Configs chosen = {0};
    PUSH(ctx, chosen, (Config){0});
    Configs all = wanted ? schedule_variants(ctx, kernel, &device->machine) : chosen;
    for (int left = all.count - 1; left > 0 && chosen.count <= wanted; left--) {
        int pick = 1 + (int)random_below(random, left);
        PUSH(ctx, chosen, all.items[pick]);
        all.items[pick] = all.items[left];
    }
    return chosen;
}

/* A block kernel's `tune` constants may change its rounding, so each variant gets its own
 * reference. */
static const char *mismatch(Context *ctx, const Device *device, Call call, EntryPoint entry,
                            const char *sizes, Setup setup)
{
    Arguments *arguments = arguments_new(ctx, entry.kernel);
    Config settings = config_parse(ctx, sizes);
    EACH (size, settings)
        arguments_set_size(ctx, arguments, size->name, size->value);
    arguments_complete(ctx, arguments, setup);
    Reference *reference =
        reference_new(ctx, arguments, (ReferenceOptions){entry.config, .samples = 3000});
    Resident *resident = resident_new(ctx, device, arguments);
    resident_upload(ctx, resident);
    call_run(ctx, call, resident);
    resident_download(ctx, resident);
    return reference_mismatch(ctx, reference, arguments);
}

static void check_variant(Context *ctx, const Device *device, Call call, const Variant *variant,
                          Text *faults)
{
    static const Setup setups[] = {
        {GUARD_PAGE_AFTER, .poison = true, .fill = FILL_PLAIN, .seed = 1},
        {GUARD_PAGE_BEFORE, .poison = true, .fill = FILL_SPECIAL, .seed = 2}};
    for (const char *const *sizes = variant->source->sizes; *sizes; sizes++) {
        for (int i = 0; i < COUNT_OF(setups); i++) {
            const char *fault = mismatch(ctx, device, call, variant->entry, *sizes, setups[i]);
            if (!fault)
                continue;
            text_format(faults, "%s %s [%s] at %s: %s\n", variant->source->name,
                        variant->source->bindings, config_text(ctx, variant->entry.config), *sizes,
                        fault);
            return;
        }
    }
}

static void check_cases(Context *ctx, void *data)
{
    const Run *run = data;
    const char *only = getenv("KILN_KERNEL");
    Random random = {(uint64_t)(run->first - cases)};
    LIST(Variant) variants = {0};
    EntryPoints entries = {0};
    for (const Case *source = run->first; source < run->first + run->count; source++) {
        if (only && strncmp(source->name, only, strlen(only)) != 0)
            continue;
        const Kernel *kernel = instantiate(ctx, source);
        Configs configs = some_variants(ctx, kernel, run->device, &random);
        EACH (config, configs) {
            verify_plans(ctx, kernel, lower_kernel(ctx, kernel, &run->device->machine, *config));
            EntryPoint entry = {kernel, format_text(ctx, "%s_%d", source->name, entries.count),
                                .config = *config};
            PUSH(ctx, entries, entry);
            PUSH(ctx, variants, (Variant){source, entry});
        }
    }
    const Loaded *loaded = entries.count ? load_entries(ctx, run->device, entries) : NULL;
    Text faults = {ctx};
    for (int i = 0; i < variants.count; i++)
        check_variant(ctx, run->device, (Call){loaded, i}, &variants.items[i], &faults);
    if (faults.length)
        fail(ctx, NOWHERE, "on %s:\n%s", device_label(run->device), text_string(&faults));
}

static void kernels_agree_with_the_interpreter(void **state)
{
    Devices devices = devices_under_test(state);
    int batch = getenv("KILN_VARIANTS") ? 4 : COUNT_OF(cases);
    EACH (device, devices) {
        for (int first = 0; first < COUNT_OF(cases); first += batch) {
            int count = first + batch <= COUNT_OF(cases) ? batch : COUNT_OF(cases) - first;
            context_scoped(test_context(), check_cases, &(Run){*device, cases + first, count});
        }
    }
}

int main(void)
{
    support_start();
    const struct CMUnitTest tests[] = {ON_EVERY_DEVICE(kernels_agree_with_the_interpreter)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
