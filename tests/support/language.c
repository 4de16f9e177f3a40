/* Kernels from a line of source. */
#include "language.h"
#include "schedule/space.h"
#include "transform/transform.h"

#include <string.h>

Names split_words(const char *text)
{
    Names words = {0};
    while (*(text += strspn(text, " "))) {
        size_t length = strcspn(text, " ");
        PUSH(test_context(), words, copy_text(test_context(), text, length));
        text += length;
    }
    return words;
}

static Request last_request(Context *ctx, const char *text)
{
    Source source = {"test.kiln", text, strlen(text)};
    const Module *module = module_load(ctx, duplicate(ctx, &source, sizeof source));
    Requests exports = module_exports(module);
    if (exports.count)
        return exports.items[exports.count - 1];
    Entries entries = module_entries(ctx, module);
    assert_true(entries.count > 0);
    return (Request){module, entries.items[entries.count - 1].name};
}

const char *catalogue_bindings(const char *name)
{
    static const char *const table[][2] = {
        {"cached_attention", "G=1 length=1"},
        {"conv2d", "KH=3 KW=2 padding=1"},
        {"depthwise_conv2d", "KH=3 KW=2 padding=1"},
        {"max_pool2d", "padding=1"},
        {"avg_pool2d", "padding=1"},
        {"topk", "K=1"},
        {"linear_q4_k", "NB=1"},
        {"linear_q5_k", "NB=1"},
        {"linear_q6_k", "NB=1"},
    };
    for (int i = 0; i < COUNT_OF(table); i++)
        if (same_text(name, table[i][0]))
            return table[i][1];
    return "";
}

void add_bindings(Context *ctx, Request *request, const char *bindings)
{
    Names words = split_words(bindings);
    EACH (word, words) {
        size_t length = strcspn(*word, "=");
        Binding binding = {copy_text(ctx, *word, length), *word + length + 1};
        if (same_text(binding.name, "pack"))
            PUSH(ctx, request->packs, (Mention){binding.value});
        else
            PUSH(ctx, request->bindings, binding);
    }
}

Request request_of_text(Context *ctx, const char *source, const char *bindings)
{
    Request request =
        strchr(source, ' ') ? last_request(ctx, source) : (Request){module_catalogue(ctx), source};
    add_bindings(ctx, &request, bindings);
    return request;
}

Kernel *instantiate_text(Context *ctx, const char *source, const char *bindings)
{
    Request request = request_of_text(ctx, source, bindings);
    Kernel *kernel = transform_request(ctx, &request);
    verify_tensor_ir(ctx, kernel, "a test");
    return kernel;
}

Configs nearest_variants(Context *ctx, const Kernel *kernel, const Machine *machine)
{
    enum { MOST_VARIANTS = 512 };
    Listing *listing = listing_new(ctx, (Space){kernel, machine});
    Configs variants = {0};
    for (Point point; variants.count < MOST_VARIANTS && listing_next(listing, &point);)
        PUSH(ctx, variants, point.config);
    return variants;
}
