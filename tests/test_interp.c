/* The arguments of a call, the interpreter, and what its comparison accepts and catches. */
#include "support/support.h"

#include <math.h>
#include <string.h>

#include "interp/interp.h"
#include "ir/print.h"
#include "support/invent.h"
#include "support/language.h"

#define UNARY "kernel k(x: f32[N]) -> (y: f32[N]) "
#define MATMUL                                                                                  \
    "kernel k(a: f32[M, K], b: f32[K, N]) -> (y: f32[M, N]) { y[i, j] = sum(l: a[i, l] * b[l, " \
    "j]) }"
#define TILED_SUM                                                                      \
    "kernel k(x: f32[M, N]) -> (y: f32[M]) { tune B in {2, 3}; grid p < cdiv(M, B) { " \
    "view xt = x[p * B :+ B, :]; view yt = y[p * B :+ B]; local acc: f32[B] = 0; "     \
    "for j < N { acc[i] += xt[i, j] }; yt[i] = acc[i] + B } }"

/* `given` is "NAME=LITERAL NAME=LITERAL...". */
static Arguments *call_of(Context *ctx, const char *text, const char *given, Setup setup)
{
    Arguments *arguments = arguments_new(ctx, instantiate_text(ctx, text, ""));
    Names words = split_words(given);
    EACH (word, words) {
        char *name = copy_text(ctx, *word, strlen(*word)), *value = strchr(name, '=');
        *value++ = '\0';
        const Argument *argument = arguments_find(arguments, name);
        Array array = array_parse(
            ctx, value, argument && argument->tensor ? argument->tensor->declared : TYPE_COUNT);
        arguments_give(ctx, arguments, name, &array);
    }
    arguments_complete(ctx, arguments, setup);
    return arguments;
}

static float *floats(const Arguments *arguments, const char *name)
{
    return (float *)arguments_find(arguments, name)->buffer.data;
}

static const char *y_text(const Arguments *arguments)
{
    Text text = {test_context()};
    Array y = arguments_read(text.ctx, arguments_find(arguments, "y"));
    for (const char *at = array_text(text.ctx, &y); *at; at++)
        text_add_bytes(&text, at, *at != ' ' && *at != '\n');
    return text_string(&text);
}

typedef struct Example {
    const char *source, *given;
    const char *expected; /* y, or a part of the error */
} Example;

