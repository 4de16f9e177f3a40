/* Bindings, and the sizes, scalars and tensors of a signature, which they may take the place of. */
#include "lang/elaborate.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <strings.h>

const Binding *find_binding(Bindings bindings, const char *name)
{
    for (int i = bindings.count - 1; i >= 0; i--)
        if (same_text(bindings.items[i].name, name))
            return &bindings.items[i];
    return NULL;
}

Type binding_type(Context *ctx, const Binding *binding)
{
    Type type;
    if (!type_from_name(binding->value, &type))
        fail_unknown_type(ctx, binding->position, binding->value);
    return type;
}

static const struct {
    const char *word;
    Type type;
    Value value;
} words[] = {
    {"inf", TYPE_F64, {.real = INFINITY}}, {"infinity", TYPE_F64, {.real = INFINITY}},
    {"nan", TYPE_F64, {.real = NAN}},      {"true", TYPE_I64, {.integer = 1}},
    {"false", TYPE_I64, {.integer = 0}},
};

static bool read_magnitude(const char *text, Type *type, Value *value)
{
    for (int i = 0; i < COUNT_OF(words); i++) {
        if (strcasecmp(text, words[i].word) == 0) {
            *type = words[i].type;
            *value = words[i].value;
            return true;
        }
    }
    if (number_from_text(text, type, value))
        return true;
    *type = TYPE_I64;
    return size_from_text(text, &value->integer);
}

static bool read_real(Context *ctx, const char *text, Term *term)
{
    Type type;
    Value value;
    if (!read_magnitude(text + (text[0] == '-' || text[0] == '+'), &type, &value))
        return false;
    if (text[0] == '-' && type == TYPE_F64)
        value.real = -value.real;
    else if (text[0] == '-' && value.bits > (uint64_t)INT64_MIN)
        return false;
    else if (text[0] == '-')
        value.bits = -value.bits;
    *term = term_literal(ctx, text[0] == '-' && type == TYPE_U64 ? TYPE_I64 : type, value);
    return true;
}

/* 2j or 1-0.5j, as Python writes them. */
static bool read_complex(Context *ctx, const char *text, Term *term)
{
    size_t length = strlen(text);
    if (length == 0 || text[length - 1] != 'j')
        return false;
    for (size_t split = 0; split < length; split++) {
        Term re = term_literal(ctx, TYPE_I64, (Value){0});
        Term im;
        if ((split == 0 ||
             (strchr("+-", text[split]) && read_real(ctx, copy_text(ctx, text, split), &re))) &&
            read_real(ctx, copy_text(ctx, text + split, length - split - 1), &im)) {
            *term = (Term){TYPE_C128, expr_convert(ctx, TYPE_F64, re.re),
                           expr_convert(ctx, TYPE_F64, im.re)};
            return true;
        }
    }
    return false;
}

Term binding_literal(Context *ctx, const Binding *binding)
{
    Term term;
    if (!read_real(ctx, binding->value, &term) && !read_complex(ctx, binding->value, &term))
        fail_with_note(ctx, binding->position, "numbers are written as 4096, -0.5, 1e6 or 64Ki",
                       "%s must be a number, not '%s'", binding->name, binding->value);
    return term;
}

bool number_fits_integer(Value value, Type own, Type type)
{
    Value highest = type_highest(type);
    if (own == TYPE_F64)
        return value.real == trunc(value.real) && value.real >= (double)type_lowest(type).integer &&
               value.real < (double)highest.bits + 1;
    if (type_info[own].is_signed && value.integer < 0)
        return value.integer >= type_lowest(type).integer;
    return value.bits <= highest.bits;
}

/* A number just past the largest may still round to it. */
bool number_fits_real(double number, Type type)
{
    double magnitude = fabs(number);
    double largest = type_info[type].largest;
    double half_step = ldexp(1, ilogb(largest) - type_info[type].fraction_bits - 1);
    return !isfinite(magnitude) || magnitude - largest < half_step;
}

