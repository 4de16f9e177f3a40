/* kiln run --show and --first-nan. */
#include "support/support.h"

#include <string.h>

#include "base/json.h"

#define RUN(source, ...) KILN("run", "-e", source, __VA_ARGS__)
#define INTERPRET(source, ...) RUN(source, "-t", "interp", __VA_ARGS__)

/* ---- --show ---- */

static const char stages[] = "kernel twice(a: f32[N]) -> (b: f16[N]) {\n"
                             "    sum[i] = a[i] + a[i]\n"
                             "    b[i] = sum[i]\n"
                             "}\n"
                             "kernel stages(x: f32[N] edge clamp) -> (y: f32[N]) {\n"
                             "    half = N // 2\n"
                             "    total = sum(i: x[i])\n"
                             "    wide[i] = x[i] * 10\n"
                             "    t[i < N] = wide[i - 1] + wide[i + 1]\n"
                             "    z[i] = complex(t[i], 2)\n"
                             "    for 1 <= turn < 3 {\n"
                             "        step = 5 * turn\n"
                             "        part[i] = t[i] + step\n"
                             "        t[i] = part[i] + 1\n"
                             "    }\n"
                             "    doubled = twice(t)\n"
                             "    y[i] = doubled[i] + total + half + real(z[i])\n"
                             "}\n"
                             "export e = stages\n";

static void temporaries_follow_the_outputs(void **state)
{
    const char *target = *state, *device = same_text(target, "cuda") ? "--device=sim" : "--";
    Captured run = RUN(stages, "[1,2,4]", "--show", "half,total,wide", "--show=t,z,step,part",
                       "--show", "doubled,doubled_sum,t", "-t", target, device);
    assert_string_equal(output_of(run), "y = [132.0, 192.0, 222.0]\n"
                                        "half = 1\n"
                                        "total = 7.0\n"
                                        "wide = [10.0, 10.0, 20.0, 40.0, 40.0]\n"
                                        "t = [47.0, 67.0, 77.0]\n"
                                        "z = [30.0+2.0j, 50.0+2.0j, 60.0+2.0j]\n"
                                        "step = 10\n"
                                        "part = [46.0, 66.0, 76.0]\n"
                                        "doubled = [94.0, 134.0, 154.0]\n"
                                        "doubled_sum = [94.0, 134.0, 154.0]\n");
    assert_string_equal(run.err, "kiln: note: 'wide' starts at wide[-1]\n");
}

static void temporaries_are_saved_and_transformed_as_outputs_are(void **state)
{
    (void)state;
    const char *json = output_of(INTERPRET(stages, "[1,2,4]", "--show=wide,doubled", "--json"));
    assert_contains(json, "\"wide\": {\"start\": [-1], \"dtype\": \"f32\", \"shape\": [5]");
    assert_contains(json, "\"doubled\": {\"dtype\": \"f16\"");
    output_of(INTERPRET(stages, "[1,2,4]", "--show=total", "-o", "all.npz"));
    assert_string_equal(output_of(KILN("run", "-t", "interp", "neg", "all.npz:total")), "-7.0\n");

    static const char squares[] = "kernel k(x: f32[N]) -> (y: f32[]) {\n"
                                  "    t[1 <= i < N] = x[i] * x[i]\n"
                                  "    y[] = sum(i: t[i])\n"
                                  "}";
    assert_contains(output_of(INTERPRET(squares, "[1,3]", "[1,1]", "--jvp", "--show=t")),
                    "t = [9.0]\nt_dot = [6.0]\n");
    assert_contains(output_of(INTERPRET(squares, "[[1,3],[1,4]]", "--batch", "--show=t", "--json")),
                    "\"start\": [0, 1], \"dtype\": \"f32\", \"shape\": [2, 1], "
                    "\"data\": [[9.0], [16.0]]");
    assert_refused(INTERPRET(squares, "[1,3]", "1", "--vjp", "--show=t"), 2, "vjp");
    assert_refused(INTERPRET(squares, "[1,3]", "--show=t", "-o", "one.npy"), 2, "writes y, t");
}

static void every_temporary_of_a_name_is_shown(void **state)
{
    (void)state;
    static const char source[] =
        "struct Pair { a: u8, b: f32 }\n"
        "kernel pack(x: f32[N]) -> (p: Pair[N]) { p[i].a = 7; p[i].b = x[i] }\n"
        "kernel k(x: f32[N]) -> (y: f32[N]) {\n"
        "    p = pack(x)\n"
        "    for n < 2 { t[i] = p[i].b + n; y[i] = t[i] }\n"
        "    for n < 1 { t[i] = y[i] * p[i].a; y[i] = t[i] }\n"
        "}\n"
        "export e = k";
    assert_string_equal(output_of(INTERPRET(source, "[2]", "--show=t,p")),
                        "y = [21.0]\nt = [3.0]\nt_2 = [21.0]\np_a = [7]\np_b = [2.0]\n");
}

