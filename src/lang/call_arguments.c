/* What the call of a kernel gives for each of its parameters, outputs and settings. */
#include <inttypes.h>

#include "lang/cover.h"
#include "lang/kernel_call.h"

const char *call_heading(const Call *call)
{
    return definition_heading(call->el->ctx, call->callee->name, call->callee);
}

static View *whole_tensor(Elaborator *el, const Node *name)
{
    Symbol *symbol = symbol_find(el, SPACE_TENSORS, name->name);
    symbol = symbol ? symbol : symbol_find(el, SPACE_VALUES, name->name);
    symbol = symbol ? symbol : constant_symbol(el, SPACE_TENSORS, name->name, name->position);
    if (!symbol || !symbol->view)
        return NULL;
    symbol->is_used = true;
    for (int d = 0; d < symbol->view->rank; d++)
        if (!natural_span(el->ctx, symbol->view, d).length)
            fail_with_note(el->ctx, name->position, "give its indices ranges, as in t[i < n] = ...",
                           "'%s' has no shape of its own", name->name);
    return view_within(el->ctx, symbol->view, name->name);
}

static View *tensor_for(const Call *call, const Slot *slot)
{
    Elaborator *el = call->el;
    Context *ctx = el->ctx;
    const Node *node = slot->node;
    const Parameter *parameter = slot->parameter;
    View *view = node->kind == NODE_INDEX  ? elaborate_slice(el, node, node->name)
                 : node->kind == NODE_NAME ? whole_tensor(el, node)
                                           : NULL;
    if (!view && node->kind == NODE_NAME && !symbol_find(el, SPACE_VALUES, node->name))
        fail_with_note(ctx, node->position, suggest_symbol(el, SPACE_TENSORS, node->name),
                       "unknown tensor '%s'", node->name);
    if (!view)
        fail_with_note(ctx, node->position, "give it a name first: t[i, ...] = ...",
                       "'%s' of '%s' must be a tensor, or a slice of one", parameter->name->name,
                       call->callee->name);
    if (view->rank != parameter->dims.count)
        fail_with_note(ctx, node->position, call_heading(call),
                       "'%s' has rank %d, but '%s' of '%s' has rank %d", node_text(ctx, node),
                       view->rank, parameter->name->name, call->callee->name,
                       parameter->dims.count);
    for (int d = 0; d < view->rank; d++)
        view->extents[d] = need_fixed(el, view->extents[d], node, "the shape of an argument");
    if (parameter->role != ROLE_OUTPUT)
        refuse_unwritten(el, view, node);
    if (parameter->role != ROLE_INPUT)
        refuse_read_only(el, view, node);
    return view;
}

static void take_argument(Call *call, Slot *slot, const Node *node)
{
    Elaborator *el = call->el;
    if (slot->node)
        fail(el->ctx, node->position, "this argument of '%s' is given twice", call->callee->name);
    slot->node = node;
    if (slot->parameter->is_tensor) {
        slot->given = tensor_for(call, slot);
        return;
    }
    slot->scalar = elaborate(el, node);
    if (slot->scalar.re->reads || slot->scalar.re->reduces)
        slot->scalar = hold_value(el, slot->scalar, slot->parameter->name->name, node->position);
}

/* A size, a type variable or a `tune` constant. */
static void take_setting(Call *call, const Node *keyword)
{
    Elaborator *el = call->el;
    Context *ctx = el->ctx;
    const Node *value = keyword->args.items[0];
    Names names = definition_settings(ctx, call->callee), tunes = {0};
    add_tune_names(ctx, call->callee->body, &tunes);
    if (!names_have(names, keyword->name)) {
        const char *note = suggest_name(ctx, keyword->name, names);
        fail_with_note(ctx, keyword->position, note ? note : call_heading(call),
                       "'%s' has no parameter, size or type variable '%s'", call->callee->name,
                       keyword->name);
    }
    EACH (earlier, call->node->args)
        if ((*earlier)->position.offset < keyword->position.offset &&
            (*earlier)->kind == NODE_KEYWORD && same_text((*earlier)->name, keyword->name))
            fail(ctx, keyword->position, "'%s' is given twice", keyword->name);
    Binding binding = {keyword->name, .position = keyword->position};
    if (names_have(call->callee->type_variables, keyword->name)) {
        binding.value = type_name(annotation_type(el, type_argument(el, value)));
    } else if (names_have(tunes, keyword->name)) {
        const Expr *choice = expr_simplified(ctx, elaborate_integer(el, value, "a choice"));
        if (choice->op != OP_CONST)
            fail(ctx, value->position, "a choice must be a constant");
        binding.value = format_text(ctx, "%" PRId64, choice->low);
    } else {
        Expr *size = elaborate_size(el, value, "a size");
        if (expr_simplified(ctx, size)->high < 0)
            fail(ctx, value->position, "a size cannot be negative");
        PUSH(ctx, call->sizes, (NamedSize){keyword->name, size});
        return;
    }
    PUSH(ctx, call->request.bindings, binding);
}

