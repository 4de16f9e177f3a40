/* Casts, the built-in functions, and the primitives and type queries that only the library has. */
#include "lang/elaborate.h"

#include <string.h>

typedef struct Builtin {
    const char *name;
    int arity;
    Term (*elaborate)(Elaborator *el, const struct Builtin *builtin, const Node *call);
    Op op;
    unsigned kinds;
} Builtin;

static Term argument(Elaborator *el, const Node *call, int index)
{
    return elaborate(el, call->args.items[index]);
}

static Term select_terms(Elaborator *el, Expr *condition, Term a, Term b, Position position)
{
    Context *ctx = el->ctx;
    if (a.is_weak && b.is_weak) {
        Type type = type_promote(a.type, b.type);
        Expr *if_true = term_retype(el, a, type, position).re;
        Expr *if_false = term_retype(el, b, type, position).re;
        return (Term){type, expr_select(ctx, condition, if_true, if_false), .is_weak = true};
    }
    Type type = promote(el, (Term[]){a, b}, 2);
    a = term_convert(el, a, type, position);
    b = term_convert(el, b, type, position);
    a.re = expr_select(ctx, condition, a.re, b.re);
    a.im = a.im ? expr_select(ctx, condition, a.im, b.im) : NULL;
    return a;
}

static Term elaborate_where(Elaborator *el, const Builtin *builtin, const Node *call)
{
    (void)builtin;
    Expr *condition = elaborate_condition(el, call->args.items[0]);
    el->guards++;
    Term a = argument(el, call, 1);
    Term b = argument(el, call, 2);
    el->guards--;
    return select_terms(el, condition, a, b, call->position);
}

Annotation type_argument(Elaborator *el, const Node *node)
{
    if (node->kind != NODE_NAME)
        fail(el->ctx, node->position, "expected a type");
    Annotation annotation = annotation_named(node->name, in_library(el));
    if (annotation.form == FORM_NONE)
        fail_unknown_type(el->ctx, node->position, node->name);
    return annotation;
}

/* A narrow value's stored bits, as u32. */
static Expr *narrow_bits(Context *ctx, Term x)
{
    if (type_is_float(x.type))
        return expr_encode(ctx, x.type, x.re);
    Expr *widened = expr_convert(ctx, TYPE_I32, x.re);
    return expr_convert(ctx, TYPE_U32, expr_narrow(ctx, type_info[x.type].raw, widened));
}

static Term elaborate_bitcast(Elaborator *el, const Builtin *builtin, const Node *call)
{
    Context *ctx = el->ctx;
    Type type = annotation_type(el, type_argument(el, call->args.items[0]));
    int bytes = type_info[type].bytes;
    Term x = argument(el, call, 1);
    if (x.is_weak && kind_of(type) != KIND_COMPLEX) {
        Type real = bytes == 8 ? TYPE_F64 : TYPE_F32;
        x = term_convert(el, x, type_is_float(x.type) ? real : type_info[type].raw, call->position);
    }
    if (x.type == type)
        return term_cast(el, x, type, call->position);
    if (x.im || kind_of(type) == KIND_COMPLEX || type_info[x.type].bytes != bytes)
        fail(ctx, call->position, "%s needs two real types of one size, not %s and %s",
             builtin->name, type_name(type), type_name(x.type));
    if (bytes >= 4)
        return term_of(type, expr_bitcast(ctx, type, x.re));
    Expr *bits = narrow_bits(ctx, x);
    if (type_is_float(type))
        return term_of(type, expr_decode(ctx, type, bits));
    return term_cast(el, term_of(TYPE_U32, bits), type, call->position);
}

/* Elaborates the arguments and promotes them to one type. */
static Type promote_arguments(Elaborator *el, const Builtin *builtin, const Node *call, Expr **args)
{
    Term terms[3] = {0};
    for (int i = 0; i < builtin->arity; i++)
        terms[i] = argument(el, call, i);
    Type type = promote(el, terms, builtin->arity);
    if (builtin->kinds == FLOATS && kind_of(type) < KIND_FLOAT)
        type = default_real(el);
    if (!(builtin->kinds >> kind_of(type) & 1) || (builtin->op == OP_MULHI && type != TYPE_U32))
        fail(el->ctx, call->position, "'%s' cannot take %s", builtin->name, type_name(type));
    for (int i = 0; i < builtin->arity; i++)
        args[i] = term_convert(el, terms[i], type, call->position).re;
    return type;
}

static Term elaborate_primitive(Elaborator *el, const Builtin *builtin, const Node *call)
{
    Expr *args[3] = {0};
    Type type = promote_arguments(el, builtin, call, args);
    Expr shape = {builtin->op, type_info[type].compute, .count = builtin->arity, .args = args};
    return term_of(type, expr_make(el->ctx, shape));
}

