/* One ggml_mul_mat as llama.cpp runs it, but with its plan and scratch made ahead of the call. */
#include <stdlib.h>

#include "ggml-alloc.h"
#include "ggml-backend.h"
#include "ggml-cpu.h"

typedef struct Product {
    struct ggml_context *weights, *rest;
    ggml_backend_buffer_t buffer;
    struct ggml_cplan plan;
    struct ggml_cgraph *graphs[]; /* one for each copy of the weights */
} Product;

/* Those that rearrange weights as they are loaded. The list ends with NULL. */
static ggml_backend_buffer_type_t *extra_layouts(void)
{
    ggml_backend_reg_t cpu = ggml_backend_cpu_reg();
    ggml_backend_dev_get_extra_bufts_t list =
        ggml_backend_reg_get_proc_address(cpu, "ggml_backend_dev_get_extra_bufts");
    return list(ggml_backend_reg_dev_get(cpu, 0));
}

int count_layouts(void)
{
    int count = 1;
    while (extra_layouts()[count - 1])
        count++;
    return count;
}

static struct ggml_context *new_context(int graphs)
{
    size_t each = 2 * ggml_tensor_overhead() + ggml_graph_overhead();
    return ggml_init((struct ggml_init_params){.mem_size = (graphs + 1) * each, .no_alloc = true});
}

static void quiet(enum ggml_log_level level, const char *text, void *data)
{
}

void product_free(Product *product)
{
    free(product->plan.work_data);
    if (product->plan.threadpool)
        ggml_threadpool_free(product->plan.threadpool);
    ggml_backend_buffer_free(product->buffer);
    ggml_free(product->weights);
    ggml_free(product->rest);
    free(product);
}

/* Layout 0 is the file's. NULL if the layout does not serve this type. */
Product *product_new(float *x, const void *w, float *y, int m, int k, int n, int type, int layout,
                     int copies, int threads)
{
    ggml_log_set(quiet, NULL);
    Product *product = calloc(1, sizeof *product + copies * sizeof *product->graphs);
    product->weights = new_context(copies);
    product->rest = new_context(copies);
    struct ggml_tensor *input = ggml_new_tensor_2d(product->rest, GGML_TYPE_F32, k, m), *result;
    input->data = x;
    for (int i = 0; i < copies; i++) {
        result =
            ggml_mul_mat(product->rest, ggml_new_tensor_2d(product->weights, type, k, n), input);
        result->data = y;
        product->graphs[i] = ggml_new_graph(product->rest);
        ggml_build_forward_expand(product->graphs[i], result);
    }
    product->buffer = ggml_backend_alloc_ctx_tensors_from_buft(
        product->weights, layout ? extra_layouts()[layout - 1] : ggml_backend_cpu_buffer_type());
    if (!ggml_backend_dev_supports_op(ggml_backend_reg_dev_get(ggml_backend_cpu_reg(), 0),
                                      result)) {
        product_free(product);
        return NULL;
    }
    for (int i = 0; i < copies; i++) {
        struct ggml_tensor *copy = ggml_graph_node(product->graphs[i], -1)->src[0];
        ggml_backend_tensor_set(copy, w, 0, ggml_nbytes(copy));
    }
    struct ggml_threadpool_params pool = ggml_threadpool_params_default(threads);
    product->plan = ggml_graph_plan(product->graphs[0], threads, ggml_threadpool_new(&pool));
    product->plan.work_data = aligned_alloc(64, (product->plan.work_size / 64 + 1) * 64);
    return product;
}

void product_run(Product *product, int copy, int calls)
{
    while (calls-- > 0)
        ggml_graph_compute(product->graphs[copy], &product->plan);
}
