/* Expressions as text, and the names in them. */
#ifndef KILN_IR_PRINT_EXPR_H
#define KILN_IR_PRINT_EXPR_H

#include "base/text.h"
#include "ir/kernel.h"

typedef struct Naming {
    Map names;  /* what is named, to its name */
    Map owners; /* and back */
} Naming;

typedef struct Writer {
    Context *ctx;
    Text text;
    bool is_source; /* the text must parse again */
    int indent;
    int guards;    /* how many grids and branches of `where` are open */
    Naming values; /* variables and tensors */
    Naming callees;
    Naming globals; /* structs and tables */
    Map declared;   /* those of them that have been written */
    Map uses;    /* the large nodes of this statement; those that it has twice map to themselves */
    Map defined; /* the named nodes that this statement has spelled out */
    LIST(const Function *) functions; /* called so far, and to be printed too */
} Writer;

/* The name of `owner`, which is `wanted` or close to it. */
const char *naming_get(Context *ctx, Naming *naming, const void *owner, const char *wanted);

/* The same for a value, whose name holds until writer_release(). */
const char *writer_name(Writer *writer, const void *owner, const char *wanted);
void writer_release(Writer *writer, const void *owner);

const char *writer_function_name(Writer *writer, const Function *function);

/* A constant is cast to its type, unless that is i64 or bool. */
void write_expr(Writer *writer, const Expr *expr);

/* Where the type is known from the context. */
void write_untyped(Writer *writer, const Expr *expr);

/* Scalar scratch has none. */
bool has_brackets(const Tensor *tensor);

const char *writer_tensor_name(Writer *writer, const Tensor *tensor);

/* What comes before subscript `d` of an access, the name too; or, at the rank, after the last. */
void write_before_subscript(Writer *writer, const Tensor *tensor, int d);

/* Of an OP_LOAD. */
void write_subscript(Writer *writer, const Expr *load, int d);

/* "i < N", naming the index. */
void write_range(Writer *writer, const Range *range);

#endif
