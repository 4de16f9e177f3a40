/* Every function of the catalogue is within its bound of MPFR's value, in every float type.
 *
 * Built with THOROUGH, this takes more inputs, and compiles every section as users would, for a
 * sample of the functions (all of them with KILN_FULL=1). */
#include "support/support.h"

#include "accuracy/measure.h"
#include "lang/lang.h"

#ifdef THOROUGH
enum { SHARE = 8 };
static const Effort effort = {.samples = 16000};
#else
enum { SHARE = 1 };
static const Effort effort = {.samples = 2000, .is_hasty = true};
#endif

static void errors_are_within_bounds(void **state)
{
    Context *ctx = test_context();
    Type type = TYPE_COUNT;
    assert_true(type_from_name(*state, &type));
    Subjects all = all_subjects(ctx);
    Subjects subjects = {0};
    EACH (subject, all)
        if (is_sampled(format_text(ctx, "%s %s", (*subject)->name, type_name(type)), SHARE))
            PUSH(ctx, subjects, *subject);
    const Finding *findings = measure(ctx, subjects, type, effort);
    int failures = 0;
    for (int i = 0; i < subjects.count; i++) {
        if (!is_within_bound(&findings[i])) {
            print_error("%s\n", finding_text(ctx, &findings[i]));
            failures++;
        }
    }
    assert_int_equal(failures, 0);
}

static const Subject *subject_named(const char *name)
{
    Subjects subjects = all_subjects(test_context());
    EACH (subject, subjects)
        if (same_text((*subject)->name, name))
            return *subject;
    return NULL;
}

static void every_function_of_floats_is_measured(void **state)
{
    (void)state;
    Context *ctx = test_context();
    Entries entries = module_entries(ctx, module_catalogue(ctx));
    EACH (entry, entries) {
        bool takes_floats = !same_text(entry->group, "Bits") && !same_text(entry->group, "Random");
        if (takes_floats && !entry->is_kernel && !entry->alias_of && !subject_named(entry->name))
            fail_test("tests/accuracy/ has no true value for %s", entry->name);
    }
}

/* Each is measured against the true values of a function that is close, but not the same. */
static void wrong_functions_are_caught(void **state)
{
    (void)state;
    static const char *const pairs[][2] = {
        {"gelu_tanh", "gelu"}, {"trunc", "floor"}, {"lt", "le"}, {"i0e", "i1e"}, {"tanh", "erf"},
    };
    Context *ctx = test_context();
    Subjects subjects = {0};
    for (int i = 0; i < COUNT_OF(pairs); i++) {
        Subject *impostor = duplicate(ctx, subject_named(pairs[i][1]), sizeof(Subject));
        impostor->name = pairs[i][0];
        PUSH(ctx, subjects, impostor);
    }
    const Type types[] = {TYPE_F32, TYPE_F16};
    for (int t = 0; t < COUNT_OF(types); t++) {
        const Finding *findings = measure(ctx, subjects, types[t], effort);
        for (int i = 0; i < subjects.count; i++)
            assert_false(is_within_bound(&findings[i]));
    }
}

#define IN_TYPE(type)                                                                     \
    {                                                                                     \
        "errors_are_within_bounds_in_" #type, errors_are_within_bounds, NULL, NULL, #type \
    }

int main(void)
{
    support_start();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_function_of_floats_is_measured),
        cmocka_unit_test(wrong_functions_are_caught),
        IN_TYPE(f32),
        IN_TYPE(f64),
        IN_TYPE(f16),
        IN_TYPE(bf16),
        IN_TYPE(f8e4m3),
        IN_TYPE(f8e5m2),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
