/* A kernel's statements other than assignments: conditions, and the parts of block kernels. */
#include "lang/elaborate.h"

static void elaborate_statements(Elaborator *el, Statements statements);

static void need_grid(Elaborator *el, const Statement *statement, const char *keyword, bool inside)
{
    if (el->in_grid != inside)
        fail(el->ctx, statement->position, "'%s' belongs %s a 'grid'", keyword,
             inside ? "inside" : "outside");
}

static void elaborate_require(Elaborator *el, const Statement *statement)
{
    const Node *node = statement->value;
    el->is_tested_on_entry = true;
    Expr *condition = need_fixed(el, elaborate_condition(el, node), node, "a requirement");
    el->is_tested_on_entry = false;
    add_requirement(el, condition, node_text(el->ctx, node), statement->position);
    add_fact(el, condition);
}

static void elaborate_assert(Elaborator *el, const Statement *statement)
{
    Node *condition = statement->value;
    Ranges ranges =
        open_ranges(el, free_indices(el, statement->items, condition), (Nodes){&condition, 1});
    Expr *value = elaborate_condition(el, condition);
    close_ranges(el, ranges);
    block_add(
        el->ctx, el->block,
        (Stmt){STMT_ASSERT, statement->position, ranges, .value = value, .text = statement->text});
}

static Var *tune_variable(Elaborator *el, const Statement *statement)
{
    Var *var = var_new(el->ctx, VAR_TUNE, statement->target->name, TYPE_I64);
    var->position = statement->target->position;
    var->low = INT64_MAX;
    var->high = INT64_MIN;
    EACH (node, statement->items) {
        const Expr *choice = expr_simplified(el->ctx, elaborate_index(el, *node, "a choice"));
        if (choice->op != OP_CONST || !choice->is_index)
            fail(el->ctx, (*node)->position, "a choice must be a constant of at most 2^24");
        bool is_new = true;
        EACH (earlier, var->choices)
            is_new &= *earlier != choice->low;
        if (is_new)
            PUSH(el->ctx, var->choices, choice->low);
        var->low = choice->low < var->low ? choice->low : var->low;
        var->high = choice->high > var->high ? choice->high : var->high;
    }
    return var;
}

static void elaborate_tune(Elaborator *el, const Statement *statement)
{
    const char *name = statement->target->name;
    need_grid(el, statement, "tune", false);
    refuse_taken_name(el, SPACE_VALUES, statement->target);
    const Binding *binding = find_binding(el->request->bindings, name);
    if (binding) {
        symbol_add_value(el, name, binding_value(el, binding, TYPE_I64));
        return;
    }
    Var *var = tune_variable(el, statement);
    PUSH(el->ctx, el->kernel->tunes, var);
    symbol_add_value(el, name, term_of(TYPE_I64, expr_var(el->ctx, var)));
}

/* Gives a name to a value that later statements could change. */
static Expr *capture(Elaborator *el, Expr *value, const char *name, Position position)
{
    Exprs loads = expr_find(el->ctx, value, OP_LOAD);
    bool can_change = value->reduces;
    EACH (load, loads)
        can_change |= (*load)->tensor->role != ROLE_INPUT;
    if (!can_change)
        return value;
    Var *var = var_new(el->ctx, VAR_LOCAL, name, TYPE_I64);
    block_add(el->ctx, el->block, (Stmt){STMT_LET, position, .var = var, .value = value});
    return expr_var(el->ctx, var);
}

static void elaborate_loop_body(Elaborator *el, Stmt stmt, Statements statements)
{
    Block *outer = el->block;
    int symbols = el->symbols.count;
    el->block = &stmt.body;
    elaborate_statements(el, statements);
    el->block = outer;
    scope_close(el, symbols);
    close_ranges(el, stmt.ranges);
    block_add(el->ctx, el->block, stmt);
}

static void elaborate_grid(Elaborator *el, const Statement *statement)
{
    if (el->in_grid)
        fail_with_note(el->ctx, statement->position,
                       "give the outer one another index, or use 'for'",
                       "a 'grid' cannot be inside another");
    check_indices(el, statement->items);
    Stmt stmt = {STMT_GRID, statement->position};
    EACH (item, statement->items) {
        const Node *index = *item;
        refuse_taken_name(el, SPACE_VALUES, index);
        Expr *end = need_fixed(el, range_end(el, index, (Nodes){0}), index, "the size of a grid");
        PUSH(el->ctx, stmt.ranges, open_range(el, index->name, end, index->position));
    }
    el->in_grid = true;
    elaborate_loop_body(el, stmt, statement->body);
    el->in_grid = false;
}

