/* What the language refuses, and what it says: slips and bad requests. */
#include "support/language.h"

#define BODY(statements) "kernel k(x: T[N], w: T[M, K]) -> (y: T[N]) { " statements " }"
#define MAP(formula) BODY("y[i] = " formula)

#define OF_STRUCTS(statements) \
    "struct S { a: u8, qs: u8[2] }\nkernel k(s: S[N]) -> (y: T[N]) { " statements " }"
#define CALLING(statements) \
    "kernel g(x: T[N], gain: T = 2) -> (y: T[N]) { y[i] = gain * x[i] }\n" BODY(statements)
#define FROM(input, output, statements) \
    "kernel k(x: " input ") -> (y: " output ") { " statements " }"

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
        {"fn f(x) = x\n  + 1", "", "2:3: error: expected 'fn', 'kernel', 'const'"},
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
        {"kernel k(w: NVFP4[N]) { }", "", "unknown type 'NVFP4'"},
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
         "y[i] reads elements of 'y' that nothing has written", "cumsum(i: x[i])"},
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

static void bad_constants_are_refused(void **state)
{
    (void)state;
    static const Refusal refusals[] = {
        {"const A = [[1, 2], [3]]", "", "1:20: error: this table is ragged", "pad the shorter"},
        {"const A = [[1, 2], 3]", "", "1:20: error: this table is ragged: expected a row"},
        {"const A = [[[1], [2]], [[3], []]]", "", "1:30: error: this table is ragged"},
        {"const A = []", "", "1:11: error: a table cannot be empty"},
        {"const A[2] = [1, 2]", "", "size follows its type", "const A: f32[4]"},
        {"const A[n < 2] = [1, 2]", "", "either indices or a list"},
        {"const A: T = 1", "", "must be a number type"},
        {"const A = 1\nconst A = 2", "", "2:7: error: 'A' is already defined, on line 1"},
        {"const A: u8[2] = [1, 256]\n" MAP("A[0]"), "", "1:22: error: 256 does not fit in u8"},
        {"const A[n < 3]: i8 = n / 2\n" MAP("A[0]"), "", "0.5 does not fit in i8", "round it"},
        {"const A: u8[3] = [1, 2]\n" MAP("A[0]"), "", "declared as [3], but this is [2]"},
        {"const A = B; const B = A\n" MAP("A"), "",
         "1:24: error: the value of 'A' depends on itself"},
        {"const A = complex(1, 2)\n" MAP("A"), "", "must be real"},
        {"const A = N\n" MAP("A"), "", "1:11: error: unknown name 'N'"},
        {"const A = [1, 2]\n" MAP("A[2]"), "", "A[2] is out of range"},
        {"const A = [1, 2]\n" MAP("A[i]"), "", "runs over N in 'y', but over 2 in 'A'"},
        {"const A = [1, 2]\n" MAP("A(0)"), "", "unknown function 'A'", "square brackets"},
        {"const TAPS = [1]\n" MAP("TAP[0]"), "", "unknown tensor 'TAP'", "'TAPS'"},
        {"const A = [1]\n" BODY("A[i] = 1"), "", "'A' is a constant, and cannot be written"},
        {MAP("[1, 2][i]"), "", "cannot be part of an expression", "const TAPS"},
        {BODY("const A = 1"), "", "no 'const' statement", "top level"},
    };
    check_refusals(refusals, COUNT_OF(refusals));
}

