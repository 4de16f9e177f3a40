/* Promotion, and conversion between the language's types. */
#include "base/text.h"
#include "lang/elaborate.h"

#include <math.h>

Kind kind_of(Type type)
{
    return type_info[type].kind;
}

Term term_of(Type type, Expr *expr)
{
    return (Term){type, expr};
}

Term term_literal(Context *ctx, Type type, Value value)
{
    return (Term){type, expr_const(ctx, type, value), .is_weak = true};
}

bool term_is_literal(Term term)
{
    return term.is_weak && term.re->op == OP_CONST;
}

static Expr *new_variable(Context *ctx, VarKind kind, const char *name, Type type, bool is_mutable)
{
    Var *var = var_new(ctx, kind, name, type_info[type].compute);
    var->is_mutable = is_mutable;
    if (kind == VAR_SCALAR && kind_of(type) != KIND_COMPLEX)
        var->declared = type;
    return expr_var(ctx, var);
}

Term term_variable(Context *ctx, VarKind kind, const char *name, Type type, bool is_mutable)
{
    if (kind_of(type) != KIND_COMPLEX)
        return term_of(type, new_variable(ctx, kind, name, type, is_mutable));
    Expr *re = new_variable(ctx, kind, format_text(ctx, "%s_re", name), type, is_mutable);
    Expr *im = new_variable(ctx, kind, format_text(ctx, "%s_im", name), type, is_mutable);
    return (Term){type, re, im};
}

const char *terms_text(Context *ctx, Terms terms)
{
    Names names = {0};
    EACH (term, terms)
        if (term->re)
            PUSH(ctx, names,
                 term->view      ? term->view->layout->name
                 : term->is_weak ? "a literal"
                                 : type_name(term->type));
    return join_names(ctx, names, ", ");
}

Type default_real(Elaborator *el)
{
    el->assumed.uses_real = true;
    return el->assumed.real;
}

/* The library's counters are small, and 64-bit lanes would halve its speed. */
Type default_integer(const Elaborator *el)
{
    return in_library(el) ? TYPE_I32 : TYPE_I64;
}

Type complex_of(Type part)
{
    return type_info[part].compute == TYPE_F64 ? TYPE_C128 : TYPE_C64;
}

static Type promote_integers(Type a, Type b)
{
    static const Type twice_as_wide[] = {
        [1] = TYPE_I16, [2] = TYPE_I32, [4] = TYPE_I64, [8] = TYPE_U64};
    if (type_info[a].is_signed == type_info[b].is_signed)
        return type_info[a].bytes > type_info[b].bytes ? a : b;
    Type with_sign = type_info[a].is_signed ? a : b;
    int unsigned_bytes = type_info[with_sign == a ? b : a].bytes;
    return type_info[with_sign].bytes > unsigned_bytes ? with_sign : twice_as_wide[unsigned_bytes];
}

Type type_promote(Type a, Type b)
{
    if (a == b)
        return a;
    if (kind_of(a) == KIND_COMPLEX || kind_of(b) == KIND_COMPLEX)
        return complex_of(a) == TYPE_C128 ? TYPE_C128 : complex_of(b);
    if (kind_of(a) != kind_of(b))
        return kind_of(a) > kind_of(b) ? a : b;
    if (kind_of(a) == KIND_INTEGER)
        return promote_integers(a, b);
    if (type_info[a].bytes == type_info[b].bytes)
        return TYPE_F32;
    return type_info[a].bytes > type_info[b].bytes ? a : b;
}

static Type settled_type(Elaborator *el, Term term)
{
    if (kind_of(term.type) == KIND_FLOAT)
        return default_real(el);
    bool is_small = term.re->low >= INT32_MIN && term.re->high <= INT32_MAX;
    return is_small ? default_integer(el) : term.type;
}

Type promote(Elaborator *el, const Term *terms, int count)
{
    Type strong = TYPE_BOOL;
    for (int i = 0; i < count; i++)
        if (!terms[i].is_weak)
            strong = type_promote(strong, terms[i].type);
    Type type = strong;
    for (int i = 0; i < count; i++)
        if (kind_of(terms[i].type) > kind_of(strong))
            type = type_promote(type, settled_type(el, terms[i]));
    return type;
}

/* A choice between literals stays a choice between constants, and a table is converted whole. */
static Expr *convert_weak(Context *ctx, Type type, Expr *x)
{
    if (x->op == OP_LOAD && x->tensor->values)
        return table_load_as(ctx, x, type);
    if (x->op == OP_NEG && x->reads && type_is_float(type) && type_is_float(x->type))
        return expr_unary(ctx, OP_NEG, convert_weak(ctx, type, x->args[0]));
    if (x->op != OP_SELECT)
        return expr_convert(ctx, type, x);
    Expr *if_true = convert_weak(ctx, type, x->args[1]);
    return expr_select(ctx, x->args[0], if_true, convert_weak(ctx, type, x->args[2]));
}

