/* The parts of the search that need no clock: statistics, counts of work, sizes and the guide. */
#include "support/support.h"

#include <math.h>
#include <string.h>

#include "tune/field.h"
#include "tune/guide.h"
#include "tune/timing.h"
#include "tune/witness.h"

static void a_timing_is_the_median_and_the_interquartile_range(void **state)
{
    (void)state;
    double samples[] = {9000, 12, 10, 11, 13};
    Timing timing = timing_of(samples, COUNT_OF(samples));
    assert_true(timing.median == 12 && timing.spread == 2 && timing.samples == 5);
}

static void a_stuck_clock_is_impossible(void **state)
{
    (void)state;
    Workload megabytes = {.bytes = 2e6, .flops = 5e6};
    assert_false(timing_is_possible((Timing){1, 0, 9}, megabytes));
    assert_false(timing_is_possible((Timing){0, 0, 9}, (Workload){0}));
    assert_false(timing_is_possible((Timing){-5, 0, 9}, (Workload){0}));
    assert_true(timing_is_possible((Timing){500, 0, 9}, megabytes));
}

static bool beats(double first, double second, double spread, double nanoseconds)
{
    const Timing holder[] = {{1, 0, 20}, {1, 0, 20}};
    return timing_beats((Timing[]){{first, spread, 20}, {second, spread, 20}}, holder, 2,
                        nanoseconds);
}

static void only_a_clear_gain_in_every_bout_beats_the_holder(void **state)
{
    (void)state;
    assert_false(beats(1, 1, 0.01, 1e6));
    assert_false(beats(0.99, 0.99, 0.01, 1e6));
    assert_true(beats(0.97, 0.97, 0.01, 1e6));
    assert_false(beats(0.94, 0.94, 0.3, 1e6));
    assert_true(beats(0.8, 0.8, 0.3, 1e6));
    assert_false(beats(0.5, 1.01, 0.01, 1e6));
    assert_false(beats(0.9, 0.9, 0.01, 20));
}

static void buffers_rotate_only_past_the_caches(void **state)
{
    (void)state;
    Device device = {.cache_bytes = 32 << 20, .memory_bytes = INT64_C(16) << 30};
    assert_int_equal(rotation_count(&device, (Workload){2 << 20}, false), 1);
    assert_int_equal(rotation_count(&device, (Workload){32 << 20}, false), 3);
    assert_int_equal(rotation_count(&device, (Workload){64 << 20}, false), 2);
    assert_int_equal(rotation_count(&device, (Workload){2 << 20, 2 << 20}, true), 1);
    device.kind = DEVICE_OPENCL;
    assert_in_range(rotation_count(&device, (Workload){2 << 20, 2 << 20}, true), 48, 64);
    device.memory_bytes = 512 << 20;
    assert_int_equal(rotation_count(&device, (Workload){64 << 20}, false), 1);
}

static Task settled_task(const char *text, const char *sizes)
{
    Context *ctx = test_context();
    Source *source = duplicate(ctx, &(Source){"test", text, strlen(text)}, sizeof(Source));
    Task task = {{module_load(ctx, source), "k"}, .device = device_pick(ctx, TARGET_C, NULL)};
    task.kernel = request_instantiate(ctx, &task.request);
    task.sizes = config_parse(ctx, sizes);
    task_settle(ctx, &task);
    return task;
}

static void assert_work(const char *text, const char *sizes, int bytes, int flops)
{
    Task task = settled_task(text, sizes);
    Arguments *arguments = task_arguments(test_context(), &task);
    arguments_resolve(test_context(), arguments, (Setup){.fill = FILL_PLAIN});
    Workload work = work_needed(test_context(), arguments);
    assert_int_equal(work.bytes, bytes);
    assert_int_equal(work.flops, flops);
}

static const char product[] = "kernel k(a: f32[M, K], b: f32[K, N]) -> (y: f32[M, N]) {"
                              "y[i, j] = sum(p: a[i, p] * b[p, j]) }";

