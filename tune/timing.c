/* Timing calls, and the statistics of their times. */
#include "tune/timing.h"

#include <math.h>
#include <stdlib.h>

/* Long beside the clock's step, and short beside the system's time slice, so that most samples
 * escape interruption even on a busy machine. */
static const double SAMPLE_SECONDS = 5e-4;

/* A short call is warmed up before each sample. For a long one, once is enough. */
static const double SHORT_CALL_SECONDS = 1e-3, LONG_CALL_SECONDS = 0.02;

enum { MOST_REPEATS = 1 << 16, MOST_SINGLE_REPEATS = 16, MOST_COPIES = 4 };

/* For a device that does not say, the last cache is taken to be as large as a large GPU's. */
enum { MOST_COLD_COPIES = 2048, USUAL_CACHE_BYTES = 64 << 20 };

static int compare_doubles(const void *first, const void *second)
{
    double a = *(const double *)first, b = *(const double *)second;
    return (a > b) - (a < b);
}

static double quantile(const double *sorted, int count, double share)
{
    double place = share * (count - 1);
    int below = (int)place, above = below + 1 < count ? below + 1 : below;
    return sorted[below] + (place - below) * (sorted[above] - sorted[below]);
}

Timing timing_of(double *nanoseconds, int count)
{
    if (!count)
        return (Timing){0};
    qsort(nanoseconds, (size_t)count, sizeof(double), compare_doubles);
    double spread = quantile(nanoseconds, count, 0.75) - quantile(nanoseconds, count, 0.25);
    return (Timing){round_digits(quantile(nanoseconds, count, 0.5), 5), round_digits(spread, 3),
                    count};
}

bool timing_is_possible(Timing timing, Workload work)
{
    /* In a nanosecond: well beyond any device, and well short of what a stuck clock implies. */
    const double most_bytes = 1e5, most_flops = 1e8, shortest_call = 0.1;
    return isfinite(timing.median) && timing.median >= shortest_call &&
           work.bytes <= most_bytes * timing.median && work.flops <= most_flops * timing.median;
}

/* The standard error of a median, going by a normal distribution's interquartile range. */
static double median_error(Timing timing)
{
    return 0.93 * timing.spread / sqrt(timing.samples);
}

Timing timing_pooled(const Timing *bouts, int count)
{
    Timing pooled = {0};
    for (int i = 0; i < count; i++) {
        pooled.median += log(bouts[i].median) / count;
        pooled.spread += bouts[i].spread / count;
        pooled.samples += bouts[i].samples;
    }
    return (Timing){round_digits(exp(pooled.median), 5), round_digits(pooled.spread, 3),
                    pooled.samples};
}

bool timing_beats(const Timing *challenger, const Timing *holder, int bouts, double nanoseconds)
{
    /* Where the linker puts the code is worth the first of these. */
    const double least_gain = 0.02, choosing_nanoseconds = 5;
    for (int i = 0; i < bouts; i++)
        if (challenger[i].median >= holder[i].median)
            return false;
    Timing own = timing_pooled(challenger, bouts), other = timing_pooled(holder, bouts);
    double noise = 2 * hypot(median_error(own), median_error(other));
    return other.median - own.median >
           fmax(noise, least_gain * other.median) + choosing_nanoseconds / nanoseconds;
}

int rotation_count(const Device *device, Workload work, bool is_cold)
{
    double cache = (double)device->cache_bytes;
    double affordable = floor((double)device->memory_bytes / 8 / work.bytes);
    if (is_cold && (device->kind == DEVICE_CUDA || device->kind == DEVICE_OPENCL)) {
        double wanted = 1 + ceil(3 * (cache > 0 ? cache : USUAL_CACHE_BYTES) / work.footprint);
        return (int)fmax(1, fmin(wanted, fmin(affordable, MOST_COLD_COPIES)));
    }
    if (is_cold || cache == 0 || work.bytes < cache * 0.75)
        return 1;
    return (int)fmax(1, fmin(ceil(3 * cache / work.bytes), fmin(affordable, MOST_COPIES)));
}