static void kernels_give_their_values(void **state)
{
    (void)state;
    static const Example examples[] = {
        {UNARY "{ y[i] = exp(x[i]) }", "x=[1,-inf]", "[2.7182817,0.0]"},
        {UNARY "{ y[i] = gelu(x[i]) }", "x=[-inf,1]", "[0.0,0.8413448]"},
        {"fn exp(x) = x + 1; " UNARY "{ y[i] = exp(x[i]) }", "x=[1]", "[2.0]"},
        {"fn steps(n) { count = 0; while n > 1 { n = where(n % 2 == 0, n // 2, 3 * n + 1); "
         "count += 1 }; return count }; kernel k(x: i32[N]) -> (y: i32[N]) { y[i] = steps(x[i]) }",
         "x=[1,6,27]", "[0,8,111]"},
        {MATMUL, "a=[[1,2],[3,4]] b=[[5],[6]]", "[[17.0],[39.0]]"},
        {UNARY "{ y[i] = sum(j: x[j]) }", "x=[1e8,1,-1e8]", "[1.0,1.0,1.0]"},
        {UNARY "{ y[i] = sum(j < i + 1: x[j]) }", "x=[1,2,3]", "[1.0,3.0,6.0]"},
        {UNARY "{ y[i] = var(j: x[j]) }", "x=[1,5]", "[4.0,4.0]"},
        {"kernel k(x: f32[M, N]) -> (y: f32[M, N]) { y[i, j] = x[i, j] / sum(l: x[l, j]) }",
         "x=[[1,2],[3,2]]", "[[0.25,0.5],[0.75,0.5]]"},
        {"kernel k(x: f32[M, N]) -> (y: i64[M]) { y[i] = argmin(j: x[i, j]) }",
         "x=[[2,1,1],[0,nan,nan],[inf,inf,inf]]", "[1,1,0]"},
        {"kernel k(inout y: f32[N]) { y[i] = y[N - 1 - i]; y[i] += y[0] }", "y=[1,2,3]",
         "[6.0,5.0,4.0]"},
        {"kernel k(x: i8[N]) -> (y: i8[2 * N]) { y[2 * i + 1] = x[i] * 100; y[2 * i] = x[i] }",
         "x=[1,2]", "[1,100,2,-56]"},
        {"kernel k(at: i32[N], inout y: f16[M]) { y[at[i]] += 1 }", "at=[0,0,-1,2,1] y=[2048,0]",
         "[2050.0,1.0]"},
        {"kernel k(x: f32[N]) -> (y: f32[2]) { t[i < 2] = 0.0; t[i] += x[0]; y[i] = t[i] }",
         "x=[7]", "[7.0,7.0]"},
        {"kernel k(x: c64[N]) -> (y: c64[N]) { y[i] = x[i] * x[i] }", "x=[1+2j]", "[-3.0+4.0j]"},
        {TILED_SUM, "x=[[1,2],[3,4],[5,6]]", "[5.0,9.0,13.0]"},
        {"kernel k(a: u8[A], b: u8[A + 2 * B]) -> (y: i64[B]) { y[i] = A }", "a=[0] b=[0,0,0,0,0]",
         "[1,1]"},
        {UNARY "{ for t < N { y[t] = where(t > 0, y[t - 1], 0) * 0.5 + x[t] } }", "x=[1,2,3]",
         "[1.0,2.5,4.25]"},
        {"kernel k(inout y: i32[N]) { for a < 2 { for b < a + 1 { y[i] = y[N - 1 - i] + i } } }",
         "y=[10,20]", "[21,12]"},
        {"kernel k(inout y: f32[N]) { for t < 3 { grid p < N { y[p] = y[p] * 2 + t } } }",
         "y=[1,2]", "[12.0,20.0]"},
        {"const T: i8[3] = [5, -6, 7]; fn f(n) = T[n]; kernel k(x: i32[N]) -> (y: i32[N]) "
         "{ y[i] = f(x[i]) }",
         "x=[2,1,3]", "[7,-6,0]"},
        {"struct S { a: u8, b: i16[2] }; kernel k(x: S[N]) -> (y: i32[N]) "
         "{ y[i] = x[i].a * x[i].b[1] }",
         "x=[[2,9,9,9,1,1],[3,9,9,9,255,255]]", "[514,-3]"},
        {"struct S { a: u8, b: i16 }; kernel k(inout y: S[N]) { y[i].b = y[i].a * 256 + 1 }",
         "y=[[2,9,0,0]]", "[[2,9,1,2]]"},
        {"kernel twice(x: f32[N]) -> (z: u8[N]) { z[i] = i32(x[i]) * 2 }; " UNARY
         "{ t = twice(x); y[i] = t[i] }",
         "x=[1,200]", "[2.0,144.0]"},
        {"kernel k(x: i32[N] edge mirror) -> (y: i32[N]) { y[i] = x[i - 2] }", "x=[1,2,3]",
         "[3,2,1]"},
        {"kernel k(x: f32[M, N]) -> (y: i64[M, N]) { (v, y) = sort(x) }", "x=[[3,nan,-1,3,0]]",
         "[[2,4,0,3,1]]"},
    };
    for (int i = 0; i < COUNT_OF(examples); i++) {
        Arguments *call =
            call_of(test_context(), examples[i].source, examples[i].given, (Setup){0});
        interp_run(test_context(), call, (Config){0});
        assert_string_equal(y_text(call), examples[i].expected);
    }
}

