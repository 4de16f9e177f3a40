/* What programs mean: they are run by the interpreter, and their Tensor IR is looked into. */
#include "support/runs.h"

#include "interp/interp.h"
#include "ir/print.h"

#include <string.h>

#define MAP(output, formula) "kernel k(x: T[N]) -> (y: " output "[N]) { y[i] = " formula " }"
#define FOLD(output, formula) "kernel k(x: T[N]) -> (y: " output "[]) { y[] = " formula " }"
#define FOLD2(output, formula) "kernel k(x: T[M, N]) -> (y: " output "[]) { y[] = " formula " }"

static void operators_are_pythons(void **state)
{
    (void)state;
    static const Run runs[] = {
        {MAP("T", "2 + x[i] * 3 - 4 - 1"), "T=i32", "[5]", "[12]"},
        {MAP("T", "-x[i] ** 2 + 2 ** 3 ** 2"), "T=i32", "[3]", "[503]"},
        {MAP("T", "x[i] * 2 ** -2"), "", "[3]", "[0.75]"},
        {MAP("T", "1 | x[i] ^ 6 & 3 << 1"), "T=i32", "[12]", "[11]"},
        {MAP("bool", "x[i] & 1 == 0"), "T=i32", "[2,3]", "[true,false]"},
        {MAP("bool", "not x[i] > 1 or x[i] >= 5 and x[i] != 7"), "", "[0,3,5,7]",
         "[true,false,true,false]"},
        {MAP("T", "x[i] // 2 * 10 + x[i] % 2"), "T=i32", "[-7,7]", "[-39,31]"},
        {MAP("T", "x[i] // 2 + x[i] % 2"), "", "[-7.5]", "[-3.5]"},
        {MAP("T", "cdiv(x[i], 4)"), "T=i32", "[-5,0,1,8,2147483647]", "[-1,0,1,2,536870912]"},
        {MAP("T", "~x[i]"), "T=u8", "[1]", "[254]"},
        {MAP("i32", "(x[i] > 0) + (x[i] > 1) - (x[i] < 0)"), "", "[-1,1,2]", "[-1,1,2]"},
        {MAP("T", "x[i] + 0x10 + 0x1.8p1 + .5 + 1e1"), "", "[0]", "[29.5]"},
    };
    check_runs(runs, COUNT_OF(runs));
}

static void values_are_promoted_and_narrowed_once(void **state)
{
    (void)state;
    static const Run runs[] = {
        {MAP("f32", "(x[i] & 15) - 8"), "T=u8", "[240,7]", "[-8,-1]"},
        {MAP("i64", "i64(x[i] + x[i])"), "T=i32", "[2147483647]", "[-2]"},
        {MAP("i64", "x[i] + i32(-2)"), "T=u32", "[1]", "[-1]"},
        {MAP("f32", "x[i] / 2"), "T=i32", "[3]", "[1.5]"},
        {MAP("f64", "x[i] / 3"), "T=i32", "[1]", "[0.3333333333333333]"},
        {MAP("T", "x[i] * where(x[i] > 0, 0.1, 2)"), "T=f64", "[1]", "[0.1]"},
        {MAP("T", "x[i] + 1 - x[i]"), "T=f16", "[2048]", "[1]"},
        {MAP("T", "T(x[i] + 1) - x[i]"), "T=f16", "[2048]", "[0]"},
        {MAP("f32", "i8(x[i])"), "", "[300,-300,nan,-2.9]", "[127,-128,0,-2]"},
        {MAP("f32", "i8(x[i])"), "T=i32", "[300,-129]", "[44,127]"},
        {MAP("u8", "x[i]"), "", "[-3,255.9,1e9]", "[0,255,255]"},
        {MAP("T", "x[i] ** 3"), "T=i32", "[-2]", "[-8]"},
        {"kernel k(inout y: f16[N]) { y[i] += 1024.25 }", "", "[-1024]", "[0.25]"},
        /* Just above halfway, by less than f32 can tell. */
        {MAP("f16", "x[i]"), "T=f64", "[2049.00001]", "[2050]"},
        {MAP("bf16", "x[i]"), "T=i32", "[1077936129]", "[1082130432]"},
        {MAP("bf16", "x[i]"), "T=i64", "[4629700416936869889]", "[4647714815446351872]"},
        {MAP("i16", "bitcast(i16, x[i] * 2)"), "T=f16", "[-0.5]", "[-17408]"},
        {MAP("bf16", "bitcast(bf16, x[i])"), "T=i16", "[-16512]", "[-1]"},
        {MAP("T", "x[i] + bitcast(f32, 0xbf800000)"), "", "[3]", "[2]"},
        {MAP("T", "nextafter(abs(x[i]), 2)"), "T=f16", "[-1]", "[1.0009765625]"},
    };
    check_runs(runs, COUNT_OF(runs));
}

