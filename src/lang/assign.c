/* A kernel's assignments. */
#include "ir/access.h"
#include "lang/cover.h"

enum { LARGEST_SHORTHAND = 40 };

typedef struct Assignment {
    Elaborator *el;
    const Statement *statement;
    Node *target;
    int part; /* which of several values, or -1 */
    View *view;
    Nodes indices, users;
    const Cover *cover; /* of a new temporary */

    /* From the latest elaboration. A complex assignment becomes several statements, and is
     * elaborated afresh for each so that they share no index variable. */
    Ranges ranges;
    Term value;
} Assignment;

Stmt *emit_store(Elaborator *el, Ranges ranges, Expr *target, Expr *value, Position position)
{
    return block_add(el->ctx, el->block,
                     (Stmt){STMT_ASSIGN, position, ranges, .target = target, .value = value});
}

void refuse_taken_name(Elaborator *el, Space space, const Node *name)
{
    if (symbol_find(el, space, name->name))
        fail(el->ctx, name->position, "'%s' is already declared", name->name);
}

static void open_assignment(Assignment *assignment)
{
    Elaborator *el = assignment->el;
    const Statement *statement = assignment->statement;
    el->target_ranges = assignment->ranges =
        assignment->cover
            ? open_cover(el, assignment->cover, assignment->indices, assignment->users)
            : open_ranges(el, assignment->indices, assignment->users);
    if (assignment->part >= 0) {
        Terms values = elaborate_several(el, statement->value);
        check_tuple(el, statement, values);
        assignment->value = values.items[assignment->part];
    } else {
        assignment->value = elaborate(el, statement->value);
    }
    if (statement->annotation.form != FORM_NONE)
        assignment->value = term_convert(
            el, assignment->value, annotation_type(el, statement->annotation), statement->position);
}

/* Anything may be stored in a parameter, but a temporary keeps the kind of its first value. What
 * is added is not rounded: the sum is. */
static Term value_to_store(const Assignment *assignment)
{
    Elaborator *el = assignment->el;
    const View *view = assignment->view;
    Position position = assignment->target->position;
    if (tensor_is_param(view->tensor) || view_root(assignment->view)->is_result)
        return assignment->statement->update
                   ? term_retype(el, assignment->value, view->type, position)
                   : term_for_store(el, assignment->value, view->type, position);
    if (kind_of(assignment->value.type) > kind_of(view->type)) {
        const char *wanted = type_name(term_settle(el, assignment->value).type);
        fail_with_note(el->ctx, position,
                       format_text(el->ctx, "give its first value that type, as in %s(0)", wanted),
                       "'%s' is %s, and cannot hold %s", view->name, type_name(view->type), wanted);
    }
    return term_convert(el, assignment->value, view->type, position);
}

/* Emits the open assignment's real or imaginary half, with `value` in place of its own if given. */
static void close_assignment(const Assignment *assignment, bool is_imaginary, Expr *value)
{
    Elaborator *el = assignment->el;
    Term place = elaborate_element(el, assignment->view, assignment->target);
    if (assignment->statement->update)
        refuse_unwritten_element(el, assignment->view, place.re, assignment->target);
    if (is_imaginary || !place.im)
        note_written(el, assignment->view, place.re);
    if (!value)
        value = is_imaginary ? value_to_store(assignment).im : value_to_store(assignment).re;
    close_ranges(el, assignment->ranges);
    Stmt *stmt = emit_store(el, assignment->ranges, is_imaginary ? place.im : place.re, value,
                            assignment->statement->position);
    stmt->mode = assignment->statement->update ? STORE_ADD : STORE_SET;
}

static Expr *element_at_indices(const Assignment *assignment, const View *view)
{
    Expr *indices[MAX_RANK];
    for (int d = 0; d < assignment->ranges.count; d++)
        indices[d] =
            symbol_find(assignment->el, SPACE_VALUES, assignment->indices.items[d]->name)->term.re;
    return view_element(assignment->el, view, indices, assignment->target).re;
}

/* The imaginary half must see the target as it was before the real half is written. */
static View *save_imaginary(Assignment *assignment, Expr *imaginary)
{
    Elaborator *el = assignment->el;
    Node name = *assignment->target;
    name.name = format_text(el->ctx, "%s_im", name.name);
    View *saved = temporary_over(el, &name, imaginary->type, assignment->ranges, assignment->users);
    Expr *place = element_at_indices(assignment, saved);
    close_ranges(el, assignment->ranges);
    emit_store(el, assignment->ranges, place, imaginary, assignment->statement->position);
    open_assignment(assignment);
    return saved;
}