static Term elaborate_cdiv(Elaborator *el, const Builtin *builtin, const Node *call)
{
    Context *ctx = el->ctx;
    Term a = argument(el, call, 0);
    Term b = argument(el, call, 1);
    Type type = promote(el, (Term[]){a, b}, 2);
    if (!type_is_integer(type))
        fail(ctx, call->position, "'%s' takes integers, not %s", builtin->name, type_name(type));
    Expr *top = term_convert(el, a, type, call->position).re;
    Expr *bottom = term_convert(el, b, type, call->position).re;
    /* The short form adds before it divides, which could wrap for other operands. */
    if (top->is_index && bottom->is_index && bottom->low > 0)
        return term_of(type, expr_ceil_div(ctx, top, bottom));
    Expr *has_rest = expr_convert(ctx, TYPE_BOOL, expr_binary(ctx, OP_MOD, top, bottom));
    Expr *quotient = expr_binary(ctx, OP_FLOORDIV, top, bottom);
    return term_of(type, expr_add(ctx, quotient, expr_convert(ctx, top->type, has_rest)));
}

static Term elaborate_complex(Elaborator *el, const Builtin *builtin, const Node *call)
{
    Expr *args[3] = {0};
    Type type = promote_arguments(el, builtin, call, args);
    return (Term){complex_of(type), args[0], args[1]};
}

static Term elaborate_part(Elaborator *el, const Builtin *builtin, const Node *call)
{
    Term z = argument(el, call, 0);
    if (!z.im)
        fail(el->ctx, call->position, "'%s' cannot take %s", builtin->name, type_name(z.type));
    return term_of(z.re->type, same_text(builtin->name, "_re") ? z.re : z.im);
}

/* The first argument of a query is a value or a type. */
static Type queried_type(Elaborator *el, const Node *call)
{
    const Node *node = call->args.items[0];
    if (node->kind == NODE_NAME && !symbol_find(el, SPACE_VALUES, node->name))
        return annotation_type(el, type_argument(el, node));
    return term_settle(el, elaborate(el, node)).type;
}

static Term query_is(Elaborator *el, const Builtin *builtin, const Node *call)
{
    (void)builtin;
    Type type = queried_type(el, call);
    Annotation wanted = type_argument(el, call->args.items[1]);
    bool is = wanted.form == FORM_CLASS ? (wanted.kinds >> kind_of(type) & 1) != 0
                                        : annotation_type(el, wanted) == type;
    return term_of(TYPE_BOOL, expr_bool(el->ctx, is));
}

static Term query_sign(Elaborator *el, const Builtin *builtin, const Node *call)
{
    (void)builtin;
    return term_of(TYPE_BOOL, expr_bool(el->ctx, type_info[queried_type(el, call)].is_signed));
}

static Term query_bits(Elaborator *el, const Builtin *builtin, const Node *call)
{
    (void)builtin;
    int64_t bytes = type_info[queried_type(el, call)].bytes;
    return term_literal(el->ctx, TYPE_I64, (Value){.integer = 8 * bytes});
}

static Term query_limit(Elaborator *el, const Builtin *builtin, const Node *call)
{
    Type type = queried_type(el, call);
    if (kind_of(type) == KIND_COMPLEX)
        fail(el->ctx, call->position, "'%s' cannot take %s", builtin->name, type_name(type));
    bool is_upper = builtin->op == OP_MAX;
    Value limit = is_upper ? type_highest(type) : type_lowest(type);
    if (type_is_float(type))
        limit.real = is_upper ? type_info[type].largest : -type_info[type].largest;
    return term_of(type, expr_const(el->ctx, type_info[type].compute, limit));
}

static Term elaborate_like(Elaborator *el, const Builtin *builtin, const Node *call)
{
    (void)builtin;
    Type type = queried_type(el, call);
    return term_retype(el, argument(el, call, 1), type, call->position);
}

/* A polynomial in x, from a table with the highest power first. Each step is a statement of the
 * function that it is in: p = _mad(p, x, c). */
