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

/* Each function is wrong at one input of 2^32, and by not much more than its bound. The inputs lie
 * where the screen uses a cubic, a constant, a wave, and one true value at a time. */
static void a_sweep_finds_one_wrong_input(void **state)
{
    (void)state;
    static const struct {
        const char *name, *wrong;
        float x;
    } plants[] = {
        {"exp", "y * (1 + 0x1p-20)", 0x1.3579bcp1F},
        {"tanh", "y - 0x1.4p-21", 0x1.3579bcp70F},
        {"exp", "y + 0x1.4p-147", -0x1.3579bcp70F},
        {"exp", "0x1p127", 0x1.3579bcp7F},
        {"log", "0", -0x1.3579bcp0F},
        {"sin", "y * (1 + 0x1p-20)", -0x1.3579bcp90F},
        {"gelu", "y + 0x1p-18", -0x1.3579bcp1F},
        {"erfc", "y * (1 + 3e-5)", 0x1.1579bcp3F},
        {"digamma", "y * (1 + 3e-5) + 3e-5", -0x1.3579bcp14F},
        {"bessel_j1", "y + 3e-5", -0x1.3579bcp13F},
        {"sqrt", "nextafter(y, 0)", 0x1.3579bcp-9F},
        {"trunc", "0", -0x1.3579bcp-9F},
    };
    Context *ctx = test_context();
    Subjects subjects = {0};
    for (int i = 0; i < COUNT_OF(plants); i++) {
        Subject *subject = duplicate(ctx, subject_named(plants[i].name), sizeof(Subject));
        subject->name = "planted";
        subject->definition =
            format_text(ctx, "fn planted(x) {\n y = %s(x)\n return where(x == %a, %s, y)\n}",
                        plants[i].name, plants[i].x, plants[i].wrong);
        subject->hardest = plants[i].x;
        PUSH(ctx, subjects, subject);
    }
    const Finding *findings = measure(ctx, subjects, TYPE_F32, effort);
    for (int i = 0; i < subjects.count; i++)
        if (is_within_bound(&findings[i]) || findings[i].sample.x[0] != plants[i].x)
            fail_test("%s: %s", plants[i].name, finding_text(ctx, &findings[i]));
}

/* OpenCL allows 2.5 ULP either way. `div` shows that the skew takes effect. */
static void whole_quotients_survive_a_skewed_division(void **state)
{
    (void)state;
    static const char *const names[] = {"div", "floor_divide", "truncdiv", "fmod", "remainder"};
    Context *ctx = test_context();
    Subjects subjects = {0};
    for (int i = 0; i < 2 * COUNT_OF(names); i++) {
        Subject *subject = duplicate(ctx, subject_named(names[i / 2]), sizeof(Subject));
        subject->skew = i % 2 ? 2 : -2;
        PUSH(ctx, subjects, subject);
    }
    const Finding *findings = measure(ctx, subjects, TYPE_F32, effort);
    for (int i = 0; i < subjects.count; i++)
        if (is_within_bound(&findings[i]) == same_text(subjects.items[i]->name, "div"))
            fail_test("skew %d: %s", subjects.items[i]->skew, finding_text(ctx, &findings[i]));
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
        cmocka_unit_test(a_sweep_finds_one_wrong_input),
        cmocka_unit_test(whole_quotients_survive_a_skewed_division),
        IN_TYPE(f32),
        IN_TYPE(f64),
        IN_TYPE(f16),
        IN_TYPE(bf16),
        IN_TYPE(f8e4m3),
        IN_TYPE(f8e5m2),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
