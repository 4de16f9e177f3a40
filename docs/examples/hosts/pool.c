/* Runs a generated matmul on the program's own threads, with scratch from its own memory. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>

enum { THREADS = 4, SIDE = 768 };

typedef void Task(void *context, int64_t first, int64_t last);

/* The pool serves one caller, who works beside the other threads. */
static pthread_barrier_t barrier;
static struct {
    Task *task; /* NULL ends the threads */
    void *context;
    int64_t count;
} job;

static void do_share(int64_t thread)
{
    const int64_t first = job.count * thread / THREADS, last = job.count * (thread + 1) / THREADS;
    if (first < last)
        job.task(job.context, first, last);
    pthread_barrier_wait(&barrier);
}

static void *serve(void *thread)
{
    for (pthread_barrier_wait(&barrier); job.task; pthread_barrier_wait(&barrier))
        do_share(*(const int *)thread);
    return NULL;
}

static void pool_for(int64_t count, Task *task, void *context)
{
    job.task = task;
    job.context = context;
    job.count = count;
    pthread_barrier_wait(&barrier);
    do_share(0);
}

/* Any thread may take from the arena. Nothing is given back until the call is over. */
static char arena[32 << 20];
static atomic_size_t arena_used;

static void *arena_take(size_t bytes)
{
    const size_t start = atomic_fetch_add(&arena_used, bytes);
    return start + bytes <= sizeof arena ? arena + start : NULL;
}

#define KILN_PARALLEL_FOR pool_for
#define KILN_THREAD_COUNT THREADS
#define KILN_MALLOC arena_take
#define KILN_FREE(block) (void)(block)
#include "matmul_f32.c"

static float a[SIDE * SIDE], b[SIDE * SIDE], y[SIDE * SIDE];

static void multiply(void)
{
    if (matmul_f32(a, b, y, SIDE, SIDE, SIDE) == KILN_NO_MEMORY)
        puts("no memory");
    else
        printf("%g to %g\n", y[0], y[SIDE * SIDE - 1]);
    arena_used = 0;
}

int main(void)
{
    pthread_t threads[THREADS];
    int numbers[THREADS];
    pthread_barrier_init(&barrier, NULL, THREADS);
    for (int i = 1; i < THREADS; i++) {
        numbers[i] = i;
        if (pthread_create(&threads[i], NULL, serve, &numbers[i]) != 0) {
            fputs("cannot start a thread\n", stderr);
            return 1;
        }
    }

    for (int i = 0; i < SIDE * SIDE; i++) {
        a[i] = (float)(i / SIDE + 1);
        b[i] = 1;
    }
    arena_used = sizeof arena; /* with the arena full, the call fails cleanly */
    multiply();
    multiply();

    job.task = NULL;
    pthread_barrier_wait(&barrier);
    for (int i = 1; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
