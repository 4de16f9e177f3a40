/* The language's limits: what is past one is refused by name in 256 MB, and what is within them is
 * generated without running out of stack or memory. */
#include <stdlib.h>
#include <string.h>

#include "support/support.h"

#define KERNEL(body) "kernel k(x: T[N], p: i64[N]) -> (y: T[N]) {\n" body "\n}\n"
#define VALUE(value) KERNEL("y[i] = " value)
#define DOUBLING(levels, base) "fn f0(x) = " base "\n`" levels " fn f@(x) = f#(f#(x))\n`"
#define CALLING(levels, body) \
    "kernel k0(inout y: T[N]) { y[i] += 1 }\n`" levels " kernel k@(inout y: T[N]) { " body " }\n`"
#define OF_STRUCTS(value) "kernel k(x: S[N]) -> (y: T[N]) { y[i] = " value " }"

static const char too_long[] = "source is limited to 1 MiB";
static const char too_deep[] = "is limited to 200";
static const char too_many[] = "rank is limited to 8";
static const char too_large[] = "limited to 100,000 operations";

/* Writes k.kiln. "`3 a#,`" stands for "a0,a1,a2,"; `@` is one more than `#`. */
static void write_source(const char *pattern)
{
    Text text = {test_context()};
    for (const char *open; (open = strchr(pattern, '`')); pattern = strchr(open + 1, '`') + 1) {
        text_add_bytes(&text, pattern, (size_t)(open - pattern));
        char *part;
        long count = strtol(open + 1, &part, 10);
        for (long i = 0; i < count; i++) {
            for (const char *at = part + 1; *at != '`'; at++) {
                if (*at == '#' || *at == '@')
                    text_format(&text, "%ld", i + (*at == '@'));
                else
                    text_add_bytes(&text, at, 1);
            }
        }
    }
    text_add(&text, pattern);
    put_file("k.kiln", text_string(&text));
}

/* ASan reserves terabytes, and takes more stack. */
#ifdef __SANITIZE_ADDRESS__
static const char confinement[] = "set -f; ulimit -s 32768 && exec \"$KILN\" $1";
#else
static const char confinement[] = "set -f; ulimit -s 4096 && ulimit -d 262144 && exec \"$KILN\" $1";
#endif

/* The command is split at its spaces. */
static Captured confined(const char *command)
{
    return CAPTURE("sh", "-c", confinement, "sh", command);
}

static void check_refusal(const char *pattern, const char *command, const char *limit)
{
    write_source(pattern);
    Captured captured = confined(command);
    if (captured.status != 1 || !strstr(captured.err, limit))
        fail_test("kiln %s on %s\ngave status %d, and not '%s':\n%.500s", command, pattern,
                  captured.status, limit, captured.err);
    assert_false(file_exists("out"));
}

static void check_refusals(const char *const *patterns, int count, const char *limit)
{
    for (int i = 0; i < count; i++)
        check_refusal(patterns[i], "gen k.kiln -o out", limit);
}

static void source_ends_at_one_mebibyte(void **state)
{
    (void)state;
    write_source("fn f(x) = x\n`1048564  `");
    assert_int_equal(strlen(get_file("k.kiln")), 1 << 20);
    assert_string_equal(output_of(confined("run k.kiln -t interp [2]")), "[2.0]\n");
    check_refusal("fn f(x) = x\n`1048565  `", "gen k.kiln -o out", too_long);
    check_refusal("`3000000  `", "gen k.kiln -o out", too_long);
}

