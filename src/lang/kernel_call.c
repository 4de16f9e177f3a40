/* The call of a kernel. The callee's statements are elaborated in the caller's place, with its
 * tensors as views of the arguments, so the scheduler sees no call. */
#include "lang/kernel_call.h"

#include <assert.h>
#include <string.h>

/* What a call counts towards the limit, for the memory that its views take. */
enum { OPERATIONS_A_PARAMETER = 5 };

const Definition *called_kernel(Elaborator *el, const Node *node)
{
    const Definition *found =
        node->kind == NODE_CALL ? module_find(el->ctx, el->definition->module, node->name) : NULL;
    return found && found->is_kernel ? found : NULL;
}

static bool share_memory(View *a, View *b)
{
    const Tensor *one = view_root(a)->tensor, *other = view_root(b)->tensor;
    return one == other || one->whole == other || one == other->whole;
}

/* Whether the slot's memory is also that of another slot, of this role. */
static bool is_shared(const Call *call, const Slot *slot, Role role)
{
    EACH (other, call->slots)
        if (other != slot && other->given && other->parameter->role == role &&
            share_memory(other->given, slot->given))
            return true;
    return false;
}

/* Unlike other temporaries, it rounds what is stored. One of structs is a tensor for each field. */
static View *new_result(Elaborator *el, const Node *name, Type type, const StructType *layout,
                        int rank, Expr **dims)
{
    View *view = new_temporary(el, name, type, rank, dims);
    view->is_result = true;
    view->layout = layout;
    if (type_is_narrow(type))
        view->tensor->type = view->tensor->declared = type;
    view->fields = layout ? NEW_ARRAY(el->ctx, View *, layout->fields.count) : NULL;
    for (int i = 0; layout && i < layout->fields.count; i++) {
        const StructField *field = &layout->fields.items[i];
        Node part = *name;
        part.name = format_text(el->ctx, "%s_%s", name->name, field->name);
        if (rank + field->rank > MAX_SOURCE_RANK)
            fail(el->ctx, name->position, "rank is limited to %d, with a field's", MAX_SOURCE_RANK);
        for (int d = 0; d < field->rank; d++)
            dims[rank + d] = expr_int(el->ctx, field->dims[d]);
        view->fields[i] = new_result(el, &part, field->type, NULL, rank + field->rank, dims);
    }
    return view;
}

/* An input may be of a type that promotes to the one declared, and a target of any real one. */
static void check_type(const Call *call, const Slot *slot, Type type, const StructType *layout)
{
    Context *ctx = call->el->ctx;
    const View *given = slot->given;
    Role role = slot->parameter->role;
    bool promotes = given->is_weak ? kind_of(given->type) <= kind_of(type)
                                   : type_promote(given->type, type) == type;
    if (given->layout == layout &&
        (layout || role == ROLE_OUTPUT || (role == ROLE_INPUT ? promotes : given->type == type)))
        return;
    fail_with_note(
        ctx, slot->node->position, call_heading(call), "'%s' holds %s, but '%s' of '%s' is %s",
        node_text(ctx, slot->node), given->layout ? given->layout->name : type_name(given->type),
        slot->parameter->name->name, call->callee->name, layout ? layout->name : type_name(type));
}

static bool has_edge(const View *view)
{
    return view && (view->edge || has_edge(view->parent));
}

/* The callee takes its inputs to stay as they are, and its outputs to be apart from them and to
 * round what is stored. */
static bool can_use_directly(const Call *call, const Slot *slot, Type type)
{
    const View *given = slot->given;
    Role role = slot->parameter->role;
    if (role != ROLE_OUTPUT)
        return role == ROLE_INOUT || !is_shared(call, slot, ROLE_INOUT);
    return !is_shared(call, slot, ROLE_INOUT) && !is_shared(call, slot, ROLE_INPUT) &&
           given->type == type && (!type_is_narrow(type) || given->tensor->type == type);
}