static Expr *saturate(Context *ctx, Type type, Expr *x)
{
    x = expr_binary(ctx, OP_MAX, x, expr_const(ctx, x->type, type_lowest(type)));
    return expr_binary(ctx, OP_MIN, x, expr_const(ctx, x->type, type_highest(type)));
}

Term term_retype(Elaborator *el, Term term, Type type, Position position)
{
    Context *ctx = el->ctx;
    Type compute = type_info[type].compute;
    if (term.im && kind_of(type) != KIND_COMPLEX)
        fail_with_note(ctx, position, "take real(), imag() or abs() of it",
                       "cannot convert %s to %s", type_name(term.type), type_name(type));
    Expr *re =
        term.is_weak ? convert_weak(ctx, compute, term.re) : expr_convert(ctx, compute, term.re);
    if (kind_of(type) == KIND_COMPLEX)
        return (Term){type, re,
                      term.im ? expr_convert(ctx, compute, term.im) : expr_number(ctx, compute, 0)};
    if (type_is_float(term.type) && type_is_integer(type) && type_is_narrow(type))
        re = saturate(ctx, type, re);
    return term_of(type, re);
}

/* A 32-bit pattern may be written with either sign. */
static void check_literal(Elaborator *el, Term literal, Type type, Position position)
{
    Value value = literal.re->value;
    if (type_is_float(literal.type)) {
        if (value.real != trunc(value.real))
            fail(el->ctx, position, "%g is not an integer, as %s needs", value.real,
                 type_name(type));
    } else if (type_info[type].bytes <= 4 &&
               (literal.re->low < INT32_MIN || literal.re->high > UINT32_MAX)) {
        fail_with_note(el->ctx, position, "convert the other operand with i64()",
                       "this literal does not fit in %s", type_name(type));
    }
}

Term term_convert(Elaborator *el, Term term, Type type, Position position)
{
    bool is_table = term.is_weak && term.re->op == OP_LOAD && type_is_integer(term.type);
    if ((term_is_literal(term) || is_table) && type_is_integer(type))
        check_literal(el, term, type, position);
    return term_retype(el, term, type, position);
}

Term term_settle(Elaborator *el, Term term)
{
    return term.is_weak ? term_retype(el, term, settled_type(el, term), NOWHERE) : term;
}

/* An f64 that rounds to any narrow float as the integer would: where f64 has too few bits, the
 * lowest of those that it keeps records whether any were lost. */
static Expr *integer_as_f64(Context *ctx, Expr *x)
{
    const double exact = 0x1p53;
    Expr *plain = expr_convert(ctx, TYPE_F64, x);
    if (type_info[x->type].bytes < 8)
        return plain;
    Expr *lost = expr_number(ctx, x->type, 0x7ff);
    Expr *carried = expr_add(ctx, expr_and(ctx, x, lost), lost);
    Expr *sticky =
        expr_and(ctx, expr_binary(ctx, OP_OR, x, carried), expr_unary(ctx, OP_NOT, lost));
    Expr *is_exact =
        expr_less(ctx, expr_unary(ctx, OP_ABS, plain), expr_number(ctx, TYPE_F64, exact));
    return expr_select(ctx, is_exact, plain, expr_convert(ctx, TYPE_F64, sticky));
}

/* Rounding to f32 on the way to a narrow float would round twice. Of the narrow floats, only bf16
 * reaches the integers that f32 cannot hold. */
Term term_for_store(Elaborator *el, Term term, Type type, Position position)
{
    Context *ctx = el->ctx;
    if (!type_is_float(type) || !type_is_narrow(type) || term.im)
        return term_retype(el, term, type, position);
    const int64_t exact = INT64_C(1) << 24;
    Expr *x = term.re;
    if (type == TYPE_BF16 && type_is_integer(x->type) && (x->low < -exact || x->high > exact))
        x = integer_as_f64(ctx, x);
    else if (term.is_weak && x->op != OP_CONST)
        x = term_settle(el, term).re;
    if (x->type != TYPE_F64)
        return term_of(type, expr_convert(ctx, TYPE_F32, x));
    if (x->op == OP_CONST)
        return term_of(type,
                       expr_const(ctx, TYPE_F32, value_decode(value_encode(x->value, type), type)));
    Term wide = term_of(TYPE_F64, x);
    return term_of(type, call_library(el, "_round_to_odd", &wide, 1, position).re);
}

Term term_cast(Elaborator *el, Term term, Type type, Position position)
{
    Term result = term_for_store(el, term, type, position);
    result.re = expr_narrow(el->ctx, type, result.re);
    return result;
}
