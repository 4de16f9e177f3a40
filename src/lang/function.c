/* Elaborating a function's body, and making one Function of each part of its results. */
#include "base/text.h"
#include "ir/access.h"
#include "lang/elaborate.h"

/* A `return` gets its value last, when every one has had its say in the result's type. */
typedef struct Exit {
    Stmt *stmt;
    Terms values;
} Exit;

typedef struct Body {
    Elaborator *el;
    LIST(Exit) exits;
    int statements;
    int operations; /* of the parts made so far */
} Body;

static void emit_parts(Elaborator *el, StmtKind kind, Term variable, Term value, Position position)
{
    block_add(el->ctx, el->block,
              (Stmt){kind, position, .var = variable.re->var, .value = value.re});
    if (variable.im)
        block_add(el->ctx, el->block,
                  (Stmt){kind, position, .var = variable.im->var, .value = value.im});
}

/* A constant needs no variable, and a literal stays weak. */
static Term hold(Elaborator *el, const char *name, Term value, bool is_mutable, Position position)
{
    if (!is_mutable && value.re->op == OP_CONST && !value.im)
        return value;
    value = term_settle(el, value);
    Term variable = term_variable(el->ctx, VAR_LOCAL, name, value.type, is_mutable);
    emit_parts(el, STMT_LET, variable, value, position);
    return variable;
}

static Term convert_for_local(Elaborator *el, const Node *name, Term value, Type type)
{
    if (kind_of(value.type) > kind_of(type) && !(term_is_literal(value) && type_is_integer(type)))
        fail_with_note(el->ctx, name->position,
                       format_text(el->ctx,
                                   "state its type where it is declared, as in %s: %s = ...",
                                   name->name, type_name(term_settle(el, value).type)),
                       "'%s' is %s, and cannot hold this value", name->name, type_name(type));
    return term_convert(el, value, type, name->position);
}

static void assign_name(Elaborator *el, const Node *name, Term value)
{
    if (name->declares) {
        symbol_add_value(el, name->name,
                         hold(el, name->name, value, name->is_reassigned, name->position));
        return;
    }
    Term variable = elaborate(el, name);
    if (variable.re->op != OP_VAR || !variable.re->var->is_mutable)
        fail(el->ctx, name->position, "cannot assign to '%s'", name->name);
    value = convert_for_local(el, name, value, variable.type);
    if (value.im)
        value = hold(el, format_text(el->ctx, "new_%s", name->name), value, false, name->position);
    emit_parts(el, STMT_SET, variable, value, name->position);
}

void check_tuple(Elaborator *el, const Statement *statement, Terms values)
{
    if (statement->update)
        fail(el->ctx, statement->position, "several names can only be assigned with '='");
    if (values.count != statement->target->args.count)
        fail(el->ctx, statement->value->position, "%d names cannot take %d value%s",
             statement->target->args.count, values.count, values.count == 1 ? "" : "s");
}

/* All the values are worked out before any name changes. */
static void assign_tuple(Elaborator *el, const Statement *statement)
{
    Nodes names = statement->target->args;
    Terms values = elaborate_several(el, statement->value);
    check_tuple(el, statement, values);
    bool changes_earlier = false;
    for (int i = 0; i < names.count; i++) {
        if (changes_earlier)
            values.items[i] = hold(el, format_text(el->ctx, "new_%s", names.items[i]->name),
                                   values.items[i], false, statement->position);
        changes_earlier |= !names.items[i]->declares;
    }
    for (int i = 0; i < names.count; i++)
        assign_name(el, names.items[i], values.items[i]);
}

static void assign(Elaborator *el, const Statement *statement)
{
    const Node *target = statement->target;
    if (target->kind == NODE_TUPLE) {
        assign_tuple(el, statement);
        return;
    }
    Term value = elaborate(el, statement->value);
    if (statement->update)
        value =
            apply_operator(el, statement->update, elaborate(el, target), value, target->position);
    if (statement->annotation.form != FORM_NONE)
        value =
            term_convert(el, value, annotation_type(el, statement->annotation), target->position);
    assign_name(el, target, value);
}

/* Each of these gives whether every path through it returns. */
static bool elaborate_sequence(Body *body, Statements statements);

/* Also gives what `kept` name at the end of the block. */
static bool elaborate_block(Body *body, Statements statements, Block *block, Nodes kept,
                            Terms *values)
{
    Elaborator *el = body->el;
    Block *outer = el->block;
    int symbols = el->symbols.count;
    el->block = block;
    bool returns = elaborate_sequence(body, statements);
    for (int i = 0; i < kept.count && !returns; i++)
        PUSH(el->ctx, *values, elaborate(el, kept.items[i]));
    scope_close(el, symbols);
    el->block = outer;
    return returns;
}

