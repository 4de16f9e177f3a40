/* GPU code with no GPU: the simulator as each architecture and under sanitizers, three OpenCL
 * drivers, and the vendors' compilers.
 *
 * Each case takes a seeded sample of the kernels. KILN_SEED picks another, and KILN_FULL=1
 * takes them all. */
#include "support/kernel_checks.h"

#include <glob.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/process.h"

enum { NO_DEVICE = 77 };

static int sample_size(int usual)
{
    return getenv("KILN_FULL") ? 0 : usual;
}

static int sample_seed(void)
{
    const char *seed = getenv("KILN_SEED");
    return seed ? (int)strtol(seed, NULL, 10) : 1;
}

static const char *test_program(const char *name)
{
    int directory = (int)(strlen(kiln_path()) - strlen("src/cli/kiln"));
    setenv("KILN_SOURCE", source_path("."), 1);
    return format_text(test_context(), "%.*stests/%s", directory, kiln_path(), name);
}

/* Runs check_device under the command `runner`. `flags` are for the compiler. */
static void check(const char *runner, const char *flags, const char *arguments, int sample)
{
    Context *ctx = test_context();
    Names command = {0};
    command_add_words(ctx, &command, runner);
    PUSH(ctx, command, test_program("check_device"));
    PUSH(ctx, command, "-f");
    PUSH(ctx, command, flags);
    command_add_words(
        ctx, &command,
        format_text(ctx, "-n %d -s %d %s", sample_size(sample), sample_seed(), arguments));
    PUSH(ctx, command, NULL);
    Captured run = capture(command.items);
    if (run.status == NO_DEVICE)
        skip();
    assert_contains(output_of(run), ": right");
}

/* Two blocks, so that each takes several programs. */
static void tensor_cores_and_copies_work_on_hopper(void **state)
{
    (void)state;
    check("env KILN_SIM_ORDER=reverse", "-DKILN_MAX_BLOCKS=2", "-a 90 sim gpu", 0);
}

static void tensor_cores_and_rounding_work_on_turing(void **state)
{
    (void)state;
    check("env", "-DKILN_ARCH=750", "-a 90 -k matmul -e 20000 sim gpu", 0);
    check("env", "-DKILN_ARCH=750", "-k every_value sim gpu", 0);
}

static void the_simulator_is_clean_under_sanitizers(void **state)
{
    (void)state;
    need_tool("g++");
    Text preload = {test_context()};
    text_add(&preload, "env CXX=g++ ASAN_OPTIONS=detect_leaks=0 LD_PRELOAD=");
    for (const char *const *name = (const char *[]){"asan", "ubsan", NULL}; *name; name++) {
        const char *path = output_of(
            CAPTURE("g++", format_text(test_context(), "-print-file-name=lib%s.so", *name)));
        text_format(&preload, "%.*s:", (int)strcspn(path, "\n"), path);
    }
    check(text_string(&preload),
          "-O0 -fsanitize=address,undefined -fno-sanitize-recover=undefined "
          "-fsanitize-recover=alignment -fsanitize-sections=kiln_shared_*",
          "-a 90 -e 20000 sim gpu examples", 3);
}

#define POCL "env OCL_ICD_VENDORS=pocl.icd"
#define RUSTICL "env OCL_ICD_VENDORS=rusticl.icd RUSTICL_ENABLE=llvmpipe"

static void kernels_are_right_on_pocl(void **state)
{
    (void)state;
    check(POCL, "", "opencl:0 catalogue", 8);
    check(POCL, "", "-w 256 opencl:0 catalogue examples", 8);
}

static void kernels_are_right_on_rusticl(void **state)
{
    (void)state;
    check(RUSTICL, "", "opencl:0 catalogue examples", 5);
    /* Its kernels take no more workers than this, and it counts their local memory twice. */
    check(RUSTICL, "", "-w 32 -m 16384 opencl:0 catalogue examples", 4);
}

