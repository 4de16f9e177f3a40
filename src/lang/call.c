/* Calls: each function is specialised once for each list of argument types. */
#include "lang/elaborate.h"

/* A literal that meets no annotation stays weak inside the function, so it must be passed in a
 * type that loses nothing which the function could use. */
static void carry_literals(Elaborator *el, Terms arguments)
{
    bool is_wide = false;
    bool has_float = false;
    EACH (term, arguments) {
        is_wide |= !term->is_weak && term->re->type == TYPE_F64;
        has_float |= !term->is_weak && kind_of(term->type) >= KIND_FLOAT;
    }
    EACH (term, arguments) {
        if (!term->is_weak)
            continue;
        Type type =
            term->re->low >= INT32_MIN && term->re->high <= INT32_MAX ? TYPE_I32 : term->type;
        if (type_is_float(term->type))
            type = is_wide ? TYPE_F64 : has_float && in_library(el) ? TYPE_F32 : default_real(el);
        *term = term_retype(el, *term, type, NOWHERE);
        term->is_weak = true;
    }
}

static bool same_types(Terms a, Terms b)
{
    for (int i = 0; i < a.count; i++)
        if (a.items[i].type != b.items[i].type || a.items[i].is_weak != b.items[i].is_weak)
            return false;
    return true;
}

static bool serves(const Specialisation *known, const Elaborator *callee)
{
    if (!same_types(known->arguments, callee->arguments) ||
        (known->assumed.uses_real && known->assumed.real != callee->assumed.real))
        return false;
    EACH (binding, known->assumed.types)
        if (requested_type(callee->caller, binding->name) != binding->type)
            return false;
    return true;
}

static void refuse_recursion(const Elaborator *callee, Position position)
{
    for (const Elaborator *el = callee->caller; el; el = el->caller)
        if (el->definition == callee->definition && el->caller &&
            (!in_library(el) || same_types(el->arguments, callee->arguments)))
            fail_with_note(callee->ctx, position, "use 'for' or 'while'",
                           "'%s' calls itself, and functions cannot recurse", el->definition->name);
}

static void check_call_depth(const Elaborator *callee, Functions parts, Position position)
{
    int below = 0;
    EACH (part, parts)
        below = (*part)->bulk.calls > below ? (*part)->bulk.calls : below;
    if (callee->calls + below > MAX_NESTING)
        fail(callee->ctx, position, "nesting of calls is limited to %d deep", MAX_NESTING);
}

typedef struct Job {
    Elaborator *callee;
    Specialisation *made;
} Job;

static void run_job(Context *ctx, void *data)
{
    (void)ctx;
    const Job *job = data;
    elaborate_function(job->callee, job->made);
}

/* A failure inside the library is reported where the user's source called it. */
static Specialisation *make_specialisation(Elaborator *callee, Position position)
{
    Context *ctx = callee->ctx;
    Job job = {callee, NEW(ctx, Specialisation)};
    *job.made = (Specialisation){callee->definition, callee->arguments};
    if (!in_library(callee) || in_library(callee->caller))
        run_job(ctx, &job);
    else if (!context_try(ctx, run_job, &job))
        fail_with_note(ctx, position, ctx->error.message, "'%s' cannot take (%s)",
                       callee->definition->name, terms_text(ctx, callee->arguments));
    return job.made;
}

static const Specialisation *specialise(Elaborator *el, const Match *match, Position position);

static bool same_parameters(const Function *a, const Function *b)
{
    for (int i = 0; i < a->params.count && a->params.count == b->params.count; i++)
        if (a->params.items[i]->type != b->params.items[i]->type)
            return false;
    return a->params.count == b->params.count;
}

static void attach_cheaper(Elaborator *el, const Specialisation *made, Position position)
{
    const Definition *definition = made->definition;
    Function *function = made->parts.items[0];
    if (!function->is_library || made->parts.count != 1 || function->result != TYPE_F32)
        return;
    const char *name = format_text(el->ctx, "_cheap_%s", definition->name);
    const Definition *cheap = module_find(el->ctx, definition->module, name);
    if (!cheap)
        return;
    Match match = match_overload(el, cheap, made->arguments, position);
    Function *cheaper = specialise(el, &match, position)->parts.items[0];
    if (cheaper->result == function->result && same_parameters(function, cheaper))
        function->cheaper = cheaper;
}

