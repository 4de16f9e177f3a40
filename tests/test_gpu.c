/* GPU code with no GPU: the simulator as each architecture and under sanitizers, three OpenCL
 * drivers, and the vendors' compilers.
 *
 * Each case takes a seeded sample of the kernels. KILN_SEED picks another, and KILN_FULL=1
 * takes them all. */
#include "support/kernel_checks.h"

#include <glob.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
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
static const char *check(const char *runner, const char *flags, const char *arguments, int sample)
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
    return run.out;
}

static void a_filter_that_matches_nothing_fails(void **state)
{
    (void)state;
    const char *program = test_program("check_device");
    assert_refused(CAPTURE(program, "-k", "no_such_kernel", "cpu", "examples"), 2, "no kernel");
    assert_refused(CAPTURE(program, "-t", "f31", "cpu", "catalogue"), 2, "no kernel");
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

/* Debian 12 has no driver for a CPU with subgroups, halves or dots of bytes. ./dev installs
 * Intel's. */
static const char *with_extensions(const char *vendor)
{
    const char *driver = getenv("KILN_EXTENSIONS_ICD");
    if (!driver || access(driver, R_OK) != 0)
        skip();
    return format_text(test_context(), "env OCL_ICD_VENDORS=%s VENDOR=%s", driver, vendor);
}

static void subgroup_variants_are_right(void **state)
{
    (void)state;
    check(with_extensions(""), "", "-w 64 -c subgroup=4 -e 20000 opencl:0 examples", 3);
}

/* The host file picks the family's schedules, and `used` must be among what it prints of that. */
static void check_family(const char *runner, const char *arguments, int sample, const char *used)
{
    Context *ctx = test_context();
    const char *flags =
        format_text(ctx, "-include %s", source_path("tests/data/generated/disguise.h"));
    assert_contains(check(format_text(ctx, "%s TRACE=1", runner), flags,
                          format_text(ctx, "-u -e 200000 %s", arguments), sample),
                    used);
}

static void defaults_use_the_extensions_that_there_are(void **state)
{
    (void)state;
    check_family(with_extensions("Intel"), "-k softmax -t f16 opencl:0 examples", 0,
                 "HAS_SUBGROUPS");
    check_family(with_extensions("ARM"), "-k reduce opencl:0 examples", 2, "HAS_SUBGROUPS");
    check_family(with_extensions("AMD"), "-t f16 opencl:0 catalogue", 4, "HAS_HALF");
    check_family(with_extensions("QUALCOMM"), "-k linear_q opencl:0 catalogue", 1, "HAS_DOTS");
}

static void mali_does_without_local_memory(void **state)
{
    (void)state;
    check_family(POCL " VENDOR=ARM", "-k matmul -t f32 opencl:0 examples", 1, "launched 64 items");
    check_family(POCL " VENDOR=ARM", "-k transpose opencl:0 examples", 1, "launched 64 items");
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
          "-DKILN_MAX_BLOCKS=2", "-u -e 20000 opencl:0 catalogue examples", sample);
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

static void oclgrind_finds_nothing_past_bound_sizes(void **state)
{
    (void)state;
    need_tool("oclgrind");
    char directory[PATH_MAX];
    assert_non_null(getcwd(directory, sizeof directory));
    const char *log = format_text(test_context(), "%s/bound.txt", directory);
    put_file(log, "");
    const char *runner = format_text(
        test_context(), "oclgrind --data-races --build-options -cl-opt-disable --log %s", log);
    check(runner, "", "-w 256 -k mirrored_product opencl:0 examples", 0);
    check(runner, "", "-w 256 -k fill_and_clear opencl:0 examples", 0);
    assert_string_equal(get_file(log), "");
}

/* A product in which every sum is `first`, and then `rest` for each of its other terms. */
typedef struct LongSum {
    const char *device, *type, *config;
    int rows, columns, terms;
    double first, rest;
} LongSum;

static void check_long_sum(const LongSum *sum)
{
    Context *ctx = test_context();
    const char *source = format_text(
        ctx,
        "kernel k(x: T[2], w: T[2, N], n: i64) -> (y: f32[%d, N]) {\n"
        "    y[i, j] = sum(k < n: where(i < n, x[minimum(k, 1)], 0) * w[minimum(k, 1), j])\n"
        "}",
        sum->rows);
    Text ones = {ctx};
    for (int j = 0; j < sum->columns; j++)
        text_add(&ones, j ? ",1" : "1");
    output_of(KILN("run", "-e", source, "--device", sum->device, "--dtype", sum->type, "--config",
                   sum->config, format_text(ctx, "[%.17g,%.17g]", sum->first, sum->rest),
                   format_text(ctx, "[[%s],[%s]]", text_string(&ones), text_string(&ones)),
                   format_text(ctx, "%d", sum->terms), "-o", "y.npy"));
    File file = file_read(ctx, "y.npy", SIZE_MAX);
    double exact = sum->first + (sum->terms - 1) * sum->rest;
    double allowance = (514 + sqrt(sum->terms)) * 0x1p-24 * exact;
    for (int i = 1; i <= sum->rows * sum->columns; i++) {
        float y;
        memcpy(&y, file.bytes + file.length - i * sizeof y, sizeof y);
        if (y != exact && !(isfinite(exact) && fabs(y - exact) <= allowance))
            fail_test("%d terms with %s on %s give %.9g, not %.9g", sum->terms, sum->config,
                      sum->device, y, exact);
    }
}

/* After a first term of 1, a block of the small ones is less than half an ULP, so a plain total of
 * the blocks would lose them all. */
static void long_products_stay_within_their_allowance(void **state)
{
    static const char small[] = "block=16,tile_m=2,fill=0";
    static const char tensor_cores[] = "block=64,tile_m=2,tile_n=2,matrix=1,fill=0";
    static const LongSum sums[] = {
        {"cpu", "f32", "pack=1", 9, 37, 1 << 22, 1, 0x1p-34},
        {"cpu", "f32", "block_k=16,block_n=1", 37, 9, 1 << 16, 1, 0x1p-29},
        {"cpu", "f32", "block_k=16", 9, 9, 1 << 14, INFINITY, 1},
        {"cpu", "f32", "pack=1", 5, 500, 1 << 15, 1, 0x1p-29}, /* in thin blocks */
        {"cpu", "f32", "pack=0", 5, 9, 1 << 21, 1, 0x1p-33},
        {"cpu", "f32", "pack=0", 5, 9, 1 << 10, INFINITY, 1},
        {"sim", "f32", small, 5, 9, 1 << 18, 0.125, 0x1.99999ap-4},
        {"sim", "f32", "block=1,tile_m=5,fill=0", 5, 5, 1 << 21, 1, 0x1.fp-34},
        {"sim", "f32", small, 5, 9, 1 << 11, INFINITY, 1},
        {"sim", "f16", tensor_cores, 5, 9, 1 << 14, 1, 0x1.ffcp-4},
        {"sim", "bf16", tensor_cores, 5, 9, 1 << 13, 1, 0x1p-26},
        {"sim", "f32", "block=16,tile_m=2", 5, 9, 1 << 16, 1, 0x1p-33}, /* in chunks */
    };
    (void)state;
    for (int i = 0; i < COUNT_OF(sums); i++)
        check_long_sum(&sums[i]);
}

/* Each value's parts are opposites. Those of `a` lie in another order than those of `b`, so the
 * two parts would be scheduled differently. Every target has duplicates. */
static void check_complex_scatter(const char *device, const char *type, const char *statement)
{
    const char *source =
        format_text(test_context(),
                    "kernel k(n: i64) -> (a: f32[40, 40], b: f32[40, 40], ok: bool[3, 2]) {\n"
                    "    a[i, j] = 40 * i + j + 1\n"
                    "    b[j, i] = -a[i, j]\n"
                    "    y[t < 3, c < 2] = %s(0)\n"
                    "    %s\n"
                    "    ok[t, c] = real(y[t, c]) > 0 and real(y[t, c]) == -imag(y[t, c])\n"
                    "}",
                    type, statement);
    assert_contains(output_of(KILN("run", "-e", source, "--device", device, "38")),
                    "[[true, true],\n [true, true],\n [true, true]]");
}

static void a_complex_scatter_keeps_whole_values(void **state)
{
#define SCATTER "y[(i * i + j) % 7, c] = complex(a[i, j], b[j, i]) for i < 40, j < 40, c < 2"
#define RAGGED "y[(i + j) % 3, c] = complex(a[i, j], b[j, i]) for i < 40, j < n - i, c < 2"
    (void)state;
    check_complex_scatter("sim", "c64", SCATTER);
    check_complex_scatter("sim", "c128", RAGGED);
    check_complex_scatter("sim", "c64", "grid p < 1 { " SCATTER " }");
    check_complex_scatter("cpu", "c128", SCATTER);
    check_complex_scatter("cpu", "c64", "grid p < 1 { " SCATTER " }");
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
        APPEND(ctx, all, chosen);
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
    static const char options[] =
        "-cl-std=CL3.0 -DKILN_RUNG=KILN_INTEL -DKILN_HAS_SUBGROUPS -DKILN_HAS_HALF -DKILN_HAS_DOTS";
    Captured run =
        CAPTURE("ocloc", "compile", "-file", "kernels.cl", "-device", "dg2", "-options", options);
    assert_lacks(output_of(run), "spilled");
    assert_lacks(run.err, "spilled");
}

static void intels_compiler_spills_nothing(void **state)
{
    (void)state;
    need_tool("ocloc");
    compile_sample(TARGET_OPENCL, 3, inspect_with_ocloc);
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
                      "-DKILN_RUNG=KILN_AMD", "-DKILN_HAS_HALF", "-O3", amd_libraries(), "-S",
                      "kernels.cl", "-o", "kernels.s"));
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
        cmocka_unit_test(a_filter_that_matches_nothing_fails),
        cmocka_unit_test(tensor_cores_and_copies_work_on_hopper),
        cmocka_unit_test(tensor_cores_and_rounding_work_on_turing),
        cmocka_unit_test(the_simulator_is_clean_under_sanitizers),
        cmocka_unit_test(kernels_are_right_on_pocl),
        cmocka_unit_test(kernels_are_right_on_rusticl),
        cmocka_unit_test(the_faults_of_mesa_22_are_avoided),
        cmocka_unit_test(subgroup_variants_are_right),
        cmocka_unit_test(defaults_use_the_extensions_that_there_are),
        cmocka_unit_test(mali_does_without_local_memory),
        cmocka_unit_test(oclgrind_finds_nothing_with_small_limits),
        cmocka_unit_test(oclgrind_finds_nothing_with_usual_limits),
        cmocka_unit_test(oclgrind_finds_nothing_in_random_kernels),
        cmocka_unit_test(oclgrind_finds_nothing_past_bound_sizes),
        cmocka_unit_test(long_products_stay_within_their_allowance),
        cmocka_unit_test(a_complex_scatter_keeps_whole_values),
        cmocka_unit_test(nvidias_compiler_spills_nothing),
        cmocka_unit_test(intels_compiler_spills_nothing),
        cmocka_unit_test(amds_compiler_spills_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
