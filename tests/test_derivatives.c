/* jvp against finite differences in f64, and vjp against jvp: for any tangent and any gradient,
 * y_grad . y_dot equals x_grad . x_dot. All of that runs in the interpreter; the last tests
 * compile. tests/python/test_autograd.py has the kinks and the tails. */
#include "support/language.h"

#include <math.h>
#include <string.h>

#include "interp/interp.h"
#include "ir/print.h"
#include "support/devices.h"
#include "support/invent.h"
#include "transform/derivative.h"

static const double STEP = 1e-6;

/* Where the inputs lie, so that each function meets its domain. */
typedef enum Domain { DOMAIN_PLAIN, DOMAIN_UNIT, DOMAIN_ABOVE_ONE, DOMAIN_COUNT } Domain;

typedef struct Trial {
    const Kernel *kernel;
    Domain domain;
    uint64_t seed;
    bool passes_infinity; /* it may, on the way to a finite value */
    Map values;           /* an Array for each name */
    int slopes, products; /* how many comparisons were made */
} Trial;

static bool is_float(const Param *param)
{
    return param->tensor && type_is_float(param->tensor->type);
}

static const Array *array_of(Context *ctx, const Map *arrays, const Param *param, const char *end)
{
    return map_get_named(arrays, format_text(ctx, "%s%s", param->tensor->name, end));
}

static int64_t part_count(const Array *array)
{
    return array_count(array) * (type_info[array->type].kind == KIND_COMPLEX ? 2 : 1);
}

/* Strides are left to be dense. */
static Arguments *sized_arguments(Context *ctx, const Kernel *kernel)
{
    Arguments *arguments = arguments_new(ctx, kernel);
    EACH (size, kernel->sizes)
        if ((*size)->name[0] < 'a')
            arguments_set_size(ctx, arguments, (*size)->name, 3 + (*size)->name[0] % 3);
    return arguments;
}

static void move_into(Domain domain, Array array)
{
    if (domain == DOMAIN_PLAIN || type_info[array.type].compute != TYPE_F64)
        return;
    for (int64_t i = 0; i < part_count(&array); i++) {
        double size = fabs(array_number(&array, i));
        ((double *)array.data)[i] = domain == DOMAIN_UNIT ? size / (1 + size) : 1.1 + 2 * size;
    }
}

/* Gives the tensors as they are afterwards. Inputs that the trial lacks are made up, and kept. */
static Map run(Context *ctx, Trial *trial, const Kernel *kernel, const Map *replaced)
{
    Arguments *made = sized_arguments(ctx, kernel), *arguments = sized_arguments(ctx, kernel);
    arguments_complete(ctx, made, (Setup){.fill = FILL_PLAIN, .seed = trial->seed});
    EACH_ARGUMENT (argument, made) {
        const char *name = argument_name(argument);
        if (argument->tensor && argument->tensor->role == ROLE_OUTPUT)
            continue;
        if (!map_get_named(&trial->values, name)) {
            Array array = argument->tensor ? arguments_read(ctx, argument)
                                           : array_new(ctx, argument->scalar->declared, 0, NULL);
            if (argument->scalar)
                element_set(array.data, array.type, 0, argument->value);
            else
                move_into(trial->domain, array);
            map_put_named(ctx, &trial->values, name, duplicate(ctx, &array, sizeof array));
        }
        const Array *other = map_get_named(replaced, name);
        arguments_give(ctx, arguments, name, other ? other : map_get_named(&trial->values, name));
    }
    arguments_complete(ctx, arguments, (Setup){0});
    interp_run(ctx, arguments, (Config){0});
    Map results = {0};
    EACH_ARGUMENT (argument, arguments) {
        if (!argument->tensor)
            continue;
        Array array = arguments_read(ctx, argument);
        map_put_named(ctx, &results, argument->tensor->name, duplicate(ctx, &array, sizeof array));
    }
    return results;
}

static Map run_moved(Context *ctx, Trial *trial, double step)
{
    Map moved = {0};
    EACH (param, trial->kernel->params) {
        if (!is_float(param) || param->tensor->role == ROLE_OUTPUT)
            continue;
        Array x = *array_of(ctx, &trial->values, param, "");
        const Array *dot = array_of(ctx, &trial->values, param, "_dot");
        x.data = duplicate(ctx, x.data, array_bytes(&x));
        for (int64_t i = 0; i < part_count(&x); i++)
            ((double *)x.data)[i] += step * array_number(dot, i);
        map_put_named(ctx, &moved, param->tensor->name, duplicate(ctx, &x, sizeof x));
    }
    return run(ctx, trial, trial->kernel, &moved);
}