static const Specialisation *specialise(Elaborator *el, const Match *match, Position position)
{
    Map *table = &library_of(el->ctx, el->definition->module)->specialisations;
    carry_literals(el, match->arguments);
    Elaborator callee = enter_callee(el, match->definition, match->arguments);
    Specialisation *found = map_get(table, match->definition);
    while (found && !serves(found, &callee))
        found = found->next;
    check_call_depth(&callee, found ? found->parts : (Functions){0}, position);
    if (!found) {
        refuse_recursion(&callee, position);
        count_operations(&callee, match->arguments.count, position);
        found = make_specialisation(&callee, position);
        found->next = map_get(table, match->definition);
        map_put(el->ctx, table, match->definition, found);
        attach_cheaper(el, found, position);
    }
    leave_callee(&callee, found->assumed);
    return found;
}

/* For a call with a struct, whose place is part of the function. */
static const Specialisation *specialise_once(Elaborator *el, const Match *match, Position position)
{
    carry_literals(el, match->arguments);
    Elaborator callee = enter_callee(el, match->definition, match->arguments);
    check_call_depth(&callee, (Functions){0}, position);
    refuse_recursion(&callee, position);
    const Specialisation *made = make_specialisation(&callee, position);
    leave_callee(&callee, made->assumed);
    return made;
}

/* What a function gives for these arguments, if its body is only declarations and a `return`. */
static Expr *expand_call(Rewriter *rewriter, const Function *function, Expr **args)
{
    Context *ctx = rewriter->ctx;
    Rewriter body = {ctx, rewriter->visit};
    for (int i = 0; i < function->params.count; i++)
        map_put(ctx, &body.done, expr_var(ctx, function->params.items[i]), args[i]);
    EACH (item, function->body) {
        const Stmt *stmt = *item;
        if (stmt->kind == STMT_RETURN)
            return rewrite(&body, stmt->value);
        if (stmt->kind != STMT_LET)
            break;
        Expr *value = rewrite(&body, stmt->value);
        map_put(ctx, &body.done, expr_var(ctx, stmt->var), value);
    }
    return NULL;
}

static Expr *expand_if_call(Rewriter *rewriter, Expr *expr)
{
    enum { DEEPEST_EXPANSION = 2000 };
    bool fits =
        expr->op == OP_CALL && expr->depth + expr->function->bulk.operations <= DEEPEST_EXPANSION;
    Expr *expanded = fits ? expand_call(rewriter, expr->function, expr->args) : NULL;
    return expanded ? expanded : expr;
}

Expr *expand_calls(Context *ctx, Expr *expr)
{
    return expr_rewrite(ctx, expr, expand_if_call, NULL);
}

/* Such a function only gives a name to a constant or a primitive. An approximation keeps its name,
 * by which a target may replace it. */
static bool is_trivial(const Function *function)
{
    const Stmt *first = function->body.items[0];
    if (!function->is_library || first->kind != STMT_RETURN || first->value->op == OP_CALL)
        return false;
    if (starts_with(function->name, "approx_"))
        return false;
    for (int i = 0; i < first->value->count; i++)
        if (first->value->args[i]->count > 0 || first->value->args[i]->op == OP_CALL)
            return false;
    return true;
}

Expr *function_expand(Context *ctx, const Function *function, Expr **args)
{
    return expand_call(&(Rewriter){ctx}, function, args);
}

static const Definition *find_rule(Context *ctx, const Function *function)
{
    const Module *module = function->origin->definition->module;
    const char *name = function->is_library ? format_text(ctx, "_derivative_%s", function->name)
                                            : format_text(ctx, "%s_derivative", function->name);
    const Definition *rule = module_find(ctx, module, name);
    return rule && !rule->is_kernel ? rule : NULL;
}

