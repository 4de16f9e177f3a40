/* Choosing among a function's overloads, and converting and completing the arguments. */
#include "base/text.h"
#include "lang/elaborate.h"

/* What is tried, in turn, when no overload takes the arguments as they are. */
typedef enum Retry { RETRY_NONE, RETRY_BOOL_AS_INTEGER, RETRY_INTEGER_AS_REAL, RETRY_COUNT } Retry;

typedef struct Attempt {
    Elaborator *el;
    const Definition *first, *definition;
    Terms given;
    Retry retry;
} Attempt;

static Term given_at(Terms given, int index)
{
    return index < given.count ? given.items[index] : (Term){0};
}

static bool takes_count(const Definition *definition, Terms given)
{
    for (int i = 0; i < definition->params.count; i++)
        if (!given_at(given, i).re && !definition->params.items[i].fallback)
            return false;
    return given.count <= definition->params.count;
}

static bool accepts(Annotation annotation, Type type)
{
    if (annotation.form == FORM_CLASS)
        return (annotation.kinds >> kind_of(type) & 1) != 0;
    return annotation.form != FORM_CONCRETE || type == annotation.type ||
           (type_is_narrow(type) && type_info[type].compute == annotation.type);
}

static bool is_fixed(const Attempt *attempt, int index)
{
    return index < attempt->first->params.count && parameter_is_fixed(attempt->first, index);
}

/* The arguments that are promoted along with this one. A private function's class stands alone. */
static Terms group_of(const Attempt *attempt, int index)
{
    const Definition *definition = attempt->definition;
    Annotation annotation = definition->params.items[index].annotation;
    Term own = given_at(attempt->given, index);
    bool is_alone =
        annotation.form == FORM_CLASS && definition->name[0] == '_' && own.re && !own.is_weak;
    Terms group = {0};
    for (int i = 0; i < attempt->given.count; i++)
        if (attempt->given.items[i].re && !is_fixed(attempt, i) && (i == index || !is_alone) &&
            same_text(definition->params.items[i].annotation.name, annotation.name))
            PUSH(attempt->el->ctx, group, attempt->given.items[i]);
    return group;
}

/* Literals leave the choice of overload to any other argument that can make it. */
static bool defers_to_others(const Attempt *attempt, Terms group, Type type)
{
    EACH (term, group)
        if (!term->is_weak || kind_of(term->type) > kind_of(type))
            return false;
    for (int i = 0; i < attempt->given.count; i++)
        if (attempt->given.items[i].re && !attempt->given.items[i].is_weak &&
            !is_fixed(attempt, i) &&
            attempt->definition->params.items[i].annotation.form != FORM_NONE)
            return true;
    return group.count == 0;
}

/* The type that an argument comes to: TYPE_COUNT if it keeps its own. False if it does not fit. */
static bool fit_parameter(const Attempt *attempt, int index, Type *type)
{
    Annotation annotation = attempt->definition->params.items[index].annotation;
    *type = annotation.form == FORM_CONCRETE ? annotation.type : TYPE_COUNT;
    const View *view = given_at(attempt->given, index).view;
    if (view || annotation.form == FORM_STRUCT)
        return view &&
               (annotation.form == FORM_NONE ||
                view->layout == annotation_layout(attempt->el->ctx, attempt->definition->module,
                                                  annotation, attempt->definition->position));
    if (annotation.form == FORM_NONE || is_fixed(attempt, index))
        return true;
    Terms group = group_of(attempt, index);
    if (annotation.form == FORM_CONCRETE ? defers_to_others(attempt, group, *type)
                                         : group.count == 0)
        return true;
    *type = promote(attempt->el, group.items, group.count);
    if (!accepts(annotation, *type) && attempt->retry >= RETRY_BOOL_AS_INTEGER &&
        *type == TYPE_BOOL)
        *type = default_integer(attempt->el);
    if (!accepts(annotation, *type) && attempt->retry >= RETRY_INTEGER_AS_REAL &&
        type_is_integer(*type))
        *type = default_real(attempt->el);
    return accepts(annotation, *type);
}

/* The first parameter that is sure to come to the same type as this one. */
static int group_leader(const Attempt *attempt, int index)
{
    Parameters params = attempt->definition->params;
    Annotation annotation = params.items[index].annotation;
    for (int i = 0; annotation.form == FORM_VARIABLE && i < index; i++)
        if (same_text(params.items[i].annotation.name, annotation.name))
            return i;
    return index;
}

static Type *fit_overload(const Attempt *attempt)
{
    const Definition *definition = attempt->definition;
    if (!takes_count(definition, attempt->given))
        return NULL;
    Type *types = NEW_ARRAY(attempt->el->ctx, Type, definition->params.count);
    for (int i = 0; i < definition->params.count; i++) {
        int leader = group_leader(attempt, i);
        if (leader < i && !given_at(attempt->given, i).view)
            types[i] = types[leader];
        else if (!fit_parameter(attempt, i, &types[i]))
            return NULL;
    }
    return types;
}