static void work_is_counted_as_a_person_would(void **state)
{
    (void)state;
    assert_work("fn k(a, b) = a * b + a", "N=100", 3 * 4 * 100, 2 * 100);
    assert_work(product, "M=3,K=5,N=7", 4 * (15 + 35 + 21), 2 * 3 * 5 * 7);
    assert_work("kernel k(x: f32[C, H + 2, W + 2], w: f32[C, 3, 3]) -> (y: f32[H, W]) {"
                "y[i, j] = sum(c, u, v: x[c, i + u, j + v] * w[c, u, v]) }",
                "C=2,H=4,W=5", 4 * (2 * 6 * 7 + 18 + 20), 2 * 20 * 18);
    assert_work("kernel k(x: f16[N], inout y: f32[N]) { y[i] += x[i] }", "N=10", 10 * 10, 10);
    assert_work("kernel k(x: f32[V, N], at: i64[M]) -> (y: f32[M, N]) { y[i, j] = x[at[i], j] }",
                "V=1000,N=8,M=2", 2 * 4 * 16 + 8 * 2, 0);
}

static void scans_loops_and_structs_are_counted_so_too(void **state)
{
    (void)state;
    assert_work("kernel k(x: f32[M, N]) -> (y: f32[M, N]) { y[i, j] = cumsum(j: x[i, j]) }",
                "M=3,N=100", 2 * 4 * 300, 300);
    assert_work("kernel k(x: f32[N]) -> (y: f32[N]) { y[j] = sum(j <= k < N: 3 * x[k]) }", "N=100",
                2 * 4 * 100, 2 * 100);
    assert_work("kernel k(inout y: f32[N]) { for t < 5 { y[i] = y[i] * y[i] + 1 } }", "N=10",
                2 * 4 * 10, 5 * 2 * 10);
    assert_work("const W = [1.5, 2.5]; struct S { d: f16, unused: u8[30], q: i8[2] }; "
                "kernel k(x: S[N]) -> (y: f32[N, 2]) { y[i, j] = x[i].d * x[i].q[j] + W[j] }",
                "N=10", 10 * (2 + 2 + 8), 2 * 20);
}

#define OF_A_MATRIX "kernel k(x: f32[M, N], w: f32[N], s: f32 = 2) -> (y: f32[M, N]) {"

static void what_is_hoisted_shared_or_unread_is_counted_as_it_is_done(void **state)
{
    (void)state;
    const char *sizes = "M=5,N=7";
    const int both = 4 * (2 * 35 + 7), one = 4 * 2 * 35;
    assert_work("kernel k(x: f32[F, N]) -> (y: f32[F, K]) {"
                "y[f, c] = sum(n: x[f, n] * sqrt(0.5 * f32(c * n))) }",
                "F=3,K=5,N=7", 4 * (21 + 15), 2 * 3 * 5 * 7 + 2 * 5 * 7);
    assert_work(OF_A_MATRIX "y[i, j] = x[i, j] * (w[j] + s * s) }", sizes, both, 35 + 7 + 1);
    assert_work("fn f(a, b) { c = b * b; return a + c }\n" OF_A_MATRIX
                "y[i, j] = f(x[i, j], w[j]) }",
                sizes, both, 35 + 7);
    assert_work(OF_A_MATRIX "t[i < M, j] = w[j] + 1; y[i, j] = x[i, j] * sqrt(t[i, j]) }", sizes,
                both, 35 + 2 * 7);
    assert_work(OF_A_MATRIX "t[i, j] = x[i, j] + 1; y[i, j] = t[i, j] / (x[i, j] + 1) }", sizes,
                one, 2 * 35);
    assert_work(OF_A_MATRIX "t[i, j] = x[i, j] + 1; y[i, j < N] = t[i, 0] }", sizes, one, 5);
    assert_work(OF_A_MATRIX "y[i, j < N] = x[i, 0] + 1 }", sizes, 4 * (5 + 35), 5);
    assert_work("fn k(x) { a = x * 0; b = x; for n < 4 { a = a + b; b = b * x }; return a }",
                "N=10", 4 * 20, 10 * (1 + 4 * 2));
}

static void sizes_that_are_not_given_are_made_up(void **state)
{
    (void)state;
    assert_string_equal(settled_task("fn k(x) = x + 1", "").problem.sizes, "N=262144");
    assert_string_equal(settled_task(product, "").problem.sizes, "K=512,M=512,N=512");
    assert_string_equal(settled_task(product, "M=1,K=4096").problem.sizes, "K=4096,M=1,N=128");
    const char *strided = "kernel k(x: f32[M, N] strides [ld, 1]) -> (y: f32[M, N]) {"
                          "y[i, j] = x[i, j] }";
    assert_string_equal(settled_task(strided, "M=2,N=5").problem.sizes, "M=2,N=5,ld=5");
    assert_string_equal(settled_task(strided, "M=2,N=5,ld=9").problem.sizes, "M=2,N=5,ld=9");
}