static void tune_constants_come_from_the_configuration(void **state)
{
    (void)state;
    Context *ctx = test_context();
    Arguments *call = call_of(ctx, TILED_SUM, "x=[[1],[2],[3],[4]]", (Setup){0});
    interp_run(ctx, call, config_parse(ctx, "B=3,width=8"));
    assert_string_equal(y_text(call), "[4.0,5.0,6.0,7.0]");
}

static void make_call(Context *ctx, void *data)
{
    const Example *example = data;
    call_of(ctx, example->source, example->given, (Setup){0});
}

static void bad_arguments_are_refused(void **state)
{
    (void)state;
    Example examples[] = {
        {MATMUL, "a=[[1,2]] b=[[1]]", "'b' has the shape [1, 1], but with K = 2 it must be [2, 1]"},
        {MATMUL, "a=[1] b=[[1]]", "'a' has rank 2, but it was given the shape [1]"},
        {MATMUL, "a=[[1]]", "no value was given for 'b'"},
        {MATMUL, "c=1", "no size or parameter 'c'"},
        {"kernel k(x: f32[2 * N]) -> (y: f32[N]) { y[i] = x[2 * i] }", "x=[1,2,3]",
         "no value of N"},
        {"kernel k(x: f32[N // 2]) -> (y: f32[N]) { y[i] = 0 }", "x=[1]",
         "nothing settles the size N"},
        {"kernel k(n: i64) -> (y: f32[n]) { y[i] = 0 }", "n=-1", "[-1]"},
        {"kernel k(n: u8) -> (y: f32[]) { y[] = n }", "n=256", "'n' is u8, which cannot hold 256"},
        {UNARY "{ require N % 2 == 0; y[i] = x[i] }", "x=[1]", "a requirement fails with N = 1"},
        {"kernel k(x: f32[N] strides [0]) -> (y: f32[N]) { y[i] = x[i] }", "x=[1,2]",
         "share memory"},
    };
    for (int i = 0; i < COUNT_OF(examples); i++)
        assert_contains(failure_of(make_call, &examples[i]), examples[i].expected);
}

static void arrays_are_laid_out_as_strides_ask(void **state)
{
    (void)state;
    const char *source = "kernel k(inout y: f32[M, N] strides [-1, ld]) { y[i, j] += 1 }";
    Arguments *call = call_of(test_context(), source, "y=[[1,2],[3,4]]", (Setup){0});
    assert_memory_equal(floats(call, "y") - 1, ((float[]){3, 1, 4, 2}), 4 * sizeof(float));

    call = call_of(test_context(), source, "y=[[1,2],[3,4]] ld=5",
                   (Setup){GUARD_BYTES, .misalign = 3});
    float *y = floats(call, "y");
    assert_true(y[0] == 1 && y[5] == 2 && y[-1] == 3 && y[4] == 4);
    assert_int_equal((uintptr_t)y % 64, 12);
    assert_null(arguments_damage(test_context(), call));

    static const struct {
        int offset;
        const char *place;
    } strays[] = {{-2, "before"}, {2, "between"}, {6, "after"}};
    for (int i = 0; i < COUNT_OF(strays); i++) {
        Arguments *copy = arguments_copy(test_context(), call, (Setup){GUARD_BYTES});
        assert_string_equal(y_text(copy), "[[1.0,2.0],[3.0,4.0]]");
        floats(copy, "y")[strays[i].offset] = 0;
        assert_contains(arguments_damage(test_context(), copy), strays[i].place);
    }
}

static int count_outside(Fill fill)
{
    const char *source = "kernel k(x: f32[V], at: i32[N]) -> (y: f32[N]) { y[i] = x[at[i]] }";
    Arguments *call = call_of(test_context(), source, "V=7 N=500", (Setup){.fill = fill});
    const int32_t *at = (const int32_t *)arguments_find(call, "at")->buffer.data;
    int outside = 0;
    for (int i = 0; i < 500; i++)
        outside += at[i] < 0 || at[i] >= 7;
    return outside;
}