static void take_arguments(Call *call)
{
    Context *ctx = call->el->ctx;
    int count = call->callee->params.count;
    for (int i = 0; i < call->node->args.count; i++) {
        const Node *argument = call->node->args.items[i];
        bool is_keyword = argument->kind == NODE_KEYWORD;
        int at = is_keyword ? 0 : i;
        while (is_keyword && at < count &&
               !same_text(call->slots.items[at].parameter->name->name, argument->name))
            at++;
        if (at < count)
            take_argument(call, &call->slots.items[at],
                          is_keyword ? argument->args.items[0] : argument);
        else if (is_keyword)
            take_setting(call, argument);
        else
            fail(ctx, argument->position, "too many arguments for %s", call_heading(call));
    }
    for (int i = 0; i < count; i++) {
        const Slot *slot = &call->slots.items[i];
        if (!slot->node && !slot->parameter->fallback)
            fail_with_note(ctx, call->node->position, call_heading(call),
                           "this call of '%s' leaves out '%s'", call->callee->name,
                           slot->parameter->name->name);
    }
}

static void take_targets(Call *call, Node *target)
{
    Elaborator *el = call->el;
    Nodes targets = !target                      ? (Nodes){0}
                    : target->kind == NODE_TUPLE ? target->args
                                                 : (Nodes){&target, 1};
    int outputs = call->callee->results.count;
    if (targets.count != outputs)
        fail_with_note(el->ctx, call->node->position, call_heading(call),
                       "'%s' has %d output%s, but is assigned to %d", call->callee->name, outputs,
                       outputs == 1 ? "" : "s", targets.count);
    for (int i = 0; i < outputs; i++) {
        Slot *slot = &call->slots.items[call->callee->params.count + i];
        const Node *node = slot->node = targets.items[i];
        const Symbol *value = symbol_find(el, SPACE_VALUES, node->name);
        EACH (subscript, node->args)
            if ((*subscript)->kind == NODE_BINDER ||
                ((*subscript)->kind == NODE_NAME &&
                 !symbol_find(el, SPACE_VALUES, (*subscript)->name) &&
                 !is_constant_name(el->definition, (*subscript)->name)))
                fail_with_note(el->ctx, (*subscript)->position,
                               format_text(el->ctx, "write %s = %s(...), or a slice: %s[0, :]",
                                           node->name, call->callee->name, node->name),
                               "a kernel gives a whole tensor, so its target takes no index");
        if (node->kind == NODE_INDEX || symbol_find(el, SPACE_TENSORS, node->name) ||
            (value && value->view))
            slot->given = tensor_for(call, slot);
        else if (value && !slot->parameter->dims.count)
            fail(el->ctx, node->position, "cannot assign to '%s'", node->name);
    }
}

static bool is_written(const Slot *slot)
{
    return slot->parameter->role != ROLE_INPUT;
}

static void refuse_written_twice(const Call *call)
{
    Context *ctx = call->el->ctx;
    Map written = {0};
    EACH (slot, call->slots) {
        const char *text = is_written(slot) ? node_text(ctx, slot->node) : NULL;
        const Slot *earlier = text ? map_get_named(&written, text) : NULL;
        if (earlier && earlier->parameter->role == slot->parameter->role)
            fail(ctx, slot->node->position, "'%s' would write %s as both '%s' and '%s'",
                 call->callee->name, text, earlier->parameter->name->name,
                 slot->parameter->name->name);
        if (text)
            map_put_named(ctx, &written, text, slot);
    }
}

void take_operands(Call *call, Node *target)
{
    take_arguments(call);
    take_targets(call, target);
    refuse_written_twice(call);
}
