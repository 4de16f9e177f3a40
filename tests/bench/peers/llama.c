/* llama.cpp behind the calls that the example's model has. */
#include "llama.h"

static void quiet(enum ggml_log_level level, const char *text, void *data)
{
}

int quantize(const char *source, const char *target, int file_type)
{
    llama_log_set(quiet, NULL);
    llama_model_quantize_params params = llama_model_quantize_default_params();
    params.ftype = file_type;
    return (int)llama_model_quantize(source, target, &params);
}

/* NULL if it fails. */
struct llama_context *load_model(const char *path, int room, int threads, bool repacks, bool flash)
{
    llama_log_set(quiet, NULL);
    llama_backend_init();
    struct llama_model_params loading = llama_model_default_params();
    loading.use_extra_bufts = repacks;
    struct llama_model *model = llama_model_load_from_file(path, loading);
    struct llama_context_params params = llama_context_default_params();
    params.n_ctx = room;
    params.n_threads = params.n_threads_batch = threads;
    params.flash_attn_type = flash ? LLAMA_FLASH_ATTN_TYPE_ENABLED : LLAMA_FLASH_ATTN_TYPE_DISABLED;
    struct llama_context *context = model ? llama_init_from_model(model, params) : NULL;
    struct ggml_threadpool_params pool = ggml_threadpool_params_default(threads);
    if (context)
        llama_attach_threadpool(context, ggml_threadpool_new(&pool), NULL);
    return context;
}

/* Gives the logits after the last token, or NULL. */
const float *feed(struct llama_context *context, llama_token *tokens, int count, int position)
{
    llama_memory_seq_rm(llama_get_memory(context), 0, position, -1);
    if (llama_decode(context, llama_batch_get_one(tokens, count)) != 0)
        return NULL;
    return llama_get_logits_ith(context, -1);
}

void free_model(struct llama_context *context)
{
    struct llama_model *model = (struct llama_model *)llama_get_model(context);
    llama_free(context);
    llama_model_free(model);
}
