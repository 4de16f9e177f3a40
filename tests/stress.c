/* Tries random kernels on each target in turn for a given time, and shrinks those that fail. */
#include "support/random_cases.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/process.h"
#include "base/text.h"
#include "support/sections.h"

enum { WRONG = 1, MISUSED = 2, BATCH = 12, MOST_SKIPPED = 20000 };

static const char usage[] =
    "usage: stress [OPTION...] SECONDS\n"
    "  -p NAME     only the platforms whose names start so; may be repeated\n"
    "  -s SEED     of the first kernel; the default is KILN_SEED, or else from the clock\n"
    "  -1          only that kernel\n"
    "  -w TEXT     only the kernels whose source or transformations have this text; may be "
    "repeated\n"
    "  -g          only generate and verify, which tries many more\n"
    "  -k SECONDS  for shrinking each failure; the default is 120\n";

typedef LIST(Platform) Platforms;

typedef struct Job {
    Names wanted, texts;
    uint64_t seed;
    int batch;
    bool only_generates;
    double seconds, shrinking;
    const Platform *platform;
    int *kernels, *calls, faults; /* the first two for each platform */
} Job;

static Platform section_of(Context *ctx, const Device *cpu, const char *name, Isa isa,
                           unsigned lacks)
{
    if (cpu->isas >> isa & 1)
        return (Platform){name, device_with_isa(ctx, cpu, isa, lacks)};
    return emulated_platform(ctx, name, emulator_for(isa), isa, lacks);
}

static void add_sections(Context *ctx, const Device *cpu, Platforms *platforms)
{
    /* A feature takes the place of code that other processors still run. */
    static const struct {
        const char *name;
        Isa isa;
        unsigned lacks;
    } tiers[] = {
        {"avx512-alone", ISA_AVX512, ALL_FEATURES},
        {"neon-dotprod", ISA_NEON, ALL_FEATURES & ~(1U << FEATURE_DOTPROD)},
        {"neon-alone", ISA_NEON, ALL_FEATURES},
    };
    for (Isa isa = 0; isa < ISA_COUNT; isa++) {
        if (!has_section(isa)) {
            printf("skipped: %s needs an emulator, which ./dev setup --all installs\n",
                   isa_names[isa]);
            continue;
        }
        PUSH(ctx, *platforms, section_of(ctx, cpu, isa_names[isa], isa, 0));
        for (int i = 0; i < COUNT_OF(tiers); i++)
            if (tiers[i].isa == isa)
                PUSH(ctx, *platforms, section_of(ctx, cpu, tiers[i].name, isa, tiers[i].lacks));
    }
    for (const Emulator *other = emulators; other->name; other++)
        if ((other->isa == ISA_VECTOR || same_text(other->name, "wine")) && has_emulator(other))
            PUSH(ctx, *platforms, emulated_platform(ctx, other->name, other, other->isa, 0));
}

static Platforms all_platforms(Context *ctx)
{
    Platforms platforms = {0};
    Devices devices = device_list(ctx, NULL);
    bool has_opencl = false;
    EACH (item, devices) {
        const Device *device = *item;
        if (device->kind == DEVICE_CPU) {
            add_sections(ctx, device, &platforms);
            PUSH(ctx, platforms, (Platform){"team", lending(ctx, device)});
        } else if (device->kind == DEVICE_SIM) {
            Device *hopper = lending(ctx, device);
            hopper->machine.arch = 90;
            PUSH(ctx, platforms, (Platform){"sim", device});
            PUSH(ctx, platforms, (Platform){"sim-90", hopper});
        } else if (device->kind == DEVICE_CUDA || !device->machine.is_cpu) {
            PUSH(ctx, platforms, (Platform){device->id, device});
        } else if (!has_opencl) {
            PUSH(ctx, platforms, (Platform){"opencl-cpu", lending(ctx, device)});
            PUSH(ctx, platforms, (Platform){"opencl-gpu", scheduled_as_gpu(ctx, device, 256)});
            Device *mali = scheduled_as_gpu(ctx, device, 256),
                   *small = scheduled_as_gpu(ctx, device, 32);
            mali->machine.family = GPU_MALI;
            small->machine.local_bytes = 4096;
            PUSH(ctx, platforms, (Platform){"opencl-mali", mali});
            PUSH(ctx, platforms, (Platform){"opencl-small", small});
            has_opencl = true;
        }
    }
    return platforms;
}