static View *memory_for(const Call *call, Slot *slot, Type type, const StructType *layout,
                        Expr **dims)
{
    Elaborator *el = call->el;
    View *given = slot->given;
    Role role = slot->parameter->role;
    if (given)
        check_type(call, slot, type, layout);
    if (given && can_use_directly(call, slot, type))
        return given;
    Node name = *slot->node;
    name.name = given ? format_text(el->ctx, "%s_%s", role == ROLE_INPUT ? "old" : "new", name.name)
                      : name.name;
    View *temporary = new_result(el, &name, type, layout, slot->parameter->dims.count, dims);
    if (role == ROLE_INPUT)
        copy_view(el, temporary, given, slot->node);
    else
        slot->result = temporary;
    return temporary;
}

static void declare_slot(const Call *call, Slot *slot)
{
    Elaborator *el = call->el;
    const Parameter *parameter = slot->parameter;
    const Node *name = parameter->name;
    const StructType *layout =
        annotation_layout(el->ctx, call->callee->module, parameter->annotation, name->position);
    Type type = layout ? TYPE_U8 : annotation_type(el, parameter->annotation);
    Expr *dims[MAX_RANK];
    agree_on_shape(call, slot, dims);
    View *memory = memory_for(call, slot, type, layout, dims);
    View *view = view_within(el->ctx, memory, name->name);
    for (int d = 0; d < view->rank; d++) {
        view->extents[d] = dims[d];
        view->windows[d] = (Window){has_edge(memory) ? expr_int(el->ctx, 0) : NULL, dims[d]};
    }
    view->type = type;
    view->edge = parameter->edge;
    view->is_weak = false;
    view->is_read_only = parameter->role == ROLE_INPUT;
    symbol_add(el, SPACE_TENSORS, name->name, name->position)->view = view;
}

static bool writes_all(Context *ctx, Block block, const Tensor *tensor)
{
    EACH (item, block) {
        const Stmt *stmt = *item;
        if (stmt->kind != STMT_ASSIGN || stmt->target->tensor != tensor)
            continue;
        bool is_all = stmt->ranges.count >= tensor->rank;
        for (int d = 0; is_all && d < tensor->rank; d++) {
            Expr *length = expr_binary(ctx, OP_MAX, stmt->ranges.items[d].end, expr_int(ctx, 0));
            is_all = stmt->target->args[d] == expr_var(ctx, stmt->ranges.items[d].index) &&
                     (index_equal(ctx, stmt->ranges.items[d].end, tensor->dims[d]) ||
                      length == tensor->dims[d]);
        }
        return is_all;
    }
    return false;
}

/* What the callee leaves unwritten stays as it was, or is zero. The catalogue leaves nothing. */
static void give_first_values(Elaborator *el, View *result, View *given, Block body,
                              const Node *name)
{
    for (int i = 0; result->layout && i < result->layout->fields.count; i++) {
        Node field = {.name = result->layout->fields.items[i].name};
        give_first_values(el, result->fields[i], given ? view_of_field(el, given, &field) : NULL,
                          body, name);
    }
    if (result->layout || writes_all(el->ctx, body, result->tensor))
        return;
    if (given && has_been_written(given))
        copy_view(el, result, given, name);
    else
        fill_view(el, result, NULL, name);
}

static void elaborate_body(Context *ctx, void *data)
{
    (void)ctx;
    Elaborator *el = data;
    elaborate_statements(el, el->definition->body);
    scope_close(el, 0);
}

/* A failure in the catalogue is shown at the call. One in a user's kernel says where that is. */
static _Noreturn void fail_in_callee(const Call *call)
{
    Context *ctx = call->el->ctx;
    const Diagnostic inner = ctx->error;
    const char *name = call->callee->name;
    if (module_is_library(call->callee->module))
        fail_with_note(
            ctx, call->node->position, inner.note[0] ? inner.note : call_heading(call), "%s%s",
            strstr(inner.message, name) ? "" : format_text(ctx, "in '%s': ", name), inner.message);
    fail_with_note(ctx, inner.position,
                   format_text(ctx, "%s%s'%s' is called at %s", inner.note,
                               inner.note[0] ? "; " : "", name,
                               position_text(ctx, call->node->position)),
                   "%s", inner.message);
}

