/* Printed Tensor IR parses again and means what it did; and the verifier refuses faulty IR. */
#include "support/language.h"

#include <string.h>

#include "interp/interp.h"
#include "ir/print.h"
#include "ir/verify.h"
#include "support/invent.h"

enum { BATCHES = 10, BATCH = 100 };

static const Module *load(Context *ctx, const char *text)
{
    Source *source = NEW(ctx, Source);
    *source = (Source){"test.kiln", text, strlen(text)};
    return module_load(ctx, source);
}

/* A copy of the arguments, for another kernel with the same signature. */
static Arguments *arguments_for(Context *ctx, const Arguments *arguments, const Kernel *kernel)
{
    const Kernel *original = arguments->kernel;
    assert_int_equal(kernel->params.count, original->params.count);
    assert_int_equal(kernel->sizes.count, original->sizes.count);
    for (int i = 0; i < kernel->sizes.count; i++)
        assert_string_equal(kernel->sizes.items[i]->name, original->sizes.items[i]->name);
    Arguments *copy = arguments_copy(ctx, arguments, (Setup){GUARD_BYTES});
    copy->kernel = kernel;
    for (int i = 0; i < kernel->params.count; i++) {
        assert_string_equal(argument_name(&(Argument){kernel->params.items[i].tensor,
                                                      kernel->params.items[i].scalar}),
                            argument_name(&copy->params[i]));
        copy->params[i].tensor = kernel->params.items[i].tensor;
        copy->params[i].scalar = kernel->params.items[i].scalar;
    }
    return copy;
}

/* The printed kernel's results must satisfy the original's references, both full and sampled. */
static void compare_with_printed(Context *ctx, void *data)
{
    const Kernel *kernel = data;
    verify_tensor_ir(ctx, kernel, "a test");
    Request request = {load(ctx, kernel_source_text(ctx, kernel)), kernel->name};
    const Kernel *printed = request_instantiate(ctx, &request);
    for (Fill fill = FILL_PLAIN; fill <= FILL_SPECIAL; fill++) {
        Arguments *arguments = arguments_new(ctx, kernel);
        for (int i = 0; i < kernel->sizes.count; i++)
            if (kernel->sizes.items[i]->low == 0)
                arguments_set_size(ctx, arguments, kernel->sizes.items[i]->name, i ? 3 + i % 4 : 9);
        arguments_complete(ctx, arguments, (Setup){.poison = true, .fill = fill});
        Arguments *result = arguments_for(ctx, arguments, printed);
        interp_run(ctx, result, (Config){0});
        for (int samples = 0; samples <= 5; samples += 5) {
            Reference *reference =
                reference_new(ctx, arguments, (ReferenceOptions){.samples = samples});
            const char *mismatch = reference_mismatch(ctx, reference, result);
            if (mismatch)
                fail(ctx, NOWHERE, "%s", mismatch);
        }
    }
}

static void assert_round_trip(Context *ctx, Request request)
{
    Kernel *kernel = request_instantiate(ctx, &request);
    if (context_try(ctx, compare_with_printed, kernel))
        return;
    const char *error = diagnostic_text(ctx, &ctx->error);
    print_error("%s\n%s", kernel->source, error);
    fail_test("%s was printed as:\n%s", kernel->name, kernel_source_text(ctx, kernel));
}

static void round_trip_entry(Context *ctx, void *name)
{
    const Module *catalogue = module_catalogue(ctx);
    Types types = module_entry_types(ctx, catalogue, name);
    if (types.count == 0)
        assert_round_trip(ctx, (Request){catalogue, name});
    /* Blocks make for long sums, and their fields print the same whatever T is. */
    if (types.count && module_entry(ctx, catalogue, name).structs.count)
        types.count = 1;
    EACH (type, types) {
        Request request = request_of_text(ctx, name, catalogue_bindings(name));
        PUSH(ctx, request.bindings, (Binding){"T", type_name(*type)});
        PUSH(ctx, request.hints, (Binding){"D", "4"});
        assert_round_trip(ctx, request);
    }
}

