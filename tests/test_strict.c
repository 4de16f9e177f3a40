/* Generated C under the compilers, warnings and limits that other people's builds have. */
#include "support/support.h"

#include <string.h>

static int generate(void **state)
{
    (void)state;
    output_of(KILN("gen", fixture("strict.kiln"), "--team", "-t", "c,opencl", "-o", "."));
    return 0;
}

static void need_compiler(const char *command)
{
#ifndef __x86_64__
    skip();
#endif
    need_tool(copy_text(test_context(), command, strcspn(command, " ")));
}

static void draws_no_warning(void **state)
{
    need_compiler(*state);
    output_of(capture_words("%s -O1 -fsyntax-only " STRICT_WARNINGS " strict.c", (char *)*state));
}

static void the_opencl_host_draws_none(void **state)
{
    (void)state;
    need_tool("clang");
    output_of(capture_words("cc -std=c99 -fsyntax-only " STRICT_WARNINGS " strict_cl.c"));
    output_of(
        capture_words("clang -xc++ -std=c++11 -fsyntax-only " STRICT_WARNINGS " strict_cl.c"));
}

static const char *compile_for_msvc(const char *clang, const char *flags)
{
    need_compiler(clang);
    output_of(capture_words("%s --target=x86_64-pc-windows-msvc -nostdlibinc -ffreestanding "
                            "-isystem %s -Wall -Wextra -Werror %s -o out strict.c",
                            clang, fixture("msvc"), flags));
    return get_file("out");
}

/* With no -m flag, the sections must come from target attributes. */
static void clang_cl_has_the_sections(void **state)
{
    const char *code = compile_for_msvc(*state, "-O0 -S -emit-llvm");
    assert_contains(code, "@product_avx512_y");
    assert_contains(code, "@llvm.x86.avx512.vpdpbusd");
}

static void msvc_gets_the_sections_and_nothing_of_gcc(void **state)
{
    (void)state;
    const char *flags =
        format_text(test_context(),
                    "-march=sapphirerapids -Wno-unknown-pragmas -Wno-unused-function "
                    "-Wno-unused-const-variable -Wno-builtin-macro-redefined -include %s "
                    "-S -emit-llvm",
                    fixture("msvc/not_clang.h"));
    assert_contains(compile_for_msvc("clang", flags), "@product_avx512_y");
}

static void a_call_fits_a_small_thread(void **state)
{
    (void)state;
    put_file("stacks.kiln", "export rows = softmax\nexport product = matmul\n"
                            "export attend = attention with D = 32\n");
    output_of(KILN("gen", "stacks.kiln", "-o", "."));
    output_of(CAPTURE("cc", "-O2", "-fstack-clash-protection", "-Werror=stack-usage=49152", "-I.",
                      fixture("small_stack.c"), "-pthread", "-lm"));
    output_of(CAPTURE("./a.out"));
}

#define WITH(test, compiler)                                \
    {                                                       \
#test "_with_" compiler, test, NULL, NULL, compiler \
    }

int main(void)
{
    support_start();
    const struct CMUnitTest tests[] = {
        WITH(draws_no_warning, "gcc -std=c99"),
        WITH(draws_no_warning, "g++ -std=c++11"),
        WITH(draws_no_warning, "gcc-11 -std=c99"),
        WITH(draws_no_warning, "clang-13 -std=c99"),
        WITH(draws_no_warning, "clang-13 -xc++ -std=c++11"),
        WITH(draws_no_warning, "clang-22 -std=c99"),
        WITH(draws_no_warning, "clang-22 -xc++ -std=c++11"),
        WITH(draws_no_warning, "clang-22 -std=c99 --target=aarch64-linux-gnu"),
        WITH(draws_no_warning, "clang -std=c99 --target=wasm32-wasi -msimd128"),
        WITH(draws_no_warning, "aarch64-linux-gnu-gcc -std=c99"),
        WITH(draws_no_warning, "x86_64-w64-mingw32-gcc -std=c99"),
        cmocka_unit_test(the_opencl_host_draws_none),
        WITH(clang_cl_has_the_sections, "clang"),
        WITH(clang_cl_has_the_sections, "clang-22"),
        cmocka_unit_test(msvc_gets_the_sections_and_nothing_of_gcc),
        cmocka_unit_test(a_call_fits_a_small_thread),
    };
    return cmocka_run_group_tests(tests, generate, NULL);
}
