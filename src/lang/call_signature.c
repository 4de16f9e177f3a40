/* A called kernel's types and sizes, from its arguments and its targets. */
#include "ir/print.h"
#include "lang/kernel_call.h"

static bool is_typed_by(const Slot *slot, const char *variable)
{
    Annotation annotation = slot->parameter->annotation;
    return annotation.form == FORM_VARIABLE && annotation.change == CHANGE_NONE &&
           same_text(annotation.name, variable);
}

/* In the order in which they have a say in a type variable. */
typedef enum Say { SAY_INOUT, SAY_INPUT, SAY_TARGET, SAY_SCALAR, SAY_COUNT } Say;

static Say say_of(const Slot *slot)
{
    if (!slot->given)
        return slot->scalar.re ? SAY_SCALAR : SAY_COUNT;
    Role role = slot->parameter->role;
    if (slot->given->layout)
        return SAY_COUNT;
    return slot->given->is_weak ? SAY_SCALAR
           : role == ROLE_INOUT ? SAY_INOUT
           : role == ROLE_INPUT ? SAY_INPUT
                                : SAY_TARGET;
}

/* Literals alone leave it at its default. */
static void infer_type(Call *call, const char *variable)
{
    Context *ctx = call->el->ctx;
    for (Say say = 0; say < SAY_COUNT && !find_binding(call->request.bindings, variable); say++) {
        Terms terms = {0};
        EACH (slot, call->slots)
            if (is_typed_by(slot, variable) && say_of(slot) == say &&
                !(slot->given ? slot->given->is_weak : slot->scalar.is_weak))
                PUSH(ctx, terms, slot->given ? (Term){slot->given->type} : slot->scalar);
        if (terms.count)
            PUSH(ctx, call->request.bindings,
                 (Binding){variable, type_name(promote(call->el, terms.items, terms.count))});
    }
}

void infer_types(Call *call)
{
    EACH (slot, call->slots)
        if (slot->parameter->annotation.form == FORM_VARIABLE)
            infer_type(call, slot->parameter->annotation.name);
}

static void declare_scalar_slot(const Call *call, const Slot *slot)
{
    Elaborator *el = call->el;
    const Parameter *parameter = slot->parameter;
    Type type = annotation_type(el, parameter->annotation);
    Term value = slot->node ? slot->scalar : elaborate(el, parameter->fallback);
    Position position = (slot->node ? slot->node : call->node)->position;
    if (kind_of(value.type) > kind_of(type) && !term_is_literal(value))
        fail_with_note(el->ctx, position,
                       format_text(el->ctx, "convert it: %s(...)", type_name(type)),
                       "'%s' of '%s' is %s, and cannot take %s", parameter->name->name,
                       call->callee->name, type_name(type), type_name(value.type));
    symbol_add_value(el, parameter->name->name, term_convert(el, value, type, position));
}

static void find_unknown(Elaborator *el, const Node *node, Names *unknown)
{
    if (node->kind == NODE_NAME && !symbol_find(el, SPACE_VALUES, node->name) &&
        !is_constant_name(el->definition, node->name))
        names_add_once(el->ctx, unknown, node->name);
    EACH (arg, node->args)
        find_unknown(el, *arg, unknown);
}

/* The size that makes `dim` equal to `extent`, if it is linear in that size; else NULL. */
static Expr *solve_for(Elaborator *el, const char *name, const Node *dim, Expr *extent)
{
    Context *ctx = el->ctx;
    Var *size = var_new(ctx, VAR_SIZE, name, TYPE_I64);
    size->low = 0;
    int symbols = el->symbols.count;
    symbol_add_value(el, name, term_of(TYPE_I64, expr_var(ctx, size)));
    Expr *formula = expr_simplified(ctx, elaborate_size(el, dim, "a dimension"));
    scope_close(el, symbols);
    extent = expr_simplified(ctx, extent);
    bool was_verbatim = expr_set_verbatim(ctx, false);
    Expr *unknown = expr_var(ctx, size), *step, *rest, *value = NULL;
    if (index_split_factor(ctx, as_polynomial(ctx, formula), unknown, &step, &rest) &&
        !expr_is_int(step, 0) && !exprs_have(expr_nodes(ctx, expr_add(ctx, step, rest)), unknown)) {
        Expr *left = index_simplify(ctx, expr_sub(ctx, as_polynomial(ctx, extent), rest));
        Expr *quotient, *over;
        if (step->op == OP_CONST)
            value = index_divided(ctx, left, step->low);
        else if (index_split_factor(ctx, left, step, &quotient, &over) && expr_is_int(over, 0))
            value = quotient;
        else
            value = expr_binary(ctx, OP_FLOORDIV, left, step);
    }
    expr_set_verbatim(ctx, was_verbatim);
    return value;
}