static void what_cannot_be_shown_is_refused(void **state)
{
    (void)state;
    static const char blocks[] = "kernel k(x: f32[N]) -> (y: f32[N]) {\n"
                                 "    tune B in {2, 4}\n"
                                 "    first[i < B] = x[0] + i\n"
                                 "    grid p < N { own = x[p] * first[1]; y[p] = own }\n"
                                 "}";
    assert_refused(INTERPRET(stages, "[1]", "--show=totl"), 1,
                   "no temporary called 'totl'\nnote: it has half, total, wide, t, z, step, part, "
                   "doubled_sum, doubled; did you mean 'total'?");
    assert_refused(KILN("run", "relu", "1", "--show=y"), 1, "it has none");
    assert_refused(INTERPRET(blocks, "[1]", "--show=own"), 1, "4:18: error: 'own' cannot be shown");
    assert_refused(INTERPRET(blocks, "[1]", "--show=first"), 1, "bind it with -D B=2");
    assert_contains(output_of(INTERPRET(blocks, "[1]", "--show=first", "-DB=2")),
                    "first = [1.0, 2.0]");
}

/* ---- --first-nan ---- */

static const char *finding(Captured captured)
{
    assert_string_equal(captured.err, "");
    assert_int_equal(captured.status, strstr(captured.out, "no input holds one") ? 0 : 3);
    return captured.out;
}

static const char decay[] = "kernel decay(x: f32[S, C]) -> (y: f32[S, C]) {\n"
                            "    y[0, c] = x[0, c]\n"
                            "    for 1 <= t < S {\n"
                            "        y[t, c] = sqrt(y[t - 1, c] - x[t, c])  # falls\n"
                            "    }\n"
                            "}\n";

static void the_statement_and_its_indices_are_named(void **state)
{
    (void)state;
    put_file("decay.kiln", decay);
    assert_string_equal(
        finding(KILN("run", "decay.kiln", "[[nan,9,9],[0,0,5],[0,1,6]]", "--first-nan")),
        "decay.kiln:4:9: the first NaN is made in y[2, 2], by sqrt(-4.0)\n"
        "    y[t, c] = sqrt(y[t - 1, c] - x[t, c])  # falls\n"
        "with t = 2, c = 2\n");
}

static void assert_json(const char *text, const char *expected)
{
    Context *ctx = test_context();
    json_t *wanted = json_owned(ctx, json_loads(expected, 0, NULL));
    if (!json_equal(json_owned(ctx, json_loads(text, 0, NULL)), wanted))
        fail_test("%s\nshould be\n%s", text, expected);
}

static void the_finding_comes_as_json(void **state)
{
    (void)state;
    put_file("decay.kiln", decay);
    assert_json(KILN("run", "decay.kiln", "[[1],[2]]", "--first-nan", "--json").out,
                "{\"origin\": \"made\", \"operation\": \"sqrt(-1.0)\","
                " \"element\": {\"name\": \"y\", \"subscripts\": [1, 0], \"part\": null},"
                " \"statement\": {\"file\": \"decay.kiln\", \"line\": 4, \"column\": 9,"
                " \"text\": \"y[t, c] = sqrt(y[t - 1, c] - x[t, c])  # falls\","
                " \"indices\": {\"t\": 1, \"c\": 0}}}");
    assert_json(
        output_of(KILN("run", "decay.kiln", "[[2],[1]]", "--first-nan", "--json")),
        "{\"origin\": \"none\", \"element\": null, \"statement\": null, \"operation\": null}");
}

