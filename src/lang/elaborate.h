/* The parts of the elaborator, which turns syntax into IR and checks types as it goes. */
#ifndef KILN_LANG_ELABORATE_H
#define KILN_LANG_ELABORATE_H

#include "lang/elaborator.h"

/* scope.c */
bool in_library(const Elaborator *el);
Symbol *symbol_find(const Elaborator *el, Space space, const char *name);
Symbol *symbol_add(Elaborator *el, Space space, const char *name, Position position);
Symbol *symbol_add_value(Elaborator *el, const char *name, Term term);
const char *suggest_symbol(const Elaborator *el, Space space, const char *name);
void scope_close(Elaborator *el, int symbols_before);
Type requested_type(Elaborator *el, const char *name);
Type annotation_type(Elaborator *el, Annotation annotation);
void count_operations(Elaborator *el, int count, Position position);
Expr *counted_in_full(Elaborator *el, Expr *expr, Position position);

/* term.c */
Kind kind_of(Type type);
Term term_of(Type type, Expr *expr);
Term term_literal(Context *ctx, Type type, Value value);
bool term_is_literal(Term term);
Type default_real(Elaborator *el);
Type default_integer(const Elaborator *el);
Type complex_of(Type part);
Type promote(Elaborator *el, const Term *terms, int count);
Term term_settle(Elaborator *el, Term term);                               /* no longer weak */
Term term_retype(Elaborator *el, Term term, Type type, Position position); /* never narrows */
Term term_convert(Elaborator *el, Term term, Type type,
                  Position position); /* and checks literals */
Term term_for_store(Elaborator *el, Term term, Type type, Position position);
Term term_cast(Elaborator *el, Term term, Type type, Position position);
Term term_variable(Context *ctx, VarKind kind, const char *name, Type type, bool is_mutable);
const char *terms_text(Context *ctx, Terms terms);

/* expression.c */
Term elaborate(Elaborator *el, const Node *node);
Terms elaborate_several(Elaborator *el, const Node *node);
Expr *elaborate_condition(Elaborator *el, const Node *node);
Expr *elaborate_integer(Elaborator *el, const Node *node, const char *what); /* as i64 */
Term apply_operator(Elaborator *el, TokenKind token, Term a, Term b, Position position);

/* chain.c */
Term elaborate_chain(Elaborator *el, const Node *node);

/* builtin.c: false if the call is of something else. */
bool elaborate_builtin(Elaborator *el, const Node *call, Term *result);
bool elaborate_cast(Elaborator *el, const Node *call, Term *result);
Annotation type_argument(Elaborator *el, const Node *node);
void add_builtin_names(Context *ctx, Names *names);

/* overload.c. An argument that is left out has no expression. */
typedef struct Match {
    const Definition *definition;
    Terms arguments; /* all of them, converted */
    Type narrow;     /* the type that was widened to fit, or TYPE_COUNT */
} Match;

Match match_overload(Elaborator *el, const Definition *first, Terms given, Position position);
Elaborator enter_callee(Elaborator *caller, const Definition *definition, Terms arguments);
void leave_callee(const Elaborator *callee, Assumptions assumed);

/* call.c */
Terms call_function(Elaborator *el, const Definition *first, Terms given, Position position);
Term call_library(Elaborator *el, const char *name, const Term *given, int count,
                  Position position);
Expr *expand_calls(Context *ctx, Expr *expr);

/* inline_call.c: a function that takes a struct is written out where it is called. */
Terms expand_function(Elaborator *el, const Specialisation *made, Expr **args);

/* kernel_call.c. `target` is NULL where there is none. */
const Definition *called_kernel(Elaborator *el, const Node *node); /* or NULL */
void elaborate_kernel_call(Elaborator *el, const Node *node, Node *target);

/* constant.c: NULL if there is none of that name. */
Symbol *constant_symbol(Elaborator *el, Space space, const char *name, Position position);
bool is_constant_name(const Definition *user, const char *name);
Expr *table_load_as(Context *ctx, Expr *load, Type type);

/* structs.c */
const StructType *annotation_layout(Context *ctx, const Module *module, Annotation annotation,
                                    Position position); /* NULL for any other type */
void add_field_views(Context *ctx, View *view);
View *view_of_field(Elaborator *el, View *view, const Node *field);
_Noreturn void fail_whole_struct(Elaborator *el, const View *view, const Node *access);
Term elaborate_argument(Elaborator *el, const Node *node); /* a struct, or any value */

/* edge.c: the subscript that stands for one which may be past the edge. */
Expr *edge_subscript(Elaborator *el, Edge edge, Expr *subscript, Expr *extent);

/* function.c: fills in the results, parts and size. */
void elaborate_function(Elaborator *el, Specialisation *specialisation);
void check_tuple(Elaborator *el, const Statement *statement, Terms values);

/* view.c. A tensor that is not a parameter gets the compute type. */
Tensor *tensor_of_type(Context *ctx, const char *name, Role role, Type type, int rank, Expr **dims);
View *view_of_tensor(Context *ctx, Tensor *tensor);
View *view_root(View *view);
View *view_within(Context *ctx, View *parent, const char *name); /* all of it */
Span view_span(Context *ctx, const View *view, int d);
Symbol *tensor_symbol(Elaborator *el, const Node *access);
View *view_need(Elaborator *el, const Node *access);
View *elaborate_slice(Elaborator *el, const Node *access, const char *name);

/* access.c. The first turns subscripts of a view into those of its root, and gives the `checked`
 * bits of the load. */
