/* Supplies the allocator, the threads and the profiler to a generated file. */
#include <pthread.h>
#include <stdint.h>
#include <string.h>

#include "expect.h"

static int allocations, live_blocks, allowed = 1 << 30, parallel_runs, depth;
static int threads = 1, is_running, late_allocations;
static const char *profiled;

/* Its blocks are as badly aligned as can be. */
static void *counted_malloc(size_t bytes)
{
    __atomic_fetch_add(&late_allocations, is_running, __ATOMIC_SEQ_CST);
    if (__atomic_fetch_sub(&allowed, 1, __ATOMIC_SEQ_CST) <= 0)
        return NULL;
    __atomic_fetch_add(&allocations, 1, __ATOMIC_SEQ_CST);
    __atomic_fetch_add(&live_blocks, 1, __ATOMIC_SEQ_CST);
    return (char *)malloc(bytes + 1) + 1;
}

static void counted_free(void *block)
{
    __atomic_fetch_sub(&live_blocks, 1, __ATOMIC_SEQ_CST);
    free((char *)block - 1);
}

typedef struct {
    void (*task)(void *, int64_t, int64_t);
    void *context;
    int64_t first, last;
} Share;

static void *run_share(void *data)
{
    const Share *share = data;
    share->task(share->context, share->first, share->last);
    return NULL;
}

static void two_threads(int64_t count, void (*task)(void *, int64_t, int64_t), void *context)
{
    Share share = {task, context, 0, count / 2};
    pthread_t thread;
    EXPECT(count > 1);
    is_running = 1;
    EXPECT(pthread_create(&thread, NULL, run_share, &share) == 0);
    task(context, count / 2, count);
    pthread_join(thread, NULL);
    is_running = 0;
    parallel_runs++;
}

#define KILN_MALLOC counted_malloc
#define KILN_FREE counted_free
#define KILN_PARALLEL_FOR two_threads
#define KILN_THREAD_COUNT threads /* too few, when it is 1 */
#define KILN_PROFILE_BEGIN(name) (profiled = (name), depth++)
#define KILN_PROFILE_END(name) (depth -= strcmp(profiled, name) == 0)
#include "hooked.c"

enum { ROW = 32768, ROWS = 32, COUNT = ROW * ROWS };
static float x[COUNT], y[COUNT];

static void check_pointwise(void)
{
    EXPECT(axpy(2, x, y, 64) == KILN_OK && parallel_runs == 0);
    EXPECT(axpy(2, x, y, COUNT) == KILN_OK && parallel_runs == 1);
    for (int i = 0; i < COUNT; i++)
        EXPECT(y[i] == (i < 64 ? 4 : 2) * x[i]);
    EXPECT(allocations == 0);
    EXPECT(strcmp(profiled, "axpy") == 0);
}

static void check_locals(void)
{
    EXPECT(rotate(x, 5, y, ROWS) == KILN_OK && allocations > 0 && live_blocks == 0);
    for (int i = 0; i < COUNT; i++)
        EXPECT(y[i] == x[i / ROW * ROW + (i + 5) % ROW]);
}

/* Whichever allocation fails, `c` gets all of its update or none. */
static void check_failures(int (*update)(const float *, const float *, float *, int64_t, int64_t,
                                         int64_t),
                           float gain)
{
    enum { M = 300, K = 8, N = 400 };
    static float ones[K * N], c[M * N];
    for (int i = 0; i < K * N; i++)
        ones[i] = 1;
    for (threads = 1; threads <= 2; threads++) {
        int status = KILN_NO_MEMORY;
        for (int count = 0; count < 4; count++) {
            memset(c, 0, sizeof c);
            allowed = count;
            status = update(ones, ones, c, M, K, N);
            EXPECT(count > 0 || status == KILN_NO_MEMORY);
            EXPECT(live_blocks == 0);
            for (int i = 0; i < M * N; i++)
                EXPECT(c[i] == (status == KILN_NO_MEMORY ? 0 : gain * K));
        }
        EXPECT(status == KILN_OK);
        EXPECT(threads == 1 || late_allocations == 0);
        late_allocations = 0;
    }
}

static void check_scratch(void)
{
    allowed = 0;
    EXPECT(flip(x, COUNT) == KILN_NO_MEMORY && live_blocks == 0 && x[0] == 0);
    allowed = 1;
    EXPECT(flip(x, COUNT) == KILN_OK && live_blocks == 0);
    for (int i = 0; i < COUNT; i++)
        EXPECT(x[i] == (float)(COUNT - 1 - i));
}

int main(void)
{
    for (int i = 0; i < COUNT; i++)
        x[i] = (float)i;
    check_pointwise();
    check_locals();
    check_failures(accumulate, 1);
    check_failures(accumulate_twice, 3);
    check_scratch();
    EXPECT(depth == 0);
    return 0;
}
