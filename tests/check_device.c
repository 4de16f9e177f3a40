/* Checks sets of kernels against the interpreter on one device. It is a program of its own so that
 * it can run under Oclgrind, compute-sanitizer or ASan, and with one driver chosen. Oclgrind
 * needs `--build-options -cl-opt-disable`, since it cannot execute its optimiser's funnel shifts.
 */
#include "support/kernel_checks.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/process.h"

enum { WRONG = 1, MISUSED = 2, NO_DEVICE = 77, COPIED_BYTES = 1 << 30 };

static const char usage[] =
    "usage: check_device [OPTION...] DEVICE [catalogue|examples|gpu]...\n"
    "  -k NAME   only the kernels whose names start so\n"
    "  -t TYPE   only those in this type\n"
    "  -n COUNT  a sample of this many from each set\n"
    "  -s SEED   for that sample\n"
    "  -v COUNT  this many more variants of each kernel\n"
    "  -c CONFIG settings for each kernel; with a subgroup, the device must have those\n"
    "  -e COUNT  only the sizes whose product is at most this\n"
    "  -a ARCH   the CUDA architecture to schedule for, such as 90\n"
    "  -f FLAGS  for the compiler\n"
    "  -g        inside a captured CUDA graph\n"
    "  -l        through the calls of --team, with a lent workspace\n"
    "  -w COUNT  a GPU's schedules, for up to so many workers, on any OpenCL driver\n"
    "  -m BYTES  with -w, no more local memory than this\n"
    "  -u        as gen writes OpenCL for an unknown device, so that the host file picks a rung\n"
    "With no set, it prints the device's copy bandwidth in GB/s.\n";

typedef struct Job {
    Rig rig;
    const char *device, *prefix, *type;
    int sample, seed, arch, workers, local_bytes;
    bool lends;
} Job;

static bool read_options(Context *ctx, int count, char **words, Job *job)
{
    for (int letter; (letter = getopt(count, words, "k:t:n:s:v:c:e:a:f:glw:m:u")) != -1;) {
        int number = optarg ? (int)strtol(optarg, NULL, 10) : 0;
        switch (letter) {
        case 'k':
            job->prefix = optarg;
            break;
        case 't':
            job->type = optarg;
            break;
        case 'n':
            job->sample = number;
            break;
        case 's':
            job->seed = number;
            break;
        case 'v':
            job->rig.variants = number;
            break;
        case 'c':
            job->rig.config = config_parse(ctx, optarg);
            break;
        case 'e':
            job->rig.most_elements = number;
            break;
        case 'a':
            job->arch = number;
            break;
        case 'f':
            command_add_words(ctx, &job->rig.flags, optarg);
            break;
        case 'g':
            job->rig.is_captured = true;
            break;
        case 'l':
            job->lends = true;
            break;
        case 'w':
            job->workers = number;
            job->rig.has_no_fallback = true;
            break;
        case 'u':
            job->rig.is_as_shipped = true;
            break;
        case 'm':
            job->local_bytes = number;
            break;
        default:
            return false;
        }
    }
    job->device = words[optind];
    return optind < count;
}

static void pick_device(Context *ctx, void *data)
{
    Job *job = data;
    Device *device = duplicate(ctx, device_pick(ctx, TARGET_COUNT, job->device), sizeof(Device));
    if (job->local_bytes)
        device->machine.local_bytes = job->local_bytes;
    if (job->workers)
        device = scheduled_as_gpu(ctx, device, job->workers);
    if (job->arch)
        device->machine.arch = job->arch;
    if (config_get(job->rig.config, "subgroup", 0) && !device->machine.subgroup)
        fail(ctx, NOWHERE, "%s has no subgroups", device->name);
    device->lends = job->lends;
    job->rig.device = device;
}

static int check_set(Context *ctx, const Job *job, const char *name)
{
    static const struct {
        const char *name;
        KernelCases (*list)(Context *ctx);
    } sets[] = {{"catalogue", catalogue_kernel_cases},
                {"examples", example_kernel_cases},
                {"gpu", gpu_kernel_cases}};
    for (int i = 0; i < COUNT_OF(sets); i++) {
        if (!same_text(sets[i].name, name))
            continue;
        KernelCases cases = kernel_cases_named(ctx, sets[i].list(ctx), job->prefix);
        cases = kernel_cases_of_type(ctx, cases, job->type);
        cases = kernel_cases_sample(ctx, cases, job->sample, (uint64_t)job->seed);
        if (cases.count == 0) {
            fprintf(stderr, "check_device: no kernel of '%s' matches\n", name);
            return MISUSED;
        }
        const char *faults = check_kernels(ctx, &job->rig, cases);
        fputs(faults, stderr);
        printf("%s: %d kernels on %s: %s\n", name, cases.count, job->rig.device->name,
               *faults ? "WRONG" : "right");
        fflush(stdout);
        return *faults ? WRONG : 0;
    }
    fputs(usage, stderr);
    return MISUSED;
}

int main(int count, char **words)
{
    support_start();
    Context *ctx = test_context();
    Job job = {0};
    if (!read_options(ctx, count, words, &job)) {
        fputs(usage, stderr);
        return MISUSED;
    }
    if (!context_try(ctx, pick_device, &job)) {
        fputs(diagnostic_text(ctx, &ctx->error), stderr);
        return NO_DEVICE;
    }
    if (optind + 1 == count)
        printf("%.0f\n", device_limits(ctx, job.rig.device, COPIED_BYTES, 1).copy_bytes / 1e9);
    int status = 0;
    for (int i = optind + 1; i < count; i++)
        status |= check_set(ctx, &job, words[i]);
    return status;
}
