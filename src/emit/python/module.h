/* The Python modules of --bind, which call a set's entry points. */
#ifndef KILN_EMIT_PYTHON_MODULE_H
#define KILN_EMIT_PYTHON_MODULE_H

#include "emit/generate.h"

/* An entry point of the set, by the name of its kernel. */
typedef struct NumpyFunction {
    const Kernel *kernel;
    bool is_flat; /* a function over one size, whose tensors may have any one shape */
} NumpyFunction;

typedef LIST(NumpyFunction) NumpyFunctions;

/* NAME_numpy.py. */
GeneratedFile numpy_file(Context *ctx, const FileSet *set, NumpyFunctions functions);

/* The same, as a PyTorch custom op. */
typedef struct TorchOp {
    const Kernel *kernel;
    bool is_flat;
    bool is_public;          /* it gets a function; the others only serve autograd and vmap */
    bool is_batch;           /* another op's `batch` */
    const char *vjp, *batch; /* other ops, or NULL. The vjp is listed earlier */
    const char *note;        /* for its function's reader, or NULL */
} TorchOp;

typedef LIST(TorchOp) TorchOps;

/* NAME_torch.py. `files` are what the set has generated. */
GeneratedFile torch_file(Context *ctx, const FileSet *set, GeneratedFiles files, TorchOps ops);

#endif
