/* Reference evaluation of Tensor IR, and the comparison of a result with it.
 *
 * It evaluates the kernel's source as written, with none of the compiler's simplifications, bounds
 * or proofs: see kernel_verbatim(). Library functions that libm knows are taken from there in
 * higher precision, and sums accumulate in higher precision. `config` gives a block kernel's `tune`
 * constants; its other settings are ignored, and an empty one means the defaults. */
#ifndef KILN_INTERP_INTERP_H
#define KILN_INTERP_INTERP_H

#include "ir/target.h"
#include "tensor/arguments.h"

/* Runs the kernel on completed arguments, writing its outputs. */
void interp_run(Context *ctx, Arguments *arguments, Config config);

/* What each written element should be, and how far from that a correct kernel may land. */
typedef struct Reference Reference;

typedef struct ReferenceOptions {
    Config config;
    int samples; /* check about this many elements of each written tensor; 0 for all of them */
    uint64_t seed;
    bool flushes;    /* the device may flush subnormals, and round `/` and sqrt loosely */
    bool is_hurried; /* a loop runs once, however wide it makes the intervals */
    double deadline; /* on clock_seconds(); 0 for none */
} ReferenceOptions;

/* From the arguments as they are before the call. It leaves them unchanged. NULL if the
 * deadline passes first. */
Reference *reference_new(Context *ctx, const Arguments *arguments, ReferenceOptions options);

/* Compares those arguments, or a copy of them, after the call. NULL if they are right; else which
 * element differs and how, or what was written that should not have been. */
const char *reference_mismatch(Context *ctx, const Reference *reference, const Arguments *result);

#endif
