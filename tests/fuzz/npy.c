/* Fuzzes the npy reader. */
#include "fuzz.h"
#include "tensor/formats.h"

void fuzz_read(Context *ctx, File input)
{
    Array array = npy_decode(ctx, input);
    fuzz_use_array(ctx, &array);
}