static void store(Assignment *assignment)
{
    if (kind_of(assignment->view->type) != KIND_COMPLEX) {
        close_assignment(assignment, false, NULL);
    } else {
        Expr *imaginary = value_to_store(assignment).im;
        bool overlaps =
            touches(expr_find(assignment->el->ctx, imaginary, OP_LOAD), assignment->view->tensor);
        const View *saved = overlaps ? save_imaginary(assignment, imaginary) : NULL;
        close_assignment(assignment, false, NULL);
        open_assignment(assignment);
        close_assignment(assignment, true, saved ? element_at_indices(assignment, saved) : NULL);
    }
}

void refuse_read_only(Elaborator *el, const View *view, const Node *target)
{
    const Tensor *tensor = view->tensor;
    if (tensor && tensor->values)
        fail(el->ctx, target->position, "'%s' is a constant, and cannot be written", target->name);
    const char *input = tensor && tensor->role == ROLE_INPUT
                            ? (tensor->whole ? tensor->whole : tensor)->name
                            : NULL;
    while (view && !view->is_read_only)
        view = view->parent;
    input = view ? view->name : input;
    if (input)
        fail_with_note(el->ctx, target->position,
                       format_text(el->ctx, "declare it 'inout %s'", input),
                       "'%s' is an input, and cannot be written", input);
}

static void assign_existing(Assignment *assignment)
{
    Elaborator *el = assignment->el;
    const Node *target = assignment->target;
    View *view = assignment->view = view_need(el, target);
    refuse_read_only(el, view, target);
    if (view->layout)
        fail_whole_struct(el, view, target);
    if (assignment->statement->update && view->type == TYPE_BOOL)
        fail_with_note(el->ctx, target->position, "write it with '=' and 'or'",
                       "'+=' cannot take bool");
    if (assignment->statement->update)
        refuse_unwritten(el, view, target);
    PUSH(el->ctx, assignment->users, assignment->target);
    PUSH(el->ctx, assignment->users, assignment->statement->value);
    open_assignment(assignment);
    store(assignment);
}

/* Puts the indices in the order of the target's subscripts. False unless each is one of them. */
static bool order_as_target(Context *ctx, const Node *target, Nodes *indices)
{
    Nodes ordered = {0};
    Map taken = {0};
    EACH (subscript, target->args)
        EACH (index, *indices)
            if (((*subscript)->kind == NODE_NAME || (*subscript)->kind == NODE_BINDER) &&
                same_text((*subscript)->name, (*index)->name) && map_add(ctx, &taken, *index))
                PUSH(ctx, ordered, *index);
    bool is_whole = ordered.count == indices->count && ordered.count == target->args.count;
    *indices = is_whole ? ordered : *indices;
    return is_whole;
}

/* A misspelt kernel is the likelier slip in y = f(x), and so is y += k(x). */
static void refuse_unless_function(Elaborator *el, const Node *call)
{
    const Definition *found = module_find(el->ctx, el->definition->module, call->name);
    if (!found || found->is_kernel)
        elaborate(el, call);
}

static void check_new_target(Assignment *assignment)
{
    Elaborator *el = assignment->el;
    const Node *target = assignment->target;
    if (target->args.count == 0 && symbol_find(el, SPACE_VALUES, target->name))
        fail(el->ctx, target->position, "cannot assign to '%s'", target->name);
    const Node *value = assignment->statement->value;
    if (symbol_find(el, SPACE_TENSORS, target->name) && value->kind == NODE_CALL)
        refuse_unless_function(el, value);
    if (symbol_find(el, SPACE_TENSORS, target->name))
        fail_with_note(el->ctx, target->position,
                       format_text(el->ctx, "write %s[] or %s[i, ...]", target->name, target->name),
                       "the tensor '%s' needs subscripts", target->name);
    if (target->field)
        view_need(el, target);
    if (assignment->statement->update) {
        const char *slip = suggest_symbol(el, SPACE_TENSORS, target->name);
        fail_with_note(el->ctx, target->position, slip ? slip : "set it with '=' first",
                       "'%s' is read before it is written", target->name);
    }
    if (order_as_target(el->ctx, target, &assignment->indices))
        return;
    const char *slip = suggest_symbol(el, SPACE_TENSORS, target->name);
    fail_with_note(
        el->ctx, target->position,
        slip
            ? slip
            : format_text(el->ctx, "to write it a part at a time, declare it first: local %s: T[N]",
                          target->name),
        "'%s' is a new temporary, so its subscripts must be the statement's indices", target->name);
}

