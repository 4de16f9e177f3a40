/* The language: loading source, listing what it defines, and turning a request into Tensor IR. */
#ifndef KILN_LANG_LANG_H
#define KILN_LANG_LANG_H

#include "ir/kernel.h"
#include "ir/target.h"

/* One file's definitions and exports. The catalogue is in scope in every module. */
typedef struct Module Module;

/* The source must outlive the context. Only syntax is checked here. What it imports is read from
 * files, relative to the directory in its name. */
const Module *module_load(Context *ctx, const Source *source);

typedef LIST(const Source *) Sources;
Sources module_imports(const Module *module); /* however indirect; each is named by its path */

const Module *module_catalogue(Context *ctx);

/* A public function (with all its overloads), kernel or alias. No text is NULL but `alias_of`. */
typedef struct Entry {
    const char *name;
    bool is_kernel;
    const char *alias_of;
    const char *signature; /* "clamp(x, min = -inf, max = inf)" */
    const char *group, *bound, *description;
    const char *source;
    Names structs; /* the definition, on one line, of each that a parameter holds */
} Entry;

typedef LIST(Entry) Entries;
typedef LIST(Type) Types;

/* The module's own, in the order written. */
Entries module_entries(Context *ctx, const Module *module);

/* Also looks in the catalogue. Fails, with the likely name, if there is none. */
Entry module_entry(Context *ctx, const Module *module, const char *name);

/* The types that T may be, found by trying each; empty if the entry has no T. */
Types module_entry_types(Context *ctx, const Module *module, const char *name);

/* NAME=VALUE, for a type variable, size, stride, scalar or `tune` constant. A function's tensor
 * operand may also be bound: to a type, which it then has in place of T, or to a number. */
typedef struct Binding {
    const char *name, *value;
    Position position; /* NOWHERE on the command line */
} Binding;

typedef LIST(Binding) Bindings;

/* The last of that name, or NULL. */
const Binding *find_binding(Bindings bindings, const char *name);

/* The shape of a function's operand. Each dimension is a number or the name of a size. */
typedef struct Shape {
    const char *operand;
    Names dims;
    Position position;
} Shape;

typedef LIST(Shape) Shapes;

typedef enum TransformKind {
    TRANSFORM_JVP,
    TRANSFORM_VJP,
    TRANSFORM_BATCH,
    TRANSFORM_CHECK,
    TRANSFORM_COUNT
} TransformKind;

extern const char *const transform_names[TRANSFORM_COUNT];

typedef struct Transform {
    TransformKind kind;
    Names operands; /* of `batch`; none means all */
    Position position;
} Transform;

typedef LIST(Transform) Transforms;

/* A name, and where it was written. */
typedef struct Mention {
    const char *name;
    Position position; /* NOWHERE on the command line */
} Mention;

typedef LIST(Mention) Mentions;

/* What to make, from an export or from the command line. Only `module` and `name` are needed. */
typedef struct Request {
    const Module *module;
    const char *name;        /* of a kernel or function */
    const char *export_name; /* the C name; NULL gives the default, such as gelu_f32 */
    Bindings bindings;       /* the last for a name wins; a type variable left out is f32 */
    Bindings hints;          /* sizes to bind only where a block kernel's locals need it */
    Shapes shapes;
    Transforms transforms; /* the innermost first */
    Configs sizes;         /* to tune at: one for each group after `at` */
    Position position;
    Names shown;    /* temporaries to give as outputs, before any other transformation */
    Mentions packs; /* inputs to pack, after every transformation; each is named once */
} Request;

typedef LIST(Request) Requests;

Requests module_exports(const Module *module);

/* A parameter or output as declared, before anything is bound. */
typedef struct Declared {
    const char *name;
    bool is_tensor;
    Role role;
    const char *type_variable; /* NULL if `type` is fixed */
    Type type;
    int rank;                    /* -1 for a function's operand, which takes any shape */
    const char *sizes[MAX_RANK]; /* the name, where a dimension is just a size; else NULL */
    bool is_derived;             /* a transformation added it */
    int batches;                 /* how many leading dimensions `batch` gave it */
} Declared;

typedef LIST(Declared) Declareds;

/* In the order of the signature. A function's outputs are left out: their types follow from the
 * operands'. */
Declareds request_parameters(Context *ctx, const Request *request);

/* Whether a binding of that name would mean anything to the request. */
bool request_can_bind(Context *ctx, const Request *request, const char *name);

bool request_has_transform(const Request *request, TransformKind kind);
bool request_packs(const Request *request, const char *name);

/* The size that each `batch` adds: BATCH, BATCH2 and so on, less any name that is taken. */
Names request_batch_sizes(Context *ctx, const Request *request);

/* The kernel in Tensor IR, before the request's transformations: transform_request() gives it after
 * them. Its `name` is the C name. */
Kernel *request_instantiate(Context *ctx, const Request *request);

/* The same kernel from its source again, for the interpreter: nothing is simplified, and no
 * subscript is taken to be in range. `ctx` must have built no expression, and stays verbatim. A
 * transformed kernel has no source, and is given as it is. */
const Kernel *kernel_verbatim(Context *ctx, const Kernel *kernel);

/* The type that operands of these two types are converted to. */
Type type_promote(Type a, Type b);

/* Reads a size as users write them: 4096, 0x1000, 1e6, 64Ki. */
bool size_from_text(const char *text, int64_t *size);

/* A catalogue function, private or not, with one real result, for arguments of these stored types.
 * Its parameters have the compute types of the overload chosen. Fails if there is none. */
Function *library_function(Context *ctx, const char *name, int count, const Type *types);

/* A function's partial derivative by each parameter, as its rule gives them: `f_derivative` in its
 * own file, or `_derivative_f` in the catalogue. None if it has no rule. */
typedef LIST(Function *) Functions;
Functions function_rule(Context *ctx, const Function *function);

/* What a call gives, if the body is only declarations and a `return`; else NULL. */
Expr *function_expand(Context *ctx, const Function *function, Expr **args);

#endif