static void the_catalogue_survives_printing(void **state)
{
    (void)state;
    Entries entries = module_entries(test_context(), module_catalogue(test_context()));
    EACH (entry, entries)
        if (!entry->alias_of)
            context_scoped(test_context(), round_trip_entry, (void *)entry->name);
}

static void the_examples_survive_printing(void **state)
{
    (void)state;
    Requests exports =
        module_exports(load(test_context(), get_file(source_path("docs/examples/kernels.kiln"))));
    assert_true(exports.count > 0);
    EACH (request, exports)
        assert_round_trip(test_context(), *request);
    const Module *forms = load(test_context(), get_file(source_path("tests/data/forms.kiln")));
    Entries entries = module_entries(test_context(), forms);
    EACH (entry, entries)
        if (entry->is_kernel)
            assert_round_trip(test_context(), (Request){forms, entry->name});
}

static void round_trip_inventions(Context *ctx, void *random)
{
    for (int i = 0; i < BATCH; i++) {
        Invention invention = invent(ctx, random);
        assert_round_trip(ctx, invention_request(ctx, &invention));
    }
}

static void random_kernels_survive_printing(void **state)
{
    (void)state;
    Random random = {0};
    for (int i = 0; i < BATCHES; i++)
        context_scoped(test_context(), round_trip_inventions, &random);
}

static const char example[] =
    "fn twice(v) = v + v\n"
    "kernel k(x: f16[M, N] strides [ld, 1], at: i32[M], gain: f32 = 0.5) -> (y: f32[N]) {\n"
    "    s[i] = sum(j: exp(x[i, j])) - (gain - 1)\n"
    "    y[j] = 0\n"
    "    y[at[i]] += twice(s[i]) * 3\n"
    "}\n";

static Kernel *example_kernel(Context *ctx)
{
    return request_instantiate(ctx, &(Request){load(ctx, example), "k"});
}

static void types_and_ranges_are_spelled_out(void **state)
{
    (void)state;
    assert_string_equal(
        kernel_source_text(test_context(), example_kernel(test_context())),
        "fn twice_f32(v: f32) {\n"
        "    return v + v\n"
        "}\n\n"
        "kernel k(x: f16[M, N] strides [ld, 1], at: i32[M], gain: f32 = 0.5) -> (y: f32[N]) {\n"
        "    local s: f32[M]\n"
        "    s[i < M] = sum(j < N: exp(f32(x[i, j]))) - (gain - 1.0)\n"
        "    y[j < N] = f32(0.0)\n"
        "    y[i64(at[i])] += twice_f32(s[i]) * 3.0 for i < M\n"
        "}\n");
}

typedef enum Fault { WRONG_OPERAND, WRONG_VALUE, STRAY_INDEX, STRAY_VECTOR, FAULTS } Fault;

static void verify_faulty(Context *ctx, void *fault)
{
    Kernel *kernel = example_kernel(ctx);
    Stmt *first = kernel->body.items[0], *second = kernel->body.items[1];
    Expr *size = expr_var(ctx, kernel->sizes.items[0]);
    Expr *values[FAULTS] = {
        [WRONG_OPERAND] = expr_add(ctx, second->target, size),
        [WRONG_VALUE] = size,
        [STRAY_INDEX] = first->target,
        [STRAY_VECTOR] = expr_splat(ctx, second->value, 8),
    };
    second->value = values[*(Fault *)fault];
    verify_tensor_ir(ctx, kernel, "a test");
}

static void the_verifier_names_each_fault(void **state)
{
    (void)state;
    static const char *const messages[FAULTS] = {
        [WRONG_OPERAND] = "an operand of the wrong type in y[j] + M",
        [WRONG_VALUE] = "does not suit its target",
        [STRAY_INDEX] = "an index out of scope in s[i]",
        [STRAY_VECTOR] = "another level",
    };
    for (Fault fault = 0; fault < FAULTS; fault++)
        assert_contains(failure_of(verify_faulty, &fault), messages[fault]);
}

int main(void)
{
    support_start();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(types_and_ranges_are_spelled_out),
        cmocka_unit_test(the_catalogue_survives_printing),
        cmocka_unit_test(the_examples_survive_printing),
        cmocka_unit_test(random_kernels_survive_printing),
        cmocka_unit_test(the_verifier_names_each_fault),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