static void made_up_subscripts_suit_their_use(void **state)
{
    (void)state;
    assert_int_equal(count_outside(FILL_PLAIN), 0);
    assert_in_range(count_outside(FILL_SPECIAL), 20, 250);

    const char *ragged =
        "kernel k(at: i32[N]) -> (y: i64[]) { y[] = sum(i: sum(at[i] <= k < 0: 1)) }";
    Arguments *call = call_of(test_context(), ragged, "N=500", (Setup){.fill = FILL_SPECIAL});
    for (int i = 0; i < 500; i++)
        assert_true(((const int32_t *)floats(call, "at"))[i] >= -1);
}

#define ONE "i64(exp(x[0]))"

static void the_comparison_is_as_tight_as_the_language(void **state)
{
    (void)state;
    static const struct {
        const char *source, *given;
        const char *right, *wrong; /* values of y */
    } verdicts[] = {
        {UNARY "{ y[i] = x[i] / 3 }", "x=[1]", "[0.33333334]", "[0.3333333]"},
        {UNARY "{ y[i] = x[i] * 0 }", "x=[-1,inf]", "[-0,nan]", "[0,nan]"},
        {UNARY "{ y[i] = x[i] + 1 }", "x=[nan]", "[-nan]", "[inf]"},
        {UNARY "{ y[i] = maximum(x[i], 0) }", "x=[-0]", "[-0]", "[1e-45]"},
        {UNARY "{ y[i] = exp(x[i]) }", "x=[0]", "[1.0000005]", "[1.000001]"},
        {UNARY "{ y[i] = exp(x[i]) }", "x=[89]", "[inf]", "[3.4e38]"},
        {UNARY "{ y[i] = exp(x[i]) - 1 }", "x=[1e-9]", "[2.3841858e-7]", "[1e-5]"},
        {UNARY "{ y[i] = where(exp(x[i]) < 1, 5.0, 7.0) }", "x=[1e-9,1]", "[5,7]", "[5,5]"},
        {UNARY "{ y[i] = sum(j: x[j]) }", "x=[1e8,1,-1e8]", "[0,1,0]", "[0,1,100]"},
        {UNARY "{ y[i] = sum(j: x[j]) }", "x=[3e38,3e38,-3e38]", "[inf,3e38,inf]",
         "[nan,3e38,inf]"},
        {UNARY "{ y[i] = prod(j: x[j]) }", "x=[3,5]", "[15,15.000001]", "[15,15.001]"},
        {"kernel k(x: f32[N]) -> (y: bf16[N]) { y[i] = tanh(x[i]) }", "x=[0.5]", "[0.4628906]",
         "[0.46679688]"},
        {"kernel k(x: f32[N]) -> (y: i64[]) { y[] = argmax(j: x[j]) }", "x=[1,2,2]", "1", "2"},
        {"kernel k(x: f32[N], at: i32[N], inout y: f32[2]) { y[at[i]] = x[i] }",
         "x=[1,2,3] at=[0,0,1] y=[9,9]", "[1,3]", "[3,3]"},
        {"kernel k(inout y: f32[N]) { y[i < 1] += 1 }", "y=[1,2]", "[2,2]", "[2,3]"},
        {"kernel k(inout y: f32[N]) { for t < 4 { y[i] += 1 } }", "y=[16777216]", "[16777216]",
         "[16777220]"},
        {UNARY "{ for t < 2 { grid p < N { y[p] = x[p] + t } } }", "x=[1]", "[2]", "[1]"},
        /* exp(0) may be a little below 1, so ONE is 0 or 1, and nothing else. */
        {UNARY "{ y[i] = x[" ONE "] }", "x=[0,1,2]", "[0,1,1]", "[0,1,2]"},
        {UNARY "{ y[i] = x[10 * " ONE " // 5 - 1] }", "x=[0,1,2]", "[0,1,1]", "[0,1,2]"},
        {UNARY "{ y[i] = 9; y[" ONE "] = 5 }", "x=[0,1,2]", "[5,9,9]", "[9,5,5]"},
        {UNARY "{ y[i] = 9; y[" ONE "] += 5 }", "x=[0,1,2]", "[14,9,9]", "[9,14,14]"},
        {UNARY "{ y[i] = 9; y[i < 1 + " ONE "] = 5 }", "x=[0,1,2]", "[5,9,9]", "[9,5,9]"},
        {UNARY "{ y[i] = sum(j < 2 + " ONE ": x[j]) }", "x=[0,1,2]", "[1,3,3]", "[1,3,0]"},
        {UNARY "{ y[i] = max(j < 2 + " ONE ": x[j]) }", "x=[0,1,2]", "[1,2,2]", "[1,2,3]"},
        {"fn f(n) { if n > 0 { return 5.0 }; return 7.0 }; " UNARY "{ y[i] = f(" ONE ") }",
         "x=[0,1]", "[5,7]", "[5,8]"},
        {"fn f(n) { s = 1.0; for k < n + 1 { s *= 2 }; return s }; " UNARY "{ y[i] = f(" ONE ") }",
         "x=[0,1]", "[2,4]", "[2,8]"},
    };
    Context *ctx = test_context();
    for (int i = 0; i < COUNT_OF(verdicts); i++) {
        Arguments *call = call_of(ctx, verdicts[i].source, verdicts[i].given, (Setup){0});
        Reference *reference = reference_new(ctx, call, (ReferenceOptions){0});
        const Argument *y = arguments_find(call, "y");
        for (int is_right = 0; is_right < 2; is_right++) {
            Array result =
                array_parse(ctx, is_right ? verdicts[i].right : verdicts[i].wrong, y->tensor->type);
            memcpy(y->buffer.data, result.data, y->buffer.bytes);
            const char *mismatch = reference_mismatch(ctx, reference, call);
            if (is_right == (mismatch != NULL))
                fail_test("%s: %s", verdicts[i].source,
                          mismatch ? mismatch : "accepted a wrong result");
        }
    }
}