/* An element whose two one-sided slopes disagree is at a kink or a jump, and proves nothing. Nor
 * does one so steep that the steps of a cast to an integer would look smooth. */
static void compare_slopes(Context *ctx, Trial *trial, const Map *pushed)
{
    Map below = run_moved(ctx, trial, -STEP), above = run_moved(ctx, trial, STEP);
    EACH (param, trial->kernel->params) {
        if (!is_float(param) || param->tensor->role == ROLE_INPUT)
            continue;
        const Array *y = array_of(ctx, pushed, param, "");
        for (int64_t i = 0; i < part_count(y); i++) {
            double middle = array_number(y, i);
            double left = (middle - array_number(array_of(ctx, &below, param, ""), i)) / STEP;
            double right = (array_number(array_of(ctx, &above, param, ""), i) - middle) / STEP;
            double found = array_number(array_of(ctx, pushed, param, "_dot"), i);
            double slope = (left + right) / 2, scale = 1 + fabs(slope) + fabs(middle);
            if (!isfinite(scale) || fabs(left - right) > 1e-4 * scale || fabs(slope) * STEP > 1e3 ||
                (isnan(found) && trial->passes_infinity))
                continue;
            if (!(fabs(found - slope) <= 1e-6 * scale + fabs(left - right)))
                fail(ctx, NOWHERE, "element %d of %s_dot is %.9g, but the slope is %.9g", (int)i,
                     param->tensor->name, found, slope);
            trial->slopes++;
        }
    }
}

static void compare_products(Context *ctx, Trial *trial, const Map *pushed, const Map *pulled)
{
    double gap = 0, scale = 0;
    EACH (param, trial->kernel->params) {
        if (!is_float(param))
            continue;
        for (int is_result = 0; is_result < 2; is_result++) {
            if (param->tensor->role == (is_result ? ROLE_INPUT : ROLE_OUTPUT))
                continue;
            const Array *dot = array_of(ctx, is_result ? pushed : &trial->values, param, "_dot");
            const Array *gradient =
                array_of(ctx, is_result ? &trial->values : pulled, param, "_grad");
            /* The vjp of an `inout` kernel has taken the first name already. */
            if (!is_result && array_of(ctx, pulled, param, "_grad2"))
                gradient = array_of(ctx, pulled, param, "_grad2");
            for (int64_t i = 0; i < part_count(dot); i++) {
                double term = array_number(dot, i) * array_number(gradient, i);
                gap += is_result ? -term : term;
                scale += fabs(term);
            }
        }
    }
    if (fabs(gap) > 1e-9 * (1 + scale))
        fail(ctx, NOWHERE, "vjp and jvp differ by %g in %g", gap, scale);
    trial->products += isfinite(scale);
}

static bool has_grid_of_floats(Block block, bool in_grid)
{
    EACH (stmt, block) {
        const Tensor *target = (*stmt)->target ? (*stmt)->target->tensor : NULL;
        if ((in_grid && target && target->role != ROLE_LOCAL && type_is_float(target->type)) ||
            has_grid_of_floats((*stmt)->body, in_grid || (*stmt)->kind == STMT_GRID))
            return true;
    }
    return false;
}

static bool suits_vjp(const Kernel *kernel)
{
    bool suits = false;
    EACH (param, kernel->params)
        suits |= is_float(param) && param->tensor->role != ROLE_OUTPUT;
    return suits && !has_grid_of_floats(kernel->body, false);
}

static const Kernel *well_formed(Context *ctx, Kernel *kernel)
{
    kernel->body = with_plain_arithmetic_first(ctx, with_linear_products(ctx, kernel->body));
    verify_tensor_ir(ctx, kernel, "a test");
    instantiate_text(ctx, kernel_source_text(ctx, kernel), "");
    return kernel;
}

