/* Fuzzes the GGUF reader, with a tensor named and with none. */
#include "fuzz.h"
#include "tensor/formats.h"

void fuzz_read(Context *ctx, File input)
{
    Array array = gguf_decode(ctx, input, input.length % 2 ? "y" : NULL, "y");
    fuzz_use_array(ctx, &array);
}
