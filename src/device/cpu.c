/* The two devices that run in this process: the CPU, and the CUDA simulator. */
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "device/pool.h"
#include "device/runtime.h"
#include "device/topology.h"
#include "templates/c/cpuid.h"
#include "templates/c/shared_int.h"
#include "templates/c/x86_features.h"
#include "templates/device/evict.h"

static unsigned runnable_isas(void)
{
    unsigned isas = 1U << ISA_VECTOR | 1U << ISA_PORTABLE;
#if defined(__x86_64__)
    isas |= (unsigned)kiln_has_avx2() << ISA_AVX2 | (unsigned)kiln_has_avx512() << ISA_AVX512;
#elif defined(__aarch64__)
    isas |= 1U << ISA_NEON;
#endif
    return isas;
}

void complete_cpu(Context *ctx, Device *cpu, int all_cores, const int64_t *caches)
{
    cpu->machine = machine_default(TARGET_C, (Isa)__builtin_ctz(cpu->isas | 1U << ISA_PORTABLE));
    for (int level = 0; level < COUNT_OF(cpu->machine.cache_bytes); level++) {
        cpu->machine.cache_bytes[level] = caches[level];
        cpu->cache_bytes = caches[level] ? caches[level] : cpu->cache_bytes;
    }
    cpu->properties = format_text(ctx, "cores=%d,l1=%lld,l2=%lld,l3=%lld", all_cores,
                                  (long long)caches[0], (long long)caches[1], (long long)caches[2]);
}

static void list_cpu(Context *ctx, Devices *devices, Names *problems)
{
    (void)problems;
    const Topology *topology = topology_get(ctx);
    Device *cpu = NEW(ctx, Device);
    *cpu = (Device){.kind = DEVICE_CPU,
                    .id = "cpu",
                    .key = device_key_of_host(ctx),
                    .driver = "",
                    .isas = runnable_isas(),
                    .cores = topology->cores,
                    .memory_bytes = topology->memory_bytes,
                    .has_f64 = true};
    cpu->name =
        *topology->model ? trim_text(ctx, topology->model, strlen(topology->model)) : cpu->key.key;
    complete_cpu(ctx, cpu, topology->all_cores, topology->cache_bytes);
    PUSH(ctx, *devices, cpu);
}

/* As templates/device/threads.h has it. */
typedef struct Hooks {
    void (*parallel_for)(int64_t count, PoolTask task, void *data);
    int (*threads)(void);
} Hooks;

static void load_cpu(Context *ctx, Loaded *loaded)
{
    Hooks *hooks = library_data(ctx, loaded->library, "kiln_hooks");
    *hooks = (Hooks){pool_run, pool_threads};
}

static void evict_cpu(Context *ctx, const Mirror *mirror)
{
    (void)ctx;
    kiln_evict(mirror->host, mirror->bytes);
}

/* ---- Limits ---- */

/* As templates/device/limits.c has it. Its tasks count in granules. */
typedef struct Span {
    char *source, *target;
    int64_t granule_bytes;
} Span;

typedef struct Loop {
    PoolTask task;
    Span span;
    int64_t count;
} Loop;

static void run_loop(Context *ctx, void *data)
{
    (void)ctx;
    Loop *loop = data;
    pool_run(loop->count, loop->task, &loop->span);
}

static Work loop_work(Context *ctx, void *library, const char *name, Span span, int64_t count)
{
    Loop loop = {(PoolTask)library_routine(ctx, library, name), span, count};
    return (Work){run_loop, duplicate(ctx, &loop, sizeof loop)};
}

static Trials cpu_trials(Context *ctx, const Device *device, size_t bytes, int threads)
{
    static const char *const isa_flags[ISA_COUNT] = {
        [ISA_AVX512] = "-mavx512f", [ISA_AVX2] = "-mfma"};
    static const char *const copies[] = {"copy_by_vectors", "copy_by_memcpy", "copy_past_caches"};
    Names flags = {0};
    PUSH(ctx, flags, "-ffp-contract=fast");
    if (isa_flags[device->machine.isa])
        PUSH(ctx, flags, isa_flags[device->machine.isa]);
    void *library = library_of_template(ctx, device, "device/limits.c", flags);

    char *memory = aligned_alloc(TRIAL_GRANULE, bytes);
    if (!memory)
        fail(ctx, NOWHERE, "there is no memory to measure bandwidth over %zu bytes", bytes);
    context_defer(ctx, free, memory);
    memset(memory, 1, bytes);
    pool_resize(ctx, threads);

    Span span = {memory, memory + bytes / 2, TRIAL_GRANULE};
    int64_t granules = (int64_t)(bytes / TRIAL_GRANULE);
    const double *flops = library_data(ctx, library, "flops_of_a_round");
    Trials trials = {0};
    PUSH(ctx, trials,
         (Trial){LIMIT_READ, loop_work(ctx, library, "read_all", span, granules), (double)bytes});
    for (int i = 0; i < COUNT_OF(copies); i++)
        PUSH(ctx, trials,
             (Trial){LIMIT_COPY, loop_work(ctx, library, copies[i], span, granules / 2),
                     (double)bytes});
    PUSH(ctx, trials,
         (Trial){LIMIT_FLOPS, loop_work(ctx, library, "multiply_and_add", span, pool_threads()),
                 *flops * pool_threads()});
    return trials;
}

const Runtime cpu_runtime = {
    .target = TARGET_C,
    .list = list_cpu,
    .entry_suffix = "",
    .load = load_cpu,
    .evict = evict_cpu,
    .perform = perform_on_host,
    .trials = cpu_trials,
};

/* ---- The simulator ---- */

/* It reports the same name and architecture to generated code: see templates/sim/runtime.h. */
static void list_sim(Context *ctx, Devices *devices, Names *problems)
{
    (void)problems;
    Device *sim = NEW(ctx, Device);
    *sim = (Device){.kind = DEVICE_SIM,
                    .id = "sim",
                    .name = "CUDA simulator",
                    .driver = "kiln " KILN_VERSION,
                    .machine = machine_default(TARGET_CUDA, ISA_PORTABLE),
                    .cores = 1,
                    .memory_bytes = topology_get(ctx)->memory_bytes,
                    .has_f64 = true,
                    .properties = ""};
    sim->key = device_key_of_cuda(ctx, sim->name, 0, 0);
    PUSH(ctx, *devices, sim);
}

static void load_sim(Context *ctx, Loaded *loaded)
{
    PUSH(ctx, loaded->after, (Slot){.pointer = NULL}); /* the stream */
    loaded->explain =
        (const char *(*)(void))library_routine(ctx, loaded->library, "kiln_sim_refusal");
}

const Runtime sim_runtime = {
    .target = TARGET_CUDA,
    .list = list_sim,
    .entry_suffix = "_cuda",
    .load = load_sim,
    .perform = perform_on_host,
};
