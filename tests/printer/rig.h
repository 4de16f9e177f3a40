/* Runs statements of Loop IR through the printer and a compiler, and through a plain evaluator that
 * shares nothing with it. All tensors lie in one block of memory. */
#ifndef KILN_TESTS_PRINTER_RIG_H
#define KILN_TESTS_PRINTER_RIG_H

#include "ir/loop.h"

/* Each case runs for `index` from 0 to ROWS, a vector at a time. */
enum { ROWS = 768 };

typedef struct Case {
    const char *name;
    Block body;
    Tensor *output;
    bool has_free_zero_sign;
    bool is_pointwise; /* gives the same bits at any lane count */
} Case;

typedef struct Rig {
    Context *ctx;
    Target target;
    Isa isa;
    int lanes;
    Var *index;
    LIST(Case) cases;
    Map places; /* of tensors: a size_t offset */
    uint8_t *memory;
    size_t size;
} Rig;

Rig rig_new(Context *ctx, Target target, Isa isa, int lanes);

/* Every byte starts as 0x2a. */
Tensor *rig_tensor(Rig *rig, const char *name, Type stored, int count);
uint64_t rig_bits(const Rig *rig, const uint8_t *memory, const Tensor *tensor, int64_t at);
void rig_put_bits(const Rig *rig, uint8_t *memory, const Tensor *tensor, int64_t at, uint64_t bits);

/* The cases as a file whose function `run` takes the memory. */
const char *rig_source(const Rig *rig);

/* The memory after the cases, as compiled and run. */
const uint8_t *rig_run(const Rig *rig);

/* The last is for the one fault of Bochs that support/guest/errata.h cannot reach: its scalar
 * conversion takes 2^63 to be too large for u64. */
typedef enum Arithmetic { ARITHMETIC_FUSED, ARITHMETIC_UNFUSED, ARITHMETIC_BOCHS } Arithmetic;

/* The same, as evaluated. */
const uint8_t *rig_evaluate(const Rig *rig, Arithmetic arithmetic);

#endif
