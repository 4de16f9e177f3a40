/* The NEON and AVX-512 sections, executed and compared with the interpreter: a sample of the
 * catalogue in nine types (all of it with KILN_FULL=1), and the example kernels. */
#include "support/sections.h"

#include <string.h>

#include "interp/interp.h"
#include "support/language.h"

/* Shorter than any vector; a few vectors and a tail; several unrolled turns and a tail. Inputs at
 * the longest are full of special values. */
static const struct {
    int64_t length;
    Fill fill;
} runs[] = {{1, FILL_PLAIN}, {37, FILL_PLAIN}, {203, FILL_SPECIAL}};

enum { SHORT_SIZE = 3, HEAD_SIZE = 24, SHARE = 8 };

typedef struct Subject {
    Isa isa;
    Type type;
} Subject;

typedef struct Batch {
    Isa isa;
    EntryPoints entries;
    SectionCalls calls;
    LIST(Reference *) references;
} Batch;

static bool is_stride(const Var *size)
{
    return size->low < 0;
}

/* The first size that runs through contiguous memory, and so gets the vectors; or else the last. */
static const Var *innermost_size(Context *ctx, const Kernel *kernel)
{
    EACH (param, kernel->params) {
        const Tensor *tensor = param->tensor;
        Exprs vars = tensor && tensor->rank ? expr_find(ctx, tensor->dims[tensor->rank - 1], OP_VAR)
                                            : (Exprs){0};
        if (vars.count && vars.items[0]->var->kind == VAR_SIZE)
            return vars.items[0]->var;
    }
    return kernel->sizes.count ? kernel->sizes.items[kernel->sizes.count - 1] : NULL;
}

static void add_kernel(Context *ctx, Batch *batch, const Kernel *kernel)
{
    const Var *innermost = innermost_size(ctx, kernel);
    for (int i = 0; i < COUNT_OF(runs); i++) {
        Arguments *arguments = arguments_new(ctx, kernel);
        EACH (size, kernel->sizes)
            if (!is_stride(*size))
                arguments_set_size(ctx, arguments, (*size)->name,
                                   *size == innermost ? runs[i].length : SHORT_SIZE);
        arguments_complete(ctx, arguments,
                           (Setup){GUARD_BYTES, .misalign = i, .poison = true, .fill = runs[i].fill,
                                   .seed = (uint64_t)i});
        PUSH(ctx, batch->references, reference_new(ctx, arguments, (ReferenceOptions){0}));
        PUSH(ctx, batch->calls, (SectionCall){batch->entries.count, arguments});
    }
    PUSH(ctx, batch->entries, (EntryPoint){kernel, kernel->name});
}

static void check_batch(Context *ctx, const Batch *batch)
{
    assert_true(batch->entries.count > 0);
    section_run(ctx, batch->isa, 0, batch->entries, batch->calls);
    Text report = {ctx};
    for (int i = 0; i < batch->calls.count; i++) {
        const Arguments *arguments = batch->calls.items[i].arguments;
        const char *mismatch = reference_mismatch(ctx, batch->references.items[i], arguments);
        if (mismatch)
            text_format(&report, "%s, length %lld: %s\n", arguments->kernel->name,
                        (long long)runs[i % COUNT_OF(runs)].length, mismatch);
    }
    if (report.length)
        fail_test("%s", text_string(&report));
}

typedef struct Attempt {
    Request request;
    const Kernel *kernel;
} Attempt;

static void instantiate(Context *ctx, void *data)
{
    Attempt *attempt = data;
    attempt->kernel = request_instantiate(ctx, &attempt->request);
}

/* NULL if the entry does not take the type. One with no type variable goes with f32. */
static const Kernel *catalogue_kernel(Context *ctx, const char *name, Type type)
{
    Attempt attempt = {{module_catalogue(ctx), name}};
    Request *request = &attempt.request;
    add_bindings(ctx, request, catalogue_bindings(name));
    if (request_can_bind(ctx, request, "T"))
        PUSH(ctx, request->bindings, (Binding){"T", type_name(type)});
    else if (type != TYPE_F32)
        return NULL;
    PUSH(ctx, request->hints, (Binding){"D", format_text(ctx, "%d", HEAD_SIZE)});
    return context_try(ctx, instantiate, &attempt) ? attempt.kernel : NULL;
}

