/* Derivatives whose values or forms are known, in the interpreter and on each device.
 * tests/python/test_autograd.py has the kinks and the tails. */
#include "support/language.h"

#include <math.h>

#include "interp/interp.h"
#include "ir/print.h"
#include "support/devices.h"
#include "support/invent.h"
#include "transform/derivative.h"

#define VECTOR(body) "kernel k(x: T[N]) -> (y: T[N]) { " body " }"

static void an_untaken_branch_leaks_nothing(void **state)
{
    (void)state;
    static const char *const sources[] = {
        "fn f(x) = where(x > 0, sqrt(x), 0)",
        "fn f(x) { if x > 0 { return sqrt(x) }; return 0 }",
        VECTOR("t[i] = sqrt(x[i]); u[i] = t[i] * 1; y[i] = where(x[i] > 0, u[i], 0)"),
        VECTOR("y[i] = where(x[i] > 0, sum(j < 2: sqrt(x[i]) / 2), 0)"),
    };
    for (int i = 0; i < COUNT_OF(sources); i++)
        assert_string_equal(output_of(KILN("run", "-e", sources[i], "--vjp", "-t", "interp",
                                           "[-1,0,4]", "[1,1,1]")),
                            "[0.0, 0.0, 0.25]\n");
}

/* The first query sees only the first key and value. */
static void what_a_causal_mask_hides_leaks_into_no_tangent(void **state)
{
    (void)state;
    for (int spoilt = 0; spoilt < 4; spoilt++) {
        const char *rows[] = {"[[[1],[2]]]", "[[[1],[2]]]", "[[[3],[4]]]", "[[[5],[6]]]"};
        rows[spoilt] = format_text(test_context(), "%.5s,[nan]]]", rows[spoilt]);
        Captured run = KILN("run", "causal_attention", "--jvp", "-t", "interp", "[[[1],[2]]]",
                            "[[[1],[2]]]", rows[0], rows[1], rows[2], rows[3], "1");
        assert_contains(output_of(run), "y_dot = [[[5.0],\n  [nan]]]");
    }
}

