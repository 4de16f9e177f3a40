/* The tuner with tools that are slow to start or seldom installed: Slurm and rusticl. */
#include "support/records.h"

#include <stdlib.h>
#include <string.h>

enum { NO_NAMESPACES = 77 };

static Captured on_cluster(const char *database, const char *kernel)
{
    need_tool("sbatch");
    if (!has_file("/usr/sbin/slurmctld") || !has_file("/usr/sbin/slurmd"))
        skip();
    Captured run =
        CAPTURE(source_path("tests/support/one_node_slurm.sh"), source_path("tune/slurm.sh"),
                "--wait", "3", database, "--time=5", "--", "-e", kernel, "--isa", "portable",
                "--size", "N=1000", "--budget", "200");
    if (run.status == NO_NAMESPACES)
        skip();
    return run;
}

static void a_job_array_tunes_the_shards_and_merges_them(void **state)
{
    (void)state;
    const char *kernel = "fn twice(x) = x * 2";
    output_of(on_cluster("whole fleet.db", kernel));
    json_t *variants = parse_json(output_of(
        KILN("variants", "-e", kernel, "--isa", "portable", "--device", "cpu", "--json")));
    json_t *searched = records_where(exported_records("whole fleet.db"), "stage", "search");
    assert_int_equal(json_array_size(searched), json_array_size(variants));
    assert_int_equal(count_distinct(searched, "config"), json_array_size(variants));
    assert_contains(get_file("whole fleet.db.shards/2.log"), "variants timed");
}

static void a_failed_shard_is_reported(void **state)
{
    (void)state;
    assert_refused(on_cluster("failed.db", "fn broken(x) ="), 1, "merge.log");
    assert_contains(get_file("failed.db.shards/merge.log"), "did not finish: 0 1 2");
    assert_contains(get_file("failed.db.shards/0.log"), "error");
}

/* Its events all last 1 ns. */
static void rusticl_gets_believable_times(void **state)
{
    (void)state;
    setenv("RUSTICL_ENABLE", "llvmpipe", 1);
    if (!strstr(output_of(KILN("devices")), "llvmpipe"))
        skip();
    json_t *results = parse_json(output_of(
        KILN("tune", "neg", "--device", "llvmpipe", "--size", "N=1Mi", "--budget", "1", "--json")));
    json_t *winner = json_object_get(json_array_get(results, 0), "winner");
    const double bytes = 8 << 20, most_bytes_a_nanosecond = 2000;
    assert_true(number_at(winner, "median_ns") > bytes / most_bytes_a_nanosecond);
}

int main(void)
{
    support_start();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_job_array_tunes_the_shards_and_merges_them),
        cmocka_unit_test(a_failed_shard_is_reported),
        cmocka_unit_test(rusticl_gets_believable_times),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
