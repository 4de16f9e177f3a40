/* Kernels on which `./dev stress` found a fault that takes more than an input to show: a bound
 * size, a transformation, a setting or a packed operand. Each is run as it was there. */
#include "support/random_cases.h"

#include <string.h>

#include "base/text.h"

typedef struct Found {
    const char *fault, *source;
    const char *sizes; /* of the call */
    const char *bound; /* the axes among those that are constants */
    const char *transform, *config;
    int variant; /* in place of `config`: all are listed, and this one is run */
    int packed;
    Isa isa; /* with `config`: the section that it is for */
    unsigned lacks;
    bool only_generates;
} Found;

static const Found on_cpus[] = {
    {"a test of a variable that follows from an outer index's lanes",
     "kernel invented(x: f32[2, M, N, N]) -> (y: f32[2, M, K, K]) { "
     "centre[i < K] = maximum((i + 0.5) * 0.7 - 0.5, 0.0); "
     "row[i < K] = where(centre[i] < 9e18, i64(centre[i]), -9); "
     "column[i < K] = where(i64(i) < 9e18, i64(i), -9); "
     "wrapped[i < K] = where(row[i] < 0, row[i] + N, row[i]); "
     "a[n < 2, c < M, i < K, j < K] = x[n, c, wrapped[i], column[j]]; "
     "b[n < 2, c < M, i < K, j < K] = x[n, c, row[i], column[j]]; "
     "d[n, c, i, j] = b[n, c, i, j] - a[n, c, i, j]; "
     "e[n, c, i, j] = a[n, c, i, j] + d[n, c, i, j]; y[n, c, i, j] = e[n, c, i, j] }",
     "M=3,N=4,K=6", "MNK", .config = "width=8", .isa = ISA_AVX2},
    {"a range that ends at a reduction which no lane changes",
     "kernel invented(x: f32[M, N], w: f32[K]) -> (y: f32[M, N]) { "
     "y[i, j] = sum(k < i + 1: where(j != k, "
     "sum(u < K * i64(prod(v < i + 1: w[v] * k) > 0): w[u]), x[i, j])) }",
     "M=3,N=21,K=5", ""},
    {"a stage whose range is empty",
     "kernel invented(x: f32[3, M, N, K]) -> (y: f32[3, M, N, K]) { "
     "a[c < 3, i < M, j < N, k < K] = sum(u < 7: x[c, i, j, (k + u - 2) // 2]); "
     "b[c < 3, i < M, j < N, k < K] = "
     "sum(u < 3: a[c, minimum(2 * i + 2, M), j, maximum(k + u - 1, -2)]) - "
     "max(u < 2: a[c, minimum(2 * i, M), j, clamp(k + u - 3, 0, K - 1)]); "
     "d[c < 3, i < M, j < N, k < K] = b[c, (i + 2) * 5 % 7, j, k]; "
     "y[c < 3, i < M, j < N, k < K] = f16(min(u < 7: x[c, i, clamp(j + 2, 0, N - 1), "
     "maximum(k + u - 1, -2)]) - d[c, (i + 1) // 2, j, clamp(k - 3, 0, K - 1)] + "
     "max(u < 2, v < 2: b[c, clamp(i + u - 3, 0, M - 1), (j + v) * 5 % 7, k])) }",
     "M=0,N=136,K=50", "MNK", .variant = 1},
    {"a stage that only the section without features has",
     "kernel invented(x: u8[K, 4, M + 2], w: u8[N, K, 3, 3]) -> (y: i32[N, 2, M]) { "
     "y[f, i, j] = sum(c, u, v: (x[c, i + u, j + v] - 128) * w[f, c, u, v]) }",
     "M=4,N=129,K=3", "MNK", .config = "total.tiles=2", .isa = ISA_AVX512, .lacks = ALL_FEATURES},
};

static const Found on_gpus[] = {
    {"a reduction that is the same for all the terms of another",
     "kernel invented(x: f64[M, N + 3]) -> (y: f64[M, 3], at: i64[M, 3]) { "
     "(y, at) = topk(x, K = 3) }",
     "M=1,N=1", "", "check", .only_generates = true},
    {"a proof whose coefficients wrap",
     "kernel invented(x: u8[M, 2 * K], w: u8[N, cdiv(2 * K, 4)]) -> (y: i32[M, N]) { "
     "y[i, j] = sum(k: x[i, k] * (w[j, k // 4] >> 2 * (k % 4) & 3)) }",
     "M=5,N=5,K=2", ""},
};