/* Comparisons after widening, in data and in masks; and sums with zero. */
static void the_faults_of_mesa_22_are_avoided(void **state)
{
    (void)state;
    check(RUSTICL, "", "-k widened opencl:0 examples", 0);
    check(RUSTICL, "", "-w 32 -k softmax -t f16 opencl:0 examples", 0);
    check(RUSTICL, "", "-w 32 -k fma -t f32 opencl:0 catalogue", 0);
    check(RUSTICL, "", "-w 32 -k scatter_add opencl:0 examples", 0);
}

/* Debian 12 has no such driver for a CPU. Name one in OCL_ICD_VENDORS. */
static void subgroup_variants_are_right(void **state)
{
    (void)state;
    check("env", "", "-w 256 -c subgroup=8 -k reduce opencl:0 examples", 0);
    check("env", "", "-w 64 -c subgroup=4 opencl:0 examples", 8);
}

/* Among the duplicate targets of `=`, any one may win. Each report is a line that says what
 * happened, one that names the kernel, and indented details. */
static void assert_only_duplicate_targets(const char *log)
{
    for (const char *line = log; *line; line += strspn(line, "\n")) {
        size_t length = strcspn(line, "\n");
        if (length && *line != '\t') {
            const char *report = format_text(test_context(), "%.*s", (int)length + 32, line);
            assert_contains(report, "Write-write data race at global memory");
            if (!strstr(report, "Kernel: kv_store_"))
                assert_contains(report, "Kernel: scatter_rows_");
        }
        line += length;
    }
}

/* Oclgrind exits with 0 whatever it finds, and lacks some operations that its own optimiser makes.
 * The data includes subscripts that are out of range. */
static void grind(int workers, int local_bytes, int sample)
{
    Context *ctx = test_context();
    need_tool("oclgrind");
    char directory[PATH_MAX];
    assert_non_null(getcwd(directory, sizeof directory));
    const char *log = format_text(test_context(), "%s/grind.txt", directory);
    put_file(log, "");
    check(format_text(ctx,
                      "oclgrind --data-races --check-api --build-options -cl-opt-disable "
                      "--max-errors 1000000 --max-wgsize %d --local-mem-size %d --log %s",
                      workers, local_bytes, log),
          "-DKILN_MAX_BLOCKS=2",
          format_text(ctx, "-w %d -e 20000 opencl:0 catalogue examples", workers), sample);
    assert_only_duplicate_targets(get_file(log));
}

static void oclgrind_finds_nothing_with_small_limits(void **state)
{
    (void)state;
    grind(32, 4096, 10);
}

static void oclgrind_finds_nothing_with_usual_limits(void **state)
{
    (void)state;
    grind(256, 32768, 4);
}

static void oclgrind_finds_nothing_in_random_kernels(void **state)
{
    (void)state;
    need_tool("oclgrind");
    Captured run =
        CAPTURE("env", "KILN_TEST=results*opencl", "oclgrind", "--data-races", "--build-options",
                "-cl-opt-disable", "--max-wgsize", "32", test_program("test_random"));
    output_of(run);
    assert_lacks(run.err, "data race");
    assert_lacks(run.err, "Invalid ");
}

typedef struct Compilation {
    KernelCases cases;
    Target target;
    void (*inspect)(void);
} Compilation;

static void compile_cases(Context *ctx, void *data)
{
    const Compilation *job = data;
    FileSet set = {.name = "kernels", .command = "kiln gen", .targets = 1U << job->target};
    EACH (source, job->cases) {
        EntryPoint entry = kernel_case_entry(ctx, source, set.entries.count);
        entry.config = (Config){0};
        PUSH(ctx, set.entries, entry);
    }
    GeneratedFiles files = generate_files(ctx, &set);
    EACH (file, files)
        put_file(file->name, file->text);
    job->inspect();
}

/* Generates the defaults of a sample as `gen` would, a batch at a time, for `inspect`. */
static void compile_sample(Target target, int sample, void (*inspect)(void))
{
    enum { BATCH = 32 };
    Context *ctx = test_context();
    KernelCases sets[] = {catalogue_kernel_cases(ctx), example_kernel_cases(ctx),
                          gpu_kernel_cases(ctx)};
    KernelCases all = {0};
    for (int i = 0; i < COUNT_OF(sets); i++) {
        KernelCases chosen =
            kernel_cases_sample(ctx, sets[i], sample_size(sample), (uint64_t)sample_seed());
        EACH (source, chosen)
            PUSH(ctx, all, *source);
    }
    for (int first = 0; first < all.count; first += BATCH) {
        KernelCases part = {all.items + first,
                            all.count - first < BATCH ? all.count - first : BATCH};
        context_scoped(ctx, compile_cases, &(Compilation){part, target, inspect});
    }
}

