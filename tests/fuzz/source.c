/* Fuzzes the language, and for some of the inputs that it accepts, the rest of the compiler. */
#include "fuzz.h"

#include "base/map.h"
#include "base/random.h"
#include "emit/generate.h"
#include "ir/print.h"
#include "ir/verify.h"
#include "lower/lower.h"
#include "transform/transform.h"

enum { MOST_REQUESTS = 3, GENERATED_ONE_IN = 4, SHOWN_ONE_IN = 4 };

/* The input's hash seeds every choice, so that a finding can be run again. */
typedef struct Attempt {
    Request request;
    Random *random;
} Attempt;

static void generate_somewhere(Context *ctx, const Kernel *kernel, Random *random)
{
    static const Target targets[] = {TARGET_C, TARGET_C, TARGET_C, TARGET_CUDA, TARGET_OPENCL};
    Target target = targets[random_below(random, COUNT_OF(targets))];
    Isa isa = target == TARGET_C ? (Isa)random_below(random, ISA_COUNT) : ISA_PORTABLE;
    Machine machine = machine_default(target, isa);
    verify_plans(ctx, kernel, lower_kernel(ctx, kernel, &machine, (Config){0}));
    EntryPoint entry = {kernel, "fuzzed"};
    generate_files(ctx, &(FileSet){"fuzzed", "kiln gen", {&entry, 1, 1}, 1U << target, 1U << isa});
}

static void elaborate_verbatim(Context *ctx, void *kernel)
{
    kernel_verbatim(ctx, kernel);
}

static const Kernel *with_one_shown(Context *ctx, const Kernel *kernel, Request request,
                                    Random *random)
{
    int64_t chosen = random_below(random, kernel->temporaries.count);
    PUSH(ctx, request.shown, kernel->temporaries.items[chosen].name);
    return transform_request(ctx, &request);
}

static void compile(Context *ctx, void *data)
{
    Attempt *attempt = data;
    transform_parameters(ctx, &attempt->request);
    const Kernel *kernel = transform_request(ctx, &attempt->request);
    kernel_source_text(ctx, kernel);
    context_scoped(ctx, elaborate_verbatim, (void *)kernel);
    if (kernel->temporaries.count && random_below(attempt->random, SHOWN_ONE_IN) == 0)
        kernel = with_one_shown(ctx, kernel, attempt->request, attempt->random);
    if (random_below(attempt->random, GENERATED_ONE_IN) == 0)
        generate_somewhere(ctx, kernel, attempt->random);
}

/* As a command line might ask for it: often with another type, or transformed. */
static Request request_for(Context *ctx, const Module *module, const char *name, Random *random)
{
    Request request = {module, name};
    Type type = (Type)random_below(random, 3 * TYPE_COUNT);
    if (type < TYPE_COUNT && request_can_bind(ctx, &request, "T"))
        PUSH(ctx, request.bindings, (Binding){"T", type_name(type)});
    TransformKind kind = (TransformKind)random_below(random, 3 * TRANSFORM_COUNT);
    if (kind < TRANSFORM_COUNT)
        PUSH(ctx, request.transforms, (Transform){kind});
    return request;
}

/* An input may import only from the directory that run.sh sets up. A path is quoted and on one
 * line, and it takes a slash or two dots to leave the directory. */
static bool may_import_elsewhere(File input)
{
    bool is_after_quote = false;
    for (size_t i = 0; i < input.length; i++) {
        char c = input.bytes[i];
        if (is_after_quote && (c == '/' || (c == '.' && input.bytes[i - 1] == '.')))
            return true;
        is_after_quote = c == '"' || (is_after_quote && c != '\n');
    }
    return false;
}

void fuzz_read(Context *ctx, File input)
{
    if (may_import_elsewhere(input))
        return;
    Source *source = NEW(ctx, Source);
    *source = (Source){"imports/input", copy_text(ctx, input.bytes, input.length), input.length};
    fuzz_catalogue(ctx);
    const Module *module = module_load(ctx, source);
    Entries entries = module_entries(ctx, module);
    Requests exports = module_exports(module);
    Random random = {hash_bytes(HASH_SEED, input.bytes, input.length)};
    for (int i = 0; i < exports.count && i < MOST_REQUESTS; i++)
        fuzz_try(ctx, compile, &(Attempt){exports.items[i], &random});
    for (int i = 1; !exports.count && i <= entries.count && i <= MOST_REQUESTS; i++) {
        const char *name = entries.items[entries.count - i].name;
        fuzz_try(ctx, compile, &(Attempt){request_for(ctx, module, name, &random), &random});
    }
}