static void functions_have_locals_loops_and_results(void **state)
{
    (void)state;
    static const Run runs[] = {
        {"fn steps(n) { count = 0; while n > 1 { n = where(n % 2 == 0, n // 2, 3 * n + 1); count "
         "+= 1 }; return count }",
         "T=i32", "[1,6,27]", "[0,8,111]"},
        {"fn f(x: T, n: i32) { p: T = 1; for k < n { p *= x; n -= 1 }; return p }", "",
         "[2,3] [10,0]", "[1024,1]"},
        {"fn f(n) { (a, b) = (0, 1); for k < n { (a, b) = (b, a + b) }; return a }", "T=i64",
         "[10]", "[55]"},
        {"fn f(x) { if x < 0 { s = -1 } else if x > 0 { s = x } else { s = 7 }\n return s }", "",
         "[-5,0.5,0]", "[-1,0.5,7]"},
        {"fn f(x) { if x < 0 { return 0 }; return x }", "", "[-1,0.5]", "[0,0.5]"},
        {"fn f(x) { while true { if x < 1 { return x }; x /= 2 } }", "", "[6]", "[0.75]"},
        {"fn split(x) -> (low, high) = (x & 15, x >> 4)", "T=u8", "[165]", "[5] [10]"},
        {"fn scale(x, by = 0.1, shift = 1) = x * by * (1 << shift)\n" MAP("T",
                                                                          "scale(x[i], shift = 0)"),
         "T=f64", "[1]", "[0.1]"},
        {"fn exp(x) = 7 + 0 * x\n" MAP("T", "exp(x[i]) + exp2(x[i])"), "", "[3]", "[15]"},
        {"fn f(max, cos, nan = 2) = maximum(max, cos) + nan", "", "[1] [5]", "[7]"},
        {"fn half(n) = n / 3\n" MAP("f64", "half(x[i])"), "T=i32", "[1]", "[0.3333333333333333]"},
        {"fn half(n) = n / 3\n" MAP("f32", "half(x[i])"), "T=i32", "[1]", "[0.33333334]"},
        {"fn f(x) = U(x)", "T=f32 U=bf16", "[257]", "[256]"},
        {"kernel k(x: T[N]) -> (m: T[N], e: i32[N]) { (m[i], e[i]) = frexp(x[i]) }", "", "[12]",
         "[0.75] [4]"},
    };
    check_runs(runs, COUNT_OF(runs));
}

static void complex_numbers_are_pairs(void **state)
{
    (void)state;
    static const Run runs[] = {
        {MAP("T", "-x[i] * x[i] + 1"), "T=c64", "[1+2j]", "[4-4j]"},
        {MAP("f32", "abs(x[i])"), "T=c64", "[3+4j]", "[5]"},
        {FOLD("T", "mean(j: x[j])"), "T=c128", "[1+2j,3+6j]", "2+4j"},
        {"kernel k(inout z: c64[N], w: c64[N]) { z[i] = z[i] * w[i] }", "", "[1+2j] [3+4j]",
         "[-5+10j]"},
        {"kernel k(x: c64[N], a: c64) -> (y: c64[N]) { t[i] = a * x[i]; y[i] = t[i] }", "a=1-1j",
         "[2j]", "[2+2j]"},
        {"fn f(z) { for k < 2 { z = z * z }; return z }", "T=c64", "[1+1j]", "[-4+0j]"},
    };
    check_runs(runs, COUNT_OF(runs));
    const char *scale = "kernel k(x: c64[N], a: c64) -> (y: c64[N]) { y[i] = a * x[i] }";
    assert_contains(output_of(KILN("run", "-t", "interp", "-e", scale, "[2j]", "1+1j")),
                    "-2.0+2.0j");
}