struct Stopwatch {
    const Arguments *original;
    bool has_inout, evicts;
    int count, next;
    Buffers *buffers;
    Resident **ring; /* twice over, so that a turn can start anywhere */
};

/* A device with memory of its own needs only one copy on the host. */
Stopwatch *stopwatch_new(Context *ctx, const Task *task, const Arguments *original, Workload work,
                         int offset)
{
    const Device *device = task->device;
    int count = rotation_count(device, work, task->is_cold);
    Stopwatch *stopwatch = NEW(ctx, Stopwatch);
    *stopwatch = (Stopwatch){original, .evicts = task->is_cold && device->kind == DEVICE_CPU,
                             .count = count, .buffers = NEW_ARRAY(ctx, Buffers, count),
                             .ring = NEW_ARRAY(ctx, Resident *, 2 * count)};
    EACH (param, original->kernel->params)
        stopwatch->has_inout |= param->tensor && param->tensor->role == ROLE_INOUT;
    bool has_memory = device->kind == DEVICE_CUDA || device->kind == DEVICE_OPENCL;
    for (int i = 0; i < count; i++) {
        Arguments *first = stopwatch->buffers[0].arguments;
        stopwatch->buffers[i] = first && has_memory
                                    ? (Buffers){first, resident_new(ctx, device, first)}
                                    : buffers_new(ctx, device, original, (Setup){.offset = offset});
        stopwatch->ring[i] = stopwatch->ring[count + i] = stopwatch->buffers[i].resident;
    }
    return stopwatch;
}

static double time_calls(Context *ctx, Stopwatch *stopwatch, Call call, int repeats)
{
    double seconds =
        call_time(ctx, call, stopwatch->ring + stopwatch->next, stopwatch->count, repeats);
    stopwatch->next = (stopwatch->next + repeats) % stopwatch->count;
    return seconds;
}

/* Each call starts from the original data: repeating `x *= 0.5` would end up timing subnormals. */
static double time_single_calls(Context *ctx, Stopwatch *stopwatch, Call call, int repeats)
{
    double total = 0;
    for (int i = 0; i < repeats; i++) {
        Buffers used = stopwatch->buffers[stopwatch->next];
        if (stopwatch->evicts)
            resident_evict(ctx, used.resident);
        total += time_calls(ctx, stopwatch, call, 1);
        if (stopwatch->has_inout)
            buffers_restore(ctx, used, stopwatch->original);
    }
    return total / repeats;
}

static bool times_singly(const Stopwatch *stopwatch)
{
    return stopwatch->has_inout || stopwatch->evicts;
}

static double seconds_a_call(Context *ctx, Stopwatch *stopwatch, Call call, int repeats)
{
    return (times_singly(stopwatch) ? time_single_calls : time_calls)(ctx, stopwatch, call,
                                                                      repeats);
}

static int repeats_of(const Stopwatch *stopwatch, double seconds)
{
    int most = times_singly(stopwatch) ? MOST_SINGLE_REPEATS : MOST_REPEATS;
    return (int)fmax(1, fmin(SAMPLE_SECONDS / fmax(seconds, 1e-9), most));
}

double stopwatch_warm_up(Context *ctx, Stopwatch *stopwatch, Call call)
{
    double seconds = seconds_a_call(ctx, stopwatch, call, 1);
    for (int pass = 0; pass < 2 && seconds < LONG_CALL_SECONDS; pass++) {
        int repeats = repeats_of(stopwatch, seconds);
        seconds = fmin(seconds, seconds_a_call(ctx, stopwatch, call, repeats));
    }
    return 1e9 * seconds;
}

double stopwatch_sample(Context *ctx, Stopwatch *stopwatch, Call call, double expected)
{
    /* The last variant left the caches its own way: after streaming stores, without the output. */
    if (expected / 1e9 < SHORT_CALL_SECONDS)
        seconds_a_call(ctx, stopwatch, call, 1);
    return 1e9 * seconds_a_call(ctx, stopwatch, call, repeats_of(stopwatch, expected / 1e9));
}