static void checked_sizes_are_ragged_unless_that_is_forbidden(void **state)
{
    (void)state;
    Setup setup = {.fill = FILL_PLAIN};
    Task task = settled_task(product, "");
    const int64_t *sizes = task_ragged_arguments(test_context(), &task, 1e6, setup)->sizes;
    assert_true(sizes[0] % 2 && sizes[1] % 2 && sizes[2] % 2 && sizes[0] != sizes[1]);
    assert_in_range(sizes[0] * sizes[1] * sizes[2], 1e4, 1e6);
    task =
        settled_task("kernel k(x: f32[N]) -> (y: f32[N]) { require N % 32 == 0; y[i] = x[i] }", "");
    assert_int_equal(task_ragged_arguments(test_context(), &task, 1e4, setup)->sizes[0] % 32, 0);
}

/* A bowl around `best`, with a cliff where two knobs together overflow some resource. */
static double made_up_time(Config config, const int *best)
{
    double time = 100;
    for (int i = 0; i < config.count; i++)
        time *= 1 + 0.12 * fabs(log2((double)config.items[i].value) - best[i]);
    return config.items[0].value * config.items[1].value > 32 ? 4 * time : time;
}

static Variants grid_of_variants(Context *ctx)
{
    Variants variants = {0};
    for (int i = 0; i < 5 * 5 * 4 * 4; i++) {
        const char *text = format_text(ctx, "a=%d,b=%d,c=%d,d=%d", 1 << i % 5, 1 << i / 5 % 5,
                                       1 << i / 25 % 4, 1 << i / 100);
        Variant *variant = variant_new(ctx, config_parse(ctx, text));
        EACH (knob, variant->config)
            if (knob->value != 1)
                PUSH(ctx, variant->departures,
                     (Departure){knob->name, knob->name, "y", 1, 1, knob->value});
        variant->is_default = i == 0;
        PUSH(ctx, variants, variant);
    }
    return variants;
}

static void the_guide_finds_the_best_in_a_fifth_of_the_space(void **state)
{
    (void)state;
    static const int optima[][4] = {{2, 3, 1, 2}, {4, 1, 3, 0}, {0, 4, 2, 3}, {1, 1, 0, 1}};
    Context *ctx = test_context();
    for (int i = 0; i < COUNT_OF(optima); i++) {
        Variants variants = grid_of_variants(ctx);
        double fastest = INFINITY;
        for (int tried = 0; tried < variants.count / 5; tried += 8) {
            Variants chosen = {0};
            guide_suggest(ctx, variants, &chosen, 8);
            assert_int_equal(chosen.count, 8);
            EACH (variant, chosen) {
                assert_true((*variant)->score == 0);
                (*variant)->score = made_up_time((*variant)->config, optima[i]);
                fastest = fmin(fastest, (*variant)->score);
            }
        }
        assert_true(fastest == 100);
    }
}

static void the_guide_offers_all_that_is_left_and_no_failure(void **state)
{
    (void)state;
    Variants variants = grid_of_variants(test_context());
    for (int i = 3; i < variants.count; i++)
        variants.items[i]->status = STATUS_CRASHED;
    Variants chosen = {0};
    guide_suggest(test_context(), variants, &chosen, 8);
    assert_int_equal(chosen.count, 3);
}

/* Three launches, of which `b` is far the largest. */
static Field *field_of_launches(void)
{
    Task task = settled_task("kernel k(x: f32[N], w: f32[M]) -> (a: f32[N], b: f32[M], c: f32[P]) {"
                             "a[i] = x[i] + 1; b[i] = w[i] * w[i]; c[i < P] = f32(i) }",
                             "M=100000,N=100,P=100");
    task.device = device_with_isa(test_context(), task.device, ISA_PORTABLE, 0);
    return field_new(test_context(), duplicate(test_context(), &task, sizeof task), (Config){0},
                     (Shard){0});
}

static void the_cost_model_puts_the_largest_launch_first(void **state)
{
    (void)state;
    Field *field = field_of_launches();
    Variants chosen = field_suggest(test_context(), field, 4, INFINITY);
    assert_true(chosen.count == 4 && chosen.items[0]->is_default);
    for (int i = 1; i < chosen.count; i++)
        assert_string_equal(chosen.items[i]->departures.items[0].launch, "b");
}

