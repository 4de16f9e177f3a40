/* What the libFuzzer harnesses share. Each is fuzz.c and one file that defines fuzz_read(). */
#ifndef KILN_TESTS_FUZZ_H
#define KILN_TESTS_FUZZ_H

#include "lang/lang.h"
#include "tensor/array.h"

/* Reads one input, whose bytes are not terminated. It may fail, but not with a fault of kiln's. */
void fuzz_read(Context *ctx, File input);

/* As context_try(), but an error that blames kiln itself ends the run. */
bool fuzz_try(Context *ctx, void (*body)(Context *, void *), void *data);

/* Ends the run, so that libFuzzer keeps the input. */
_Noreturn void fuzz_fault(const char *fault);

/* module_catalogue(), but parsed only once for all inputs. */
const Module *fuzz_catalogue(Context *ctx);

/* Uses all of an array that was read, and checks that it survives being written. */
void fuzz_use_array(Context *ctx, const Array *array);

#endif
