/* What the language refuses, and what it says: slips and bad requests. */
#include "support/language.h"

#define BODY(statements) "kernel k(x: T[N], w: T[M, K]) -> (y: T[N]) { " statements " }"
#define MAP(formula) BODY("y[i] = " formula)

typedef struct Refusal {
    const char *source, *bindings, *message, *note;
} Refusal;

static void instantiate(Context *ctx, void *data)
{
    const Refusal *refusal = data;
    instantiate_text(ctx, refusal->source, refusal->bindings);
}

static void check_refusal(Refusal refusal)
{
    const char *said = failure_of(instantiate, &refusal);
    assert_contains(said, refusal.message);
    if (refusal.note)
        assert_contains(said, refusal.note);
}

static void check_refusals(const Refusal *refusals, int count)
{
    for (int i = 0; i < count; i++)
        check_refusal(refusals[i]);
}

static void an_error_shows_its_place_and_fix(void **state)
{
    (void)state;
    Refusal slip = {"kernel k(x: T[M, N]) -> (scale: T[M]) {\n    scale[i] = square(x[i, j])\n}",
                    ""};
    assert_string_equal(failure_of(instantiate, &slip),
                        "test.kiln:2:28: error: index 'j' is neither in the target nor reduced\n"
                        "    scale[i] = square(x[i, j])\n"
                        "                           ^\n"
                        "note: to add over it, write sum(j: square(x[i, j]))\n");
}

static void bad_syntax_is_refused(void **state)
{
    (void)state;
    static const Refusal refusals[] = {
        {"fn f(x) { if x { return 1 } elif x { return 2 } }", "", "no 'elif'", "write 'else if'"},
        {"fn f(x) { while x { break } }", "", "there is no 'break'"},
        {"fn f(x) = True", "", "unknown name 'True'", "write 'true'"},
        {"kernel k(x: T[N]) -> (y: T[]) { y[] = x[-1] }", "", "out of range", "from the end"},
        {"fn f(x) = 0 < x < 1", "", "1:17: error: comparisons cannot be chained",
         "a < b and b < c"},
        {"fn f(x) = +x", "", "no unary '+'"},
        {"fn f(x) = x\n  + 1", "", "2:3: error: expected 'fn', 'kernel' or 'export'"},
        {"fn f(x) = x > 0 && x < 1", "", "unexpected '&&'", "write 'and'"},
        {"fn f(x) = x if x > 0 else 0", "", "'if' cannot be part", "where(condition, a, b)"},
        {"fn f(x) = 1.5f * x", "", "'1.5f' is not a number"},
        {"fn f(x) = 18446744073709551616", "", "is not a number"},
        {"fn f(x) = x \xC3\x97 2", "", "unexpected '\xC3\x97'"},
        {"fn f(x) { return x", "", "1:9: error: this '{' is never closed"},
        {"fn f(x) = (x", "", "but the source ends"},
        {"fn f(x, x) = x", "", "'x' is declared twice"},
        {"fn f(x) = x\nfn f(x) = x", "", "already defined, on line 1"},
        {"fn f(x: f33) = x", "", "unknown type 'f33'", "bf16"},
        {"kernel k(w: NF4[N]) { }", "", "1:13: error: unknown type 'NF4'"},
        {"kernel k(w: Q3_K[N]) { }", "", "unknown type 'Q3_K'"},
        {"kernel k(w: IQ2_XXS[N]) { }", "", "unknown type 'IQ2_XXS'"},
        {"kernel k(w: I2_S[N]) { }", "", "unknown type 'I2_S'"},
        {"kernel k(w: MXFP4[N]) { }", "", "unknown type 'MXFP4'"},
        {"kernel k(w: E4M3[N]) { }", "", "unknown type 'E4M3'"},
        {"kernel k(w: TF32[N]) { }", "", "unknown type 'TF32'"},
        {"fn f(x: I4) = x", "", "unknown type 'I4'"},
        {"kernel k(x) { }", "", "'x' needs a type"},
        {MAP("w[0][i]"), "", "unexpected '['", "x[i, j]"},
        {BODY("assert N > 0, \"open"), "", "no closing quote"},
        {BODY("while true { }"), "", "'while' belongs in a function"},
        {"export a = add\nexport a = sub", "", "'a' is given twice"},
        {"export a = grad(add)", "", "unknown transformation 'grad'", "vjp"},
        {"export a = add at (N = 1.5)", "", "'1.5' is not a size"},
    };
    check_refusals(refusals, COUNT_OF(refusals));
}