static void a_flushing_device_may_lose_subnormals(void **state)
{
    (void)state;
    Context *ctx = test_context();
    Arguments *call = call_of(ctx, UNARY "{ y[i] = x[i] * 1e30 }", "x=[1e-40]", (Setup){0});
    assert_null(reference_mismatch(
        ctx, reference_new(ctx, call, (ReferenceOptions){.flushes = true}), call));
    assert_contains(reference_mismatch(ctx, reference_new(ctx, call, (ReferenceOptions){0}), call),
                    "y[0] is 0.0, but should be 9.99");
}

/* In plain f32, backwards, leaving out `dropped` terms in the last column. */
static void multiply(const Arguments *call, int m, int k, int n, int dropped)
{
    const float *a = floats(call, "a"), *b = floats(call, "b");
    float *y = floats(call, "y");
    for (int i = 0; i < m; i++) {
        for (int j = 0; j < n; j++) {
            float total = 0;
            for (int l = k - 1 - (j == n - 1 ? dropped : 0); l >= 0; l--)
                total += a[i * k + l] * b[l * n + j];
            y[i * n + j] = total;
        }
    }
}

static void a_dropped_term_is_caught(void **state)
{
    (void)state;
    Context *ctx = test_context();
    Arguments *call = call_of(ctx, MATMUL, "M=20 K=1025 N=33", (Setup){.fill = FILL_PLAIN});
    for (int samples = 0; samples <= 64; samples += 64) {
        Reference *reference = reference_new(ctx, call, (ReferenceOptions){.samples = samples});
        multiply(call, 20, 1025, 33, 0);
        assert_null(reference_mismatch(ctx, reference, call));
        multiply(call, 20, 1025, 33, 1);
        assert_contains(reference_mismatch(ctx, reference, call), ", 32] is ");
    }
}

