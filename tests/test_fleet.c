/* The tuner with tools that are slow to start or seldom installed: Slurm and rusticl. */
#include "support/records.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"

enum { NO_NAMESPACES = 77 };

static Captured on_cluster(const char *database, const char *kernel)
{
    need_tool("sbatch");
    if (!file_exists("/usr/sbin/slurmctld") || !file_exists("/usr/sbin/slurmd"))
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

/* It refuses a job that lacks one of the words in $DEMANDS, logs the others, and runs none. */
static const char mock_sbatch[] = "#!/bin/sh\n"
                                  "for word in $DEMANDS; do\n"
                                  "    case \" $* \" in *\" $word \"*) ;; *) exit 1 ;; esac\n"
                                  "done\n"
                                  "echo \" $*\" >>jobs\n"
                                  "echo \"$ANSWER\"\n";

/* The arguments with which the merge was accepted. */
static const char *merge_job(const char *options, const char *demands, const char *answer)
{
    Context *ctx = test_context();
    file_write(ctx, "mock/sbatch", mock_sbatch, strlen(mock_sbatch));
    assert_int_equal(chmod("mock/sbatch", 0700), 0);
    put_file("jobs", "");
    output_of(CAPTURE("env", format_text(ctx, "DEMANDS=%s", demands),
                      format_text(ctx, "ANSWER=%s", answer), "sh", "-c",
                      "PATH=$PWD/mock:$PATH \"$0\" 4 mock.db $1 -- neg",
                      source_path("tune/slurm.sh"), options));
    Names jobs = split_text(ctx, get_file("jobs"), '\n');
    assert_int_equal(jobs.count, 3);
    assert_contains(jobs.items[1], "--as-merge 4 mock.db");
    assert_lacks(jobs.items[1], "--array");
    return jobs.items[1];
}

static void the_merge_meets_the_sites_demands(void **state)
{
    (void)state;
    const char *demands = "--account=lab --partition=big --time=5";
    const char *job = merge_job("--account=lab --gres=gpu:1 --partition=big --exclusive --time=5 "
                                "--array=0-3%2",
                                demands, "42");
    assert_contains(job, "--dependency=afterany:42 ");
    assert_lacks(job, "gpu");
    assert_lacks(job, "--exclusive");
    assert_lacks(job, "--clusters");

    job =
        merge_job("-A lab -G 2 -pbig --gres gpu:1 --qos low -M north,south", "-A -pbig", "7;south");
    assert_contains(job, "-A lab -pbig --qos low -M north,south --clusters=south ");
    assert_contains(job, "--dependency=afterany:7 ");

    assert_contains(merge_job("-p gpu --gpus 1", "--gpus", "9"), "-p gpu --gpus 1 ");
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
        cmocka_unit_test(the_merge_meets_the_sites_demands),
        cmocka_unit_test(rusticl_gets_believable_times),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