/* The second derivative of a product by two factors is the product of the others. */
static void a_product_has_second_derivatives_at_zeros(void **state)
{
    (void)state;
    static const char source[] = "kernel k(x: T[N]) -> (y: T[]) { y[] = prod(j: x[j]) }\n"
                                 "export e = vjp(vjp(k))";
    static const char *const cases[][2] = {
        {"[0,0,2,3]", "[0.0, 6.0, 0.0, 0.0]"},
        {"[5,0,0,3]", "[0.0, 0.0, 0.0, 0.0]"},
        {"[0,4,2,3]", "[0.0, 6.0, 12.0, 8.0]"},
        {"[0,0,0,3]", "[0.0, 0.0, 0.0, 0.0]"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_contains(
            output_of(KILN("run", "-e", source, "-t", "interp", cases[i][0], "1", "[1,0,0,0]")),
            cases[i][1]);
}

static void what_has_no_derivative_is_an_error_at_its_place(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"fn f(x) = 1 + bitcast(f32, bitcast(i32, x) + 1)",
         ":1:15: error: cannot differentiate 'bitcast'"},
        {"fn f(a, x) = 2 * gammainc(a, x)",
         ":1:18: error: cannot differentiate 'gammainc' with respect to 'a'"},
        {"fn f(x) = x > 0", "gives no floats"},
        {"struct S { d: f32 }\nkernel k(x: T[N]) -> (y: S[N]) { y[i].d = x[i] }",
         "gives no floats"},
        {"struct S { d: f32 }\nkernel k(x: S[N]) -> (y: T[N]) { y[i] = x[i].d }",
         "needs a float tensor"},
        {VECTOR("grid p < N { y[p] = x[p] }"), ":1:34: error: vjp cannot take a block kernel"},
        {"fn g_derivative(a, b) = a\nfn g(a, b) = a * b", "must give 2 partial derivatives, not 1"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_refused(KILN("show", "-e", cases[i][0], "--vjp"), 1, cases[i][1]);
}

static void plain_subscripts_need_no_scatter(void **state)
{
    (void)state;
    static const char *const names[] = {"silu_and_mul", "softmax", "layer_norm", "linear", "rope"};
    for (int i = 0; i < COUNT_OF(names); i++)
        assert_lacks(output_of(KILN("show", names[i], "--vjp")), "+=");
    assert_lacks(output_of(KILN("show", "silu_and_mul", "--vjp")), "where(j");
    assert_lacks(output_of(KILN("show", "linear", "--vjp")), "where");
    const char *strided =
        "kernel k(x: T[2 * N + 1]) -> (y: T[N]) { y[i] = sum(u < 3: x[2 * i + u]) }";
    assert_lacks(output_of(KILN("show", "-e", strided, "--vjp")), "sum(");
    const char *spread = "kernel k(x: T[V], at: i64[M]) -> (y: T[M, N]) { y[i, j] = x[at[i]] }";
    assert_contains(output_of(KILN("show", "-e", spread, "--vjp")), "+= sum(j < N: y_grad[i, j])");
}

static void a_tape_holds_only_what_is_lost_and_needed(void **state)
{
    (void)state;
    static const char *const without[] = {
        VECTOR("y[0] = x[0]; for 1 <= t < N { y[t] = tanh(y[t - 1] * x[t]) }"),
        VECTOR("y[i] = 0; for t < N { y[i] = 0.5 * y[i] + sin(x[t]) }"),
        VECTOR("y[i] = 0; for t < N { y[t] = x[t] - sum(k < t: x[k] * y[k]) }"),
        VECTOR("y[i] = cumprod(i: x[i]) + cummax(i: x[i])"),
    };
    for (int i = 0; i < COUNT_OF(without); i++)
        assert_lacks(output_of(KILN("show", "-e", without[i], "--vjp")), "_tape");
    const char *source = VECTOR("y[i] = 1; for t < 4 { y[i < 2] = y[i] * x[t] }");
    assert_contains(output_of(KILN("show", "-e", source, "--vjp")), "local y_tape: f32[4, 2]");
}

/* A derivative at one point. The results are worked out by hand, or by mpmath where they are
 * transcendental. */
typedef struct Point {
    const char *transforms; /* the innermost first */
    const char *source;
    const char *inputs, *results; /* one word for each tensor; a result of `_` is not compared */
} Point;

#define GRID(body) "kernel k(x: T[M, N]) -> (y: T[1]) { " body " }"
#define RAGGED(body) "kernel k(x: T[M, N], n: i64[M]) -> (y: T[M]) { " body " }"
#define SCORES(body) "kernel k(x: T[M, K], w: T[N, K], n: i64[M]) -> (y: T[M]) { " body " }"
#define THROUGH_STRUCT                                                                             \
    "struct S { d: f32 }\nkernel k(x: T[N]) -> (y: T[N], s: S[N]) { s[i].d = x[i]; y[i] = s[i].d " \
    "* x[i] }"
#define PRODUCT "kernel k(x: T[N]) -> (y: T[]) { y[] = prod(j: x[j]) }"

static const Point points[] = {
    /* Ties. */
    {"vjp", GRID("y[0] = max(u, v: x[u, v])"), "[[5,5],[5,1]] [3]", "[[1,1],[1,0]]"},
    {"jvp", GRID("y[0] = min(u, v < u + 1: x[u, v])"), "[[1,1],[1,1]] [[3,100],[6,9]]", "[1] [6]"},
    {"vjp", "reduce_max", "[[1,nan],[2,2],[1,nan]] [1,1,0]", "[[nan,nan],[0.5,0.5],[0,0]]"},
    {"vjp", SCORES("y[i] = max(j < n[i]: sum(k: x[i, k] * w[j, k]))"),
     "[[0.1,0.7],[-1,-1]] [[1,2],[0,1],[1,2]] [3,5] [2,2]",
     "[[2,4],[0,0]] [[0.1,0.7],[0,0],[0.1,0.7]]"},

    /* Zero times infinity. */
    {"vjp", "fn f(x) = maximum(log(x), -100)", "[0,2,nan,2] [1,1,1,nan]", "[0,0.5,nan,nan]"},
    {"vjp", "fn f(x) = x / (1 + exp(-x))", "[-200,0] [1,1]", "[0,0.5]"},
    {"jvp", "fn f(x) = x / (1 + exp(-x))", "[-200,0] [1,1]", "_ [0,0.5]"},
    {"jvp", "pow", "[-2,-2,0] [1,1,1] [2,2,0] [0,1,0]", "[4,4,1] [-4,nan,0]"},
    {"vjp jvp", "pow", "[-2,2] [1,1] [3,0] [0,0] [1,1] [0,0]", "[12,0] [-12,0] _ [nan,0.5]"},
    {"vjp", "mul", "[inf,nan,0] [2,2,0] [0,1,nan]", "[0,2,nan] [0,nan,nan]"},
    {"jvp", "matmul", "[[inf,1]] [[1,0]] [[2],[3]] [[0],[1]]", "[[inf]] [[3]]"},
    {"vjp", "softmax", "[[nan,0],[nan,0],[0,0]] [[0,0],[1,0],[1,0]]",
     "[[0,0],[nan,nan],[0.25,-0.25]]"},

    /* Tails. */
    {"vjp", "tanh", "[10,-30,inf] [1,1,1]", "[8.2446144e-9,3.5026043e-26,0]"},
    {"vjp", "gelu", "[-8,-inf,inf] [1,1,1]", "[-3.9796072e-14,0,1]"},
    {"vjp vjp", "silu", "[30,-30,inf] [1,1,1] [1,1,1]",
     "[-2.6201344e-12,-2.6201344e-12,0] [1,-2.7137107e-12,1]"},

    /* Elements that nothing reads. */
    {"vjp", RAGGED("t[i, j] = log(x[i, j]); y[i] = sum(j < n[i]: t[i, j])"),
     "[[1,2,0],[4,nan,inf]] [2,1] [1,1]", "[[1,0.5,0],[0.25,0,0]]"},
    {"vjp vjp", RAGGED("t[i, j] = sqrt(x[i, j]) * x[i, j]; y[i] = t[i, n[i]]"),
     "[[4,0,-1],[nan,1,inf]] [0,1] [1,1] [[1,1,1],[1,1,1]]", "[[0.375,0,0],[0,0.75,0]] [3,1.5]"},
    {"vjp", SCORES("t[i, j] = sum(k: x[i, k] * w[j, k]); y[i] = sum(j < n[i]: t[i, j])"),
     "[[1,2,3,4,5],[nan,inf,0,0,0]] [[5,4,3,2,1],[nan,inf,0,0,0]] [1,0] [1,1]",
     "[[5,4,3,2,1],[0,0,0,0,0]] [[1,2,3,4,5],[0,0,0,0,0]]"},

    /* Products. */
    {"vjp", "reduce_prod",
     "[[1e-30,1e-20,3],[inf,2,-3],[1e30,1e20,1e-30],[0,inf,2],[nan,2,3],[0,0,5],[2,3,4]] "
     "[1,1,1,1,1,1,1]",
     "[[3e-20,3e-30,0],[-6,-inf,inf],[1e-10,1,inf],[inf,0,nan],[6,nan,nan],[0,0,0],[12,8,6]]"},
    {"jvp", GRID("y[0] = prod(u, v: x[u, v])"), "[[1e-30,1e-30],[1e30,1e20]] [[0,0],[0,1]]",
     "_ [1e-30]"},
    {"vjp jvp", PRODUCT, "[1e-30,1e-20,3] [1,0,0] 1 0", "_ [0,3,1e-20]"},
    {"vjp vjp vjp", PRODUCT, "[0,0,0,7] 1 [1,0,0,0] [0,1,0,0] 0", "[0,0,7,0] _ _"},

    /* Scans and loops. */
    {"vjp", "cumsum", "[[5,6,7]] [[1,10,100]]", "[[111,110,100]]"},
    {"vjp", VECTOR("y[i] = cumprod(i: x[i])"), "[2,0,3,0,5] [1,1,1,1,1]", "[1,8,0,0,0]"},
    {"vjp", VECTOR("y[i] = cummax(i: x[i])"), "[-inf,-inf,2,1,2,2] [2,4,1,1,2,3]", "[4,2,4,0,2,1]"},
    {"jvp", VECTOR("y[i] = cummin(i: x[i])"), "[3,3,4,nan,0] [2,4,nan,1,1]",
     "[3,3,3,nan,nan] [2,3,3,nan,nan]"},
    {"vjp", VECTOR("y[0] = x[0]; for 1 <= t < N { y[t] = y[t - 1] * x[t] }"), "[2,3,4] [0,1,1]",
     "[15,10,6]"},
    {"vjp", "sort", "[[3,1,2]] [[10,20,30]]", "[[30,10,20]]"},
    {"vjp", "kernel k(x: T[N] edge mirror) -> (y: T[N]) { y[i] = x[i - 2] + x[i + 1] }",
     "[0,0,0] [1,10,100]", "[100,111,11]"},

    /* What is written to a struct and read back still varies. */
    {"vjp", THROUGH_STRUCT, "[3] [1]", "[6]"},
    {"jvp", THROUGH_STRUCT, "[3] [1]", "[9] [6] _"},
};

static Kernel *derivative_of(Context *ctx, const char *source, const char *transforms)
{
    Request request = request_of_text(ctx, source, "");
    Names names = split_words(transforms);
    EACH (name, names)
        for (int kind = 0; kind < TRANSFORM_COUNT; kind++)
            if (same_text(*name, transform_names[kind]))
                PUSH(ctx, request.transforms, (Transform){(TransformKind)kind});
    return transform_request(ctx, &request);
}

/* With no device, in the interpreter. */
static void evaluate(Context *ctx, const Device *device, Call call, Arguments *arguments)
{
    if (!device) {
        interp_run(ctx, arguments, (Config){0});
        return;
    }
    Resident *resident = resident_new(ctx, device, arguments);
    call_run(ctx, call, resident);
    resident_download(ctx, resident);
}

static bool is_close(double found, double expected, double tolerance)
{
    if (!isfinite(expected))
        return isnan(expected) ? isnan(found) : found == expected;
    return fabs(found - expected) <= tolerance * fabs(expected);
}

static void check_result(Context *ctx, const Point *point, const Argument *result, const char *text)
{
    Array found = arguments_read(ctx, result), expected = array_parse(ctx, text, TYPE_F64);
    assert_int_equal(array_count(&found), array_count(&expected));
    for (int64_t i = 0; i < array_count(&found); i++)
        if (!is_close(array_number(&found, i), array_number(&expected, i), 1e-5))
            fail_test("%s of %s: %s is %s, not %s", point->transforms, point->source, found.name,
                      array_text(ctx, &found), text);
}

static void check_point(Context *ctx, const Point *point, const Kernel *kernel,
                        const Device *device, Call call)
{
    Arguments *arguments = arguments_new(ctx, kernel);
    Names words = split_words(format_text(ctx, "%s %s", point->inputs, point->results));
    assert_int_equal(words.count, kernel->params.count);
    for (int i = 0; i < words.count; i++) {
        const Tensor *tensor = kernel->params.items[i].tensor;
        if (tensor->role != ROLE_INPUT)
            continue;
        Array array = array_parse(ctx, words.items[i], tensor->type);
        arguments_give(ctx, arguments, tensor->name, duplicate(ctx, &array, sizeof array));
    }
    arguments_complete(ctx, arguments, (Setup){.guard = GUARD_PAGE_AFTER, .poison = true});
    evaluate(ctx, device, call, arguments);
    for (int i = 0; i < words.count; i++)
        if (argument_is_written(&arguments->params[i]) && !same_text(words.items[i], "_"))
            check_result(ctx, point, &arguments->params[i], words.items[i]);
}

static const Device *device_if_any(void **state)
{
    return *state ? devices_under_test(state).items[0] : NULL;
}

static void derivatives_have_their_known_values(void **state)
{
    Context *ctx = test_context();
    const Device *device = device_if_any(state);
    EntryPoints entries = {0};
    for (int i = 0; i < COUNT_OF(points); i++) {
        Kernel *kernel = derivative_of(ctx, points[i].source, points[i].transforms);
        kernel->name = format_text(ctx, "point%d", i);
        PUSH(ctx, entries, (EntryPoint){kernel, kernel->name});
    }
    const Loaded *loaded = device ? load_entries(ctx, device, entries) : NULL;
    for (int i = 0; i < entries.count; i++)
        check_point(ctx, &points[i], entries.items[i].kernel, device, (Call){loaded, i, 1});
}

static double element_of(const Arguments *arguments, const char *name, int64_t index)
{
    return element_get(arguments_find(arguments, name)->buffer.data, TYPE_F32, index).real;
}

enum { SCORE_ROWS = 16, SCORE_COLUMNS = 4, SCORE_DEPTH = 64 };

static int best_column(const Arguments *arguments, int row)
{
    int best = 0;
    double scores[SCORE_COLUMNS] = {0};
    for (int j = 0; j < SCORE_COLUMNS; j++) {
        for (int k = 0; k < SCORE_DEPTH; k++)
            scores[j] += element_of(arguments, "x", row * SCORE_DEPTH + k) *
                         element_of(arguments, "w", j * SCORE_DEPTH + k);
        best = scores[j] > scores[best] ? j : best;
    }
    return best;
}

/* The ranges are fixed, loaded, and beyond what any dimension suggests. */
static void the_largest_sum_gets_the_gradient(void **state)
{
    static const char *const bodies[] = {
        "y[i] = max(j: sum(k: x[i, k] * w[j, k]))",
        "y[i] = -min(j < N + i64(x[i, 0] > 1e9): -sum(k: x[i, k] * w[j, k]))",
        "y[i] = max(j < N + 1 - i64(x[i, 0] < 1e9): sum(k: x[i, k] * sum(l: w[l, k] * (l == j))))",
    };
    Context *ctx = test_context();
    const Device *device = device_if_any(state);
    EntryPoints entries = {0};
    for (int i = 0; i < COUNT_OF(bodies); i++) {
        const char *source =
            format_text(ctx, "kernel k(x: T[M, K], w: T[N, K]) -> (y: T[M]) { %s }", bodies[i]);
        Kernel *kernel = derivative_of(ctx, source, "vjp");
        kernel->name = format_text(ctx, "largest%d", i);
        PUSH(ctx, entries, (EntryPoint){kernel, kernel->name});
    }
    const Loaded *loaded = load_entries(ctx, device, entries);
    for (int e = 0; e < entries.count; e++) {
        Arguments *arguments = arguments_new(ctx, entries.items[e].kernel);
        arguments_set_size(ctx, arguments, "M", SCORE_ROWS);
        arguments_set_size(ctx, arguments, "N", SCORE_COLUMNS);
        arguments_set_size(ctx, arguments, "K", SCORE_DEPTH);
        arguments_complete(ctx, arguments, (Setup){.fill = FILL_PLAIN});
        evaluate(ctx, device, (Call){loaded, e, 1}, arguments);
        for (int i = 0; i < SCORE_ROWS; i++) {
            int best = best_column(arguments, i);
            for (int k = 0; k < SCORE_DEPTH; k++)
                assert_true(is_close(element_of(arguments, "x_grad", i * SCORE_DEPTH + k),
                                     element_of(arguments, "y_grad", i) *
                                         element_of(arguments, "w", best * SCORE_DEPTH + k),
                                     1e-6));
        }
    }
}

/* The mantissas alone overflow. The product is 0, and that of all but the zero is 1.25^2. */
static void a_long_product_has_a_gradient(void **state)
{
    (void)state;
    Text row = {test_context()};
    text_add(&row, "[[0,1.25,1.25");
    for (int i = 0; i < 2000; i++)
        text_add(&row, i < 1000 ? ",1.25" : ",0.8");
    text_add(&row, "]]");
    const char *out =
        output_of(KILN("run", "reduce_prod", "--vjp", "-t", "interp", text_string(&row), "[1]"));
    Array gradient = array_parse(test_context(), out, TYPE_F64);
    assert_true(is_close(array_number(&gradient, 0), 1.5625, 1e-4));
    assert_true(array_number(&gradient, 1) == 0);
}

/* A term for each pair of elements would be 10^9. Each x is 1, so every term ties. */
static void derivatives_of_scans_take_linear_time(void **state)
{
    (void)state;
    enum { LENGTH = 40000 };
    static const struct {
        const char *source;
        double last_tangent, last_gradient;
    } scans[] = {
        {VECTOR("y[i] = cumsum(i: x[i] * x[i])"), 2 * LENGTH, 2},
        {VECTOR("y[i] = sum(k < i: x[k])"), LENGTH - 1, 0},
        {VECTOR("y[i] = sum(i <= k < N: x[k])"), 1, LENGTH},
        {VECTOR("y[i] = cumprod(i: x[i])"), LENGTH, 1},
        {VECTOR("y[i] = cummax(i: x[i])"), 1, 1.0 / LENGTH},
    };
    Context *ctx = test_context();
    Array ones = array_new(ctx, TYPE_F32, 1, (int64_t[]){LENGTH});
    for (int i = 0; i < LENGTH; i++)
        ((float *)ones.data)[i] = 1;
    for (int i = 0; i < 2 * COUNT_OF(scans); i++) {
        bool is_vjp = i % 2;
        Arguments *arguments =
            arguments_new(ctx, derivative_of(ctx, scans[i / 2].source, is_vjp ? "vjp" : "jvp"));
        arguments_give(ctx, arguments, "x", &ones);
        arguments_give(ctx, arguments, is_vjp ? "y_grad" : "x_dot", &ones);
        arguments_complete(ctx, arguments, (Setup){0});
        interp_run(ctx, arguments, (Config){0});
        assert_true(is_close(element_of(arguments, is_vjp ? "x_grad" : "y_dot", LENGTH - 1),
                             is_vjp ? scans[i / 2].last_gradient : scans[i / 2].last_tangent,
                             1e-3));
    }
}

/* A product is packed into panels. */
static void gradients_of_products_are_products(void **state)
{
    (void)state;
    static const char *const sources[] = {
        "kernel k(x: T[M, K], w: T[K, N]) -> (y: T[M, N]) { y[i, j] = sum(k: x[i, k] * w[k, j]) }",
        SCORES("t[i, j] = sum(k: x[i, k] * w[j, k]); y[i] = sum(j < n[i]: t[i, j])"),
        "kernel k(x: T[L, M, N], w: T[N, N]) -> (y: T[M, N]) { y[i, j] = 0; "
        "for l < L { y[i, j] += sum(k: x[l, i, k] * w[k, j]) } }",
    };
    for (int i = 0; i < COUNT_OF(sources); i++)
        assert_contains(output_of(KILN("show", "-e", sources[i], "--vjp", "--stage", "block")),
                        "_panel");
}

static void compiled_derivatives_match_the_interpreter(void **state)
{
    static const char *const cases[][2] = {
        {"gelu", "T=f32"},        {"silu_and_mul", "T=bf16"}, {"layer_norm", "T=f32"},
        {"softmax", "T=f32"},     {"gather_rows", "T=f16"},   {"linear", "T=f32"},
        {"reduce_prod", "T=f32"}, {"mul", "T=c64"},           {"hermite_polynomial_h", "n=4"},
    };
    Context *ctx = test_context();
    Devices devices = devices_under_test(state);
    const Device *device = devices.items[0];
    EntryPoints entries = {0};
    for (int i = 0; i <= COUNT_OF(cases); i++) {
        Kernel *kernel = i < COUNT_OF(cases)
                             ? transform_vjp(ctx, instantiate_text(ctx, cases[i][0], cases[i][1]))
                             : transform_jvp(ctx, instantiate_text(ctx, "attention", "D=8"));
        kernel->name = format_text(ctx, "derived%d", i);
        PUSH(ctx, entries, (EntryPoint){kernel, kernel->name});
    }
    const Loaded *loaded = load_entries(ctx, device, entries);
    for (int i = 0; i < entries.count; i++) {
        const Kernel *kernel = entries.items[i].kernel;
        Arguments *arguments = arguments_new(ctx, kernel);
        EACH (size, kernel->sizes)
            arguments_set_size(ctx, arguments, (*size)->name, (*size)->name[0] == 'N' ? 37 : 5);
        arguments_complete(ctx, arguments,
                           (Setup){.guard = GUARD_PAGE_AFTER, .poison = true, .fill = FILL_PLAIN});
        Reference *reference =
            reference_new(ctx, arguments, (ReferenceOptions){.flushes = device->flushes});
        Resident *resident = resident_new(ctx, device, arguments);
        call_run(ctx, (Call){loaded, i, 1}, resident);
        resident_download(ctx, resident);
        const char *mismatch = reference_mismatch(ctx, reference, arguments);
        if (mismatch)
            fail_test("%s: %s", kernel->name, mismatch);
    }
}

int main(void)
{
    support_start();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_untaken_branch_leaks_nothing),
        cmocka_unit_test(what_a_causal_mask_hides_leaks_into_no_tangent),
        cmocka_unit_test(a_product_has_second_derivatives_at_zeros),
        cmocka_unit_test(what_has_no_derivative_is_an_error_at_its_place),
        cmocka_unit_test(plain_subscripts_need_no_scatter),
        cmocka_unit_test(a_tape_holds_only_what_is_lost_and_needed),
        cmocka_unit_test(derivatives_of_scans_take_linear_time),
        cmocka_unit_test(derivatives_have_their_known_values),
#ifdef __SANITIZE_ADDRESS__ /* the others' time goes to compilers, which it does not watch */
        ON_DEVICE(derivatives_have_their_known_values, sim),
        ON_DEVICE(the_largest_sum_gets_the_gradient, cpu),
#else
        ON_EVERY_DEVICE(derivatives_have_their_known_values),
        ON_EVERY_DEVICE(the_largest_sum_gets_the_gradient),
#endif
        cmocka_unit_test(a_long_product_has_a_gradient),
        cmocka_unit_test(gradients_of_products_are_products),
        ON_DEVICE(compiled_derivatives_match_the_interpreter, cpu),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