static void reductions_give_numpys_values(void **state)
{
    (void)state;
    static const Run runs[] = {
        {FOLD("i64", "sum(j: x[j])"), "T=i32", "[2147483647,1]", "2147483648"},
        {FOLD("i64", "sum(j: x[j] > 0) + 10 * prod(j: x[j])"), "T=i8", "[100,100,-1]", "-99998"},
        {FOLD("f32", "mean(j: x[j])"), "T=i32", "[1,2]", "1.5"},
        {FOLD("T", "mean(j: x[j])"), "", "[]", "nan"},
        {FOLD("T", "var(j: x[j])"), "", "[40000,40001,40002,40003]", "1.25"},
        {FOLD("T", "xor_sum(j: x[j])"), "T=u8", "[1,3,7]", "5"},
        {FOLD("bool", "any(j: x[j]) and not all(j: x[j])"), "", "[0,2]", "true"},
        {FOLD("T", "max(j < i64(x[0]): x[j])"), "T=i8", "[0,5]", "-128"},
        {FOLD2("i64", "argmax(i, j: x[i, j])"), "", "[[1,2,3],[4,9,9]]", "4"},
        {FOLD2("T", "mean(i, j < i + 1: x[i, j])"), "", "[[1,50],[2,3]]", "2"},
        {FOLD2("T", "max(i: min(j: x[i, j]))"), "", "[[1,5],[3,4]]", "3"},
        {MAP("T", "x[i] / sum(i: x[i])"), "", "[1,3]", "[0.25,0.75]"},
        {MAP("T", "sum(j < i + 1: x[j])"), "", "[1,2,3]", "[1,3,6]"},
    };
    check_runs(runs, COUNT_OF(runs));
}

static void statements_follow_their_ranges(void **state)
{
    (void)state;
    static const Run runs[] = {
        {"kernel k(inout y: T[N]) { y[i] = where(i > 0, y[i - 1], y[0]) }", "", "[1,2,3]",
         "[1,1,2]"},
        {"kernel k(inout y: T[N], n: i32[]) { y[i < n[]] = 9 }", "", "[1,2,3] 2", "[9,9,3]"},
        {"kernel k(inout y: T[N], n: i32[]) { y[i < n[]] = 9 }", "", "[1,2] 5", "[9,9]"},
        {"kernel k(x: T[N], n: i32[]) -> (y: T[N]) { t[i < n[]] = x[i]; y[i] = t[i] }", "",
         "[1,2] 1", "[1,0]"},
        {"kernel k(x: T[N]) -> (y: T[N - 1]) { n = N - 1; y[i < n] = x[i + 1] - x[i] }", "",
         "[1,4,9]", "[3,5]"},
        {"kernel k(x: T[N]) -> (y: T[]) { s = 1.0; s += sum(j: x[j]); y[] = s }", "", "[1,2]", "4"},
        {"kernel k(a: T[M], b: T[N]) -> (y: T[M]) { require M == N; y[i] = a[i] + b[i] }", "",
         "[1] [2]", "[3]"},
        {"kernel k(a: T[B, N], b: T[B]) -> (grid: T[B]) { grid[b] = b[b] * a[b, 0] }", "",
         "[[2]] [3]", "[6]"},
        {"kernel k(g: T[N]) -> (y: T[N + 1]) { y[i] = 0; y[i + k] += g[i] for i < N, k < 2 }", "",
         "[1,2]", "[1,3,2]"},
        {"kernel k(x: T[N]) -> (y: T[minimum(N, 2)]) { y[i < minimum(N, 2)] = x[i] }", "",
         "[4,5,6]", "[4,5]"},
        {"kernel k(x: T[N]) -> (y: T[N]) {\n tune B in {2, 4}\n grid p < cdiv(N, B) {\n view v = "
         "x[p * B :+ B]\n"
         " view w = y[p * B :+ B]\n w[i] = v[i] + 10 * v[i + 1] } }",
         "", "[1,2,3]", "[21,2,3]"},
        {"kernel k(inout at: i64[1], x: T[N]) -> (y: T[]) { grid p < 1 {\n view v = x[at[0] :+ 1]\n"
         " at[0] = 0\n local s: T = 0\n for r < 2 { s += v[0] }\n y[] = s } }",
         "", "[1] [3,4]", "[0] 8"},
    };
    check_runs(runs, COUNT_OF(runs));
}