int locate(Elaborator *el, const View *view, Expr *subscripts[MAX_RANK], const Node *access);
Term view_element(Elaborator *el, const View *view, Expr *subscripts[MAX_RANK], const Node *access);
Expr *without_needless_checks(Elaborator *el, Expr *load);
Expr *elaborate_index(Elaborator *el, const Node *node, const char *what);
void elaborate_subscripts(Elaborator *el, const Node *access, Expr *subscripts[MAX_RANK]);
Term elaborate_element(Elaborator *el, const View *view, const Node *access);
Term elaborate_load(Elaborator *el, const Node *access);

/* require.c */
bool is_fixed_on_entry(Context *ctx, Expr *expr);
Expr *need_fixed(Elaborator *el, Expr *expr, const Node *node, const char *what);
void add_fact(Elaborator *el, Expr *condition);
void add_requirement(Elaborator *el, Expr *condition, const char *text, Position position);

/* wrapping.c */
Expr *user_arithmetic(Elaborator *el, Op op, Expr *a, Expr *b);
Expr *with_bounded_products(Elaborator *el, Expr *expr);
Expr *as_polynomial(Context *ctx, Expr *expr);

/* written.c: what outputs hold so far. */
Facts at_large_sizes(const Elaborator *el);
bool region_misses(Context *ctx, const Facts *large, const Region *region, const Expr *element,
                   int rank);
void note_written(Elaborator *el, View *view, Expr *element);
bool has_been_written(View *view); /* some field of it, if it is of structs */
void refuse_unwritten(Elaborator *el, View *view, const Node *access);
void refuse_unwritten_element(Elaborator *el, const View *view, Expr *element, const Node *access);

/* races.c */
void refuse_races(Elaborator *el); /* once the whole kernel is known */

/* range.c */
Span inferred_span(Elaborator *el, const char *index, Nodes users); /* no length if none gives it */
Span index_span(Elaborator *el, const Node *index, Nodes users);
Expr *index_at(Elaborator *el, Span span, Expr *position);
Range open_range(Elaborator *el, const char *name, Span span, Position position);
Span open_span(Elaborator *el, const Range *range); /* of one whose name is in scope */
void check_indices(Elaborator *el, Nodes indices);
Ranges open_ranges(Elaborator *el, Nodes indices, Nodes users);
Ranges open_box(Elaborator *el, int rank, Expr *const *extents, Expr *indices[MAX_RANK]);
void close_ranges(Elaborator *el, Ranges ranges);

/* The `given` binders, then the unknown names in the subscripts of `node`. */
Nodes free_indices(Elaborator *el, Nodes given, Node *node);

/* reduction.c */
Term elaborate_reduction(Elaborator *el, const Node *node);
bool is_reduction_name(const char *name);
bool is_scan_name(const char *name);

/* assign.c */
void elaborate_assignment(Elaborator *el, const Statement *statement);
Stmt *emit_store(Elaborator *el, Ranges ranges, Expr *target, Expr *value, Position position);
void refuse_read_only(Elaborator *el, const View *view, const Node *target);
void refuse_taken_name(Elaborator *el, Space space, const Node *name);

/* temporary.c */
View *new_temporary(Elaborator *el, const Node *name, Type type, int rank, Expr **extents);
View *temporary_over(Elaborator *el, const Node *name, Type type, Ranges ranges, Nodes users);
Term hold_value(Elaborator *el, Term value, const char *name, Position position);
Expr *captured(Elaborator *el, Expr *value, const char *name, Position position);
void copy_view(Elaborator *el, View *to, View *from, const Node *name);
void fill_view(Elaborator *el, View *view, const Node *value, const Node *name);
Symbol *declare_temporary(Elaborator *el, Space space, View *view, const Node *name);
void declare_shorthand(Elaborator *el, Term value, const Node *name); /* that is never stored */

/* statement.c */
void elaborate_statements(Elaborator *el, Statements statements);
void elaborate_kernel_body(Elaborator *el);

/* binding.c */
Type binding_type(Context *ctx, const Binding *binding);
Term binding_literal(Context *ctx, const Binding *binding);
bool number_fits_integer(Value value, Type own, Type type); /* `own` is f64, or an integer */
bool number_fits_real(double number, Type type);
Term binding_value(Elaborator *el, const Binding *binding, Type type);
Term declare_size(Elaborator *el, const char *name, bool is_stride, Position position);
Term new_scalar(Elaborator *el, const Node *name, Type type); /* its value, if it is bound */
void declare_scalar(Elaborator *el, const Node *name, Term scalar, Term fallback);
View *declare_tensor(Elaborator *el, Tensor *tensor, Position position);
void note_operand_type(Elaborator *el, Type type);

/* signature.c */
typedef struct SizeName {
    const Node *name;
    bool is_stride;
} SizeName;

typedef LIST(SizeName) SizeNames;

Parameters signature_parameters(Context *ctx, const Definition *definition); /* and outputs */
SizeNames signature_sizes(Context *ctx, const Definition *kernel);
void add_tune_names(Context *ctx, Statements statements, Names *names);
Names definition_settings(Context *ctx, const Definition *kernel); /* types, sizes and `tune`s */
Expr *elaborate_size(Elaborator *el, const Node *node, const char *what);
void elaborate_signature(Elaborator *el);

/* broadcast.c: the dimensions of operands, and of their result, by NumPy's rules. */
typedef struct Operand {
    const char *name;
    const Shape *shape; /* NULL: the result's */
    Exprs dims;
} Operand;

typedef LIST(Operand) Operands;

Exprs broadcast_operands(Elaborator *el, Operands operands);

/* pointwise.c */
bool is_operand(const Request *request, const Parameter *parameter);
Annotation operand_annotation(const Definition *first, int index);
void elaborate_pointwise(Elaborator *el);

#endif