/* Such as the sine of an integer: only a conversion apart from the f32 case. */
static bool is_promoted_to_float(const Kernel *kernel, Type type)
{
    EACH (param, kernel->params)
        if (param->tensor && param->tensor->role == ROLE_OUTPUT &&
            type_is_float(param->tensor->type))
            return type_info[type].kind < KIND_FLOAT && !strstr(kernel->name, "cast");
    return false;
}

static void check_catalogue(Context *ctx, void *data)
{
    const Subject *subject = data;
    Batch batch = {subject->isa};
    Entries entries = module_entries(ctx, module_catalogue(ctx));
    EACH (entry, entries) {
        const char *key = format_text(ctx, "%s %s %s", entry->name, type_name(subject->type),
                                      isa_names[subject->isa]);
        if (entry->alias_of || !is_sampled(key, SHARE))
            continue;
        const Kernel *kernel = catalogue_kernel(ctx, entry->name, subject->type);
        if (kernel && !is_promoted_to_float(kernel, subject->type))
            add_kernel(ctx, &batch, kernel);
    }
    print_message("%d entries\n", batch.entries.count);
    check_batch(ctx, &batch);
}

static void catalogue_agrees(void **state)
{
    need_section(((const Subject *)*state)->isa);
    context_scoped(test_context(), check_catalogue, *state);
}

static void examples_agree(void **state)
{
    Context *ctx = test_context();
    Batch batch = {((const Subject *)*state)->isa};
    need_section(batch.isa);
    const char *text = get_file(source_path("docs/examples/kernels.kiln"));
    Source source = {"kernels.kiln", text, strlen(text)};
    Requests exports = module_exports(module_load(ctx, duplicate(ctx, &source, sizeof source)));
    EACH (request, exports)
        add_kernel(ctx, &batch, request_instantiate(ctx, request));
    check_batch(ctx, &batch);
}

/* Told of one element too many, a kernel must run into the forbidden page. */
static void overrun(Context *ctx, void *data)
{
    Batch batch = {((const Subject *)data)->isa};
    add_kernel(ctx, &batch, catalogue_kernel(ctx, "neg", TYPE_F32));
    batch.calls.items[1].arguments->sizes[0]++;
    section_run(ctx, batch.isa, 0, batch.entries, batch.calls);
}

static void an_overrun_is_caught(void **state)
{
    Isa isa = ((const Subject *)*state)->isa;
    need_section(isa);
    if (device_pick(test_context(), TARGET_C, NULL)->isas >> isa & 1)
        skip();
    assert_contains(failure_of(overrun, *state), "neg_f32 crashed or hung");
}

static struct CMUnitTest test_of(CMUnitTestFunction function, const char *topic, Subject subject)
{
    Context *ctx = test_context();
    return (struct CMUnitTest){format_text(ctx, "%s_%s", isa_names[subject.isa], topic), function,
                               .initial_state = duplicate(ctx, &subject, sizeof subject)};
}

int main(void)
{
    static const Isa isas[] = {ISA_NEON, ISA_AVX512};
    static const Type types[] = {TYPE_F32, TYPE_F64, TYPE_F16,  TYPE_BF16, TYPE_I8,
                                 TYPE_I32, TYPE_U64, TYPE_BOOL, TYPE_C64};
    support_start();
    struct CMUnitTest tests[COUNT_OF(isas) * (COUNT_OF(types) + 2)];
    int count = 0;
    for (int i = 0; i < COUNT_OF(isas); i++) {
        tests[count++] = test_of(an_overrun_is_caught, "overrun", (Subject){isas[i]});
        tests[count++] = test_of(examples_agree, "examples", (Subject){isas[i]});
        for (int t = 0; t < COUNT_OF(types); t++)
            tests[count++] =
                test_of(catalogue_agrees, type_name(types[t]), (Subject){isas[i], types[t]});
    }
    return cmocka_run_group_tests(tests, NULL, NULL);
}