static void check_derivatives(Context *ctx, void *data)
{
    Trial *trial = data;
    const Kernel *jvp = well_formed(ctx, transform_jvp(ctx, trial->kernel));
    const Kernel *vjp =
        suits_vjp(trial->kernel) ? well_formed(ctx, transform_vjp(ctx, trial->kernel)) : NULL;
    for (trial->domain = 0; trial->domain < DOMAIN_COUNT; trial->domain++) {
        trial->values = (Map){0};
        Map pushed = run(ctx, trial, jvp, &(Map){0});
        compare_slopes(ctx, trial, &pushed);
        if (vjp) {
            Map pulled = run(ctx, trial, vjp, &(Map){0});
            compare_products(ctx, trial, &pushed, &pulled);
        }
    }
}

/* Gives whether all is well, having said what is not. */
static bool differentiates(Context *ctx, const Kernel *kernel, const char *label)
{
    Trial trial = {kernel, .seed = 1};
    const char *fault = context_try(ctx, check_derivatives, &trial) ? NULL : ctx->error.message;
    if (!fault && (trial.slopes == 0 || (suits_vjp(kernel) && trial.products == 0)))
        fault = "nothing was compared";
    if (fault)
        print_error("%s: %s\n", label, fault);
    return !fault;
}

static bool has_floats_on_both_sides(const Kernel *kernel)
{
    bool reads = false, writes = false;
    EACH (param, kernel->params) {
        if (is_float(param) && type_info[param->tensor->type].compute != TYPE_F64)
            return false;
        reads |= is_float(param) && param->tensor->role != ROLE_OUTPUT;
        writes |= is_float(param) && param->tensor->role != ROLE_INPUT;
    }
    return reads && writes;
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

/* NULL unless it can be made, in f64 throughout. */
static const Kernel *wide_kernel(Context *ctx, Request request)
{
    Attempt attempt = {request};
    return context_try(ctx, instantiate, &attempt) && has_floats_on_both_sides(attempt.kernel)
               ? attempt.kernel
               : NULL;
}

/* An order must be small, and an operand with no derivative must be a constant. */
static const char *special_bindings(const char *name)
{
    static const char *const table[][2] = {
        {"cached_attention", "D=4 G=1 length=3"},
        {"polynomial", "n=5"},
        {"polygamma", "n=2"},
        {"gammainc", "a=2.5"},
        {"zeta", "x=2.5"},
        {"ldexp", "b=3"},
        {"attention", "D=4"},
        {"cast", "U=f64"},
        {"topk", "K=2"},
    };
    for (int i = 0; i < COUNT_OF(table); i++)
        if (strstr(name, table[i][0]))
            return table[i][1];
    return "";
}

typedef struct Survey {
    const char *source, *bindings;
    int tried, wrong;
} Survey;

static void survey_two_orders(Context *ctx, void *data)
{
    Survey *survey = data;
    const char *label = format_text(ctx, "%s with %s", survey->source, survey->bindings);
    const Kernel *kernel = wide_kernel(ctx, request_of_text(ctx, survey->source, survey->bindings));
    if (!kernel)
        return;
    survey->tried++;
    if (!differentiates(ctx, kernel, label))
        survey->wrong++;
    else if (suits_vjp(kernel))
        survey->wrong +=
            !differentiates(ctx, transform_vjp(ctx, kernel), format_text(ctx, "vjp of %s", label));
}

static void the_catalogue_has_first_and_second_derivatives(void **state)
{
    (void)state;
    Context *ctx = test_context();
    Entries entries = module_entries(ctx, module_catalogue(ctx));
    Survey survey = {0};
    EACH (entry, entries) {
        /* Differences say nothing about a product that rounds its input. */
        if (same_text(entry->group, "Block formats"))
            continue;
        for (int is_complex = 0; is_complex < 2 && !entry->alias_of; is_complex++) {
            survey.source = entry->name;
            survey.bindings = format_text(ctx, "T=%s %s", is_complex ? "c128" : "f64",
                                          special_bindings(entry->name));
            context_scoped(ctx, survey_two_orders, &survey);
        }
    }
    assert_int_equal(survey.wrong, 0);
    assert_true(survey.tried > 130);
}

#define VECTOR(body) "kernel k(x: T[N]) -> (y: T[N]) { " body " }"

static const char *const written_kernels[] = {
    VECTOR("t[i] = x[i]; t[i] = t[i] * x[i]; t[i] += sin(t[i]); y[i] = t[i]"),
    VECTOR("y[i] = exp(x[i]); y[0] = y[N - 1] * x[0]; y[i] = y[i] * y[N - 1 - i]"),
    VECTOR("y[i] = where(i > 0, x[i - 1], 0) * where(i + 1 < N, x[i + 1], 1) + x[i]"),
    VECTOR("y[i] = sum(j < i + 1: x[j] * x[i]) + max(j < i + 1: x[j]) + prod(j < i: x[j])"),
    VECTOR("y[i] = x[i] / var(j: x[j]) + x[argmax(j: x[j])]"),
    VECTOR("y[i] = max(j < i + 1: sum(k: sin(x[k] * x[j]))) * prod(j, l: x[j] + x[l] * x[i])"),
    VECTOR("y[i < N] = x[i // 2] * x[(3 * i) % N]"),
    "kernel k(x: T[N, N]) -> (y: T[N]) { y[i] = x[i, i] * max(j, l: x[j, l] * x[l, j]) }",
    "kernel k(x: T[N + K], w: T[K]) -> (y: T[N]) { y[i] = sum(k: x[i + k] * w[k]) }",
    "kernel k(x: T[2 * N]) -> (y: T[N]) { y[i] = maximum(x[2 * i], x[2 * i + 1]) }",
    "kernel k(a: T[M], b: T[N]) -> (y: T[M + N]) { y[i < M] = a[i]; y[M + j] = b[j] for j < N }",
    "kernel k(x: T[M], at: i64[M]) -> (y: T[N]) { y[j] = 1; y[at[i] % 2] = x[i] * x[i] }",
    "kernel k(x: T[M], at: i64[M]) -> (y: T[N]) { y[j] = x[0]; y[at[i] - 1] += exp(x[i]) }",
    "fn f(x, w) { s = x; for k < 4 { if s > 1 { s = s / w } else { s = s * x + w } }; return s }",
    "fn f(x) { while abs(x) > 0.1 { x = x * 0.5 }; if x < 0 { return x * x }; return sin(x) }",
    "fn f(x) = bitcast(f64, bitcast(i64, x) ^ (i64(1) << 63)) * 3\n"
    "fn f_derivative(x) = -3\n"
    "fn g(a, b) = f(a * b)",
    "fn f(a, b) -> (s, p) { return (a + b, a * b) }\n"
    "fn f_derivative(a, b) = (1, 1, b, a)\n"
    "export k = f",

    /* Loops. */
    VECTOR("y[0] = x[0]; for 1 <= t < N { y[t] = y[t - 1] * sin(x[t] - y[t - 1]) }"),
    VECTOR("y[i] = x[i]; for t < 3 { s[i] = sin(y[N - 1 - i]); y[i] += s[i] * y[i] * x[t] }"),
    VECTOR("y[i] = 0; for t < N { y[t] = sin(x[t] - sum(k < t: x[k] * y[k])) }"),
    VECTOR("y[i] = x[i]; for t < N { y[i < N - t] = cos(y[i]) * y[i + t] }"),
    VECTOR("y[i] = x[i]; for t < 3 { y[i < N >> t] = cos(y[i] + max(j: y[j] * x[j])) }"),
    VECTOR("y[i] = x[i]; for a < N { for b < a { y[b] = sin(y[a] * y[b]) }; y[a] += x[a] * y[0] }"),
    VECTOR("y[i] = x[i]; for t < 2 { y[i] = sin(cumsum(i: y[i] * x[i])) + cummax(i: y[i]) }"),
    VECTOR("y[i] = x[i]; for t < 3 { y[argmax(j: y[j])] = sin(y[t]) - 3 }"),
    VECTOR("y[i] = x[i]; for t < 3 { y[(i + t) // 2] = y[i] * x[i] for i < N }"),
    VECTOR("p[i < N] = i; y[i] = x[i]; for t < 3 { p[i] = (2 * p[i] + 1) % N; y[i] = sin(y[p[i]]) "
           "* x[i] }"),
    "kernel k(x: T[M, N]) -> (y: T[M, N]) { for i < M { for j < N { y[i, j] = x[i, j] * "
    "cos(where(i > 0, y[i - 1, j], 0) + 2 * where(j > 0, y[i, j - 1], 0)) } } }",
    "kernel k(inout h: T[M, N], gain: T[L, N], w: T[L, N, N]) { for l < L { normed = rms_norm(h, "
    "gain[l, :]); mixed = matmul(normed, w[l, :, :]); h[i, j] += gelu(mixed[i, j]) } }",
    "kernel k(inout h: T[M, N]) { for l < 2 { (v, at) = sort(h); h[i, j] = sin(v[i, j]) * j + h[i, "
    "j] } }",
    "kernel k(inout a: T[N], inout b: T[N], inout c: T[N]) { a[i] = a[i] * b[N - 1 - i]; b[0] = "
    "a[1] }",

    /* Scans. */
    VECTOR("y[i] = cumsum(i: sin(x[i])) * sum(k < i: x[k] * x[k]) + cumprod(i: x[i])"),
    VECTOR("y[i] = sum(i <= k < N: exp(x[k])) * sum(i + 1 <= k < N: x[k] * x[k - 1])"),
    VECTOR("y[i] = prod(i + 1 <= k < N: x[k]) * min(i <= k < N: x[k]) + cummin(i: cos(x[i]))"),
    "kernel k(x: T[M, N]) -> (y: T[M, N]) { y[i, j] = sum(a < i + 1, b < j + 1: sin(x[a, b])) }",

    /* Edges, tables and structs. */
    "kernel k(a: T[N] edge clamp, b: T[N] edge mirror, c: T[N] edge wrap, d: T[N] edge zero) -> "
    "(y: T[N]) { y[i] = sum(-7 <= u < 3: a[i + u] * b[i - u] + c[i + 2 * u] * d[i + u]) }",
    "const W = [0.5, -2, 3]\nfn f(v, n) = sin(v * W[n % 3])\n" VECTOR(
        "y[i] = f(x[i], i) * W[i % 2]"),
    "struct S { d: f16, q: i8[2] }\n"
    "kernel k(x: T[N], w: S[N]) -> (y: T[N]) { y[i] = sin(x[i] * w[i].d) * w[i].q[1] }",
};

static void statements_of_every_form_have_derivatives(void **state)
{
    (void)state;
    Survey survey = {.bindings = "T=f64"};
    for (int i = 0; i < COUNT_OF(written_kernels); i++) {
        survey.source = written_kernels[i];
        context_scoped(test_context(), survey_two_orders, &survey);
    }
    assert_int_equal(survey.wrong, 0);
    assert_int_equal(survey.tried, COUNT_OF(written_kernels));
}

static const char *in_f64(Context *ctx, const char *source)
{
    static const char *const narrower[] = {"bf16", "f16", "f32", "f8e4m3", "f8e5m2"};
    Text text = {ctx};
    while (*source) {
        size_t length = 0;
        for (int i = 0; i < COUNT_OF(narrower); i++)
            if (strncmp(source, narrower[i], strlen(narrower[i])) == 0)
                length = strlen(narrower[i]);
        text_add_bytes(&text, length ? "f64" : source, length ? 3 : 1);
        source += length ? length : 1;
    }
    return text_string(&text);
}

typedef struct Tally {
    uint64_t seed;
    int slopes, products, wrong;
} Tally;

static void try_invention(Context *ctx, void *data)
{
    Tally *tally = data;
    Invention invention = (tally->seed > 400 ? invent_forms : invent)(ctx, &(Random){tally->seed});
    invention.source = in_f64(ctx, invention.source);
    EACH (binding, invention.bindings)
        binding->value = in_f64(ctx, binding->value);
    Trial trial = {wide_kernel(ctx, invention_request(ctx, &invention)), .seed = tally->seed,
                   .passes_infinity = true};
    if (trial.kernel && !context_try(ctx, check_derivatives, &trial) &&
        !strstr(ctx->error.message, "'bitcast'")) {
        print_error("seed %d: %s\n  %s\n", (int)tally->seed, invention.source, ctx->error.message);
        tally->wrong++;
    }
    tally->slopes += trial.slopes > 0;
    tally->products += trial.products > 0;
}

static void random_kernels_have_derivatives(void **state)
{
    (void)state;
    Tally tally = {0};
    for (tally.seed = 1; tally.seed <= 520; tally.seed++)
        context_scoped(test_context(), try_invention, &tally);
    assert_int_equal(tally.wrong, 0);
    assert_true(tally.slopes > 100 && tally.products > 50);
}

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
        cmocka_unit_test(the_catalogue_has_first_and_second_derivatives),
        cmocka_unit_test(statements_of_every_form_have_derivatives),
        cmocka_unit_test(random_kernels_have_derivatives),
        cmocka_unit_test(an_untaken_branch_leaks_nothing),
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