static void sorting_is_stable_and_nan_is_the_largest(void **state)
{
    (void)state;
    static const Run runs[] = {
        {"sort", "", "[[nan,0.0,inf,-0.0,-inf,nan,0.0]]",
         "[[-inf,0.0,-0.0,0.0,inf,nan,nan]] [[4,1,3,6,2,0,5]]"},
        {"sort", "T=f8e4m3", "[[2,-448,nan,-2]]", "[[-448,-2,2,nan]] [[1,3,0,2]]"},
        {"sort", "T=i8", "[[127,-128,0,-1]]", "[[-128,-1,0,127]] [[1,3,2,0]]"},
        {"sort", "T=u64", "[[18446744073709551615,1]]", "[[1,18446744073709551615]] [[1,0]]"},
        {"sort", "T=bool", "[[true,false,true]]", "[[false,true,true]] [[1,0,2]]"},
        {"sort", "", "[[]]", "[[]] [[]]"},
        {"topk", "T=f64 K=5", "[[-0.0,nan,0.0,-inf,1]]", "[[nan,1,-0.0,0.0,-inf]] [[1,4,0,2,3]]"},
        {"topk", "T=u8 K=2", "[[0,0,0]]", "[[0,0]] [[0,1]]"},
        {"topk", "K=0", "[[1,2]]", "[[]] [[]]"},
    };
    check_runs(runs, COUNT_OF(runs));
}

static void operands_broadcast(void **state)
{
    (void)state;
    static const Run runs[] = {
        {"export e = add with a = [M, 1], b = [N]", "", "[[10],[20]] [1,2]", "[[11,12],[21,22]]"},
        {"export e = sub with a = [2, N], b = []", "", "[[3],[5]] 1", "[[2],[4]]"},
        {"export e = mul with a = [B, N], b = [K, N], K = 1", "", "[[1],[2]] [[3]]", "[[3],[6]]"},
        {"export e = add with a = i32, b = f64", "", "[1] [0.1]", "[1.1]"},
        {"export e = mul with T = i8, b = -2", "", "[3]", "[-6]"},
        {"export e = clamp with T = i8, max = 5", "", "[-128,100]", "[-128,5]"},
        {"export e = clamp with x = [N], min = [N], max = inf", "", "[1,1] [0,2]", "[1,2]"},
        {"export e = sqrt with T = i16", "", "[2]", "[1.4142135]"},
    };
    check_runs(runs, COUNT_OF(runs));
}

static void a_sum_may_be_as_long_as_the_limit_allows(void **state)
{
    (void)state;
    Text text = {test_context()};
    text_add(&text, "fn f(x) = 1");
    for (int i = 0; i < 45000; i++)
        text_add(&text, " + x - 1");
    Run run = {text_string(&text), "T=i32", "[3]", "[90001]"};
    check_run(&run, instantiate_text(test_context(), run.source, run.bindings));
}

static const char *signature_of(const char *source, const char *bindings)
{
    Context *ctx = test_context();
    const Kernel *kernel = instantiate_text(ctx, source, bindings);
    Text text = {ctx};
    text_add(&text, kernel->name);
    EACH (param, kernel->params)
        text_format(&text, " %s:%s", param->tensor ? param->tensor->name : param->scalar->name,
                    type_name(param->tensor ? param->tensor->declared : param->scalar->declared));
    EACH (size, kernel->sizes)
        text_format(&text, " %s", (*size)->name);
    return text_string(&text);
}

