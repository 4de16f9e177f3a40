/* libFuzzer's entry point, and what counts as a finding besides a sanitizer's report. */
#include "fuzz.h"
#include "tensor/formats.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "lang/syntax.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

void fuzz_fault(const char *fault)
{
    fprintf(stderr, "%s\n", fault);
    abort();
}

bool fuzz_try(Context *ctx, void (*body)(Context *, void *), void *data)
{
    if (context_try(ctx, body, data))
        return true;
    const char *said = diagnostic_text(ctx, &ctx->error);
    if (starts_with(ctx->error.message, "internal"))
        fuzz_fault(said);
    return false;
}

const Module *fuzz_catalogue(Context *ctx)
{
    static Context *lasting;
    if (!lasting)
        lasting = context_create();
    library_of(ctx, module_catalogue(lasting));
    return module_catalogue(ctx);
}

void fuzz_use_array(Context *ctx, const Array *array)
{
    Array again = npy_decode(ctx, npy_encode(ctx, "again.npy", array));
    if (again.type != array->type || array_bytes(&again) != array_bytes(array) ||
        memcmp(again.data, array->data, array_bytes(array)) != 0)
        fuzz_fault("an array changed when it was written and read");
    array_convert(ctx, array, TYPE_C64);
    array_text(ctx, array);
    array_json(ctx, array);
}

static void read_input(Context *ctx, void *input)
{
    fuzz_read(ctx, *(File *)input);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    Context *ctx = context_create();
    ctx->verifies = true;
    fuzz_try(ctx, read_input, &(File){"input", (const char *)bytes, length});
    context_destroy(ctx);
    return 0;
}