/* Literals and short index arithmetic stay visible to the proofs that need them. */
static bool is_shorthand(const Assignment *assignment)
{
    Term value = assignment->value;
    if (!assignment->target->declares || assignment->target->is_reassigned || value.re->reads ||
        value.re->reduces || (!value.is_weak && kind_of(value.type) > KIND_INTEGER))
        return false;
    return expr_nodes(assignment->el->ctx, value.re).count <= LARGEST_SHORTHAND;
}

static void assign_new(Assignment *assignment)
{
    Elaborator *el = assignment->el;
    const Node *target = assignment->target;
    check_new_target(assignment);
    PUSH(el->ctx, assignment->users, assignment->statement->value);
    int number = assignment->indices.count ? number_temporary(el) : 0;
    Cover *cover = find_cover(el, number, assignment->indices, assignment->users);
    assignment->cover = cover;
    open_assignment(assignment);
    if (!cover && (cover = cover_if_leaving(el, number, assignment->indices, assignment->users))) {
        close_ranges(el, assignment->ranges);
        assignment->cover = cover;
        open_assignment(assignment);
    }
    if (is_shorthand(assignment)) {
        declare_shorthand(el, assignment->value, target);
        return;
    }
    Type type = term_settle(el, assignment->value).type;
    assignment->view = temporary_over(el, target, type, assignment->ranges, assignment->users);
    describe_temporary(el, assignment->view, number, cover, assignment->indices, assignment->users);
    store(assignment);
    declare_temporary(el, target->kind == NODE_NAME ? SPACE_VALUES : SPACE_TENSORS,
                      assignment->view, target);
}

static void assign_target(Elaborator *el, const Statement *statement, Node *target, int part)
{
    Assignment assignment = {el, statement, target, part,
                             .indices = free_indices(el, statement->items, target)};
    el->target = target;
    forget_offsets(el);
    if (tensor_symbol(el, target))
        assign_existing(&assignment);
    else
        assign_new(&assignment);
    check_offsets(el);
    el->target = NULL;
    el->target_ranges = (Ranges){0};
}

static bool mentions(const Node *node, const char *name)
{
    EACH (arg, node->args)
        if (mentions(*arg, name))
            return true;
    return (node->kind == NODE_NAME || node->kind == NODE_INDEX) && same_text(node->name, name);
}

/* The targets are written in turn, so a later value must not read an earlier target. */
static void assign_tuple(Elaborator *el, const Statement *statement)
{
    Nodes targets = statement->target->args;
    for (int i = 0; i < targets.count; i++) {
        if (i + 1 < targets.count && mentions(statement->value, targets.items[i]->name))
            fail_with_note(el->ctx, targets.items[i]->position, "go through a temporary",
                           "'%s' is one of several targets, so it cannot be read here",
                           targets.items[i]->name);
        assign_target(el, statement, targets.items[i], i);
    }
}

/* Any other use of a kernel's name is refused as part of an expression, as y[i] = k(x[i]) is. */
static bool is_kernel_call(Elaborator *el, const Statement *statement)
{
    return called_kernel(el, statement->value) && !statement->update && !statement->items.count &&
           statement->annotation.form == FORM_NONE &&
           !(free_indices(el, (Nodes){0}, statement->target).count &&
             free_indices(el, (Nodes){0}, statement->value).count);
}

void elaborate_assignment(Elaborator *el, const Statement *statement)
{
    if (statement->update && statement->update != TOKEN_PLUS)
        fail_with_note(el->ctx, statement->position, "write it out with '='",
                       "a kernel's statements use '=' or '+=', not '%s='",
                       token_spellings[statement->update]);
    count_operations(el, 1, statement->position);
    if (is_kernel_call(el, statement)) {
        elaborate_kernel_call(el, statement->value, statement->target);
        return;
    }
    el->right_side = statement->value;
    if (statement->target->kind == NODE_TUPLE)
        assign_tuple(el, statement);
    else
        assign_target(el, statement, statement->target, -1);
    el->right_side = NULL;
}
