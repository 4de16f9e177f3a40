/* What the scheduler decides, and that each form of launch is right. The golden schedules are in
 * data/schedules.txt; KILN_UPDATE=1 rewrites them. */
#include "support/kernel_checks.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "schedule/schedule.h"
#include "support/language.h"

static const char file[] = "tests/data/stages.kiln";

static const char *named(const char *kernel)
{
    return format_text(test_context(), "%s:%s", source_path(file), kernel);
}

static const char *schedule_of(const char *what, const char *config)
{
    return output_of(KILN("show", what, "--stage", "schedule", "--isa", "avx2",
                          config ? "--config" : NULL, config));
}

static void the_golden_schedules_are_current(void **state)
{
    (void)state;
    Text all = {test_context()};
    static const char *const kernels[] = {"separable",   "sharpen", "resize", "plain_attention",
                                          "scaled_last", "cosines", "sparse"};
    for (int i = 0; i < COUNT_OF(kernels); i++)
        text_format(&all, "%s\n", schedule_of(named(kernels[i]), NULL));
    text_format(&all, "%s\n", schedule_of("softmax", NULL));
    text_add(&all, output_of(KILN("show", "linear", "rms_norm", "--dtype", "f16", "-t", "cuda",
                                  "--stage", "schedule")));
    const char *golden = source_path("tests/data/schedules.txt");
    put_file(getenv("KILN_UPDATE") ? golden : "schedules.txt", text_string(&all));
    Captured diff = CAPTURE("diff", "-u", golden, getenv("KILN_UPDATE") ? golden : "schedules.txt");
    if (diff.status)
        fail_test("%sIf the change is meant, run this test again with KILN_UPDATE=1.", diff.out);
}

static void a_setting_belongs_to_its_stage(void **state)
{
    (void)state;
    const char *own = schedule_of(named("unrelated"), "y.tiles=1");
    assert_contains(own, "y.tiles=1 ");
    assert_contains(own, "z.tiles=4 ");
    const char *both = schedule_of(named("unrelated"), "tiles=2,y.tiles=1");
    assert_contains(both, "y.tiles=1 ");
    assert_contains(both, "z.tiles=2 ");
    assert_refused(
        KILN("show", named("separable"), "--stage", "block", "--config", "acros.place=0"), 1,
        "no stage named 'acros'; did you mean 'across'?");
    assert_refused(KILN("show", "gelu", "--stage", "block", "--config", "y.tile=2"), 1,
                   "no setting named 'tile'");
}

/* From its first line on, which has the hash of its structure. */
static const char *launch_of(const char *schedule, const char *name)
{
    const char *launch = strstr(schedule, format_text(test_context(), "launch %s:", name));
    assert_non_null(launch);
    return launch;
}

static void a_launch_does_not_depend_on_its_neighbours(void **state)
{
    (void)state;
    put_file("alone.kiln", "kernel k(a: f32[M, K]) -> (z: f32[M]) { z[i] = sum(k: a[i, k]) }");
    put_file("renamed.kiln", "kernel r(b: f32[P, Q]) -> (w: f32[P]) { w[m] = sum(n: b[m, n]) }");
    const char *alone = launch_of(schedule_of("alone.kiln", NULL), "z");
    assert_string_equal(launch_of(schedule_of(named("unrelated"), NULL), "z"), alone);
    const char *renamed = launch_of(schedule_of("renamed.kiln", NULL), "w");
    assert_memory_equal(strchr(renamed, '#'), strchr(alone, '#'), strlen("# structure ") + 16);
}

static int count_variants(const char *what)
{
    const char *lines = output_of(KILN("variants", what, "--isa", "avx2"));
    return split_text(test_context(), lines, '\n').count - 1;
}

static void the_variants_of_launches_add(void **state)
{
    (void)state;
    put_file("parts.kiln", "kernel map(x: f32[N]) -> (y: f32[N]) { y[i] = exp(x[i]) }\n"
                           "kernel sums(a: f32[M, 999]) -> (z: f32[M]) { z[i] = sum(k: a[i, k]) }\n"
                           "kernel both(x: f32[N], a: f32[M, 999]) -> (y: f32[N], z: f32[M]) {\n"
                           "    y[i] = exp(x[i]); z[i] = sum(k: a[i, k])\n}");
    assert_int_equal(count_variants("parts.kiln:both"),
                     count_variants("parts.kiln:map") + count_variants("parts.kiln:sums") - 1);
}