static void inspect_with_nvcc(void)
{
    output_of(CAPTURE("nvcc", "-cubin", "-arch=sm_80", "-Werror", "all-warnings", "-Xptxas",
                      "--warn-on-spills", "kernels_cuda.cu"));
}

static void nvidias_compiler_spills_nothing(void **state)
{
    (void)state;
    need_tool("nvcc");
    compile_sample(TARGET_CUDA, 3, inspect_with_nvcc);
}

static void inspect_with_ocloc(void)
{
    Captured run = CAPTURE("ocloc", "compile", "-file", "kernels.cl", "-device", "dg2");
    assert_lacks(output_of(run), "spilled");
    assert_lacks(run.err, "spilled");
}

static void intels_compiler_spills_nothing(void **state)
{
    (void)state;
    need_tool("ocloc");
    compile_sample(TARGET_OPENCL, 3, inspect_with_ocloc);
}

static void intels_compiler_takes_the_shuffles(void **state)
{
    (void)state;
    need_tool("ocloc");
    output_of(KILN("gen", "reduce_argmax", "-t", "opencl", "--config", "subgroup=8", "--name",
                   "kernels", "-o", "."));
    assert_contains(get_file("kernels.cl"), "sub_group_shuffle_xor(");
    output_of(CAPTURE("ocloc", "compile", "-file", "kernels.cl", "-device", "dg2", "-options",
                      "-cl-std=CL3.0 -DKILN_HAS_SUBGROUPS"));
}

static const char *amd_libraries(void)
{
    glob_t found;
    if (glob("/usr/lib/*/amdgcn/bitcode", 0, NULL, &found) != 0)
        skip();
    const char *flag = format_text(test_context(), "--rocm-device-lib-path=%s", found.gl_pathv[0]);
    globfree(&found);
    return flag;
}

static void inspect_with_clang(void)
{
    static const char key[] = ".vgpr_spill_count:";
    output_of(CAPTURE("clang-15", "-target", "amdgcn-amd-amdhsa", "-mcpu=gfx1030", "-cl-std=CL1.2",
                      "-O3", amd_libraries(), "-S", "kernels.cl", "-o", "kernels.s"));
    const char *at = strstr(get_file("kernels.s"), key);
    assert_non_null(at);
    for (; at; at = strstr(at + 1, key))
        assert_int_equal(strtol(at + strlen(key), NULL, 10), 0);
}

static void amds_compiler_spills_nothing(void **state)
{
    (void)state;
    need_tool("clang-15");
    amd_libraries();
    compile_sample(TARGET_OPENCL, 3, inspect_with_clang);
}

int main(void)
{
    support_start();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tensor_cores_and_copies_work_on_hopper),
        cmocka_unit_test(tensor_cores_and_rounding_work_on_turing),
        cmocka_unit_test(the_simulator_is_clean_under_sanitizers),
        cmocka_unit_test(kernels_are_right_on_pocl),
        cmocka_unit_test(kernels_are_right_on_rusticl),
        cmocka_unit_test(the_faults_of_mesa_22_are_avoided),
        cmocka_unit_test(subgroup_variants_are_right),
        cmocka_unit_test(oclgrind_finds_nothing_with_small_limits),
        cmocka_unit_test(oclgrind_finds_nothing_with_usual_limits),
        cmocka_unit_test(oclgrind_finds_nothing_in_random_kernels),
        cmocka_unit_test(nvidias_compiler_spills_nothing),
        cmocka_unit_test(intels_compiler_spills_nothing),
        cmocka_unit_test(intels_compiler_takes_the_shuffles),
        cmocka_unit_test(amds_compiler_spills_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