static void a_nan_is_made_only_from_numbers(void **state)
{
    (void)state;
    static const char none[] = "no NaN is made, and no input holds one\n";
    static const struct {
        const char *body, *x, *finding, *indices;
    } cases[] = {
        {"y[i] = x[i] / x[i]", "[1,0,0]", "made in y[1], by 0.0 / 0.0", "i = 1"},
        {"y[i] = x[i] * 2", "[1,nan,nan]", "an input holds one: x[1]\n"},
        {"y[i] = x[N - 1 - i]", "[1,nan,nan]", "an input holds one: x[1]\n"},
        {"y[i] = x[i] * (x[0] / x[0])", "[0,nan]", "made in y[0], by 0.0 / 0.0", "i = 0"},
        {"y[i] = x[i] + sqrt(x[1])", "[nan,-1]", "made in y[1], by sqrt(-1.0)", "i = 1"},
        {"y[i] = where(x[i] > 0, log(x[i]), 0)", "[-1,1]", none},
        {"y[i] = where(x[1] < 0, log(x[1]), x[i])", "[nan,-1]", "made in y[0]", "i = 0"},
        {"y[i] = where(x[i] > 0, nan, 0)", "[0,1]", "made in y[1], by a constant", "i = 1"},
        {"y[i] = sqrt(x[i]) > 0", "[-1]", none},
        {"y[i] = f16(x[i]) + bf16(x[i])", "[nan]", "an input holds one: x[0]\n"},
        {"y[i] = f16(log(x[i]))", "[-1]", "made in y[0], by log(-1.0)", "i = 0"},
        {"y[i] = sum(1 <= j < N: log(x[j]))", "[-1,1,-2]", "by log(-2.0)", "i = 0, j = 2"},
        {"y[i] = sum(j: log(x[j]))", "[-1,nan]", "an input holds one: x[1]\n"},
        {"y[i] = cumsum(i: x[i])", "[inf,1,-inf]", "in y[2], by a sum of inf and -inf", "i = 2"},
        {"y[i] = 0; y[0] += x[i] for i < N", "[inf,1,-inf]", "in y[0], by inf + -inf", "i = 2"},
        {"y[i] = x[i]; y[i] += 1", "[nan]", "an input holds one: x[0]\n"},
        {"y[i] = x[i]; y[i] = sqrt(y[N - 1 - i])", "[-1,nan]", "in y[1], by sqrt(-1.0)", "i = 1"},
        {"s = log(x[0]); y[i] = s", "[-1]", "made in s, by log(-1.0)"},
        {"t[-1 <= i < 1] = log(x[i + 1]); y[i] = t[0]", "[-1,1]", "in t[-1]", "i = -1"},
        {"z[i] = x[i] * complex(0, 1); y[i] = imag(z[i])", "[inf]", "in the real part of z[0]",
         "i = 0"},
        {"grid p < N { for 2 <= k < 4 { y[p] = log(x[p] - k) } }", "[9,2.5]", "in y[1]",
         "p = 1, k = 3"},
        {"local t: f32[N]; t[0] = 1; y[i] = t[i]", "[1,2]", "t[1] is read before it is", "i = 1"},
        {"y = twice(x)", "[1,inf]", "made in y_d[1], by inf - inf", "i = 1"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Context *ctx = test_context();
        const char *source = format_text(
            ctx,
            "kernel twice(a: f32[N]) -> (b: f32[N]) { d[i] = a[i] - a[i]; b[i] = d[i] }\n"
            "kernel k(x: f32[N]) -> (y: f32[N]) { %s }",
            cases[i].body);
        const char *text = finding(RUN(source, "k", cases[i].x, "--first-nan"));
        assert_contains(text, cases[i].finding);
        if (cases[i].indices)
            assert_contains(text, format_text(ctx, "\nwith %s\n", cases[i].indices));
    }
}

static void any_kernel_can_be_searched(void **state)
{
    (void)state;
    static const char fields[] =
        "struct Block { d: f16 }\n"
        "kernel k(w: Block[N], a: f32) -> (y: f32[N]) { y[i] = w[i].d * a }";
    assert_contains(finding(RUN(fields, "[[0,0],[0,126]]", "1", "--first-nan")), ": w.d[1]\n");
    assert_contains(finding(RUN(fields, "[[0,0]]", "nan", "--first-nan")), "holds one: a\n");
    assert_string_equal(finding(KILN("run", "log", "[[1,1,1],[1,1,-1]]", "--first-nan")),
                        "the first NaN is made in y[1, 2], by log(-1.0)\n");
    assert_contains(finding(KILN("run", "softmax", "[[0,1],[-inf,-inf]]", "--first-nan")),
                    "by -inf - -inf");
    assert_contains(finding(KILN("run", "sqrt", "--vjp", "[1,-1]", "[1,1]", "--first-nan")),
                    "by sqrt(-1.0)");
    assert_refused(KILN("run", "log", "1", "--first-nan", "-t", "c"), 2, "runs in the interpreter");
    assert_refused(KILN("run", "log", "1", "--first-nan", "-o", "y.npy"), 2, "not go with -o");
}

int main(void)
{
    support_start();
    const struct CMUnitTest tests[] = {
        {"temporaries_in_the_interpreter", temporaries_follow_the_outputs,
         .initial_state = "interp"},
        {"temporaries_in_c", temporaries_follow_the_outputs, .initial_state = "c"},
        {"temporaries_in_cuda", temporaries_follow_the_outputs, .initial_state = "cuda"},
        {"temporaries_in_opencl", temporaries_follow_the_outputs, .initial_state = "opencl"},
        cmocka_unit_test(temporaries_are_saved_and_transformed_as_outputs_are),
        cmocka_unit_test(every_temporary_of_a_name_is_shown),
        cmocka_unit_test(what_cannot_be_shown_is_refused),
        cmocka_unit_test(the_statement_and_its_indices_are_named),
        cmocka_unit_test(the_finding_comes_as_json),
        cmocka_unit_test(a_nan_is_made_only_from_numbers),
        cmocka_unit_test(any_kernel_can_be_searched),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
