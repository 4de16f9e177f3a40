/* Fuzzes the npz reader, with an array named and with none. */
#include "fuzz.h"
#include "tensor/formats.h"

void fuzz_read(Context *ctx, File input)
{
    Array array = npz_decode(ctx, input, input.length % 2 ? "y" : NULL, "y");
    fuzz_use_array(ctx, &array);
}