static Platforms wanted_platforms(Context *ctx, Names wanted)
{
    Platforms all = all_platforms(ctx), chosen = {0};
    EACH (platform, all) {
        bool is_wanted = wanted.count == 0;
        EACH (name, wanted)
            is_wanted |= starts_with(platform->name, *name);
        if (is_wanted)
            PUSH(ctx, chosen, *platform);
    }
    return chosen;
}

static RandomCase next_case(Context *ctx, Job *job)
{
    for (int tries = 0; tries < MOST_SKIPPED; tries++) {
        RandomCase test = random_case(ctx, job->seed++);
        Text text = {ctx};
        text_add(&text, test.invention.source);
        EACH (transform, test.transforms)
            text_format(&text, " --%s", transform_names[transform->kind]);
        bool is_wanted = true;
        EACH (part, job->texts)
            is_wanted &= strstr(text_string(&text), *part) != NULL;
        if (is_wanted)
            return test;
    }
    fail_test("none of %d kernels has every text that -w gives", MOST_SKIPPED);
}

static void try_batch(Context *ctx, void *data)
{
    Job *job = data;
    RandomCase cases[BATCH];
    for (int i = 0; i < job->batch; i++)
        cases[i] = next_case(ctx, job);
    try_cases(ctx, job->platform, cases, job->batch, job->only_generates);
    for (int i = 0; i < job->batch; i++) {
        *job->kernels += cases[i].comparisons > 0;
        *job->calls += job->only_generates ? 0 : cases[i].comparisons;
        if (!cases[i].fault)
            continue;
        RandomCase small = shrink_case(ctx, job->platform, cases[i], job->shrinking);
        printf("FAILED: %s\n  %s\n", case_text(ctx, job->platform, &small), small.fault);
        fflush(stdout);
        job->faults++;
    }
}

static bool read_options(Context *ctx, int count, char **words, Job *job)
{
    for (int letter; (letter = getopt(count, words, "p:s:w:1gk:")) != -1;) {
        if (letter == 'p')
            PUSH(ctx, job->wanted, optarg);
        else if (letter == 'w')
            PUSH(ctx, job->texts, optarg);
        else if (letter == 's')
            job->seed = strtoull(optarg, NULL, 10);
        else if (letter == '1')
            job->batch = 1;
        else if (letter == 'g')
            job->only_generates = true;
        else if (letter == 'k')
            job->shrinking = strtod(optarg, NULL);
        else
            return false;
    }
    char *end = NULL;
    job->seconds = optind + 1 == count ? strtod(words[optind], &end) : 0;
    return end && !*end && job->seconds > 0;
}

int main(int count, char **words)
{
    support_start();
    Context *ctx = test_context();
    Job job = {.seed = getenv("KILN_SEED") ? test_seed() : (uint64_t)time(NULL) * 1000,
               .batch = BATCH,
               .shrinking = 120};
    Platforms platforms =
        read_options(ctx, count, words, &job) ? wanted_platforms(ctx, job.wanted) : (Platforms){0};
    if (platforms.count == 0) {
        fputs(usage, stderr);
        return MISUSED;
    }
    printf("seeds from %llu\n", (unsigned long long)job.seed);
    fflush(stdout);

    /* The platform that has had the least time goes next. */
    double *spent = NEW_ARRAY(ctx, double, platforms.count);
    int *kernels = NEW_ARRAY(ctx, int, platforms.count);
    int *calls = NEW_ARRAY(ctx, int, platforms.count);
    double deadline = clock_seconds() + job.seconds;
    do {
        int next = 0;
        for (int i = 1; i < platforms.count; i++)
            next = spent[i] < spent[next] ? i : next;
        job.platform = &platforms.items[next];
        job.kernels = &kernels[next];
        job.calls = &calls[next];
        double start = clock_seconds();
        context_scoped(ctx, try_batch, &job);
        spent[next] += clock_seconds() - start;
    } while (job.batch > 1 && clock_seconds() < deadline);

    int total = 0;
    for (int i = 0; i < platforms.count; i++) {
        printf("%-13s %6d kernels %7d calls\n", platforms.items[i].name, kernels[i], calls[i]);
        total += kernels[i];
    }
    printf("%d kernels, %d failed\n", total, job.faults);
    return job.faults || total == 0 ? WRONG : 0;
}
