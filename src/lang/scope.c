/* The names and type variables that are in scope, and the count of operations. */
#include "lang/elaborate.h"

bool in_library(const Elaborator *el)
{
    return module_is_library(el->definition->module);
}

Symbol *symbol_find(const Elaborator *el, Space space, const char *name)
{
    return map_get_named(&el->visible[space], name);
}

Symbol *symbol_add(Elaborator *el, Space space, const char *name, Position position)
{
    Symbol *symbol = NEW(el->ctx, Symbol);
    *symbol = (Symbol){name, space, .position = position, .hidden = symbol_find(el, space, name)};
    map_put_named(el->ctx, &el->visible[space], name, symbol);
    PUSH(el->ctx, el->symbols, symbol);
    return symbol;
}

Symbol *symbol_add_value(Elaborator *el, const char *name, Term term)
{
    Symbol *symbol = symbol_add(el, SPACE_VALUES, name, NOWHERE);
    symbol->term = term;
    return symbol;
}

const char *suggest_symbol(const Elaborator *el, Space space, const char *name)
{
    Names names = {0};
    EACH (symbol, el->symbols)
        if ((*symbol)->space == space)
            PUSH(el->ctx, names, (*symbol)->name);
    EACH (constant, el->definition->module->named[SECTION_CONSTANTS])
        if (!in_library(el) && !same_text((*constant)->name, name))
            PUSH(el->ctx, names, (*constant)->name);
    return suggest_name(el->ctx, name, names);
}

static void refuse_unused(Elaborator *el, const Symbol *symbol)
{
    Names written = {0};
    EACH (param, el->kernel->params)
        if (param->tensor && param->tensor->role != ROLE_INPUT)
            PUSH(el->ctx, written, param->tensor->name);
    const char *note = suggest_name(el->ctx, symbol->name, written);
    fail_with_note(el->ctx, symbol->position,
                   note ? note : "remove it, or declare it as an output after '->'",
                   "the temporary '%s' is never used", symbol->name);
}

void scope_close(Elaborator *el, int symbols_before)
{
    while (el->symbols.count > symbols_before) {
        const Symbol *symbol = el->symbols.items[--el->symbols.count];
        if (symbol->is_temporary && !symbol->is_used)
            refuse_unused(el, symbol);
        map_put_named(el->ctx, &el->visible[symbol->space], symbol->name, symbol->hidden);
    }
}

static const TypeBinding *find_type(TypeBindings bindings, const char *name)
{
    EACH (binding, bindings)
        if (same_text(binding->name, name))
            return binding;
    return NULL;
}

Type requested_type(Elaborator *el, const char *name)
{
    const TypeBinding *known = find_type(el->assumed.types, name);
    if (known)
        return known->type;
    const Binding *binding = el->request ? find_binding(el->request->bindings, name) : NULL;
    Type type = binding ? binding_type(el->ctx, binding) : TYPE_F32;
    PUSH(el->ctx, el->assumed.types, (TypeBinding){name, type});
    return type;
}

static Type changed_type(TypeChange change, Type type)
{
    switch (change) {
    case CHANGE_TOTAL:
        return kind_of(type) <= KIND_INTEGER ? TYPE_I64 : type;
    case CHANGE_PART:
        return kind_of(type) == KIND_COMPLEX ? type_info[type].compute : type;
    case CHANGE_PAIR:
        return complex_of(type);
    default:
        return type;
    }
}

Type annotation_type(Elaborator *el, Annotation annotation)
{
    if (annotation.form == FORM_CONCRETE)
        return annotation.type;
    const TypeBinding *own = find_type(el->types, annotation.name);
    return changed_type(annotation.change, own ? own->type : requested_type(el, annotation.name));
}

/* A running count, which stops the work early. What is built is measured again at the end. */
void count_operations(Elaborator *el, int count, Position position)
{
    el->operations += count;
    if (el->operations <= MAX_OPERATIONS)
        return;
    const Elaborator *outermost = el;
    while (outermost->caller)
        outermost = outermost->caller;
    check_bulk(el->ctx, (Bulk){el->operations}, outermost->definition->name, position);
}

/* Sizes and conditions are printed on one line, where nothing can be shared. */
Expr *counted_in_full(Elaborator *el, Expr *expr, Position position)
{
    enum { LONG_LINE = 1000 };
    count_operations(el, expr->tree_size > LONG_LINE ? expr->tree_size : 0, position);
    return expr;
}