/* Some placements here would break the header's promise that y may be x, and give way to others. */
static void every_variant_can_be_asked_for(void **state)
{
    (void)state;
    Context *ctx = test_context();
    const Kernel *kernel = instantiate_text(
        ctx,
        "kernel k(x: f32[M, 3]) -> (y: f32[M, 3]) { "
        "a[i < M, c < 3] = sin(sum(u < 3: x[minimum(2 * i + u, M), c]) + sum(u < 3: x[(i + u) * 5 "
        "% 7, 0])); "
        "b[i < M, c < 3] = a[(i + 1) // 2, c] - a[(i + 2) * 5 % 7, c]; "
        "y[i, c] = b[clamp(i - 2, 0, M - 1), c] - sum(u < 2: b[(i + u - 2) // 2, c]) }",
        "");
    Machine machine = machine_default(TARGET_C, ISA_PORTABLE);
    Configs variants = nearest_variants(ctx, kernel, &machine);
    EACH (config, variants)
        assert_string_equal(
            config_text(ctx, schedule_kernel(ctx, kernel, &machine, *config).config),
            config_text(ctx, *config));
}

static void products_are_found_in_any_spelling(void **state)
{
    (void)state;
    static const char *const kernels[] = {"scaled_last", "scaled_by_groups", "taps_inside",
                                          "cosines"};
    for (int i = 0; i < COUNT_OF(kernels); i++)
        assert_contains(schedule_of(named(kernels[i]), NULL),
                        "launch y: product with packed panels");
    static const char half[] = "kernel k(x: f16[M, K], w: i8[K, N], s: f32[N]) -> (y: f16[M, N]) {"
                               "y[i, j] = sum(k: x[i, k] * w[k, j] * s[j]) }";
    assert_contains(output_of(KILN("show", "-e", half, "-t", "cuda", "--stage", "schedule")),
                    "tensor cores");
}

/* Every element of each operand is the same, so each result is 8 * x * w * s. In another order, one
 * of those products or the sum would leave the range of f32. */
static void regrouping_changes_only_rounding(void **state)
{
    (void)state;
    static const struct {
        const char *term;
        double x, w, s;
    } cases[] = {
        {"x[i, k] * w[k, j] * s[k, j]", 1e30, 1e-25, 1e-25},
        {"x[i, k] * w[k, j] * s[k, j]", 1e-30, 1e25, 1e25},
        {"x[i, k] * w[k, j] * s[0, j]", 1e19, 1e19, 1e-10},
        {"x[i, k] * s[0, j] * w[k, j]", 1e-25, 1e-25, 1e30},
        {"x[i, k] * s[0, j] * w[k, j]", 1e-22, 1e-22, 1e11},
    };
    Context *ctx = test_context();
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const char *source = format_text(
            ctx,
            "kernel k(a: f32[1], b: f32[1], c: f32[1]) -> (y: f32[8, 8]) {"
            "x[i < 8, k < 8] = max(l: a[l]); w[k < 8, j < 8] = max(l: b[l] * sign(f32(k + j + 1)));"
            "s[k < 8, j < 8] = max(l: c[l]); y[i, j] = sum(k: %s) }",
            cases[i].term);
        const char *out = output_of(KILN("run", "-e", source, format_text(ctx, "[%g]", cases[i].x),
                                         format_text(ctx, "[%g]", cases[i].w),
                                         format_text(ctx, "[%g]", cases[i].s)));
        Array y = array_parse(ctx, out, TYPE_F64);
        double expected = 8 * cases[i].x * cases[i].w * cases[i].s;
        for (int e = 0; e < 64; e++)
            if (!(fabs(array_number(&y, e) - expected) <= 1e-5 * expected))
                fail_test("%s gives %g, not %g", cases[i].term, array_number(&y, e), expected);
    }
}

/* The sizes cross the edges of strips, bands, tiles and blocks, and the limits of buffers. */
static const KernelCase staged[] = {
    {file, "separable", "", {"H=1,W=1", "H=0,W=9", "H=134,W=37", "H=6,W=4200"}},
    {file, "separable", "", {"H=37,W=70"}, "columns=16,rows=8,band=6,stream=1"},
    {file, "clamped_blur", "", {"H=1,W=1", "H=2,W=40", "H=131,W=19"}},
    {file, "sharpen", "", {"H=7,W=48", "H=130,W=21"}, "stream=1"},
    {file, "pyramid", "", {"H=1,W=1", "H=70,W=23"}, "columns=32"},
    {file, "window", "", {"N=1", "N=4200"}},
    {file, "resize", "", {"H=9,W=64,OH=12,OW=48", "H=8,W=20,OH=4,OW=80", "H=2,W=400,OH=2,OW=25"}},
    {file, "resize", "", {"H=9,W=64,OH=14,OW=48", "H=2,W=2,OH=3,OW=0"}, "band=1"},
    {file, "pick_columns", "", {"H=5,W=40,N=77", "H=1,W=70000,N=20", "H=1,W=9,N=70000"}},
    {file, "plain_attention", "", {"H=6,S=131,L=21,D=8", "H=2,S=9,L=30,D=5"}},
    {file, "self_attention", "", {"H=36,S=21,D=5", "H=2,S=9,D=5"}},
    {file, "scaled_last", "", {"M=9,K=17,N=20", "M=7,K=0,N=7"}},
    {file, "scaled_by_groups", "", {"M=9,K=20,N=19"}},
    {file, "taps_inside", "", {"C=9,L=12,O=7"}},
    {file, "cosines", "", {"F=9"}},
    {file, "sparse", "", {"M=40,Z=50,N=9"}},
    {file, "sparse", "", {"M=40,Z=50,N=9"}, "width=8"},
    {file, "framed", "", {"H=3,W=30,C=3", "H=2,W=1,C=37", "H=2,W=0,C=2", "H=1,W=4,C=0"}},
};