static void bad_names_and_types_are_refused(void **state)
{
    (void)state;
    static const Refusal refusals[] = {
        {"fn f(value) = valeu", "", "unknown name 'valeu'", "did you mean 'value'?"},
        {MAP("sigmiod(x[i])"), "", "unknown function 'sigmiod'", "did you mean 'sigmoid'?"},
        {MAP("Exp(x[i])"), "", "unknown function 'Exp'", "did you mean 'exp'?"},
        {MAP("_sqrt(x[i])"), "", "unknown function '_sqrt'"},
        {MAP("_round_to_odd(x[i])"), "", "unknown function '_round_to_odd'"},
        {MAP("max(x[i], 0)"), "", "'max' is a reduction", "maximum(a, b)"},
        {MAP("x"), "", "the tensor 'x' needs subscripts"},
        {MAP("w[i]"), "", "'w' has rank 2, but is given 1 subscript"},
        {MAP("x[i / 2]"), "", "a subscript must be an integer, not f32"},
        {MAP("x[i] ^ 2"), "", "'^' takes integers, not f32", "**"},
        {MAP("x[i] + 5000000000"), "T=i32", "does not fit in i32"},
        {MAP("bitcast(i32, x[i])"), "T=f16", "one size, not i32 and f16"},
        {MAP("bitwise_and(x[i], 1)"), "", "'bitwise_and' cannot take (f32, a literal)", "integer"},
        {MAP("complex(x[i], x[i])"), "", "cannot convert c64 to f32"},
        {MAP("frexp(x[i])"), "", "gives 2 values"},
        {MAP("exp(x[i], 2)"), "", "wrong number of arguments for exp(x)"},
        {MAP("clamp(x[i], mni = 0)"), "", "no parameter 'mni'", "did you mean 'min'?"},
        {"fn g(x) = f(x)\nfn f(x) = g(x)", "", "functions cannot recurse"},
        {"fn f(x, a = f(x)) = x", "", "cannot call its own function"},
        {"fn f(x) { if x > 0 { return x } }", "", "without a 'return'"},
        {"fn f(x) { s = 0; s += x; return s }", "", "'s' is i64", "s: f32"},
        {"kernel k(x: T[T]) -> (y: T[]) { y[] = 0 }", "", "both a type variable and a size"},
    };
    check_refusals(refusals, COUNT_OF(refusals));
}

static void likely_slips_are_refused(void **state)
{
    (void)state;
    static const Refusal refusals[] = {
        {BODY("y[i] += x[i]"), "", "'y' is read before it is written", "inout"},
        {MAP("y[i] + x[i]"), "", "'y' is read before it is written"},
        {BODY("y[0] = x[0]; y[i + 1] = y[i] + x[i + 1] for i < N - 1"), "",
         "y[i] reads elements of 'y' that nothing has written", "sum(k < i + 1: x[k])"},
        {BODY("y[0] = x[0]; y[i + 1] = y[i] + x[i + 1] for i < N - 1"), "N=3", "nothing has"},
        {BODY("y[N - 1] = 1; y[i] = y[i + 1] * x[i] for i < N - 1"), "", "nothing has written"},
        {BODY("y[0] = 0; y[1] = 1; y[i + 2] = y[i] + y[i + 1] for i < N - 2"), "", "nothing has"},
        {BODY("y[0] = 0; y[i] += x[i]"), "", "y[i] reads elements of 'y' that nothing"},
        {BODY("y[2 * i] = 1 for i < N // 2; y[i] = 2 * y[i]"), "", "nothing has written"},
        {BODY("y[i < N // 2] = 1; y[0] = sum(j: y[j])"), "", "nothing has written"},
        {"kernel k(x: T[M, N]) -> (y: T[M, N]) { y[i, 0] = x[i, 0]; "
         "y[i, j + 1] = y[i, j] + x[i, j + 1] for i < M, j < N - 1 }",
         "T=c64", "nothing has written"},
        {BODY("t[i] = x[i]; y[i] = 0"), "", "the temporary 't' is never used"},
        {BODY("n = N; y[i] = 0"), "", "the temporary 'n' is never used"},
        {BODY(""), "", "the output 'y' is never written"},
        {BODY("x[i] = 0"), "", "'x' is an input", "inout x"},
        {BODY("N = 3"), "", "cannot assign to 'N'"},
        {MAP("w[i, 0]"), "", "index 'i' runs over N in 'y', but over M in 'w'", "i < N"},
        {MAP("sum(j: x[i + j])"), "", "'j' has no range", "j < n"},
        {MAP("x[i + 1]"), "", "x[i + 1] is out of range", "where()"},
        {MAP("x[i - 1]"), "N=8", "x[i - 1] is out of range"},
        {MAP("max(j: w[0, j])"), "K=0 N=1", "the range of 'max' is not empty"},
        {BODY("t[i < N] = 0; t[i] += x[i]; y[i] = t[i]"), "", "'t' is i64", "f32(0)"},
        {BODY("require N % 4 == 0; y[i] = 0"), "N=6", "requires that N % 4 == 0"},
        {BODY("require x[0] > 0"), "", "sizes and scalars alone"},
        {BODY("if N > 1 { y[i] = 0 }"), "", "must be known when generating", "where("},
        {BODY("view v = x[:]"), "", "'view' belongs inside a 'grid'"},
        {BODY("grid p < 1 { local t: T[K] = 0 }"), "", "but K is not", "-D K="},
    };
    check_refusals(refusals, COUNT_OF(refusals));
}