/* Each would take 10^10 steps if every element were added up afresh. */
static void scans_take_linear_time(void **state)
{
    (void)state;
    enum { LENGTH = 100000 };
    Context *ctx = test_context();
    const char *source = "kernel k(x: i32[N, 2]) -> (y: i32[N, 2], z: i32[N, 2]) { "
                         "y[i, c] = cumsum(i: x[i, c]); z[i, c] = sum(i + 1 <= k < N: x[k, c]) }";
    Arguments *call = call_of(ctx, source, "N=100000", (Setup){.fill = FILL_PLAIN});
    Reference *reference = reference_new(ctx, call, (ReferenceOptions){0});
    const int32_t *x = (int32_t *)floats(call, "x");
    int32_t *y = (int32_t *)floats(call, "y"), *z = (int32_t *)floats(call, "z");
    for (int i = 0; i < 2 * LENGTH; i++)
        y[i] = x[i] + (i < 2 ? 0 : y[i - 2]);
    for (int i = 2 * LENGTH - 3; i >= 0; i--)
        z[i] = x[i + 2] + z[i + 2];
    assert_null(reference_mismatch(ctx, reference, call));
    z[777]++;
    assert_contains(reference_mismatch(ctx, reference, call), "z[388, 1] is");
}

/* In f32, in blocks of 256. The total so far is not carried into block `lost`. */
static void scan_in_blocks(const Arguments *call, int length, int lost)
{
    const float *x = floats(call, "x");
    float *y = floats(call, "y"), carry = 0, own = 0;
    for (int i = 0; i < length; i++) {
        if (i % 256 == 0) {
            carry = i / 256 == lost ? 0 : carry + own;
            own = 0;
        }
        own += x[i];
        y[i] = carry + own;
    }
}

static void a_lost_carry_is_caught(void **state)
{
    (void)state;
    Context *ctx = test_context();
    Arguments *call =
        call_of(ctx, UNARY "{ y[i] = cumsum(i: x[i]) }", "N=100000", (Setup){.fill = FILL_PLAIN});
    Reference *reference = reference_new(ctx, call, (ReferenceOptions){.samples = 64});
    scan_in_blocks(call, 100000, -1);
    assert_null(reference_mismatch(ctx, reference, call));
    scan_in_blocks(call, 100000, 300);
    assert_non_null(reference_mismatch(ctx, reference, call));
}

/* The filter is stable, but the width of an interval more than doubles in each turn. */
static void a_long_recurrence_is_still_checked(void **state)
{
    (void)state;
    Context *ctx = test_context();
    const char *source = UNARY "{ y[i < 2] = 0; for 2 <= t < N { "
                               "y[t] = exp(x[t]) + 1.8 * y[t - 1] - 0.9 * y[t - 2] } }";
    Arguments *call = call_of(ctx, source, "N=2000", (Setup){.fill = FILL_PLAIN});
    Reference *reference = reference_new(ctx, call, (ReferenceOptions){0});
    float *x = floats(call, "x"), *y = floats(call, "y");
    for (int t = 2; t < 2000; t++) {
        float rounded_up = nextafterf(expf(x[t]), INFINITY);
        y[t] = rounded_up + 1.8F * y[t - 1] - 0.9F * y[t - 2];
    }
    assert_null(reference_mismatch(ctx, reference, call));
    y[1999] += 0.05F;
    assert_contains(reference_mismatch(ctx, reference, call), "y[1999] is");
}