static void every_construct_that_nests_ends_at_200(void **state)
{
    (void)state;
    static const char *const patterns[] = {
        VALUE("`201 (`x[i]`201 )`"),
        VALUE("`100000 -`x[i]"),
        VALUE("`100000 not `x[i]"),
        VALUE("`100000 2 ** `x[i]"),
        VALUE("`201 sin(`x[i]`201 )`"),
        VALUE("`201 clamp(x = `x[i]`201 )`"),
        VALUE("`202 p[`i`202 ]`"),
        VALUE("`201 sum(j < 2: `x[i]`201 )`"),
        VALUE("`201 sum(j < `p[i]`201 : 1)`"),
        "fn f(x) { `100000 if x { `",
        "fn f(x) { `100000 while x { `",
        "fn f(x) { `300 if x < # { return # } else ` { return x } }",
        KERNEL("grid q < N { `300 for k# < 2 { `"),
        KERNEL("grid q < N {\nview v0 = x[:]\n`201 view v@ = v#[:]\n`y[q] = v201[q] }"),
        "fn f0(x) = x\n`300 fn f@(x) = f#(x)\n`",
        "fn f0(x) = x\n`30000 fn f@(x) = f#(x)\n`",
        "fn f0(x) = x\n`300 fn f@(x) = f#(x)\n`" VALUE("`301 f#(x[i]) + `0"),
        "export e = `100000 check(`neg",
        "const A = `300 [`",
        "const A0 = 1\n`300 const A@ = A#\n`" VALUE("A300"),
        "kernel g(inout y: T[N]) { `150 for t# < 1 { `y[i] = 1`150 }` }\n" KERNEL(
            "y[i] = 0; `150 for t# < 1 { `g(y)`150 }`"),
    };
    check_refusals(patterns, COUNT_OF(patterns), too_deep);
}

static void rank_ends_at_eight(void **state)
{
    (void)state;
    static const char *const patterns[] = {
        "kernel k(x: T[`9 1, `]) { }",         "export e = neg with x = [`9 1, `]",
        "export e = `200 batch(`neg`200 )`",   KERNEL("t[`9 i# < 2, `] = 1"),
        KERNEL("local t: T[`9 2, `] = 1"),     KERNEL("grid `8 q# < 2, `q < 2 { }"),
        VALUE("sum(`8 j# < 2, `j < 2: x[i])"),
    };
    check_refusals(patterns, COUNT_OF(patterns), too_many);
    check_refusal("fn f(x) = (`1025 x, `)", "gen k.kiln -o out", "limited to 1024 items");
}

static void operations_end_at_100000(void **state)
{
    (void)state;
    static const char *const patterns[] = {
        DOUBLING("100", "x * x"),
        DOUBLING("40", "x + 1") "kernel k(x: T[f40(N)]) -> (y: T[N]) { y[i] = x[i] }",
        "fn f0(x = 1) = x\n`60 fn f@(x = f#() + f#()) = x\n`",
        "fn f(x) = x`100001 +x`",
        "fn f(x) = x`520000 +1`",
        "fn f(x) {\n`80000 x = x*x+1\n`return x }",
        "fn f(x) {\n`1000 x = x * x + #\n`return (`100 x + #, `) }",
        VALUE("x[i]`200000 +x[i]`"),
        VALUE("0`60000 +x[p[i]+#]`"),
        "kernel k(x: T[M]) -> (y: T[N]) { y[i] = 0`60000 +x[i+#]` }",
        VALUE("`60 var(j < 2: `x[i]`60 )`"),
        VALUE("`60 argmax(j: x[j] + `x[i]`60 )`"),
        KERNEL("y[i] = 0\n`90000 y[i]+=x[i]\n`"),
        KERNEL("t0[i] = x[i]\n`30000 t@[i]=t#[i]*3+x[i]\n`y[i] = t30000[i]"),
        KERNEL("require `100 (`N`100 ) ** 2` > 0\ny[i] = x[i]"),
        "kernel k(x: T[`100 (`M`100 ) ** 2`]) -> (y: T[]) { y[] = 0 }",
        CALLING("60", "k#(y); k#(y)"),
        "struct S { a: u8 }\nfn f0(s) = s.a\n`60 fn f@(s) = f#(s) + f#(s)\n`" OF_STRUCTS(
            "f60(x[i])"),
        "fn f(x) { while `100 (`x`100 ) ** 2` > 1 { x = x / 2 }; return x }",
    };
    check_refusals(patterns, COUNT_OF(patterns), too_large);
}