/* No listed variant changes two launches. */
static void the_gains_of_launches_are_put_together(void **state)
{
    (void)state;
    Context *ctx = test_context();
    Field *field = field_of_launches();
    for (Variants chosen; (chosen = field_suggest(ctx, field, 4, INFINITY)).count;)
        EACH (variant, chosen)
            (*variant)->score = 100 + (double)(*variant)->departures.count -
                                20 * (config_get((*variant)->config, "b.tiles", 0) == 4) -
                                5 * (config_get((*variant)->config, "a.block", 0) == 65536);
    const Variant *best = field_ranking(ctx, field).items[0];
    assert_string_equal(config_text(ctx, departures_config(ctx, best->departures)),
                        "a.block=65536,b.tiles=4");
    assert_string_equal(guide_chief_departure(ctx, field->variants, best)->name, "b.tiles");
}

static void a_field_has_no_limit(void **state)
{
    (void)state;
    Context *ctx = test_context();
    Text text = {ctx};
    text_add(&text, "kernel k() -> (y: i64[N]) {");
    for (int i = 0; i < 3; i++)
        text_format(&text, "tune %c in {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11};", 'A' + i);
    text_add(&text, "grid p < N { view part = y[p :+ 1]; part[i] = A + B + C } }");
    Task task = settled_task(text_string(&text), "N=8");
    Field *field = field_new(ctx, &task, (Config){0}, (Shard){0});
    field_list(ctx, field, 0);
    assert_true(!field->is_listed && field->variants.count < 100);
    while (field->variants.count < 11 * 11 * 11) {
        assert_false(field->is_listed);
        EACH (variant, field->variants)
            (*variant)->score = 1;
        field_list(ctx, field, 0);
    }
}

/* The call's output is 1000 ones, but for one element. */
static const char *witnessed(const char *body, float stray)
{
    Context *ctx = test_context();
    Task task = settled_task(
        format_text(ctx, "kernel k(x: f32[N, 2]) -> (y: f32[N]) { y[i] = %s }", body), "N=1000");
    Arguments *witness = task_arguments(ctx, &task);
    arguments_complete(ctx, witness, (Setup){.fill = FILL_PLAIN});
    for (int i = 0; i < 1000; i++)
        ((float *)(void *)witness->params[1].buffer.data)[i] = 1;
    Arguments *result = arguments_copy(ctx, witness, (Setup){0});
    ((float *)(void *)result->params[1].buffer.data)[777] = stray;
    return witness_mismatch(ctx, witness, result);
}

static void a_witness_allows_only_for_the_order_of_sums(void **state)
{
    (void)state;
    assert_null(witnessed("sum(j: x[i, j])", 1.00001F));
    assert_contains(witnessed("sum(j: x[i, j])", 1.01F), "y[777]");
    assert_contains(witnessed("sum(j: x[i, j])", NAN), "y[777]");
    assert_null(witnessed("x[i, 0]", 1));
    assert_contains(witnessed("x[i, 0]", 1.00001F), "y[777]");
}

int main(void)
{
    support_start();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_timing_is_the_median_and_the_interquartile_range),
        cmocka_unit_test(a_stuck_clock_is_impossible),
        cmocka_unit_test(only_a_clear_gain_in_every_bout_beats_the_holder),
        cmocka_unit_test(buffers_rotate_only_past_the_caches),
        cmocka_unit_test(work_is_counted_as_a_person_would),
        cmocka_unit_test(scans_loops_and_structs_are_counted_so_too),
        cmocka_unit_test(what_is_hoisted_shared_or_unread_is_counted_as_it_is_done),
        cmocka_unit_test(sizes_that_are_not_given_are_made_up),
        cmocka_unit_test(checked_sizes_are_ragged_unless_that_is_forbidden),
        cmocka_unit_test(the_cost_model_puts_the_largest_launch_first),
        cmocka_unit_test(the_gains_of_launches_are_put_together),
        cmocka_unit_test(a_field_has_no_limit),
        cmocka_unit_test(a_witness_allows_only_for_the_order_of_sums),
        cmocka_unit_test(the_guide_finds_the_best_in_a_fifth_of_the_space),
        cmocka_unit_test(the_guide_offers_all_that_is_left_and_no_failure),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