static Block callee_statements(const Call *call, bool is_users_call)
{
    Elaborator *el = call->el;
    Block body = {0}, *outer = el->block;
    el->block = &body;
    if (!is_users_call || (!in_library(el) && el->open_calls.count > 1))
        elaborate_body(el->ctx, el);
    else if (!context_try(el->ctx, elaborate_body, el))
        fail_in_callee(call);
    el->block = outer;
    return body;
}

/* In a scope of the callee's own. What is known of sizes and ranges carries over. */
static Block elaborate_callee(Call *call)
{
    Elaborator *el = call->el;
    Context *ctx = el->ctx;
    const Elaborator caller = *el;
    el->definition = call->callee;
    el->request = &call->request;
    el->assumed = (Assumptions){.real = TYPE_F32};
    el->visible[SPACE_VALUES] = el->visible[SPACE_TENSORS] = (Map){0};
    el->symbols.items = NULL;
    el->symbols.count = el->symbols.capacity = 0;
    PUSH(ctx, el->open_calls, caller.definition);
    declare_sizes_and_scalars(call);
    EACH (slot, call->slots)
        if (slot->parameter->is_tensor)
            declare_slot(call, slot);
    const Slot *last = call->slots.items + call->callee->params.count;
    /* In a grid, the catalogue's private kernels are a part of their caller. */
    if (!el->in_grid || !module_is_library(caller.definition->module))
        el->prefix = call->callee->results.count ? last->node->name : call->callee->name;
    Block body = callee_statements(call, !module_is_library(caller.definition->module));
    el->open_calls.count--;
    el->definition = caller.definition;
    el->request = caller.request;
    el->assumed = caller.assumed;
    el->visible[SPACE_VALUES] = caller.visible[SPACE_VALUES];
    el->visible[SPACE_TENSORS] = caller.visible[SPACE_TENSORS];
    el->symbols = caller.symbols;
    el->prefix = caller.prefix;
    return body;
}

static void refuse_cycle(const Call *call)
{
    Elaborator *el = call->el;
    assert(call->callee);
    Names cycle = {0};
    for (int i = 0; i <= el->open_calls.count; i++) {
        const Definition *open =
            i < el->open_calls.count ? el->open_calls.items[i] : el->definition;
        if (cycle.count || open == call->callee)
            PUSH(el->ctx, cycle, open->name);
    }
    if (cycle.count)
        fail_with_note(el->ctx, call->node->position, "kernels cannot recurse; use 'for'",
                       "a cycle of calls: %s -> %s", join_names(el->ctx, cycle, " -> "),
                       call->callee->name);
    if (el->open_calls.count >= MAX_CALL_DEPTH)
        fail(el->ctx, call->node->position, "calls of kernels are limited to %d deep",
             MAX_CALL_DEPTH);
}

void elaborate_kernel_call(Elaborator *el, const Node *node, Node *target)
{
    Context *ctx = el->ctx;
    Call call = {el, node, called_kernel(el, node), .request = *el->request};
    call.request.bindings = (Bindings){0};
    refuse_cycle(&call);
    Parameters parameters = signature_parameters(ctx, call.callee);
    count_operations(el, OPERATIONS_A_PARAMETER * (parameters.count + 1), node->position);
    EACH (parameter, parameters)
        PUSH(ctx, call.slots, (Slot){parameter});
    take_operands(&call, target);
    infer_types(&call);
    Block body = elaborate_callee(&call);
    EACH (slot, call.slots) {
        const Node *name = slot->parameter->name;
        if (slot->parameter->role == ROLE_OUTPUT &&
            !has_been_written(slot->result ? slot->result : slot->given))
            fail(ctx, name->position, "the output '%s' is never written", name->name);
        if (slot->result && !module_is_library(call.callee->module))
            give_first_values(el, slot->result, slot->given, body, slot->node);
    }
    APPEND(ctx, *el->block, body);
    /* One of several results may go unused. */
    EACH (slot, call.slots) {
        if (slot->result && slot->given)
            copy_view(el, slot->given, slot->result, slot->node);
        else if (slot->result)
            declare_temporary(
                el, slot->result->rank || slot->result->layout ? SPACE_TENSORS : SPACE_VALUES,
                slot->result, slot->node)
                ->is_used = call.callee->results.count > 1;
    }
}