static void tables_structs_and_calls_have_limits(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"const A[n < 1025, m < 1024] = n\n" VALUE("A[0, 0]"), "limited to 1Mi elements"},
        {"`5 const A#[n < 1 << 20] = n\n`" VALUE("`5 A#[0] + `0"),
         "limited to 4Mi elements in all"},
        {"struct S {\n`1025 a#: u8\n`}", "limited to 1024 fields"},
        {"struct S { a: u8[1 << 40, 1 << 40] }\n" OF_STRUCTS("0"), "limited to 16 MiB"},
        {CALLING("65", "k#(y)"), "limited to 64 deep"},
#ifndef __SANITIZE_ADDRESS__
        {"fn f(x) { while x > 0 { x = abs(x) }; return x }\nconst A = f(1.5)\n" VALUE("A"),
         "250,000,000 steps"},
#endif
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        check_refusal(cases[i][0], "gen k.kiln -o out", cases[i][1]);
}

/* Each level calls the next with two lists of types, so no two calls share a specialisation. */
static void specialisations_count_as_operations(void **state)
{
    (void)state;
    Text text = {test_context()};
    text_add(&text, "fn f0(a, `29 b#, `) = a\n");
    for (int i = 0; i < 30; i++)
        text_format(&text, "fn f%d(a, `29 b#, `) = f%d(`29 b#, `f32(a)) + f%d(`29 b#, `f64(a))\n",
                    i + 1, i, i);
    check_refusal(text_string(&text), "gen k.kiln -o out", too_large);
}

static void transformations_keep_to_the_limits(void **state)
{
    (void)state;
    static const char *const patterns[] = {
        "export e = `200 jvp(`sin`200 )`",
        "export e = `200 vjp(`sin`200 )`",
        "export e = `100 jvp(vjp(`softmax`200 )`",
        DOUBLING("14", "x * x + 1") "export e = jvp(jvp(f14))",
        DOUBLING("14", "x * x + 1") "export e = vjp(f14)",
        DOUBLING("15", "7 // x") "export e = check(f15) with T = i32",
    };
    check_refusals(patterns, COUNT_OF(patterns), too_large);
    static const char linear[] = "export e = `200 jvp(`neg`200 )`";
    check_refusal(linear, "gen k.kiln -o out", "limited to 4,096 parameters");
    check_refusal(linear, "run k.kiln [1]", "limited to 4,096 parameters");
    check_refusal(VALUE("0`5000 + x[p[i] + #]`"), "gen k.kiln --check -o out", "limited to 256");
}

static void every_command_refuses(void **state)
{
    (void)state;
    static const char *const commands[] = {
        "show k.kiln --stage tensor",
        "show k.kiln --stage loop",
        "gen k.kiln -t cuda -o out",
        "gen k.kiln --bind torch -o out",
        "run k.kiln [1]",
        "run k.kiln -t interp [1]",
        "variants k.kiln",
        "tune k.kiln --size N=8 -o out",
        "bench k.kiln --size N=8",
    };
    for (int i = 0; i < COUNT_OF(commands); i++) {
        check_refusal(DOUBLING("100", "x * x"), commands[i], too_large);
        check_refusal("fn f(x) = `300 (`", commands[i], too_deep);
        check_refusal("kernel k(x: T[`9 1, `]) { }", commands[i], too_many);
        check_refusal("`1100000  `", commands[i], too_long);
    }
}