static void require_for_call(const Call *call, Expr *condition, const char *text)
{
    Elaborator *el = call->el;
    Facts facts = {.conditions = el->facts.conditions, .are_tested = true};
    if (expr_is_verbatim(el->ctx) || index_prove(el->ctx, &facts, condition))
        return;
    add_requirement(el, condition, text, call->node->position);
    add_fact(el, condition);
}

/* Gives whether it found one. A dimension that is a size alone is believed before any other. */
static bool infer_a_size(const Call *call, bool is_alone)
{
    Elaborator *el = call->el;
    Context *ctx = el->ctx;
    EACH (slot, call->slots) {
        for (int d = 0; slot->given && d < slot->given->rank; d++) {
            const Node *dim = slot->parameter->dims.items[d];
            Names unknown = {0};
            find_unknown(el, dim, &unknown);
            if (unknown.count != 1 || is_alone != (dim->kind == NODE_NAME))
                continue;
            Expr *extent = slot->given->extents[d];
            Expr *value = is_alone ? extent : solve_for(el, unknown.items[0], dim, extent);
            if (!value)
                continue;
            if (!is_alone)
                require_for_call(call, expr_binary(ctx, OP_LE, expr_int(ctx, 0), value),
                                 format_text(ctx, "%s is not negative", unknown.items[0]));
            symbol_add_value(el, unknown.items[0], term_of(TYPE_I64, value));
            return true;
        }
    }
    return false;
}

void declare_sizes_and_scalars(Call *call)
{
    Elaborator *el = call->el;
    Context *ctx = el->ctx;
    EACH (slot, call->slots)
        if (slot->parameter->annotation.form != FORM_STRUCT)
            note_operand_type(el, annotation_type(el, slot->parameter->annotation));
    EACH (slot, call->slots)
        if (!slot->parameter->is_tensor)
            declare_scalar_slot(call, slot);
    EACH (size, call->sizes)
        symbol_add_value(el, size->name, term_of(TYPE_I64, size->value));
    while (infer_a_size(call, true) || infer_a_size(call, false))
        count_operations(el, 1, call->node->position);
    SizeNames sizes = signature_sizes(ctx, call->callee);
    EACH (size, sizes)
        if (!size->is_stride && !symbol_find(el, SPACE_VALUES, size->name->name))
            fail_with_note(ctx, call->node->position,
                           format_text(ctx, "name it, as in %s(..., %s = 8)", call->callee->name,
                                       size->name->name),
                           "the size %s of '%s' does not follow from this call", size->name->name,
                           call->callee->name);
}

/* Two different names or numbers are an error, as in a statement. Formulas are tested on entry. */
void agree_on_shape(const Call *call, const Slot *slot, Expr *dims[MAX_RANK])
{
    Elaborator *el = call->el;
    Context *ctx = el->ctx;
    Facts facts = {.conditions = el->facts.conditions, .are_tested = true};
    for (int d = 0; d < slot->parameter->dims.count; d++) {
        const Node *node = slot->parameter->dims.items[d];
        dims[d] = elaborate_size(el, node, "a dimension");
        if (!slot->given || expr_is_verbatim(ctx))
            continue;
        Expr *extent = slot->given->extents[d];
        Expr *equal = expr_binary(ctx, OP_EQ, dims[d], extent);
        if (index_equal(ctx, dims[d], extent) || index_prove(ctx, &facts, equal))
            continue;
        const char *given = node_text(ctx, slot->node);
        if ((!dims[d]->count && !extent->count) || index_prove(ctx, &facts, expr_not(ctx, equal)))
            fail_with_note(ctx, slot->node->position, call_heading(call),
                           "dimension %d of '%s' is %s, but '%s' needs %s there", d + 1, given,
                           expr_text(ctx, extent), call->callee->name, expr_text(ctx, dims[d]));
        require_for_call(
            call, equal,
            format_text(ctx, "dimension %d of %s is %s", d + 1, given, expr_text(ctx, dims[d])));
    }
}