static void what_only_looks_like_a_slip_is_accepted(void **state)
{
    (void)state;
    static const char *const sources[] = {
        BODY("y[0] = x[0]; y[i + 1] = y[0] + x[i + 1] for i < N - 1"),
        BODY("y[i] = 0; y[i + 1] = y[i] + x[i + 1] for i < N - 1"),
        BODY("y[i < N // 2] = x[i]; y[N - 1 - i] = y[i] for i < N // 2"),
        BODY("y[2 * i] = 1 for i < cdiv(N, 2); y[2 * i + 1] = 2 for i < N // 2; y[i] = 2 * y[i]"),
        BODY("y[0] = 1; y[i] = where(i == 0, y[i], 2)"),
        BODY("require N <= 2; y[0] = x[0]; y[i + 1] = y[i] + x[i + 1] for i < N - 1"),
        "kernel k(x: T1[N], at: I2[N], s: Scale) -> (y: U1[N]) { y[i] = s * x[i] + at[i] }",
    };
    for (int i = 0; i < COUNT_OF(sources); i++)
        assert_true(instantiate_text(test_context(), sources[i], "")->body.count > 0);
}

static void bad_requests_name_what_would_do(void **state)
{
    (void)state;
    static const Refusal refusals[] = {
        {"gleu", "", "no kernel or function called 'gleu'", "did you mean 'gelu'?"},
        {"bitwise_and", "T=f32", "cannot take f32; it takes bool, i32"},
        {"masked_fill", "T=f16 value=1e6", "does not fit in f16, which holds -65504 to 65504"},
        {"masked_fill", "T=u8 value=-1", "the integers from 0 to 255"},
        {"masked_fill", "T=i64 value=0.5", "does not fit in i64"},
        {"masked_fill", "value=ten", "must be a number, not 'ten'"},
        {"masked_fill", "valeu=1", "no type variable, size or scalar called 'valeu'", "'value'"},
        {"exp", "T=f33", "unknown type 'f33'"},
        {"exp", "N=-1", "a size cannot be negative"},
        {"exp", "N=4611686018427387904", "more than 2^63 bytes"},
        {"export e = add with a = [B, 3], b = [C]", "", "a is [B, 3] and b is [C]"},
        {"export e = add with c = [2]", "", "no operand called 'c'", "it has a, b"},
    };
    check_refusals(refusals, COUNT_OF(refusals));
}

int main(void)
{
    support_start();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_error_shows_its_place_and_fix),
        cmocka_unit_test(bad_syntax_is_refused),
        cmocka_unit_test(bad_names_and_types_are_refused),
        cmocka_unit_test(likely_slips_are_refused),
        cmocka_unit_test(what_only_looks_like_a_slip_is_accepted),
        cmocka_unit_test(bad_requests_name_what_would_do),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