static void elaborate_for(Elaborator *el, const Statement *statement)
{
    const Node *index = statement->items.items[0];
    if (!el->in_grid)
        fail_with_note(el->ctx, statement->position,
                       "a statement already holds for every value of its indices",
                       "'for' belongs inside a 'grid', or in a function");
    refuse_taken_name(el, SPACE_VALUES, index);
    Expr *end = capture(el, range_end(el, index, (Nodes){0}),
                        format_text(el->ctx, "%s_end", index->name), index->position);
    Stmt stmt = {STMT_FOR, statement->position};
    PUSH(el->ctx, stmt.ranges, open_range(el, index->name, end, index->position));
    elaborate_loop_body(el, stmt, statement->body);
}

static Window elaborate_window(Elaborator *el, const Node *node, const char *name, Expr *extent)
{
    if (node->kind == NODE_SLICE && node->args.count == 0)
        return (Window){NULL, extent};
    const Node *start = node->kind == NODE_SLICE ? node->args.items[0] : node;
    Window window = {capture(el, elaborate_index(el, start, "a view's start"),
                             format_text(el->ctx, "%s_start", name), node->position)};
    if (node->kind == NODE_SLICE)
        window.length = capture(el, elaborate_index(el, node->args.items[1], "a view's length"),
                                format_text(el->ctx, "%s_length", name), node->position);
    return window;
}

static void elaborate_view(Elaborator *el, const Statement *statement)
{
    const Node *name = statement->target;
    need_grid(el, statement, "view", true);
    refuse_taken_name(el, SPACE_TENSORS, name);
    View *parent = view_need(el, statement->value);
    tensor_symbol(el, statement->value)->is_used = true;
    View *view = NEW(el->ctx, View);
    *view = (View){name->name, parent->type, .tensor = parent->tensor, .parent = parent};
    for (int d = 0; d < parent->rank; d++) {
        view->windows[d] =
            elaborate_window(el, statement->value->args.items[d], name->name, parent->extents[d]);
        if (view->windows[d].length)
            view->extents[view->rank++] = view->windows[d].length;
    }
    int depth = 0;
    for (; parent; parent = parent->parent)
        if (++depth > MAX_NESTING)
            fail(el->ctx, name->position, "nesting of views is limited to %d deep", MAX_NESTING);
    symbol_add(el, SPACE_TENSORS, name->name, name->position)->view = view;
}

static void elaborate_local(Elaborator *el, const Statement *statement)
{
    const Parameter *local = statement->local;
    Space space = local->is_tensor ? SPACE_TENSORS : SPACE_VALUES;
    refuse_taken_name(el, space, local->name);
    Expr *extents[MAX_RANK];
    for (int d = 0; d < local->dims.count; d++)
        extents[d] = elaborate_size(el, local->dims.items[d], "a dimension");
    Type type = annotation_type(el, local->annotation);
    View *view = new_temporary(el, local->name, type, local->dims.count, extents);
    if (local->fallback)
        fill_view(el, view, local->fallback, local->name);
    declare_temporary(el, space, view, local->name);
}

static void elaborate_if(Elaborator *el, const Statement *statement)
{
    const Expr *condition = expr_simplified(el->ctx, elaborate_condition(el, statement->value));
    if (condition->op != OP_CONST)
        fail_with_note(el->ctx, statement->position, "write where(condition, a, b), or a function",
                       "in a kernel, the condition of 'if' must be known when generating");
    elaborate_statements(el, condition->value.bits ? statement->body : statement->otherwise);
}

static void (*const elaborators[STATEMENT_COUNT])(Elaborator *, const Statement *) = {
    [STATEMENT_ASSIGN] = elaborate_assignment, [STATEMENT_IF] = elaborate_if,
    [STATEMENT_FOR] = elaborate_for,           [STATEMENT_REQUIRE] = elaborate_require,
    [STATEMENT_ASSERT] = elaborate_assert,     [STATEMENT_TUNE] = elaborate_tune,
    [STATEMENT_GRID] = elaborate_grid,         [STATEMENT_VIEW] = elaborate_view,
    [STATEMENT_LOCAL] = elaborate_local,
};

static void elaborate_statements(Elaborator *el, Statements statements)
{
    EACH (statement, statements)
        elaborators[(*statement)->kind](el, *statement);
}

void elaborate_kernel_body(Elaborator *el)
{
    int symbols = el->symbols.count;
    elaborate_statements(el, el->definition->body);
    scope_close(el, symbols);
    bool writes = false;
    EACH (param, el->kernel->params) {
        const Tensor *tensor = param->tensor;
        if (tensor && !symbol_find(el, SPACE_TENSORS, tensor->name)->view->is_written)
            fail(el->ctx, tensor->position, "the output '%s' is never written", tensor->name);
        writes |= tensor && tensor->role != ROLE_INPUT;
    }
    if (!writes && el->kernel->body.count == 0)
        fail_with_note(el->ctx, el->definition->position, "add one, as in -> (y: T[N])",
                       "'%s' has no output", el->definition->name);
}
