/* What the Python bindings share. A module is the fixed text in templates/python/, and then a
 * description and a function for each kernel. Only the files behind module.h include this. */
#ifndef KILN_EMIT_PYTHON_BINDER_H
#define KILN_EMIT_PYTHON_BINDER_H

#include "base/text.h"
#include "emit/python/module.h"

/* Lists of words have a space before and after each. */
typedef struct Framework {
    const char *name, *title; /* "torch", "PyTorch" */
    const char *templates;    /* what follows NAME_opening.py and the library's builder */
    const char *keywords;     /* what neither a function nor a parameter may be called */
    const char *globals;      /* what a function would hide from the framework's own templates */
    const char *tensor;       /* the annotation of one */
    const char *dtype;        /* a format for the name of a type */
} Framework;

typedef struct PythonType {
    const char *dtype;
    const char *ctype, *annotation; /* of a scalar, which has a compute type */
} PythonType;

extern const PythonType python_types[TYPE_COUNT];

/* One kernel while it is being described. */
typedef struct Binder {
    Context *ctx;
    const Framework *framework;
    const Kernel *kernel;
    bool is_flat;         /* a function over one size, whose tensors may have any one shape */
    bool is_packer;       /* it takes a packed input in its plain form */
    Map names, taken;     /* from each tensor and variable to its name in Python, and back */
    Map known;            /* the sizes that have a value so far */
    Names sizes, strides; /* the rules that give them one */
    Params arguments;     /* in Python: inputs, scalars, then the sizes that no rule gives */
} Binder;

/* ---- syntax.c ---- */

const char *python_name(Binder *binder, Param param);

/* Fails if a function cannot have the kernel's name. */
void check_function_name(const Binder *binder);

/* Users' text, made safe for a comment. */
const char *python_comment(Context *ctx, const char *text, bool keeps_lines);
const char *python_string(Context *ctx, const char *text);
const char *python_tuple(Context *ctx, Names items);
const char *python_constant(Context *ctx, const Expr *constant);

/* In terms of `v`, the call's values. */
const char *python_formula(Binder *binder, const Expr *expr);

/* ---- sizes.c ---- */

/* Fills in a binder whose first five fields are set. */
void bind_arguments(Binder *binder);

/* Those that the call returns. */
Params returned_params(const Binder *binder);

/* ---- describe.c ---- */

/* The banner and the fixed text. */
void add_module_opening(Text *out, const Framework *framework, const FileSet *set);
const char *module_name(Context *ctx, const Framework *framework, const FileSet *set);

/* The fields of the template's _Kernel, one a line. `last` is one more argument, or NULL. */
void add_kernel_fields(Text *out, Binder *binder, const char *last);

/* The line with `def`. `last` is one more parameter, or NULL. */
void add_function_heading(Text *out, Binder *binder, const char *last);

#endif