static Term elaborate_horner(Elaborator *el, const Builtin *builtin, const Node *call)
{
    Context *ctx = el->ctx;
    Term x = argument(el, call, 0);
    const Node *name = call->args.items[1];
    const Symbol *symbol = name->kind == NODE_NAME
                               ? constant_symbol(el, SPACE_TENSORS, name->name, name->position)
                               : NULL;
    const Tensor *table = symbol ? symbol->view->tensor : NULL;
    if (!table || table_length(table) < 2 || el->kernel || !el->block || !type_is_float(x.type))
        fail(ctx, call->position, "'%s' belongs in a function, and takes a float and a table",
             builtin->name);
    Term p = term_variable(ctx, VAR_LOCAL, "p", x.type, table_length(table) > 2);
    Expr *factors[2] = {x.re};
    for (int i = 0; i < table_length(table); i++) {
        Term literal = term_literal(ctx, table->type, table->values[i]);
        Expr *coefficient = term_convert(el, literal, x.type, call->position).re;
        if (i == 0) {
            factors[1] = coefficient;
            continue;
        }
        Expr *args[] = {factors[0], factors[1], coefficient};
        Expr *step = expr_make(ctx, (Expr){builtin->op, x.re->type, .count = 3, .args = args});
        block_add(
            ctx, el->block,
            (Stmt){i == 1 ? STMT_LET : STMT_SET, call->position, .var = p.re->var, .value = step});
        factors[0] = p.re;
        factors[1] = x.re;
    }
    return p;
}

static const Builtin builtins[] = {
    {"where", 3, elaborate_where},
    {"bitcast", 2, elaborate_bitcast},
    {"cdiv", 2, elaborate_cdiv},
    {"_abs", 1, elaborate_primitive, OP_ABS, BOOLS | REALS},
    {"_min", 2, elaborate_primitive, OP_MIN, BOOLS | REALS},
    {"_max", 2, elaborate_primitive, OP_MAX, BOOLS | REALS},
    {"_sqrt", 1, elaborate_primitive, OP_SQRT, FLOATS},
    {"_fma", 3, elaborate_primitive, OP_FMA, FLOATS},
    {"_mad", 3, elaborate_primitive, OP_MAD, FLOATS},
    {"_floor", 1, elaborate_primitive, OP_FLOOR, FLOATS},
    {"_ceil", 1, elaborate_primitive, OP_CEIL, FLOATS},
    {"_trunc", 1, elaborate_primitive, OP_TRUNC, FLOATS},
    {"_round", 1, elaborate_primitive, OP_ROUND, FLOATS},
    {"_mulhi", 2, elaborate_primitive, OP_MULHI, INTEGERS},
    {"_horner", 2, elaborate_horner, OP_MAD},
    {"_complex", 2, elaborate_complex, .kinds = FLOATS},
    {"_re", 1, elaborate_part},
    {"_im", 1, elaborate_part},
    {"_is", 2, query_is},
    {"_is_signed", 1, query_sign},
    {"_bits", 1, query_bits},
    {"_largest", 1, query_limit, OP_MAX},
    {"_lowest", 1, query_limit, OP_MIN},
    {"_like", 2, elaborate_like},
};

static void check_arity(Elaborator *el, const Node *call, int arity)
{
    if (call->args.count != arity)
        fail(el->ctx, call->position, "'%s' takes %d argument%s, not %d", call->name, arity,
             arity == 1 ? "" : "s", call->args.count);
}

bool elaborate_builtin(Elaborator *el, const Node *call, Term *result)
{
    if (call->name[0] == '_' && !in_library(el))
        return false;
    for (const Builtin *builtin = builtins; builtin < builtins + COUNT_OF(builtins); builtin++) {
        if (same_text(builtin->name, call->name)) {
            check_arity(el, call, builtin->arity);
            *result = builtin->elaborate(el, builtin, call);
            return true;
        }
    }
    return false;
}

/* Exp(x) is more likely a slip than a cast, unless something else makes Exp a type. */
static bool is_type_variable(const Elaborator *el, const char *name)
{
    if (symbol_find(el, SPACE_VALUES, name) || symbol_find(el, SPACE_TENSORS, name) ||
        is_constant_name(el->definition, name) ||
        module_find_in(el->definition->module, SECTION_STRUCTS, name))
        return false;
    EACH (binding, el->types)
        if (same_text(binding->name, name))
            return true;
    EACH (binding, el->assumed.types)
        if (same_text(binding->name, name))
            return true;
    return strlen(name) == 1 || (el->request && find_binding(el->request->bindings, name));
}

bool elaborate_cast(Elaborator *el, const Node *call, Term *result)
{
    Annotation annotation = annotation_named(call->name, false);
    if (annotation.form == FORM_NONE ||
        (annotation.form == FORM_VARIABLE && !is_type_variable(el, call->name)))
        return false;
    check_arity(el, call, 1);
    Type type = annotation_type(el, annotation);
    *result = term_cast(el, argument(el, call, 0), type, call->position);
    return true;
}

void add_builtin_names(Context *ctx, Names *names)
{
    for (int i = 0; i < COUNT_OF(builtins); i++)
        if (builtins[i].name[0] != '_')
            PUSH(ctx, *names, builtins[i].name);
    for (Type type = 0; type < TYPE_COUNT; type++)
        PUSH(ctx, *names, type_name(type));
}