static void signatures_keep_their_order(void **state)
{
    (void)state;
    const char *source =
        "kernel k(x: T[M, N] strides [ld, 1], a: T = 2) -> (y: U[K]) { y[i] = a * x[0, 0] }";
    assert_string_equal(signature_of(source, ""), "k_f32 x:f32 a:f32 y:f32 M N ld K");
    assert_string_equal(signature_of(source, "T=Float16 U=torch.int8 a=1 N=4Ki ld=-1e3"),
                        "k_f16 x:f16 y:i8 M K");
    assert_string_equal(signature_of("kernel k() -> (y: i32[N]) { y[i] = i }", ""), "k y:i32 N");
    assert_string_equal(signature_of("clip", "T=bf16"),
                        "clip_bf16 x:bf16 min:bf16 max:bf16 y:bf16 N");
    assert_string_equal(signature_of("lt", "T=f16"), "lt_f16 a:f16 b:f16 y:bool N");
    assert_string_equal(signature_of("abs", "T=c128"), "abs_c128 x:c128 y:f64 N");
    assert_string_equal(signature_of("where", "T=u8"), "where_u8 cond:bool a:u8 b:u8 y:u8 N");
    assert_string_equal(signature_of("frexp", "T=f16"),
                        "frexp_f16 x:f16 mantissa:f16 exponent:i32 N");
    assert_string_equal(signature_of("fn f(x, y) = x + y", ""), "f_f32 x:f32 y:f32 y_out:f32 N");
}

static void only_unproved_subscripts_cost_anything(void **state)
{
    (void)state;
    static const struct {
        const char *formula;
        int requirements, checked;
    } cases[] = {
        {"x[N - 1 - i] + x[N + i]", 0, 0},
        {"x[i // 2]", 0, 0},
        {"w[i + 1]", 1, 0},
        {"w[0]", 1, 1},
        {"x[at[i]]", 0, 1},
        {"where(i > 0, x[i - 1], 0)", 0, 1},
        {"x[i + n]", 1, 1},
        {"w[i * i]", 0, 1},
    };
    Context *ctx = test_context();
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const char *source = format_text(
            ctx, "kernel k(x: T[2 * N], w: T[K], at: i64[N], n: i64) -> (y: T[N]) { y[i] = %s }",
            cases[i].formula);
        const Kernel *kernel = instantiate_text(ctx, source, "");
        Exprs loads = expr_find(ctx, kernel->body.items[0]->value, OP_LOAD);
        int checked = 0;
        EACH (load, loads)
            checked += (*load)->detail;
        if (kernel->requirements.count != cases[i].requirements || checked != cases[i].checked)
            fail_test("%s: %d requirements, %d checked", cases[i].formula,
                      kernel->requirements.count, checked);
    }
}

static void each_result_keeps_only_what_it_needs(void **state)
{
    (void)state;
    Context *ctx = test_context();
    const Kernel *kernel = instantiate_text(
        ctx, "fn f(x) -> (a, b) { t = x * x; n = x; while n > 1 { n /= 2 }; return (t, n) }", "");
    const Function *first = kernel->body.items[0]->value->function;
    assert_string_equal(first->part, "a");
    assert_int_equal(first->body.count, 2);
    assert_string_equal(first->body.items[0]->var->name, "t");
    assert_int_equal(kernel->body.items[1]->value->function->body.count, 3);

    Function *narrow = library_function(ctx, "erf", 1, (Type[]){TYPE_F16});
    assert_ptr_equal(narrow, library_function(ctx, "erf", 1, (Type[]){TYPE_F16}));
    assert_int_equal(function_rule(ctx, narrow).count, 1);
    assert_int_equal(function_rule(ctx, first).count, 0);
}

static void an_assertion_has_ranges_and_text(void **state)
{
    (void)state;
    const Kernel *kernel = instantiate_text(
        test_context(),
        "kernel k(x: T[M, N]) -> (y: T[]) { assert x[i, j] > 0, \"a \\\"b\\\" # c\"; y[] = 0 }",
        "N=3");
    const Stmt *assertion = kernel->body.items[0];
    assert_int_equal(assertion->kind, STMT_ASSERT);
    assert_string_equal(assertion->text, "a \"b\" # c");
    assert_int_equal(assertion->ranges.count, 2);
    assert_true(expr_is_int(assertion->ranges.items[1].end, 3));
}

static void hints_bind_only_what_locals_need(void **state)
{
    (void)state;
    Context *ctx = test_context();
    Request request = request_of_text(
        ctx,
        "kernel k(x: T[M, D]) -> (y: T[M, D]) { grid p < M { t[d] = x[p, d]; y[p, d] = t[d] } }",
        "");
    PUSH(ctx, request.hints, (Binding){"M", "3"});
    PUSH(ctx, request.hints, (Binding){"D", "5"});
    const Kernel *kernel = request_instantiate(ctx, &request);
    assert_int_equal(kernel->sizes.count, 1);
    assert_string_equal(kernel->sizes.items[0]->name, "M");
}