/* A name that both branches declare becomes a variable outside, which each branch sets. */
static void merge_name(Elaborator *el, const Node *name, int index, Block *branches[2],
                       const Terms values[2])
{
    Terms candidates = {0};
    for (int i = 0; i < 2; i++)
        if (values[i].count)
            PUSH(el->ctx, candidates, values[i].items[index]);
    Type type = promote(el, candidates.items, candidates.count);
    Term zero = term_retype(el, term_of(TYPE_BOOL, expr_bool(el->ctx, false)), type, NOWHERE);
    Term variable = hold(el, name->name, zero, true, name->position);
    symbol_add_value(el, name->name, variable);
    Block *outer = el->block;
    for (int i = 0; i < 2; i++) {
        el->block = branches[i];
        if (values[i].count)
            emit_parts(el, STMT_SET, variable,
                       term_convert(el, values[i].items[index], type, name->position),
                       name->position);
    }
    el->block = outer;
}

/* A constant one decides which branch is checked, so it is constant in a verbatim context too. */
static Expr *branch_condition(Elaborator *el, const Statement *statement)
{
    Expr *condition = elaborate_condition(el, statement->value);
    Expr *known = expr_simplified(el->ctx, condition);
    return counted_in_full(el, known->op == OP_CONST ? known : condition, statement->position);
}

static bool elaborate_if(Body *body, const Statement *statement)
{
    Elaborator *el = body->el;
    Stmt stmt = {STMT_IF, statement->position, .value = branch_condition(el, statement)};
    if (stmt.value->op == OP_CONST)
        return elaborate_sequence(body,
                                  stmt.value->value.bits ? statement->body : statement->otherwise);
    Nodes merged = statement->merged;
    Terms values[2] = {0};
    bool returns = elaborate_block(body, statement->body, &stmt.body, merged, &values[0]);
    returns &= elaborate_block(body, statement->otherwise, &stmt.otherwise, merged, &values[1]);
    for (int i = 0; i < merged.count; i++)
        merge_name(el, merged.items[i], i, (Block *[]){&stmt.body, &stmt.otherwise}, values);
    block_add(el->ctx, el->block, stmt);
    return returns;
}

static void elaborate_for(Body *body, const Statement *statement)
{
    Elaborator *el = body->el;
    const Node *binder = statement->items.items[0];
    Span span = index_span(el, binder, (Nodes){0});
    bool is_small = span.length->low >= INT32_MIN && span.length->high <= INT32_MAX &&
                    expr_is_int(span.start, 0);
    if (uses_mutable(el->ctx, span.start))
        span.start = hold(el, "first", term_of(TYPE_I64, span.start), false, binder->position).re;
    if (uses_mutable(el->ctx, span.length))
        span.length = hold(el, "count", term_of(TYPE_I64, span.length), false, binder->position).re;
    Stmt stmt = {STMT_FOR, statement->position};
    Range range = open_range(el, binder->name, span, binder->position);
    PUSH(el->ctx, stmt.ranges, range);
    Term *counter = &symbol_find(el, SPACE_VALUES, binder->name)->term;
    if (is_small)
        *counter = term_retype(el, *counter, default_integer(el), binder->position);
    elaborate_block(body, statement->body, &stmt.body, (Nodes){0}, NULL);
    close_ranges(el, stmt.ranges);
    block_add(el->ctx, el->block, stmt);
}

static bool elaborate_while(Body *body, const Statement *statement)
{
    Elaborator *el = body->el;
    Stmt stmt = {STMT_WHILE, statement->position, .value = branch_condition(el, statement)};
    int exits = body->exits.count;
    elaborate_block(body, statement->body, &stmt.body, (Nodes){0}, NULL);
    block_add(el->ctx, el->block, stmt);
    if (!expr_is_int(stmt.value, true))
        return false;
    if (body->exits.count == exits)
        fail(el->ctx, statement->position, "this loop never ends");
    /* Never reached, but in the IR every path returns. */
    Exit last = {block_add(el->ctx, el->block, (Stmt){STMT_RETURN, statement->position})};
    for (int i = 0; i < body->exits.items[exits].values.count; i++)
        PUSH(el->ctx, last.values, term_of(TYPE_BOOL, expr_bool(el->ctx, false)));
    PUSH(el->ctx, body->exits, last);
    return true;
}

static void elaborate_return(Body *body, const Statement *statement)
{
    Elaborator *el = body->el;
    Terms values = elaborate_several(el, statement->value);
    int expected =
        body->exits.count ? body->exits.items[0].values.count : el->definition->results.count;
    if (expected && values.count != expected)
        fail(el->ctx, statement->value->position, "'%s' gives %d value%s, not %d",
             el->definition->name, expected, expected == 1 ? "" : "s", values.count);
    Stmt *stmt = block_add(el->ctx, el->block, (Stmt){STMT_RETURN, statement->position});
    PUSH(el->ctx, body->exits, (Exit){stmt, values});
}

static bool elaborate_statement(Body *body, const Statement *statement)
{
    if (++body->statements > MAX_OPERATIONS)
        count_operations(body->el, body->statements, statement->position);
    switch (statement->kind) {
    case STATEMENT_IF:
        return elaborate_if(body, statement);
    case STATEMENT_FOR:
        elaborate_for(body, statement);
        return false;
    case STATEMENT_WHILE:
        return elaborate_while(body, statement);
    case STATEMENT_RETURN:
        elaborate_return(body, statement);
        return true;
    default:
        assign(body->el, statement);
        return false;
    }
}

