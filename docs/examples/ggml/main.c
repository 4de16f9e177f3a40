/* A kiln kernel as a node of a ggml graph, on ggml's threads and in ggml's memory. */
#include <math.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "ggml-cpu.h"
#include "ggml.h"
#include "grn.h"

enum { MOST_THREADS = 64 };

/* ---- The op ---- */

/* ggml does not show its own barrier to a custom op. */
typedef struct {
    atomic_int arrived;
    atomic_uint round;
} Barrier;

typedef struct {
    Barrier *barrier;
    int threads;
} Waiter;

static void wait_for_all(void *context)
{
    const Waiter *waiter = context;
    Barrier *barrier = waiter->barrier;
    const unsigned round = barrier->round;
    if (++barrier->arrived == waiter->threads) {
        barrier->arrived = 0;
        barrier->round++;
    }
    while (barrier->round == round)
        sched_yield();
}

/* ggml calls this on each of its threads, and waits for them all before the next node. */
static void compute_grn(struct ggml_tensor *y, int ith, int nth, void *barrier)
{
    const struct ggml_tensor *x = y->src[0], *gain = y->src[1], *bias = y->src[2];
    Waiter waiter = {barrier, nth};
    const kiln_team team = {y->src[3]->data, ith, nth, wait_for_all, &waiter};
    GGML_ASSERT(nth <= MOST_THREADS);
    const int status =
        grn_part(x->data, gain->data, bias->data, y->data, x->ne[1], x->ne[0], &team);
    GGML_ASSERT(status == KILN_OK);
}

static bool is_dense(const struct ggml_tensor *tensor, int64_t rows, int64_t columns)
{
    return tensor->type == GGML_TYPE_F32 && ggml_is_contiguous(tensor) &&
           tensor->ne[0] == columns && ggml_nrows(tensor) == rows;
}

/* The barrier starts as zeros, and may serve every node of one graph. */
static struct ggml_tensor *add_grn(struct ggml_context *ctx, struct ggml_tensor *x,
                                   struct ggml_tensor *gain, struct ggml_tensor *bias,
                                   Barrier *barrier)
{
    const int64_t pixels = x->ne[1], channels = x->ne[0];
    GGML_ASSERT(is_dense(x, pixels, channels) && is_dense(gain, 1, channels) &&
                is_dense(bias, 1, channels));
    const int64_t bytes = grn_workspace(pixels, channels, MOST_THREADS);
    struct ggml_tensor *sources[] = {x, gain, bias, ggml_new_tensor_1d(ctx, GGML_TYPE_I8, bytes)};
    return ggml_custom_4d(ctx, GGML_TYPE_F32, channels, pixels, 1, 1, sources, 4, compute_grn,
                          GGML_N_TASKS_MAX, barrier);
}

/* ---- A graph that uses it ---- */

static struct ggml_tensor *sines(struct ggml_context *ctx, int rows, int columns, double step)
{
    struct ggml_tensor *tensor = ggml_new_tensor_2d(ctx, GGML_TYPE_F32, columns, rows);
    for (int i = 0; i < rows * columns; i++)
        ggml_get_data_f32(tensor)[i] = (float)sin(step * i);
    return tensor;
}

static int argument(int argc, char **argv, int place, int most)
{
    char *end = NULL;
    const long value = argc == 4 ? strtol(argv[place], &end, 10) : 0;
    if (value < 1 || value > most || *end) {
        fputs("usage: grn THREADS PIXELS CHANNELS, from 1 up to 64, 4096 and 1024\n", stderr);
        exit(1);
    }
    return (int)value;
}

int main(int argc, char **argv)
{
    const int threads = argument(argc, argv, 1, MOST_THREADS);
    const int pixels = argument(argc, argv, 2, 4096), channels = argument(argc, argv, 3, 1024);
    struct ggml_context *ctx = ggml_init((struct ggml_init_params){.mem_size = 128 << 20});
    static Barrier barrier;

    struct ggml_tensor *x = sines(ctx, pixels, channels, 1);
    struct ggml_tensor *gain = sines(ctx, 1, channels, 2), *bias = sines(ctx, 1, channels, 3);
    struct ggml_tensor *y = ggml_add(ctx, x, add_grn(ctx, ggml_relu(ctx, x), gain, bias, &barrier));
    struct ggml_cgraph *graph = ggml_new_graph(ctx);
    ggml_build_forward_expand(graph, y);
    if (ggml_graph_compute_with_ctx(ctx, graph, threads) != GGML_STATUS_SUCCESS)
        return 1;

    for (int i = 0; i < pixels * channels; i++)
        printf("%.4f%c", ggml_get_data_f32(y)[i], (i + 1) % channels ? ' ' : '\n');
    ggml_free(ctx);
    return 0;
}
