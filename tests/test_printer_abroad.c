/* The printer's cases where they need an emulator or another compiler, and at the rarer widths. */
#include "support/sections.h"

#include "printer/cases.h"

static void avx512_computes_every_case(void **state)
{
    (void)state;
    need_section(ISA_AVX512);
    check_dialect(TARGET_C, ISA_AVX512, (int[]){1, 16, 0});
}

static void neon_computes_every_case(void **state)
{
    (void)state;
    need_section(ISA_NEON);
    check_dialect(TARGET_C, ISA_NEON, (int[]){1, 4, 0});
}

static void check_syntax(const char *compiler, const char *machine, Isa isa, int lanes)
{
    Rig rig = rig_with_cases(TARGET_C, isa, lanes);
    put_file("cases.c", rig_source(&rig));
    const char *const languages[][2] = {{"c", "-std=c99"}, {"c++", "-std=c++11"}};
    /* The cross compiler comes with no C++ library. */
    for (int i = 0; i < (isa == ISA_NEON || isa == ISA_WASM128 ? 1 : COUNT_OF(languages)); i++)
        output_of(capture_words("%s %s -x %s %s -O1 -fsyntax-only " STRICT_WARNINGS " cases.c",
                                compiler, machine, languages[i][0], languages[i][1]));
}

static void wasm128_computes_every_case(void **state)
{
    (void)state;
    need_section(ISA_WASM128);
    check_dialect(TARGET_C, ISA_WASM128, (int[]){1, 4, 0});
    check_syntax("clang", "--target=wasm32-wasi -msimd128", ISA_WASM128, 4);
}

static void x86_sections_draw_no_warnings(void **state)
{
    (void)state;
    need_tool("clang");
#ifndef __x86_64__
    skip();
#endif
    const char *const compilers[] = {"gcc", "clang"};
    for (int i = 0; i < COUNT_OF(compilers); i++) {
        check_syntax(compilers[i], "-m64", ISA_VECTOR, 4);
        check_syntax(compilers[i], "-m64", ISA_AVX2, 1);
        check_syntax(compilers[i], "-m64", ISA_AVX2, 8);
        check_syntax(compilers[i], "-m64", ISA_AVX512, 16);
    }
}

static void neon_draws_no_warnings_from_clang(void **state)
{
    (void)state;
    need_tool("clang");
    need_tool("aarch64-linux-gnu-gcc");
    check_syntax("clang", "--target=aarch64-linux-gnu", ISA_NEON, 4);
}

static void cuda_computes_every_case_at_other_widths(void **state)
{
    (void)state;
    need_tool("c++");
    check_dialect(TARGET_CUDA, 0, (int[]){2, 16, 0});
}

static void opencl_computes_every_case_at_other_widths(void **state)
{
    (void)state;
    check_dialect(TARGET_OPENCL, 0, (int[]){2, 16, 0});
}

static void nvcc_accepts_every_case(void **state)
{
    (void)state;
    need_tool("nvcc");
    Rig rig = rig_with_cases(TARGET_CUDA, 0, 4);
    put_file("cases.cu", rig_source(&rig));
    output_of(CAPTURE("nvcc", "-arch=sm_80", "-Werror", "all-warnings", "-ptx", "-Xcicc", "-O0",
                      "cases.cu"));
}

int main(void)
{
    support_start();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(avx512_computes_every_case),
        cmocka_unit_test(neon_computes_every_case),
        cmocka_unit_test(wasm128_computes_every_case),
        cmocka_unit_test(x86_sections_draw_no_warnings),
        cmocka_unit_test(neon_draws_no_warnings_from_clang),
        cmocka_unit_test(cuda_computes_every_case_at_other_widths),
        cmocka_unit_test(opencl_computes_every_case_at_other_widths),
        cmocka_unit_test(nvcc_accepts_every_case),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
