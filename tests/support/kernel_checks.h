/* Whole kernels against the interpreter: between guard pages, with plain and with special data. */
#ifndef KILN_TESTS_KERNEL_CHECKS_H
#define KILN_TESTS_KERNEL_CHECKS_H

#include "emulators.h"

typedef struct KernelCase {
    const char *file, *name; /* no file means the catalogue */
    const char *bindings;    /* NAME=VALUE, with spaces between */
    const char *sizes[7];    /* each as "M=5,N=77"; those left out are small and odd */
    const char *config;      /* NULL for the default */
} KernelCase;

typedef LIST(KernelCase) KernelCases;

/* kernel_cases.c: reductions, indexing, products and docs/examples; what only a GPU does its own
 * way; and the catalogue in each of its types. */
KernelCases example_kernel_cases(Context *ctx);
KernelCases gpu_kernel_cases(Context *ctx);
KernelCases catalogue_kernel_cases(Context *ctx);

/* Those whose names start with `prefix`, unless that is NULL. */
KernelCases kernel_cases_named(Context *ctx, KernelCases cases, const char *prefix);
/* Those in this type, unless it is NULL. A kernel with no type variable counts as f32. */
KernelCases kernel_cases_of_type(Context *ctx, KernelCases cases, const char *type);
/* A seeded choice of `count` of them, or all of them for 0. */
KernelCases kernel_cases_sample(Context *ctx, KernelCases cases, int count, uint64_t seed);

/* Its name ends in `number`. */
EntryPoint kernel_case_entry(Context *ctx, const KernelCase *source, int number);

typedef struct Rig {
    const Device *device;
    int variants;          /* a seeded choice of this many more for each kernel */
    Config config;         /* goes before a kernel's own */
    Names flags;           /* for the compiler */
    bool is_captured;      /* CUDA: in a graph */
    bool has_no_fallback;  /* OpenCL: the machine's own schedule must run, not a smaller one */
    bool is_as_shipped;    /* OpenCL: the host file picks a rung */
    int64_t most_elements; /* leaves out the sizes whose product is more; 0 for no limit */
} Rig;

/* A line for each kernel that is wrong. Those that need f64 are left out where there is none. */
const char *check_kernels(Context *ctx, const Rig *rig, KernelCases cases);

/* The same in any section of C, on this CPU or else the emulator, and without the features it
 * `lacks`.
 */
const char *check_in_section(Context *ctx, const Emulator *emulator, Isa isa, unsigned lacks,
                             KernelCases cases);

#endif
