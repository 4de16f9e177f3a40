/* Timing calls, and the statistics of their times. */
#include "tune/timing.h"

#include <math.h>
#include <stdlib.h>

/* Long beside the clock's step, and short beside the system's time slice, so that most samples
 * escape interruption even on a busy machine. */
static const double SAMPLE_SECONDS = 5e-4;

/* A short call is warmed up before each sample. For a long one, once is enough. */
static const double SHORT_CALL_SECONDS = 1e-3, LONG_CALL_SECONDS = 0.02;

enum { MOST_REPEATS = 1 << 16, MOST_RESTORED_REPEATS = 16, MOST_COPIES = 4 };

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

int rotation_count(const Device *device, Workload work)
{
    double cache = (double)device->cache_bytes;
    if (cache == 0 || work.bytes < cache * 0.75)
        return 1;
    double affordable = floor((double)device->memory_bytes / 8 / work.bytes);
    return (int)fmax(1, fmin(ceil(3 * cache / work.bytes), fmin(affordable, MOST_COPIES)));
}

struct Stopwatch {
    const Arguments *original;
    bool has_inout;
    int count, next;
    Buffers buffers[MOST_COPIES];
    Resident *ring[2 * MOST_COPIES]; /* twice over, so that a turn can start anywhere */
};

Stopwatch *stopwatch_new(Context *ctx, const Task *task, const Arguments *original, Workload work,
                         int offset)
{
    const Device *device = task->device;
    Stopwatch *stopwatch = NEW(ctx, Stopwatch);
    stopwatch->original = original;
    EACH (param, original->kernel->params)
        stopwatch->has_inout |= param->tensor && param->tensor->role == ROLE_INOUT;
    stopwatch->count = rotation_count(device, work);
    for (int i = 0; i < stopwatch->count; i++) {
        stopwatch->buffers[i] = buffers_new(ctx, device, original, (Setup){.offset = offset});
        stopwatch->ring[i] = stopwatch->ring[stopwatch->count + i] = stopwatch->buffers[i].resident;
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
static double time_restored_calls(Context *ctx, Stopwatch *stopwatch, Call call, int repeats)
{
    double total = 0;
    for (int i = 0; i < repeats; i++) {
        Buffers used = stopwatch->buffers[stopwatch->next];
        total += time_calls(ctx, stopwatch, call, 1);
        buffers_restore(ctx, used, stopwatch->original);
    }
    return total / repeats;
}

static double seconds_a_call(Context *ctx, Stopwatch *stopwatch, Call call, int repeats)
{
    return stopwatch->has_inout ? time_restored_calls(ctx, stopwatch, call, repeats)
                                : time_calls(ctx, stopwatch, call, repeats);
}

static int repeats_of(const Stopwatch *stopwatch, double seconds)
{
    int most = stopwatch->has_inout ? MOST_RESTORED_REPEATS : MOST_REPEATS;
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
