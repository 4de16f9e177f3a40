/* The network. All its arithmetic is in the kernels of kernels.kiln. */
#define _DEFAULT_SOURCE
#include <sys/mman.h>

#include "gpt2.h"
#include "kernels.h"

#define MUST(call) ((call) == KILN_OK ? (void)0 : die("%s failed", #call))

typedef struct {
    float weight[WIDTH], bias[WIDTH];
} Norm;

typedef struct {
    Norm ln_1, ln_2;
    float qkv[WIDTH * 3 * WIDTH], qkv_bias[3 * WIDTH];
    float out[WIDTH * WIDTH], out_bias[WIDTH];
    float up[WIDTH * HIDDEN], up_bias[HIDDEN];
    float down[HIDDEN * WIDTH], down_bias[WIDTH];
} Layer;

/* The file's tensors start at odd addresses, so they are copied here and not mapped. */
static _Alignas(4096) struct {
    float tokens[VOCABULARY * WIDTH], positions[CONTEXT * WIDTH];
    Layer layers[LAYERS];
    Norm ln_f;
} model;

static _Alignas(64) float keys[LAYERS][CONTEXT * WIDTH], values[LAYERS][CONTEXT * WIDTH];
static _Alignas(64) float x[WIDTH], hidden[HIDDEN];

static void read_part(int layer, const char *name, float *weight, float *bias, int rows,
                      int columns)
{
    read_tensor(weight, rows, columns, "h.%d.%s.weight", layer, name);
    read_tensor(bias, 0, columns, "h.%d.%s.bias", layer, name);
}

void load_model(const char *path)
{
#ifdef MADV_HUGEPAGE
    madvise(&model, sizeof model, MADV_HUGEPAGE); /* only for speed, so it may fail */
#endif
    open_weights(path);
    read_tensor(model.tokens, VOCABULARY, WIDTH, "wte.weight");
    read_tensor(model.positions, CONTEXT, WIDTH, "wpe.weight");
    for (int i = 0; i < LAYERS; i++) {
        Layer *layer = &model.layers[i];
        read_part(i, "ln_1", layer->ln_1.weight, layer->ln_1.bias, 0, WIDTH);
        read_part(i, "attn.c_attn", layer->qkv, layer->qkv_bias, WIDTH, 3 * WIDTH);
        read_part(i, "attn.c_proj", layer->out, layer->out_bias, WIDTH, WIDTH);
        read_part(i, "ln_2", layer->ln_2.weight, layer->ln_2.bias, 0, WIDTH);
        read_part(i, "mlp.c_fc", layer->up, layer->up_bias, WIDTH, HIDDEN);
        read_part(i, "mlp.c_proj", layer->down, layer->down_bias, HIDDEN, WIDTH);
    }
    read_tensor(model.ln_f.weight, 0, WIDTH, "ln_f.weight");
    read_tensor(model.ln_f.bias, 0, WIDTH, "ln_f.bias");
}

void feed(int64_t token, int64_t position)
{
    MUST(embed(token, position, model.tokens, model.positions, x));
    for (int i = 0; i < LAYERS; i++) {
        const Layer *layer = &model.layers[i];
        MUST(attend(x, &layer->ln_1, layer->qkv, layer->qkv_bias, layer->out, layer->out_bias,
                    keys[i], values[i], position + 1));
        MUST(feed_forward(x, &layer->ln_2, layer->up, layer->up_bias, layer->down, layer->down_bias,
                          hidden));
    }
}

int64_t predict(float logits[VOCABULARY])
{
    int64_t token;
    MUST(unembed(x, &model.ln_f, model.tokens, logits, &token));
    return token;
}
