/* jvp against finite differences in f64, and vjp against jvp: for any tangent and any gradient,
 * y_grad . y_dot equals x_grad . x_dot. All of it runs in the interpreter. */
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

int main(void)
{
    support_start();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_catalogue_has_first_and_second_derivatives),
        cmocka_unit_test(statements_of_every_form_have_derivatives),
        cmocka_unit_test(random_kernels_have_derivatives),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
