/* The syntax tree. Nothing changes it once it is parsed, so contexts may share one. */
#ifndef KILN_LANG_SYNTAX_H
#define KILN_LANG_SYNTAX_H

#include "base/text.h"
#include "lang/lang.h"
#include "lang/lexer.h"

enum { MAX_SOURCE_BYTES = 1 << 20, MAX_TABLE_LENGTH = 1 << 20, MAX_TABLES_LENGTH = 1 << 22 };
enum { MAX_LIST_LENGTH = 1024 }; /* of parameters, fields and the like, matched pair by pair */
enum { MAX_IMPORT_DEPTH = 64, MAX_CALL_DEPTH = 64 };

typedef struct Node Node;
typedef LIST(Node *) Nodes;

typedef enum NodeKind {
    NODE_NUMBER,  /* `value`, of type i64, u64 or f64 */
    NODE_NAME,    /* `name` */
    NODE_UNARY,   /* `prefix` and its operand */
    NODE_CHAIN,   /* operands of one precedence, from left to right; see `joiner` */
    NODE_CALL,    /* `name` and the arguments */
    NODE_KEYWORD, /* the argument `name` = operand */
    NODE_INDEX,   /* `name` and the subscripts; see `field` */
    NODE_REDUCE,  /* `name`, the binders and, last, the body */
    NODE_BINDER,  /* the index `name`, then the end of its range and its start, if given */
    NODE_SLICE,   /* a start and a length, or neither */
    NODE_TUPLE,
    NODE_LIST /* of a table: its values, or its rows */
} NodeKind;

struct Node {
    NodeKind kind;
    Type type;
    Value value;
    const char *name;
    Nodes args;
    Position position;
    int end;
    TokenKind prefix;
    TokenKind joiner; /* in a chain: the operator before this operand */
    int joiner_offset;
    const Node *field; /* in w[r].qs[k]: qs[k]. Its subscripts are also the last of this node's */

    /* A name that is assigned to; see mark_locals(). */
    bool declares, is_reassigned;
    Node *twin; /* its declaration in another branch of the same `if` */
};

/* A set of kinds. */
enum {
    BOOLS = 1 << KIND_BOOL,
    INTEGERS = 1 << KIND_INTEGER,
    FLOATS = 1 << KIND_FLOAT,
    COMPLEXES = 1 << KIND_COMPLEX,
    REALS = INTEGERS | FLOATS
};

typedef enum TypeForm { FORM_NONE, FORM_CONCRETE, FORM_CLASS, FORM_VARIABLE, FORM_STRUCT } TypeForm;

/* What the library may do to a type variable: _total(T), _part(T), _pair(T). */
typedef enum TypeChange { CHANGE_NONE, CHANGE_TOTAL, CHANGE_PART, CHANGE_PAIR } TypeChange;

typedef struct Annotation {
    TypeForm form;
    const char *name;
    Type type;      /* FORM_CONCRETE */
    unsigned kinds; /* FORM_CLASS */
    TypeChange change;
} Annotation;

/* What a read past the edge of an input gives. */
typedef enum Edge { EDGE_NONE, EDGE_CLAMP, EDGE_MIRROR, EDGE_WRAP, EDGE_ZERO, EDGE_COUNT } Edge;

/* A parameter, an output, a named result, a `local`, a field or a constant. */
typedef struct Parameter {
    Node *name;
    Annotation annotation;
    bool is_tensor;
    Role role;
    Nodes dims, strides;
    Edge edge;
    Node *fallback;
} Parameter;

typedef LIST(Parameter) Parameters;

typedef struct Statement Statement;
typedef LIST(Statement *) Statements;

typedef enum StatementKind {
    STATEMENT_ASSIGN,  /* `target`, `annotation`, `update`, `value`; `items` are binders */
    STATEMENT_IF,      /* `value`, `body`, `otherwise`, `merged` */
    STATEMENT_FOR,     /* `items` is one binder; `body` */
    STATEMENT_WHILE,   /* `value`, `body` */
    STATEMENT_RETURN,  /* `value` */
    STATEMENT_REQUIRE, /* `value` */
    STATEMENT_ASSERT,  /* `value`, `text`; `items` are binders */
    STATEMENT_TUNE,    /* `target`; `items` are the choices */
    STATEMENT_GRID,    /* `items` are binders; `body` */
    STATEMENT_VIEW,    /* `target`, `value` */
    STATEMENT_LOCAL,   /* `local` */
    STATEMENT_CALL,    /* `value`, a kernel with no outputs */
    STATEMENT_COUNT
} StatementKind;