static void bad_structs_are_refused(void **state)
{
    (void)state;
    static const Refusal refusals[] = {
        {OF_STRUCTS("y[i] = s[i].b"), "", "2:46: error: 'S' has no field 'b'", "it has a, qs"},
        {OF_STRUCTS("y[i] = s[i]"), "", "s[i] is a struct S", "s[i].a"},
        {OF_STRUCTS("y[i] = s[i].qs"), "", "'qs' has rank 1, but is given 0"},
        {OF_STRUCTS("y[i] = s[i].qs[2]"), "", "s[i].qs[2] is out of range"},
        {OF_STRUCTS("y[i] = exp(s[i])"), "", "'exp' cannot take (S)"},
        {OF_STRUCTS("s[i].a = 1"), "", "'s' is an input"},
        {OF_STRUCTS("local t: S[2]"), "", "2:40: error: 't' cannot be a struct"},
        {OF_STRUCTS("y[i] = 0"), "T=S", "unknown type 'S'"},
        {"fn f(s) { t = 0; while t < s.a { t += 1 }; return t }\n" OF_STRUCTS("y[i] = f(s[i])"), "",
         "1:18: error: 'f' takes a struct, so a loop in it must be a 'for'"},
        {"struct S { a: u8 }\nfn f(s: S) = s.a", "", "2:6: error: 'f' takes a struct",
         "from a kernel"},
        {MAP("x[i].a"), "", "'x' holds f32, which has no fields"},
        {"struct S { a: T }", "", "the field 'a' needs a real type"},
        {"struct S { a: u8, a: u8 }", "", "1:19: error: 'a' is declared twice"},
        {"struct S { }", "", "has no fields"},
        {"struct S { a: u8[0] }\n" FROM("S[N]", "T[]", "y[] = 0"), "", "a constant of at least 1"},
    };
    check_refusals(refusals, COUNT_OF(refusals));
}

static void bad_calls_are_refused(void **state)
{
    (void)state;
    static const Refusal refusals[] = {
        {CALLING("y = g(w)"), "", "2:52: error: 'w' has rank 2, but 'x' of 'g' has rank 1",
         "g(x: T[N]"},
        {CALLING("y = g(w[0, :])"), "", "dimension 1 of 'y' is N, but 'g' needs K there"},
        {BODY("t = matmul(w, w)"), "",
         "1:60: error: dimension 1 of 'w' is M, but 'matmul' needs K"},
        {CALLING("y = g()"), "", "leaves out 'x'"},
        {CALLING("y = g(x, 1, 2)"), "", "too many arguments"},
        {CALLING("y = g(x, gian = 1)"), "", "no parameter, size or type variable 'gian'", "gain"},
        {CALLING("y = g(x, N = N, N = N)"), "", "'N' is given twice"},
        {CALLING("y = g(x, T = i32)"), "", "'x' holds f32, but 'x' of 'g' is i32"},
        {CALLING("y = g(g(x))"), "", "must be a tensor, or a slice", "give it a name"},
        {CALLING("y[i] = g(x[i])"), "", "'g' is a kernel", "t = g(x)"},
        {CALLING("y += g(x)"), "", "'g' is a kernel"},
        {CALLING("y[i] = g(x)"), "", "its target takes no index", "y = g(...)"},
        {CALLING("g(x)"), "", "has 1 output, but is assigned to 0"},
        {CALLING("x = g(x)"), "", "'x' is an input"},
        {CALLING("y = g(y)"), "", "'y' is read before it is written"},
        {CALLING("y = g(x[1 :+ N])"), "", "1:61: error: x[i] is out of range", "test.kiln:2:50"},
        {CALLING("for t < N { u = g(x[0 :+ t]) }"), "", "must follow from sizes and scalars"},
        {BODY("y = sofmax(x)"), "", "unknown function 'sofmax'", "'softmax'"},
        {BODY("t = softmax(w)"), "T=i32", "1:50: error: 'softmax' requires"},
        {BODY("(v, at) = topk(w)"), "", "the size K of 'topk' does not follow", "K = 8"},
        {BODY("(v, v) = var_mean(w)"), "", "would write v as both"},
        {"kernel g(x: T[N], w: T[M, K]) -> (y: T[N]) { y = k(x, w) }\n" BODY("y = g(x, w)"), "",
         "1:50: error: a cycle of calls: k -> g -> k", "test.kiln:2:50"},
    };
    check_refusals(refusals, COUNT_OF(refusals));
}