/* One ULP in the first sine leaves nothing of the last. */
static void a_chaotic_recurrence_may_end_anywhere(void **state)
{
    (void)state;
    Context *ctx = test_context();
    const char *source = UNARY "{ y[i] = sin(x[i]); for t < 3 { y[i] = sin(y[i] * 1e7) } }";
    Arguments *call = call_of(ctx, source, "N=2000", (Setup){.fill = FILL_PLAIN});
    Reference *reference = reference_new(ctx, call, (ReferenceOptions){0});
    float *x = floats(call, "x"), *y = floats(call, "y");
    for (int i = 0; i < 2000; i++) {
        y[i] = nextafterf(sinf(x[i]), 0);
        for (int t = 0; t < 3; t++)
            y[i] = sinf(y[i] * 1e7F);
    }
    assert_null(reference_mismatch(ctx, reference, call));
}

static void made_up_structs_have_values_of_their_fields(void **state)
{
    (void)state;
    const char *source =
        "const L[n < 16] = n; struct B { d: f16, q: u8[2] }; kernel k(x: B[N]) -> "
        "(y: f32[2]) { y[0] = max(i: abs(x[i].d)); y[1] = max(i: L[x[i].q[1] >> 4]) }";
    Arguments *call =
        call_of(test_context(), source, "N=500", (Setup){.misalign = 1, .fill = FILL_PLAIN});
    assert_int_equal((uintptr_t)arguments_find(call, "x")->buffer.data % 64, 4);
    interp_run(test_context(), call, (Config){0});
    assert_true(floats(call, "y")[0] > 1 && floats(call, "y")[0] <= 2);
    assert_true(floats(call, "y")[1] == 15);
}

/* Working out all of the temporary would take 10^12 steps. */
static void a_sample_needs_only_its_own_temporaries(void **state)
{
    (void)state;
    Context *ctx = test_context();
    const char *source = "kernel k(x: f32[N]) -> (y: f32[N]) { t[i, j] = sum(l: x[i] * x[j] * "
                         "x[l]); y[i] = t[i, i] }";
    Arguments *call = call_of(ctx, source, "N=10000", (Setup){.fill = FILL_PLAIN, .poison = true});
    Reference *reference = reference_new(ctx, call, (ReferenceOptions){.samples = 8});
    assert_contains(reference_mismatch(ctx, reference, call),
                    "8 of the 8 elements checked are wrong");
}

static void a_sample_of_programs_checks_what_they_wrote(void **state)
{
    (void)state;
    Context *ctx = test_context();
    Arguments *call =
        call_of(ctx, TILED_SUM, "M=1001 N=3", (Setup){.fill = FILL_PLAIN, .poison = true});
    Reference *reference = reference_new(ctx, call, (ReferenceOptions){.samples = 16});
    assert_non_null(reference_mismatch(ctx, reference, call));
    const float *x = floats(call, "x");
    for (int i = 0; i < 1001; i++, x += 3)
        floats(call, "y")[i] = x[0] + x[1] + x[2] + 2;
    assert_null(reference_mismatch(ctx, reference, call));
}

/* Moves the first element of the last tensor written a long way. */
static void spoil(const Arguments *call)
{
    const Argument *y = &call->params[call->kernel->params.count - 1];
    while (!argument_is_written(y))
        y--;
    Value value = element_get(y->buffer.data, y->tensor->type, 0);
    if (type_is_float(y->tensor->type))
        value.real = fabs(value.real) < 1 ? 2 : 0;
    else
        value.bits ^= 1;
    element_set(y->buffer.data, y->tensor->type, 0, value);
}

