/* Which assignments declare a name, and which names are assigned again. A name lasts until the end
 * of its block, or beyond an `if` whose branches both declare it. */
#include "lang/syntax.h"

typedef struct Locals {
    Context *ctx;
    Map visible;
    Nodes declared; /* in the blocks that are open */
} Locals;

static void declare(Locals *locals, Node *name)
{
    name->declares = true;
    map_put_named(locals->ctx, &locals->visible, name->name, name);
    PUSH(locals->ctx, locals->declared, name);
}

static void mark_name(Locals *locals, Node *name, const Statement *statement)
{
    Node *first = map_get_named(&locals->visible, name->name);
    if (first && statement->annotation.form != FORM_NONE)
        fail(locals->ctx, name->position, "'%s' is already declared", name->name);
    if (!first && !statement->update)
        declare(locals, name);
    for (; first; first = first->twin)
        first->is_reassigned = true;
}

static void mark_statements(Locals *locals, Statements statements);

/* Gives the names that the block declared, which are now out of sight. */
static Nodes mark_block(Locals *locals, Statements statements)
{
    int outer = locals->declared.count;
    mark_statements(locals, statements);
    Nodes own = {0};
    for (int i = outer; i < locals->declared.count; i++) {
        PUSH(locals->ctx, own, locals->declared.items[i]);
        map_put_named(locals->ctx, &locals->visible, locals->declared.items[i]->name, NULL);
    }
    locals->declared.count = outer;
    return own;
}

static void mark_if(Locals *locals, Statement *statement)
{
    Nodes first = mark_block(locals, statement->body);
    Nodes second = mark_block(locals, statement->otherwise);
    Map in_second = {0};
    EACH (name, second)
        map_put_named(locals->ctx, &in_second, (*name)->name, *name);
    EACH (name, first) {
        Node *last = *name;
        while (last->twin)
            last = last->twin;
        last->twin = map_get_named(&in_second, last->name);
        if (last->twin) {
            declare(locals, *name);
            PUSH(locals->ctx, statement->merged, *name);
        }
    }
}

static void mark_target(Locals *locals, Node *target, const Statement *statement)
{
    if (target->kind == NODE_TUPLE) {
        EACH (part, target->args)
            mark_target(locals, *part, statement);
    } else if (target->kind == NODE_NAME ||
               (target->args.count == 0 && map_get_named(&locals->visible, target->name))) {
        mark_name(locals, target, statement);
    }
}

static void mark_statements(Locals *locals, Statements statements)
{
    EACH (item, statements) {
        Statement *statement = *item;
        if (statement->kind == STATEMENT_ASSIGN)
            mark_target(locals, statement->target, statement);
        else if (statement->kind == STATEMENT_IF)
            mark_if(locals, statement);
        else
            mark_block(locals, statement->body);
    }
}

void mark_locals(Context *ctx, Definition *definition)
{
    Locals locals = {ctx};
    EACH (parameter, definition->params)
        declare(&locals, parameter->name);
    mark_statements(&locals, definition->body);
}