static void bad_ranges_are_refused(void **state)
{
    (void)state;
    static const Refusal refusals[] = {
        {FROM("T[M]", "T[N]", "y[i] = x[i] + x[i + 1]"), "", "over N in 'y', but over M in 'x'"},
        {FROM("T[1024]", "T[512]", "y[i] = x[i] + x[i + 1]"), "", "over 512 in 'y', but over 1024"},
        {FROM("T[1024]", "T[512]", "t[i] = x[i] + x[i + 1]; y[i] = t[i]"), "", "but over 1024"},
        {FROM("T[N + 2]", "T[N]", "y[i] = x[i]"), "", "but over N + 2", "i < N"},
        {FROM("T[N + 2]", "T[N]", "y[i] = x[i] + x[i + 3]"), "", "x[i + 3] is out of range"},
        {BODY("t[i] = x[i] + x[i + 1]; y[i] = t[i]"), "", "x[i + 1] is out of range", "edge"},
        {BODY("t[i] = x[i]; y[i] = t[i + 1]"), "", "t[i + 1] is out of range"},
        {FROM("T[N] edge clamp", "T[N]", "t[i] = x[i]; t[i] = t[i - 1]; y[i] = t[i]"), "",
         "from -1 to N - 2 in a dimension of N"},
        {BODY("t[i] = x[i] * w[i, 0]; y[i] = t[i]"), "", "over N in 'x', but over M in 'w'"},
        {BODY("t[i] = i; y[i] = t[i64(x[i])]"), "", "1:48: error: 'i' has no range", "i < n"},
        {FROM("T[N] edge reflect", "T[N]", ""), "", "expected 'clamp', 'mirror', 'wrap' or 'zero'"},
        {FROM("T[N]", "T[N] edge clamp", ""), "", "only an input tensor can have an edge"},
        {BODY("for t in range(N) { }"), "", "expected '<'", "m <= t < n"},
        {BODY("for t < i64(x[0]) { }"), "", "must follow from sizes, scalars and outer loops"},
        {BODY("for t < N { u[t] = x[t] }"), "", "'u' is a new temporary", "local u"},
        {BODY("y[0] = 0; for t < N { y[t] = y[t - 1] }"), "", "y[t - 1] is out of range"},
        {MAP("0 <= i < N"), "", "cannot be chained", "only a range"},
        {MAP("cumsum(j: x[j])"), "", "runs along one index of its statement's target"},
        {MAP("cumsum(x[i])"), "", "'cumsum' is a reduction, and needs an index"},
    };
    check_refusals(refusals, COUNT_OF(refusals));
}

static void races_are_refused(void **state)
{
    (void)state;
    static const Refusal refusals[] = {
        {BODY("grid p < N { y[0] = x[p] }"), "", "1:59: error: programs with different 'p'",
         "'+='"},
        {BODY("grid p < N { y[0] = x[p]; y[p + 1] = 0 }"), "", "write one element of 'y'"},
        {BODY("grid p < N { y[0] = x[p] }; y[0] += 1"), "", "write one element of 'y'"},
        {BODY("grid p < N { t = 2 * x[p]; y[0] = t }"), "", "write one element of 'y'"},
        {BODY("grid p < N { view v = y[p :+ 2]; v[i] = p }"), "", "write one element of 'y'"},
        {BODY("for t < 2 { grid p < N, q < 2 { y[p] = q } }"), "", "different 'q'"},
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
        BODY("grid p < N { y[0] = x[0] }"),
        BODY("grid p < N { y[where(p == 0, 0, -1)] = x[p] }"),
        BODY("grid p < N { y[0] = x[p] }; y[i] = 1"),
        BODY("grid p < N { view v = y[p :+ 2]; t[i < 2] = x[p + i]; v[i] = t[i] }"),
        BODY("grid p < N { t = x[p]; y[p + 1] = t; t = x[0]; y[0] = t }"),
        BODY("grid p < 2 { y[0] = x[p] + x[1 - p] }"),
        BODY("grid p < N { t = max(j < N: x[(j + p) % N]); y[0] = t }"),
        BODY("grid p < N { t[i < 2] = where(i == 0, x[p], 1); y[p + 1] = t[0]; y[0] = t[1] }"),
        BODY("grid p < N { local t: T[2] = 1; t[0] = x[p]; y[p + 1] = t[0]; y[0] = t[1] }"),
        BODY("require N <= 1; grid p < N { y[0] = x[p] }"),
        BODY("y[0] = 0; grid p < N { y[0] += x[p] }"),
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
        cmocka_unit_test(bad_constants_are_refused),
        cmocka_unit_test(bad_structs_are_refused),
        cmocka_unit_test(bad_calls_are_refused),
        cmocka_unit_test(bad_ranges_are_refused),
        cmocka_unit_test(races_are_refused),
        cmocka_unit_test(what_only_looks_like_a_slip_is_accepted),
        cmocka_unit_test(bad_requests_name_what_would_do),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