static bool holds_real(Context *ctx, Type type, Expr *number)
{
    return number_fits_real(expr_convert(ctx, TYPE_F64, number)->value.real, type);
}

Term binding_value(Elaborator *el, const Binding *binding, Type type)
{
    Context *ctx = el->ctx;
    Term term = binding_literal(ctx, binding);
    if (kind_of(type) <= KIND_INTEGER && !number_fits_integer(term.re->value, term.re->type, type))
        fail(ctx, binding->position,
             "%s = %s does not fit in %s, which holds the integers from %" PRId64 " to %" PRIu64,
             binding->name, binding->value, type_name(type), type_lowest(type).integer,
             type_highest(type).bits);
    Type part = kind_of(type) == KIND_COMPLEX ? type_info[type].compute : type;
    if (type_is_float(part) &&
        !(holds_real(ctx, part, term.re) && holds_real(ctx, part, term.im ? term.im : term.re)))
        fail(ctx, binding->position, "%s = %s does not fit in %s, which holds -%g to %g",
             binding->name, binding->value, type_name(type), type_info[part].largest,
             type_info[part].largest);
    return term_retype(el, term, type, binding->position);
}

Term declare_size(Elaborator *el, const char *name, bool is_stride, Position position)
{
    const Binding *binding = find_binding(el->request->bindings, name);
    Term size = binding ? binding_value(el, binding, TYPE_I64) : (Term){0};
    if (binding && !is_stride && size.re->low < 0)
        fail(el->ctx, binding->position, "%s = %s, but a size cannot be negative", name,
             binding->value);
    if (!binding) {
        Var *var = var_new(el->ctx, VAR_SIZE, name, TYPE_I64);
        var->low = is_stride ? INT64_MIN : 0;
        var->position = position;
        PUSH(el->ctx, el->kernel->sizes, var);
        size = term_of(TYPE_I64, expr_var(el->ctx, var));
    }
    return size;
}

Term new_scalar(Elaborator *el, const Node *name, Type type)
{
    const Binding *binding = find_binding(el->request->bindings, name->name);
    if (binding)
        return binding_value(el, binding, type);
    return term_variable(el->ctx, VAR_SCALAR, name->name, type, false);
}

static void add_scalar_part(Elaborator *el, const Expr *part, Expr *fallback, Position position)
{
    if (!part || part->op != OP_VAR)
        return;
    part->var->fallback = fallback && fallback->op == OP_CONST ? fallback : NULL;
    part->var->position = position;
    PUSH(el->ctx, el->kernel->params, (Param){.scalar = part->var});
}

void declare_scalar(Elaborator *el, const Node *name, Term scalar, Term fallback)
{
    if (fallback.re)
        fallback = term_convert(el, fallback, scalar.type, name->position);
    add_scalar_part(el, scalar.re, fallback.re, name->position);
    add_scalar_part(el, scalar.im, fallback.im, name->position);
}

View *declare_tensor(Elaborator *el, Tensor *tensor, Position position)
{
    Context *ctx = el->ctx;
    int64_t bytes = type_info[tensor->type].bytes;
    bool overflows = false;
    for (int d = 0; d < tensor->rank; d++) {
        Expr *dim = tensor->dims[d];
        if (dim->high < 0)
            fail(ctx, position, "dimension %d of '%s' is negative", d + 1, tensor->name);
        overflows |= __builtin_mul_overflow(bytes, dim->low > 0 ? dim->low : 1, &bytes);
        add_fact(el, expr_binary(ctx, OP_LE, expr_int(ctx, 0), dim));
    }
    if (overflows)
        fail(ctx, position, "'%s' would have more than 2^63 bytes", tensor->name);
    tensor->position = position;
    if (tensor->layout)
        tensor_add_fields(ctx, tensor);
    PUSH(ctx, el->kernel->params, (Param){.tensor = tensor});
    return view_of_tensor(ctx, tensor);
}

void note_operand_type(Elaborator *el, Type type)
{
    if (type_info[type].compute == TYPE_F64)
        el->assumed.real = TYPE_F64;
}