static bool elaborate_sequence(Body *body, Statements statements)
{
    bool returns = false;
    body->el->depth++;
    for (int i = 0; i < statements.count && !returns; i++)
        returns = elaborate_statement(body, statements.items[i]);
    body->el->depth--;
    return returns;
}

static Vars declare_parameters(Elaborator *el)
{
    Vars params = {0};
    for (int i = 0; i < el->arguments.count; i++) {
        const Node *name = el->definition->params.items[i].name;
        Term argument = el->arguments.items[i];
        if (argument.view) {
            symbol_add(el, SPACE_TENSORS, name->name, name->position)->view = argument.view;
            continue;
        }
        bool is_changed = name->is_reassigned && !argument.is_weak;
        Term term = term_variable(el->ctx, VAR_LOCAL, name->name, argument.type, is_changed);
        term.is_weak = argument.is_weak;
        PUSH(el->ctx, params, term.re->var);
        if (term.im)
            PUSH(el->ctx, params, term.im->var);
        if (name->is_reassigned && !is_changed)
            term = hold(el, name->name, term, true, name->position);
        symbol_add_value(el, name->name, term);
    }
    return params;
}

/* Converts one result of every `return` to their common type. */
static Term unify_result(Body *body, int index)
{
    Elaborator *el = body->el;
    Terms values = {0};
    EACH (exit, body->exits)
        PUSH(el->ctx, values, exit->values.items[index]);
    Annotation stated = {0};
    if (el->definition->results.count)
        stated = el->definition->results.items[index].annotation;
    Type type = stated.form ? annotation_type(el, stated) : promote(el, values.items, values.count);
    Term result = {0};
    EACH (exit, body->exits) {
        Term *value = &exit->values.items[index];
        result = *value;
        *value = term_convert(el, *value, type, exit->stmt->position);
        if (values.count > 1 || stated.form || !term_is_literal(result))
            result = *value;
    }
    return result;
}

static const char *suffix_of(const Elaborator *el)
{
    Names types = {0};
    bool is_uniform = true;
    EACH (argument, el->arguments) {
        PUSH(el->ctx, types, type_name(argument->type));
        is_uniform &= argument->type == el->arguments.items[0].type;
    }
    if (is_uniform && types.count)
        types.count = 1;
    EACH (binding, el->assumed.types)
        PUSH(el->ctx, types, type_name(binding->type));
    if (types.count == 0 ||
        (el->inherits_real && el->assumed.uses_real && el->assumed.real == TYPE_F64))
        PUSH(el->ctx, types, type_name(el->assumed.real));
    return join_names(el->ctx, types, "_");
}

static const char *part_name(const Body *body, int index, const char *half)
{
    Context *ctx = body->el->ctx;
    Parameters named = body->el->definition->results;
    if (body->exits.items[0].values.count == 1)
        return half;
    const char *name = named.count ? named.items[index].name->name : format_text(ctx, "%d", index);
    return half ? format_text(ctx, "%s_%s", name, half) : name;
}

static void add_part(Body *body, const Function *whole, int index, const char *half)
{
    Context *ctx = body->el->ctx;
    Specialisation *origin = whole->origin;
    Function *part = duplicate(ctx, whole, sizeof *whole);
    EACH (exit, body->exits) {
        Term value = exit->values.items[index];
        exit->stmt->value = same_text(half, "im") ? value.im : value.re;
        part->result = exit->stmt->value->type;
    }
    part->part = part_name(body, index, half);
    part->body = block_pruned(ctx, whole->body);
    PUSH(ctx, origin->parts, part);
    part->bulk = block_bulk(ctx, part->body);
    int live = part->bulk.operations;
    body->operations += live > body->statements ? live : body->statements;
    check_bulk(ctx, (Bulk){body->operations, .depth = part->bulk.depth}, body->el->definition->name,
               part->position);
}

void elaborate_function(Elaborator *el, Specialisation *specialisation)
{
    const Definition *definition = el->definition;
    Function whole = {.name = definition->name + (in_library(el) && definition->name[0] == '_'),
                      .source = source_text(el->ctx, definition->position, definition->end),
                      .is_library = in_library(el),
                      .origin = specialisation,
                      .position = definition->position};
    Body body = {el};
    el->block = &whole.body;
    whole.params = declare_parameters(el);
    if (!elaborate_sequence(&body, definition->body))
        fail(el->ctx, (Position){definition->position.source, definition->end - 1},
             "'%s' can reach its end without a 'return'", definition->name);
    el->block = NULL;
    for (int i = 0; i < body.exits.items[0].values.count; i++)
        PUSH(el->ctx, specialisation->results, unify_result(&body, i));
    specialisation->assumed = el->assumed;
    whole.suffix = suffix_of(el);
    for (int i = 0; i < specialisation->results.count; i++) {
        bool is_complex = specialisation->results.items[i].im != NULL;
        add_part(&body, &whole, i, is_complex ? "re" : NULL);
        if (is_complex)
            add_part(&body, &whole, i, "im");
    }
}