/* The results follow by hand from x = [1]. */
static void what_is_within_the_limits_works(void **state)
{
    (void)state;
    static const struct {
        const char *pattern, *arguments, *result;
    } cases[] = {
        {VALUE("`199 (1 + `x[i]`199 )`"), "[1] [0]", "[200.0]"},
        {VALUE("`199 (`x[i]`199 ) ** 2`"), "[1] [0]", "[1.0]"},
        {VALUE("x[`198 p[`i`198 ]`]"), "[1] [0]", "[1.0]"},
        {VALUE("`198 sum(j# < 1: `x[i]`198 )`"), "[1] [0]", "[1.0]"},
        {VALUE("`100 sum(j < `1`100 : 1)`"), "[1] [0]", "[1.0]"},
        {"fn f(x) {\n`199 if x > 0 { x += 1\n``199 }\n`return x }", "[1]", "[200.0]"},
        {"fn f(x) {\n`199 while x < 5 { x += 1\n``199 }\n`return x }", "[1]", "[5.0]"},
        {KERNEL(
             "grid q < N {\nview v0 = x[q :+ 8]\n`190 view v@ = v#[p[0] :+ 8]\n`y[q] = v190[0] }"),
         "[1] [0]", "[1.0]"},
        {DOUBLING("15", "x + 1"), "[1]", "[32769.0]"},
        {DOUBLING("14", "x + 1") VALUE("x[f14(i) - 16384]"), "[1] [0]", "[1.0]"},
        {"fn f0(x) = x\n`198 fn f@(x) = f#(x) + 1\n`", "[1]", "[199.0]"},
        {"fn f(x) = x`30000 + 1`", "[1]", "[30001.0]"},
        {KERNEL("t0[i] = x[i]\n`3000 t@[i] = t#[i] + 1\n`y[i] = t3000[i]"), "[1] [0]", "[3001.0]"},
        {CALLING("64", "k#(y)") "export e = k64", "[1]", "[2.0]"},
        {KERNEL("t0[i] = where(i > 0, x[i], 1)\n`1000 t@[i] = t#[i] + 1\n`y[i] = t1000[i - 1]"),
         "[1] [0]", "[1001.0]"},
        {"const A = [`70000 #, `]\n" VALUE("A[p[i]]"), "[1] [69999]", "[69999.0]"},
        {"fn f(x) = x`20000 + x`\nexport e = vjp(f)", "[1] [1]", "[20001.0]"},
        {DOUBLING("11", "2 * x - x") "export e = vjp(f11)", "[1] [3]", "[3.0]"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        write_source(cases[i].pattern);
        const char *run =
            format_text(test_context(), "run k.kiln -t interp %s", cases[i].arguments);
        const char *commands[] = {run, "show k.kiln --stage tensor",
                                  "gen k.kiln --isa avx2 -o generated"};
        for (int c = 0; c < COUNT_OF(commands); c++) {
            Captured captured = confined(commands[c]);
            if (captured.status != 0 || (c == 0 && !strstr(captured.out, cases[i].result)))
                fail_test("kiln %s on %s\ngave status %d:\n%.200s%.500s", commands[c],
                          cases[i].pattern, captured.status, captured.out, captured.err);
        }
    }
}

static void listing_variants_keeps_no_attempt(void **state)
{
    (void)state;
    assert_contains(output_of(confined("variants layer_norm --vjp")), "width=");
    assert_contains(output_of(confined("variants gather_rows --vjp --check")), "width=");
}

static void generating_keeps_no_export_and_no_launch(void **state)
{
    (void)state;
    write_source("`40 export e# = linear with N = 6#\n`");
    output_of(confined("gen k.kiln --name exports -o generated"));
    write_source(
        KERNEL("t0[i] = x[i]\n`300 t@[i < N] = sum(j: t#[j] * (i + #.5))\n`y[i] = t300[i]"));
    output_of(confined("gen k.kiln --name launches -o generated"));
}

/* Were a function shown twice, the text would not load. */
static void a_function_is_shown_once(void **state)
{
    (void)state;
    write_source("fn f(x) = 7 // x\n`2 export e# = check(f) with T = i32, N = @\n`");
    put_file("shown.kiln", output_of(confined("show k.kiln --stage tensor")));
    assert_contains(output_of(confined("show shown.kiln --stage tensor")), "kernel e1");
}

int main(void)
{
    support_start();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(source_ends_at_one_mebibyte),
        cmocka_unit_test(every_construct_that_nests_ends_at_200),
        cmocka_unit_test(rank_ends_at_eight),
        cmocka_unit_test(operations_end_at_100000),
        cmocka_unit_test(tables_structs_and_calls_have_limits),
        cmocka_unit_test(specialisations_count_as_operations),
        cmocka_unit_test(transformations_keep_to_the_limits),
        cmocka_unit_test(every_command_refuses),
        cmocka_unit_test(what_is_within_the_limits_works),
        cmocka_unit_test(listing_variants_keeps_no_attempt),
        cmocka_unit_test(generating_keeps_no_export_and_no_launch),
        cmocka_unit_test(a_function_is_shown_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