static const Found on_opencl[] = {
    {"one worker's store, and then a loop over lanes",
     "kernel invented(x: f8e5m2[M, N], w: f8e5m2[N, 2], inout total: f8e5m2[M]) -> "
     "(z: f8e5m2[M, 2]) { grid p < cdiv(M, 16) { view zt = z[p * 16 :+ 16, 0 :+ 32]; "
     "local acc: f8e5m2[16, 32] = 0; for q < cdiv(N, 8) { view xt = x[p * 16 :+ 16, q * 8 :+ 8]; "
     "view wt = w[q * 8 :+ 8, 0 :+ 32]; s[i, j] = xt[i, j]; e[i, j < 8] = s[i, j + 1]; "
     "total[0] += sum(i, j: e[i, j]); acc[i, d] += sum(j: e[i, j] * wt[j, d]) }; "
     "zt[i, d] = acc[i, d] } }",
     "M=4,N=4", "MN", "batch"},
};

static RandomCase case_of(Context *ctx, const Found *found)
{
    RandomCase test = {
        .invention = {found->source}, .variant = found->variant, .packed = found->packed};
    Config sizes = config_parse(ctx, found->sizes);
    EACH (size, sizes)
        if (strstr(found->bound, size->name))
            PUSH(ctx, test.invention.bindings,
                 (Binding){size->name, format_text(ctx, "%d", (int)size->value)});
    for (int kind = 0; found->transform && kind < TRANSFORM_COUNT; kind++)
        if (same_text(found->transform, transform_names[kind]))
            PUSH(ctx, test.transforms, (Transform){(TransformKind)kind});
    if (found->config)
        test.config = config_parse(ctx, found->config);
    for (int fill = FILL_PLAIN; fill <= FILL_SPECIAL; fill++)
        PUSH(ctx, test.runs, (Run){sizes, {GUARD_PAGE_AFTER, 0, true, (Fill)fill, 1}, 2});
    return test;
}

static bool stays_mended(Context *ctx, const Device *device, const Found *found)
{
    Platform platform = {device_label(device), device};
    RandomCase test = case_of(ctx, found);
    try_cases(ctx, &platform, &test, 1, found->only_generates);
    if (test.fault || !test.comparisons)
        print_error("%s, on %s: %s\n", found->fault, platform.name,
                    test.fault ? test.fault : "the kernel was refused");
    return !test.fault && test.comparisons;
}

/* One without settings runs in this CPU's best. */
static void faults_on_cpus_stay_mended(void **state)
{
    (void)state;
    Context *ctx = test_context();
    const Device *cpu = device_pick(ctx, TARGET_C, NULL);
    int failures = 0;
    for (int i = 0; i < COUNT_OF(on_cpus); i++) {
        const Found *found = &on_cpus[i];
        Isa isa = found->config ? found->isa : cpu->machine.isa;
        if (cpu->isas >> isa & 1)
            failures += !stays_mended(ctx, device_with_isa(ctx, cpu, isa, found->lacks), found);
    }
    assert_int_equal(failures, 0);
}

static void faults_on_gpus_stay_mended(void **state)
{
    Context *ctx = test_context();
    const Device *simulator = devices_under_test(state).items[0];
    int failures = 0;
    for (int i = 0; i < COUNT_OF(on_gpus); i++)
        failures += !stays_mended(ctx, simulator, &on_gpus[i]);
    assert_int_equal(failures, 0);
}

static void faults_on_opencl_stay_mended(void **state)
{
    Context *ctx = test_context();
    const Device *device = scheduled_as_gpu(ctx, devices_under_test(state).items[0], 256);
    int failures = 0;
    for (int i = 0; i < COUNT_OF(on_opencl); i++)
        failures += !stays_mended(ctx, device, &on_opencl[i]);
    assert_int_equal(failures, 0);
}

int main(void)
{
    support_start();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(faults_on_cpus_stay_mended),
        cmocka_unit_test_prestate(faults_on_gpus_stay_mended, "sim"),
        cmocka_unit_test_prestate(faults_on_opencl_stay_mended, "opencl"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