/* A trivial function stays a call where a derivative could need its rule. */
static Expr *call_part(const Elaborator *el, Function *function, Expr **args)
{
    bool may_need_rule = type_is_float(function->result) && (el->kernel || !in_library(el));
    if (!is_trivial(function) || (may_need_rule && find_rule(el->ctx, function)))
        return expr_call(el->ctx, function, args);
    return function_expand(el->ctx, function, args);
}

Terms call_function(Elaborator *el, const Definition *first, Terms given, Position position)
{
    Context *ctx = el->ctx;
    Match match = match_overload(el, first, given, position);
    bool takes_struct = false;
    EACH (argument, match.arguments)
        takes_struct |= argument->view != NULL;
    const Specialisation *found =
        takes_struct ? specialise_once(el, &match, position) : specialise(el, &match, position);
    Expr **args = NEW_ARRAY(ctx, Expr *, 2 * match.arguments.count);
    int count = 0;
    EACH (argument, match.arguments) {
        if (!argument->view)
            args[count++] = argument->re;
        if (argument->im)
            args[count++] = argument->im;
    }
    if (takes_struct)
        return expand_function(el, found, args);
    Terms results = {0};
    Function **part = found->parts.items;
    EACH (declared, found->results) {
        Term result = *declared;
        result.re = result.is_weak ? result.re : call_part(el, *part, args);
        result.im = result.im ? call_part(el, part[1], args) : NULL;
        part += result.im ? 2 : 1;
        if (match.narrow != TYPE_COUNT && !result.is_weak &&
            result.type == type_info[match.narrow].compute)
            result.type = match.narrow;
        PUSH(ctx, results, result);
    }
    return results;
}

static const Definition *need_library(Context *ctx, const char *name, Position position)
{
    const Definition *definition = module_find(ctx, module_catalogue(ctx), name);
    if (!definition || definition->is_kernel)
        fail(ctx, position, "the catalogue has no function '%s'", name);
    return definition;
}

Term call_library(Elaborator *el, const char *name, const Term *given, int count, Position position)
{
    Terms terms = {duplicate(el->ctx, given, (size_t)count * sizeof *given), count, count};
    Terms results = call_function(el, need_library(el->ctx, name, position), terms, position);
    if (results.count != 1)
        fail(el->ctx, position, "'%s' gives %d values, where one is expected", name, results.count);
    return results.items[0];
}

static Functions specialise_alone(Context *ctx, const Definition *first, Terms given,
                                  Assumptions assumed)
{
    Elaborator el = {ctx, first, .types = assumed.types, .assumed.real = assumed.real};
    Match match = match_overload(&el, first, given, first->position);
    return specialise(&el, &match, first->position)->parts;
}

Function *library_function(Context *ctx, const char *name, int count, const Type *types)
{
    Terms given = {0};
    for (int i = 0; i < count; i++)
        PUSH(ctx, given, term_variable(ctx, VAR_LOCAL, "argument", types[i], false));
    return specialise_alone(ctx, need_library(ctx, name, NOWHERE), given,
                            (Assumptions){.real = TYPE_F32})
        .items[0];
}

Functions function_rule(Context *ctx, const Function *function)
{
    const Specialisation *origin = function->origin;
    const Definition *rule = origin ? find_rule(ctx, function) : NULL;
    if (!rule)
        return (Functions){0};
    Functions partials = specialise_alone(ctx, rule, origin->arguments, origin->assumed);
    int count = function->params.count, part = 0;
    if (partials.items[0]->params.count != count)
        fail(ctx, rule->position, "'%s' must have the parameters of '%s'", rule->name,
             function->name);
    if (partials.count != count * origin->parts.count)
        fail_with_note(ctx, rule->position, "one for each parameter, for each result in turn",
                       "'%s' must give %d partial derivatives, not %d", rule->name,
                       count * origin->parts.count, partials.count);
    while (origin->parts.items[part] != function)
        part++;
    return (Functions){partials.items + (ptrdiff_t)part * count, count, count};
}