static void staged_kernels_agree_with_the_interpreter(void **state)
{
    Devices devices = devices_under_test(state);
    KernelCases cases = {(KernelCase *)staged, COUNT_OF(staged), COUNT_OF(staged)};
    EACH (device, devices)
        assert_string_equal(check_kernels(test_context(), &(Rig){*device}, cases), "");
}

/* The stages of a pipeline read rows that a call in place would have overwritten. */
static void a_pipeline_keeps_the_promise_of_a_call_in_place(void **state)
{
    (void)state;
    output_of(KILN("gen", named("opening"), "-o", "."));
    assert_contains(get_file("opening.h"), "may be the same as x");
    put_file("main.c", "#include \"opening.h\"\n"
                       "static float x[300 * 40], y[300 * 40];\n"
                       "int main(void) {\n"
                       "    for (int i = 0; i < 300 * 40; i++) x[i] = (float)(i * 7 % 31);\n"
                       "    int wrong = opening(x, y, 300, 40) || opening(x, x, 300, 40);\n"
                       "    for (int i = 0; i < 300 * 40; i++) wrong |= x[i] != y[i];\n"
                       "    return wrong;\n"
                       "}\n");
    output_of(CAPTURE("sh", "-c", "cc main.c opening.c -lm && ./a.out"));
}

static void a_chain_keeps_the_promise_of_a_call_in_place(void **state)
{
    (void)state;
    assert_contains(output_of(KILN("show", named("self_attention"), "--stage", "schedule")),
                    "chain, a block of rows at a time");
    output_of(KILN("gen", named("self_attention"), "--isa", "portable", "-o", "."));
    assert_contains(get_file("self_attention.h"), "may be the same as q or k");
    put_file("main.c", "#include \"self_attention.h\"\n"
                       "static float x[400 * 2 * 8], v[400 * 2 * 8], y[400 * 2 * 8];\n"
                       "int main(void) {\n"
                       "    for (int i = 0; i < 400 * 2 * 8; i++)\n"
                       "        x[i] = v[i] = (float)(i * 7 % 31) / 31;\n"
                       "    int wrong = self_attention(x, x, v, y, 400, 2, 8) ||\n"
                       "                self_attention(x, x, v, x, 400, 2, 8);\n"
                       "    for (int i = 0; i < 400 * 2 * 8; i++) wrong |= x[i] != y[i];\n"
                       "    return wrong;\n"
                       "}\n");
    output_of(CAPTURE("sh", "-c", "cc main.c self_attention.c -lm && ./a.out"));
}

static double scratch_of_attention(int length)
{
    const char *command = format_text(test_context(), "./a.out %d", length);
    return strtod(output_of(CAPTURE("sh", "-c", command)), NULL);
}

static void plain_attention_holds_no_whole_matrix_of_scores(void **state)
{
    (void)state;
    output_of(KILN("gen", named("plain_attention"), "--isa", "portable", "-o", "."));
    put_file("main.c", "#include <stdio.h>\n#include <stdlib.h>\n"
                       "#define KILN_MALLOC(bytes) (total += (double)(bytes), malloc(bytes))\n"
                       "#define KILN_FREE free\n"
                       "static double total;\n"
                       "#include \"plain_attention.c\"\n"
                       "int main(int count, char **words) {\n"
                       "    int n = atoi(words[count - 1]);\n"
                       "    float *x = calloc((size_t)n, 8), *y = x + n;\n"
                       "    if (plain_attention(x, x, x, 1, y, 1, n, 1, n)) return 1;\n"
                       "    return printf(\"%f\", total) < 0;\n"
                       "}\n");
    output_of(CAPTURE("cc", "-O1", "main.c", "-lm"));
    double shorter = scratch_of_attention(1024);
    assert_true(shorter > 0 && scratch_of_attention(4096) <= 4 * shorter);
}

int main(void)
{
    support_start();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_golden_schedules_are_current),
        cmocka_unit_test(a_setting_belongs_to_its_stage),
        cmocka_unit_test(a_launch_does_not_depend_on_its_neighbours),
        cmocka_unit_test(the_variants_of_launches_add),
        cmocka_unit_test(every_variant_can_be_asked_for),
        cmocka_unit_test(products_are_found_in_any_spelling),
        cmocka_unit_test(regrouping_changes_only_rounding),
        cmocka_unit_test(a_pipeline_keeps_the_promise_of_a_call_in_place),
        cmocka_unit_test(a_chain_keeps_the_promise_of_a_call_in_place),
        cmocka_unit_test(plain_attention_holds_no_whole_matrix_of_scores),
        ON_EVERY_DEVICE(staged_kernels_agree_with_the_interpreter),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
