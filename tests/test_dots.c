/* Dot instructions: which sums get them, and that each is exact, in every section and feature. */
#include "support/kernel_checks.h"

#include <math.h>
#include <string.h>

#include "base/text.h"
#include "support/language.h"
#include "support/sections.h"

static const char file[] = "tests/data/dots.kiln";

static const char *generated(const char *name, const char *bindings, const char *isa)
{
    Context *ctx = test_context();
    bool is_own = !starts_with(name, "linear");
    const char *what = is_own ? format_text(ctx, "%s:%s", source_path(file), name) : name;
    output_of(KILN("gen", what, "--isa", isa, "--name", "k", "-o", ".", *bindings ? "-D" : NULL,
                   bindings));
    return get_file("k.c");
}

static void the_ranges_choose_the_instruction(void **state)
{
    (void)state;
    static const struct {
        const char *kernel, *bindings, *isa, *wanted, *unwanted;
    } cases[] = {
        {"rows", "A=u8,B=i8", "avx512vnni", "_mm512_dpbusd_epi32", "maddubs"},
        {"rows", "A=i8,B=i8", "avxvnni", "_mm256_dpbusd_avx_epi32", "maddubs"},
        {"rows", "A=u8,B=i8", "avx512", "_mm512_madd_epi16", "dpbusd"},
        {"rows", "A=i16,B=i8", "avx512vnni", "_mm512_dpwssd_epi32", "dpbusd"},
        {"rows", "A=i16,B=i16", "avx512vnni", "mullo", "dpwssd"},
        {"rows", "A=i8,B=i8", "dotprod", "sdot", "smmla"},
        {"rows", "A=u8,B=i8", "i8mm", "usdot", "smmla"},
        {"requantised", "", "avx512vnni", "_mm512_dpbusd_epi32", "dpwssd"},
        {"convolution", "", "avx512vnni", "_mm512_dpbusd_epi32", "dpwssd"},
        {"nibbles", "", "avx2", "_mm256_maddubs_epi16", "dpbusd"},
        {"nibbles", "", "vector", "_mm_madd_epi16", "gather"},
        {"with_minimum", "", "avx2", "_mm256_maddubs_epi16", "gather"},
        {"scaled_inside", "", "avx512vnni", "_mm512_dpbusd_epi32", "gather"},
        {"named_steps", "", "avx512vnni", "_mm512_shuffle_epi8", "level_"},
        {"float_terms", "", "avx512vnni", "_mm512_dpbusd_epi32", "dpwssd"},
        {"linear_q8_0", "", "avx2", "_mm256_madd_epi16", "maddubs"},
        {"linear_iq4_nl", "", "dotprod", "vqtbl1q_u8", "smmla"},
        {"linear_q4_0", "", "i8mm", "smmla", "usdot"},
        {"linear", "T=bf16", "avx512bf16", "_mm512_dpbf16_ps", "dpbusd"},
        {"linear", "T=bf16", "armbf16", "bfdot", "sdot"},
        {"linear", "T=bf16", "avx512", "fmadd", "dpbf16"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const char *text = generated(cases[i].kernel, cases[i].bindings, cases[i].isa);
        if (!strstr(text, cases[i].wanted) || strstr(text, cases[i].unwanted))
            fail_test("%s with %s for %s should have %s, and not %s", cases[i].kernel,
                      cases[i].bindings, cases[i].isa, cases[i].wanted, cases[i].unwanted);
    }
}

static void a_feature_adds_only_what_uses_it(void **state)
{
    (void)state;
    const char *text = generated("linear_q4_0", "", "avx512vnni");
    assert_contains(text, "#if defined(KILN_AVX512VNNI)\n    if (kiln_has_avx512vnni())");
    assert_contains(text, "--isa avx512,avx512vnni");
    assert_null(strstr(text, "epilogue_vnni"));
    assert_null(strstr(generated("linear", "", "avx512vnni,avx512bf16"), "KILN_AVX512VNNI"));
}

#define PLAIN                                                            \
    {                                                                    \
        "M=1,K=0,N=3", "M=3,K=3,N=1", "M=2,K=77,N=21", "M=19,K=131,N=70" \
    }
#define BLOCKS                                           \
    {                                                    \
        "M=2,NB=0,N=3", "M=1,NB=3,N=70", "M=7,NB=2,N=33" \
    }
#define IMAGES                                 \
    {                                          \
        "M=1,W=1,K=3,N=2", "M=4,W=5,K=18,N=35" \
    }

static const KernelCase sums[] = {
    {file, "rows", "A=u8 B=i8", PLAIN},
    {file, "rows", "A=i8 B=i8 pack=w", PLAIN},
    {file, "rows", "A=u8 B=u8 K=64", {"M=17,N=37"}},
    {file, "rows", "A=i16 B=u8", PLAIN},
    {file, "rows", "A=i8 B=i16 pack=w", PLAIN},
    {file, "rows", "A=i8 B=u8", {"M=13,K=70000,N=13"}},
    {file, "columns", "A=i8 B=i8", PLAIN},
    {file, "columns", "A=u8 B=i8 pack=w", PLAIN},
    {file, "matvec", "A=i8 B=i8", {"K=1,N=1", "K=301,N=19"}},
    {file, "matvec", "A=u8 B=i8 pack=w", {"K=301,N=69"}},
    {file, "vectors", "A=u8 B=i8", {"K=1", "K=301"}},
    {file, "requantised", "", PLAIN},
    {file, "requantised", "pack=w", PLAIN},
    {file, "convolution", "", IMAGES},
    {file, "convolution", "pack=w", IMAGES},
    {file, "convolution", "K=8", {"M=4,W=5,N=35"}},
    {file, "planes", "", IMAGES},
    {file, "nibbles", "", PLAIN},
    {file, "nibbles", "pack=w", PLAIN},
    {file, "groups", "", BLOCKS},
    {file, "groups", "pack=w pack=zero pack=scale", BLOCKS},
    {file, "with_minimum", "", BLOCKS},
    {file, "with_minimum", "pack=w", BLOCKS},
    {file, "scaled_inside", "", BLOCKS},
    {file, "scaled_inside", "pack=w", BLOCKS},
    {file, "signs", "pack=w", BLOCKS},
    {file, "ternary", "", BLOCKS},
    {file, "ternary", "pack=w", BLOCKS},
    {file, "named_steps", "", BLOCKS},
    {file, "float_terms", "", BLOCKS},
    {file, "float_terms", "pack=w", BLOCKS},
    {file, "both_blocks", "", {"NB=1,N=1", "NB=9,N=50"}},
    {file, "both_blocks", "pack=w", {"NB=1,N=1", "NB=9,N=50"}, "block_k=4"},
    {NULL, "linear_q8_0", "pack=w", BLOCKS},
    {NULL, "linear_q4_0", "", BLOCKS},
    {NULL, "linear_q4_0", "pack=w", BLOCKS, "width=1"},
    {NULL, "linear_q4_0", "pack=w N=10", {"M=9,NB=3"}, "width=8,block_m=4,block_k=2"},
    {NULL, "linear_q5_0", "pack=w", BLOCKS},
    {NULL, "linear_q4_k", "", BLOCKS},
    {NULL, "linear_q4_k", "pack=w", BLOCKS, "unpack=0"},
    {NULL, "linear_q5_k", "pack=w", BLOCKS},
    {NULL, "linear_q6_k", "", BLOCKS},
    {NULL, "linear_iq4_nl", "pack=w", BLOCKS},
    {NULL, "linear_mxfp4", "T=bf16", BLOCKS},
    {NULL, "linear", "T=bf16", PLAIN},
    {NULL, "linear", "T=bf16 pack=weight", PLAIN},
    {NULL, "matmul", "T=bf16", PLAIN},
    {NULL, "gated_linear", "T=bf16 pack=gate pack=up", PLAIN},
    {NULL, "linear", "pack=weight", PLAIN},
};

typedef struct Tier {
    const char *name;
    Isa isa;
    unsigned lacks;
} Tier;

static void they_agree_with_the_interpreter(void **state)
{
    Context *ctx = test_context();
    const Tier *tier = *state;
    need_section(tier->isa);
    KernelCases cases = {0};
    for (int i = 0; i < COUNT_OF(sums); i++)
        if (is_sampled(format_text(ctx, "%d %s", i, tier->name), 8))
            PUSH(ctx, cases, sums[i]);
    assert_string_equal(
        check_in_section(ctx, emulator_for(tier->isa), tier->isa, tier->lacks, cases), "");
}

/* 255 * -128 twice is more than 16 bits hold, and 70,000 times more than 32 do. */
static void nothing_saturates_or_wraps(void **state)
{
    (void)state;
    put_file("extreme.kiln", "import \"dots.kiln\"\n"
                             "kernel k(a: u8[], b: i8[]) -> (y: i64[2]) {\n"
                             "    x[i < 13, k < 70000] = a[]\n    w[j < 13, k < 70000] = b[]\n"
                             "    all = rows(x, w, A = i32, B = i32)\n"
                             "    y[0] = min(i, j: all[i, j]); y[1] = max(i, j: all[i, j])\n}");
    put_file("dots.kiln", get_file(source_path(file)));
    const char *out = output_of(KILN("run", "extreme.kiln", "255", "-128"));
    Array y = array_parse(test_context(), out, TYPE_I64);
    assert_true(array_number(&y, 0) == -2284800000.0 && array_number(&y, 1) == -2284800000.0);
}

static void a_total_of_32_bits_wraps(void **state)
{
    (void)state;
    put_file("wraps.kiln", "kernel k(a: u8[], b: i8[]) -> (y: i32[9, 17]) {\n"
                           "    x[i < 9, k < 70000] = a[]\n    w[j < 17, k < 70000] = b[]\n"
                           "    y[i, j] = sum(k: x[i, k] * w[j, k])\n}");
    Array y =
        array_parse(test_context(), output_of(KILN("run", "wraps.kiln", "255", "-128")), TYPE_I32);
    for (int i = 0; i < 9 * 17; i++)
        assert_true(array_number(&y, i) == 255.0 * -128 * 70000 + 4294967296.0);
}

static void quantising_saturates_and_takes_nan_as_zero(void **state)
{
    (void)state;
    put_file("clamps.kiln", "kernel k(x: f32[8]) -> (y: i32[2, 8]) {\n"
                            "    wide[i < 64] = x[i % 8]\n"
                            "    local u: u8[64] = 0\n    local s: i8[64] = 0\n"
                            "    u[i] = u8(clamp(wide[i], 0, 255))\n    s[i] = i8(wide[i])\n"
                            "    y[r, i] = where(r == 0, u[40 + i], s[40 + i])\n}");
    const char *out =
        output_of(KILN("run", "clamps.kiln", "[nan, inf, -inf, 3e9, -0.9, 254.9, -128.5, 127.5]"));
    static const int expected[] = {0, 255, 0,    255, 0, 254, 0,    127,
                                   0, 127, -128, 127, 0, 127, -128, 127};
    Array y = array_parse(test_context(), out, TYPE_I32);
    for (int i = 0; i < COUNT_OF(expected); i++)
        assert_true(array_number(&y, i) == expected[i]);
}

/* The weights are subnormal in one product, and the results in the other. */
static void tiny_bf16_numbers_are_not_flushed(void **state)
{
    (void)state;
    put_file("tiny.kiln", "kernel k(a: f32[], b: f32[]) -> (y: f32[1]) {\n"
                          "    local x: bf16[20, 64] = 0\n    local w: bf16[40, 64] = 0\n"
                          "    x[i, 9] = a[]\n    w[37, 8 + k] = b[] for k < 2\n"
                          "    all[i, j] = sum(k: x[i, k] * w[j, k])\n"
                          "    y[0] = max(i, j: all[i, j])\n}");
    static const int exponents[][2] = {{100, -130}, {-70, -70}, {-56, -56}};
    for (int i = 0; i < COUNT_OF(exponents); i++) {
        Context *ctx = test_context();
        const char *out =
            output_of(KILN("run", "tiny.kiln", format_text(ctx, "%.9g", ldexp(1, exponents[i][0])),
                           format_text(ctx, "%.9g", ldexp(1, exponents[i][1]))));
        Array y = array_parse(ctx, out, TYPE_F32);
        assert_true(array_number(&y, 0) == ldexp(1, exponents[i][0] + exponents[i][1]));
    }
}

#define WITHOUT(feature) (1U << FEATURE_##feature)

int main(void)
{
    static const Tier tiers[] = {
        {"avx512_with_features", ISA_AVX512},
        {"avx512_alone", ISA_AVX512, ALL_FEATURES},
        {"avx2_with_features", ISA_AVX2},
        {"neon_with_features", ISA_NEON},
        {"neon_with_dotprod", ISA_NEON, WITHOUT(I8MM) | WITHOUT(ARMBF16)},
        {"neon_alone", ISA_NEON, ALL_FEATURES},
        {"wasm128", ISA_WASM128},
        {"vector", ISA_VECTOR},
        {"portable", ISA_PORTABLE},
    };
    support_start();
    struct CMUnitTest tests[6 + COUNT_OF(tiers)] = {
        cmocka_unit_test(the_ranges_choose_the_instruction),
        cmocka_unit_test(a_feature_adds_only_what_uses_it),
        cmocka_unit_test(nothing_saturates_or_wraps),
        cmocka_unit_test(a_total_of_32_bits_wraps),
        cmocka_unit_test(quantising_saturates_and_takes_nan_as_zero),
        cmocka_unit_test(tiny_bf16_numbers_are_not_flushed),
    };
    for (int i = 0; i < COUNT_OF(tiers); i++)
        tests[6 + i] = (struct CMUnitTest){tiers[i].name, they_agree_with_the_interpreter, NULL,
                                           NULL, (void *)&tiers[i]};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