struct Statement {
    StatementKind kind;
    Position position;
    Node *target, *value;
    Annotation annotation;
    TokenKind update; /* the operator of += and its like, else TOKEN_END */
    Nodes items;
    Statements body, otherwise;
    Nodes merged; /* names that both branches declare, which outlive the `if` */
    Parameter *local;
    const char *text;
};

/* Each has names of its own. */
typedef enum Section { SECTION_CODE, SECTION_CONSTANTS, SECTION_STRUCTS, SECTION_COUNT } Section;

/* A struct's `params` are its fields. A constant has one, whose default is its value. */
typedef struct Definition {
    const Module *module;
    const char *name;
    const char *alias_of;
    bool is_kernel;
    Parameters params, results;
    Statements body;
    struct Definition *next;       /* overload */
    Nodes indices;                 /* of a table that a formula gives */
    Names mentions[SECTION_COUNT]; /* outside the library: the names that may be others' */
    Names type_variables;          /* every name that it uses as one may be used */
    Position position;
    int signature_end, end;
    Position comments; /* where the comments and blank lines before it begin */
} Definition;

typedef LIST(const Definition *) Definitions;

struct Module {
    const Module *catalogue;
    LIST(Definition *) definitions;   /* its own, in the order written, overloads too */
    Map by_name[SECTION_COUNT];       /* the first overload; with all that it imports */
    Definitions named[SECTION_COUNT]; /* the same, in order */
    Sources imports;                  /* however indirect */
    Requests exports;
};

/* The files of one load. */
typedef struct Importer {
    Map loaded; /* from a file's real path to its Module */
    LIST(struct OpenFile) open;
} Importer;

/* Adds the source's definitions and exports to the module. The catalogue has no `importer`. */
void parse_source(Context *ctx, Module *module, const Source *source, Importer *importer);

/* Makes the definitions of the file at `path`, relative to the one that says so, the module's. */
void import_file(Context *ctx, Importer *importer, Module *module, const char *path,
                 Position position);

/* Fails, with both positions, if the name is another definition's. */
void module_add(Context *ctx, Module *module, Section section, Definition *definition,
                Position position);

/* Works out which assignments declare a name, and which names are assigned again. */
void mark_locals(Context *ctx, Definition *definition);

/* A type, a class (in the library) or a type variable; FORM_NONE if `name` can be none of them. */
Annotation annotation_named(const char *name, bool in_library);
_Noreturn void fail_chained(Context *ctx, Position position);
_Noreturn void fail_unknown_type(Context *ctx, Position position, const char *name);

/* An unsigned decimal or hexadecimal number, as i64 or else u64 if it is an integer, or f64. */
bool number_from_text(const char *text, Type *type, Value *value);

/* A stretch of source, with its line ends made plain. */
const char *source_text(Context *ctx, Position start, int end);
const char *node_text(Context *ctx, const Node *node);

/* What `name` means in the module or, failing that, in the catalogue, through any alias. */
const Definition *module_find(Context *ctx, const Module *module, const char *name);
const Definition *module_find_in(const Module *module, Section section, const char *name);
const Definition *module_need(Context *ctx, const Module *module, const char *name,
                              Position position);
bool module_is_library(const Module *module);
Names module_names(Context *ctx, const Module *module);
const char *definition_heading(Context *ctx, const char *name, const Definition *definition);

/* The definition's overloads, and all that they reach outside the catalogue, callees first. */
Definitions definition_reach(Context *ctx, const Definition *definition);

/* Whether a function's parameter has the same concrete type in every overload. */
bool parameter_is_fixed(const Definition *first, int index);

/* "did you mean 'x'?", or NULL. */
const char *suggest_name(Context *ctx, const char *name, Names candidates);

struct Library {
    const Module *catalogue;
    Map specialisations; /* of each function */
    Map globals;         /* the Symbol of each constant, and the StructType of each struct */
    Map retyped;         /* from a table with no stated type to its copy in each type */
    int64_t table_elements, constant_steps; /* so far */
};

/* The context's own. It adopts the catalogue of `module`, if given, rather than parse another. */
struct Library *library_of(Context *ctx, const Module *module);

#endif