static void exports_are_read_in_any_layout(void **state)
{
    (void)state;
    Request request = request_of_text(test_context(),
                                      "export e = vjp(batch(add, a))\n\n  at (M = 64Ki,\n N = "
                                      "1e3),\n (M = 1),\n  with\n b = [C, 1],\n\n eps = -1e-5,\n",
                                      "");
    assert_string_equal(request.name, "add");
    assert_int_equal(request.transforms.count, 2);
    assert_int_equal(request.transforms.items[0].kind, TRANSFORM_BATCH);
    assert_string_equal(request.transforms.items[0].operands.items[0], "a");
    assert_int_equal(request.sizes.count, 2);
    assert_int_equal(config_get(request.sizes.items[0], "M", 0), 65536);
    assert_int_equal(config_get(request.sizes.items[0], "N", 0), 1000);
    assert_string_equal(request.shapes.items[0].dims.items[0], "C");
    assert_string_equal(request.bindings.items[0].value, "-1e-5");
}

static void files_as_people_save_them_mean_the_same(void **state)
{
    (void)state;
    Context *ctx = test_context();
    const Kernel *clean =
        instantiate_text(ctx, "kernel k(x: T[N]) -> (y: T[N]) {\n y[i] = x[i] +\n 1\n}\n", "");
    const Kernel *saved = instantiate_text(ctx,
                                           "\xEF\xBB\xBF# caf\xE9 \xE2\x9C\x93 \"\r\n\t\r\nkernel "
                                           "k(x: T[N]) -> (y: T[N]) {\r\n y[i] = x[i] +\r\n 1\r\n}",
                                           "");
    assert_string_equal(saved->source, clean->source);
    assert_string_equal(kernel_source_text(ctx, saved), kernel_source_text(ctx, clean));
}

static void every_example_and_entry_instantiates(void **state)
{
    (void)state;
    Context *ctx = test_context();
    const char *text = get_file(source_path("docs/examples/kernels.kiln"));
    Source source = {"kernels.kiln", text, strlen(text)};
    Requests exports = module_exports(module_load(ctx, duplicate(ctx, &source, sizeof source)));
    assert_true(exports.count >= 13);
    EACH (request, exports)
        request_instantiate(ctx, request);

    Entries entries = module_entries(ctx, module_catalogue(ctx));
    EACH (entry, entries) {
        if (entry->name[0] == '_' || !entry->group[0] || !entry->bound[0])
            fail_test("%s is private, or lacks a group or bound", entry->name);
        Request request = {module_catalogue(ctx), entry->name};
        Types types = module_entry_types(ctx, request.module, entry->name);
        assert_int_equal(types.count > 0, request_can_bind(ctx, &request, "T"));
        PUSH(ctx, request.hints, (Binding){"D", "8"});
        EACH (type, types) {
            PUSH(ctx, request.bindings, (Binding){"T", type_name(*type)});
            request_instantiate(ctx, &request);
        }
    }
}

int main(void)
{
    support_start();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(operators_are_pythons),
        cmocka_unit_test(values_are_promoted_and_narrowed_once),
        cmocka_unit_test(functions_have_locals_loops_and_results),
        cmocka_unit_test(complex_numbers_are_pairs),
        cmocka_unit_test(reductions_give_numpys_values),
        cmocka_unit_test(statements_follow_their_ranges),
        cmocka_unit_test(sorting_is_stable_and_nan_is_the_largest),
        cmocka_unit_test(operands_broadcast),
        cmocka_unit_test(a_sum_may_be_as_long_as_the_limit_allows),
        cmocka_unit_test(signatures_keep_their_order),
        cmocka_unit_test(only_unproved_subscripts_cost_anything),
        cmocka_unit_test(each_result_keeps_only_what_it_needs),
        cmocka_unit_test(an_assertion_has_ranges_and_text),
        cmocka_unit_test(hints_bind_only_what_locals_need),
        cmocka_unit_test(exports_are_read_in_any_layout),
        cmocka_unit_test(files_as_people_save_them_mean_the_same),
        cmocka_unit_test(every_example_and_entry_instantiates),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
