/* Kernels to finished files, in memory. */
#ifndef KILN_EMIT_GENERATE_H
#define KILN_EMIT_GENERATE_H

#include "emit/device_key.h"
#include "ir/kernel.h"
#include "ir/target.h"

/* A configuration that won on some device, at some size. At run time the generated code takes the
 * choices with its own device's key; failing that, its family's choices that have no key; failing
 * that, all of its family's; failing that, the default. Among these it takes the nearest by ratio
 * in sizes and threads, and the first listed on a tie. */
typedef struct Choice {
    DeviceKey device;
    Machine machine; /* the target, the instruction set, and limits that `config` fits */
    Config sizes;    /* by the kernel's names for them; others are ignored */
    int threads;     /* C; 0 counts as 1 */
    Config config;
    const char *note; /* "fastest of 24 variants on AMD Zen 2 at N=262144" */
} Choice;

typedef LIST(Choice) Choices;

/* The part of a pinned variant that runs at some sizes. It is for measuring, and is never shipped:
 * at other sizes it may leave work undone. */
typedef struct Excerpt {
    Config sizes;
    int launches;   /* unless 0, only so many of the first that run */
    Configs others; /* a few more sizes to ask about */

    /* Set by generating it. */
    bool is_partial;
    unsigned unserved; /* a bit for each of the others that needs what was left out */
} Excerpt;

/* One entry point of each target. */
typedef struct EntryPoint {
    const Kernel *kernel;
    const char *name;     /* in C */
    const char *bindings; /* for the banner, as in "T = bf16, N = 4096"; or NULL */
    Config config;        /* unless empty, the only variant: `choices` is then ignored */
    Choices choices;      /* for any target */
    Excerpt *excerpt;     /* or NULL */
} EntryPoint;

typedef LIST(EntryPoint) EntryPoints;

typedef struct FileSet {
    const char *name;    /* of the set of files */
    const char *command; /* that remakes them */
    EntryPoints entries;
    unsigned targets; /* bit `Target` for each; none means C */
    unsigned isas;    /* bit `Isa` for each; none means all */
    unsigned lacks;   /* bit `Feature` for each that is left out */
    int arch;         /* CUDA and PTX: 75, 80, 90...; 0 for the default */
    unsigned teams;   /* bit `Target` for each that gains the calls of workspace.h */

    /* C: a file for each entry and section. The set of such a file has `section_name`, with which
     * its entry point's name ends. */
    bool is_split;
    const char *section_name;

    Names imports; /* the paths of the files that the kernels' source imports */

    /* To build for one known device. Its target's entries take their default or pinned variant
     * from this machine and not from machine_default(), and get no fallback for other devices. */
    const Machine *machine;

    /* Adds `int NAME_call(void **arguments)` for each entry point NAME (so also NAME_cuda_call and
     * NAME_cl_call), with C linkage. Item i points at the value of the entry point's argument i.
     * With `teams`, it calls NAME_part or NAME_with, and `int64_t NAME_workspace_call(void
     * **arguments, int threads)` takes the same items. */
    bool thunks;

    /* Needed for TARGET_PTX: gives the PTX of some CUDA source, or fails. */
    const char *(*compile_ptx)(Context *ctx, const char *source, int arch);
} FileSet;

typedef struct GeneratedFile {
    const char *name; /* with no directory */
    const char *text;
} GeneratedFile;

typedef LIST(GeneratedFile) GeneratedFiles;

/* For each target: the header, then the file to compile, then (OpenCL) the kernels' source. For
 * PTX: the PTX, then its JSON. The OpenCL host file of the set SET also has
 *     int SET_cl_create(cl_context, cl_device_id, SET_cl_program **);
 *     const char *SET_cl_log(const SET_cl_program *);
 *     void SET_cl_release(SET_cl_program *);
 * where a failed create still gives a program, for its log, unless memory ran out. */
GeneratedFiles generate_files(Context *ctx, const FileSet *set);

/* What the files of a set with thunks call the packer of an input, less the target's suffix.
 * Entries with one kernel share the first one's. */
const char *packer_name(Context *ctx, const FileSet *set, const EntryPoint *entry,
                        const Tensor *input);

/* Of one variant's code, less banner, dispatch, comments and names. Fails if `config` is
 * not legal on `machine`. */
uint64_t generate_hash(Context *ctx, const Kernel *kernel, const Machine *machine, Config config);

#endif
