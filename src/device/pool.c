/* Workers spin for a moment after a job, so that calls made back to back do not pay for waking
 * them, and then sleep. */
#include "device/pool.h"

#include <sched.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "device/device.h"
#include "device/topology.h"

enum { EAGER_SPINS = 1 << 10, PATIENT_SPINS = EAGER_SPINS + (1 << 9), NOT_PINNED = -1 };
enum { SHARES_EACH = 8 };

typedef struct Worker {
    alignas(64) atomic_int taken; /* how many of its shares have been begun */
    pthread_t thread;
    int number;
} Worker;

static struct {
    pid_t owner; /* a forked child inherits this record, but none of the threads */
    int threads;
    Worker workers[POOL_MAX_THREADS]; /* the caller is number 0 */
    pthread_mutex_t lock;
    pthread_cond_t wake;
    atomic_uint jobs;  /* how many have been posted */
    atomic_int active; /* workers that have yet to finish the latest */

    PoolTask task; /* NULL asks the workers to end */
    void *data;
    int64_t count;
    bool is_for_each; /* every thread runs its own number */

    alignas(64) atomic_int waiting; /* at the barrier */
    atomic_uint barriers;           /* that all have passed */
} pool;

static int first_core = NOT_PINNED;

/* Yielding keeps a machine with more threads than cores from crawling. */
static void spin(int turn)
{
    if (turn >= EAGER_SPINS) {
        sched_yield();
        return;
    }
#if defined(__x86_64__)
    __builtin_ia32_pause();
#endif
}

static void do_share(int share)
{
    int64_t shares = (int64_t)pool.threads * SHARES_EACH;
    int64_t each = pool.count / shares;
    int64_t extra = pool.count % shares;
    int64_t begin = share * each + share * extra / shares;
    int64_t end = (share + 1) * each + (share + 1) * extra / shares;
    if (begin < end)
        pool.task(pool.data, begin, end);
}

/* A thread's own shares come first, so that the same data stays in its cache from call to call.
 * Then it helps the others, as the generated code's OpenMP loop would. */
static void do_shares(int number)
{
    if (pool.is_for_each) {
        pool.task(pool.data, number, number + 1);
        return;
    }
    for (int i = 0; i < pool.threads; i++) {
        Worker *owner = &pool.workers[(number + i) % pool.threads];
        for (int share; owner->taken < SHARES_EACH && (share = owner->taken++) < SHARES_EACH;)
            do_share(owner->number * SHARES_EACH + share);
    }
}

static void await_job(unsigned done)
{
    for (int turn = 0; turn < PATIENT_SPINS && pool.jobs == done; turn++)
        spin(turn);
    if (pool.jobs != done)
        return;
    pthread_mutex_lock(&pool.lock);
    while (pool.jobs == done)
        pthread_cond_wait(&pool.wake, &pool.lock);
    pthread_mutex_unlock(&pool.lock);
}

static void *work(void *data)
{
    const Worker *worker = data;
    for (unsigned done = 0;; done++) {
        await_job(done);
        if (!pool.task)
            return NULL;
        do_shares(worker->number);
        pool.active--;
    }
}

static void post(int64_t count, PoolTask task, void *data)
{
    pool.task = task;
    pool.data = data;
    pool.count = count;
    pool.active = pool.threads - 1;
    for (int number = 0; number < pool.threads; number++)
        pool.workers[number].taken = 0;
    pthread_mutex_lock(&pool.lock);
    pool.jobs++;
    pthread_mutex_unlock(&pool.lock);
    pthread_cond_broadcast(&pool.wake);
}

static void run_job(int64_t count, PoolTask task, void *data, bool is_for_each)
{
    if (pool.threads <= 1 || count <= 1) {
        task(data, 0, count);
        return;
    }
    pool.is_for_each = is_for_each;
    post(count, task, data);
    do_shares(0);
    for (int turn = 0; pool.active > 0; turn += turn < EAGER_SPINS)
        spin(turn);
}

void pool_run(int64_t count, PoolTask task, void *data)
{
    run_job(count, task, data, false);
}

void pool_run_on_each(PoolTask task, void *data)
{
    run_job(pool.threads, task, data, true);
}

void pool_barrier(void *unused)
{
    (void)unused;
    unsigned passed = pool.barriers;
    if (++pool.waiting == pool.threads) {
        pool.waiting = 0;
        pool.barriers++;
    }
    for (int turn = 0; pool.barriers == passed; turn += turn < EAGER_SPINS)
        spin(turn);
}

int pool_threads(void)
{
    return pool.threads;
}

static void end_workers(void)
{
    if (pool.owner == getpid()) {
        post(0, NULL, NULL);
        for (int number = 1; number < pool.threads; number++)
            pthread_join(pool.workers[number].thread, NULL);
    }
    pool.owner = getpid();
    pool.threads = 1;
    pool.jobs = 0;
    pthread_mutex_init(&pool.lock, NULL);
    pthread_cond_init(&pool.wake, NULL);
}

void pool_resize(Context *ctx, int threads)
{
    threads = threads < 1 ? 1 : threads;
    if (threads > POOL_MAX_THREADS)
        fail(ctx, NOWHERE, "%d threads are too many: the limit is %d", threads, POOL_MAX_THREADS);
    if (pool.owner == getpid() && pool.threads == threads)
        return;
    end_workers();
    while (pool.threads < threads) {
        Worker *worker = &pool.workers[pool.threads];
        worker->number = pool.threads;
        int error = pthread_create(&worker->thread, NULL, work, worker);
        if (error)
            fail(ctx, NOWHERE, "cannot start %d threads: %s", threads, strerror(error));
        pool.threads++;
        if (first_core != NOT_PINNED)
            topology_pin(ctx, worker->thread, first_core + worker->number);
    }
}

void device_pin(Context *ctx, int core)
{
    end_workers();
    first_core = core;
    topology_pin(ctx, pthread_self(), core);
}