static _Noreturn void fail_to_match(Context *ctx, const Definition *first, Terms given,
                                    Position position)
{
    Names overloads = {0};
    const char *name = first->name;
    for (const Definition *definition = first; definition; definition = definition->next) {
        Names annotations = {0};
        EACH (parameter, definition->params)
            PUSH(ctx, annotations, parameter->annotation.name ? parameter->annotation.name : "any");
        if (takes_count(definition, given))
            PUSH(ctx, overloads, format_text(ctx, "(%s)", join_names(ctx, annotations, ", ")));
    }
    if (overloads.count == 0)
        fail(ctx, position, "wrong number of arguments for %s",
             definition_heading(ctx, name, first));
    fail_with_note(ctx, position,
                   format_text(ctx, "it takes %s", join_names(ctx, overloads, " or ")),
                   "'%s' cannot take (%s)", name, terms_text(ctx, given));
}

Elaborator enter_callee(Elaborator *caller, const Definition *definition, Terms arguments)
{
    Elaborator callee = {caller->ctx,
                         definition,
                         caller->request,
                         caller,
                         arguments,
                         .depth = caller->depth,
                         .calls = caller->calls + 1};
    callee.operations = in_library(&callee) ? 0 : caller->operations;
    Type widest = TYPE_BOOL;
    for (int i = 0; i < arguments.count; i++) {
        Annotation annotation = definition->params.items[i].annotation;
        Term argument = arguments.items[i];
        if (argument.re && !argument.is_weak)
            widest = type_promote(widest, argument.type);
        if (argument.re && annotation.form == FORM_VARIABLE)
            PUSH(caller->ctx, callee.types, (TypeBinding){annotation.name, argument.type});
    }
    bool is_wide = type_info[widest].compute == TYPE_F64;
    callee.inherits_real = !is_wide && !(in_library(&callee) && kind_of(widest) >= KIND_FLOAT);
    callee.assumed.real = callee.inherits_real ? caller->assumed.real
                          : is_wide            ? TYPE_F64
                                               : TYPE_F32;
    return callee;
}

void leave_callee(const Elaborator *callee, Assumptions assumed)
{
    if (!in_library(callee))
        callee->caller->operations = callee->operations;
    callee->caller->assumed.uses_real |= assumed.uses_real && callee->inherits_real;
    EACH (binding, assumed.types)
        requested_type(callee->caller, binding->name);
}

/* A default sees the parameters before it. */
static void add_defaults(Elaborator *el, Match *match, const Type *types)
{
    const Definition *definition = match->definition;
    Elaborator scope = enter_callee(el, definition, match->arguments);
    for (int i = 0; i < definition->params.count; i++) {
        const Parameter *parameter = &definition->params.items[i];
        Term *argument = &match->arguments.items[i];
        if (!argument->re) {
            if (scope.calls > MAX_NESTING)
                fail(el->ctx, parameter->fallback->position,
                     "a default cannot call its own function");
            *argument = elaborate(&scope, parameter->fallback);
            Type type = types[i];
            if (type == TYPE_COUNT && parameter->annotation.form == FORM_VARIABLE)
                type = annotation_type(&scope, parameter->annotation);
            if (type != TYPE_COUNT)
                *argument = term_convert(el, *argument, type, parameter->fallback->position);
        }
        if (argument->view)
            symbol_add(&scope, SPACE_TENSORS, parameter->name->name, NOWHERE)->view =
                argument->view;
        else
            symbol_add_value(&scope, parameter->name->name, *argument);
    }
    leave_callee(&scope, scope.assumed);
}

static Match complete_match(const Attempt *attempt, Type *types, Position position)
{
    Elaborator *el = attempt->el;
    Match match = {attempt->definition, .narrow = TYPE_COUNT};
    bool is_complete = true;
    for (int i = 0; i < match.definition->params.count; i++) {
        Annotation annotation = match.definition->params.items[i].annotation;
        if (annotation.form == FORM_CONCRETE && types[i] != annotation.type) {
            match.narrow = types[i];
            types[i] = annotation.type;
        }
        Term argument = given_at(attempt->given, i);
        if (argument.re && types[i] != TYPE_COUNT)
            argument = term_convert(el, argument, types[i], position);
        is_complete &= argument.re != NULL;
        PUSH(el->ctx, match.arguments, argument);
    }
    if (!is_complete)
        add_defaults(el, &match, types);
    return match;
}

Match match_overload(Elaborator *el, const Definition *first, Terms given, Position position)
{
    Attempt attempt = {el, first, .given = given};
    for (; attempt.retry < RETRY_COUNT; attempt.retry++) {
        for (const Definition *definition = first; definition; definition = definition->next) {
            attempt.definition = definition;
            Type *types = fit_overload(&attempt);
            if (types)
                return complete_match(&attempt, types, position);
        }
    }
    fail_to_match(el->ctx, first, given, position);
}