/* Intervals that blew up would accept anything, and so would every test that relies on them. */
static void the_reference_stays_sharp_on_random_kernels(void **state)
{
    (void)state;
    enum { KERNELS = 300 };
    Context *ctx = test_context();
    Random random = {0};
    int caught = 0;
    for (int i = 0; i < KERNELS; i++) {
        Invention invention = invent(ctx, &random);
        Request request = invention_request(ctx, &invention);
        Arguments *call = arguments_new(ctx, request_instantiate(ctx, &request));
        EACH (size, call->kernel->sizes)
            arguments_set_size(ctx, call, (*size)->name, 9);
        arguments_complete(ctx, call, (Setup){.fill = FILL_PLAIN});
        Reference *reference = reference_new(ctx, call, (ReferenceOptions){0});
        interp_run(ctx, call, (Config){0});
        assert_null(reference_mismatch(ctx, reference, call));
        spoil(call);
        caught += reference_mismatch(ctx, reference, call) != NULL;
    }
    assert_in_range(caught, KERNELS * 95 / 100, KERNELS);
}

/* As a fault in the simplifier or in the bounds would, this spoils the kernel that is compiled. */
static void the_source_is_evaluated_and_not_what_the_compiler_made_of_it(void **state)
{
    (void)state;
    Context *ctx = test_context();
    const char *source = UNARY "{ y[i] = where(i >= 0, x[i + 0] * 1, 5) }";
    Arguments *call = call_of(ctx, source, "x=[1,2]", (Setup){0});
    Stmt *compiled = call->kernel->body.items[0];
    assert_int_equal(compiled->value->op, OP_LOAD);
    compiled->value = expr_number(ctx, TYPE_F32, 7);
    interp_run(ctx, call, (Config){0});
    assert_string_equal(y_text(call), "[1.0,2.0]");

    Context *own = context_create();
    assert_string_equal(expr_text(own, kernel_verbatim(own, call->kernel)->body.items[0]->value),
                        "where(0 <= i, x[i + 0?] * 1.0, 5.0)");
    context_destroy(own);
}

static void unwritten_scratch_is_poison(void **state)
{
    (void)state;
    const char *source = "kernel k(x: f32[M]) -> (y: f32[M]) { grid p < M { local t: f32[2]; "
                         "t[p] = x[p]; y[p] = t[0] } }";
    Arguments *call = call_of(test_context(), source, "x=[1,2]", (Setup){0});
    interp_run(test_context(), call, (Config){0});
    assert_string_equal(y_text(call), "[1.0,nan]");
}

static void a_written_input_is_caught(void **state)
{
    (void)state;
    Context *ctx = test_context();
    Arguments *call = call_of(ctx, UNARY "{ y[i] = 0 * x[i] }", "x=[1]", (Setup){0});
    Reference *reference = reference_new(ctx, call, (ReferenceOptions){0});
    *floats(call, "x") = 2;
    assert_string_equal(reference_mismatch(ctx, reference, call), "the input 'x' was written");
}

int main(void)
{
    support_start();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(kernels_give_their_values),
        cmocka_unit_test(tune_constants_come_from_the_configuration),
        cmocka_unit_test(bad_arguments_are_refused),
        cmocka_unit_test(arrays_are_laid_out_as_strides_ask),
        cmocka_unit_test(made_up_subscripts_suit_their_use),
        cmocka_unit_test(the_comparison_is_as_tight_as_the_language),
        cmocka_unit_test(a_flushing_device_may_lose_subnormals),
        cmocka_unit_test(a_dropped_term_is_caught),
        cmocka_unit_test(scans_take_linear_time),
        cmocka_unit_test(a_lost_carry_is_caught),
        cmocka_unit_test(a_long_recurrence_is_still_checked),
        cmocka_unit_test(a_chaotic_recurrence_may_end_anywhere),
        cmocka_unit_test(made_up_structs_have_values_of_their_fields),
        cmocka_unit_test(a_sample_needs_only_its_own_temporaries),
        cmocka_unit_test(a_sample_of_programs_checks_what_they_wrote),
        cmocka_unit_test(the_reference_stays_sharp_on_random_kernels),
        cmocka_unit_test(the_source_is_evaluated_and_not_what_the_compiler_made_of_it),
        cmocka_unit_test(unwritten_scratch_is_poison),
        cmocka_unit_test(a_written_input_is_caught),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
