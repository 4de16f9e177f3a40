/* A kernel's statements other than assignments: conditions, and the parts of block kernels. */
#include <string.h>

#include "lang/elaborate.h"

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
        bool is_for_gpus =
            in_library(el) && (*node)->kind == NODE_CALL && same_text((*node)->name, "_on_gpu");
        var->gpu_choice = is_for_gpus ? var->choices.count : var->gpu_choice;
        const Expr *choice = expr_simplified(
            el->ctx, elaborate_index(el, is_for_gpus ? (*node)->args.items[0] : *node, "a choice"));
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

/* Kernels that are called may each have one of this name. They share it if its choices agree. */
static Var *shared_tune(Elaborator *el, Var *var)
{
    Map taken = {0};
    EACH (known, el->kernel->tunes) {
        Integers choices = (*known)->choices;
        if (same_text((*known)->name, var->name) && choices.count == var->choices.count &&
            !memcmp(choices.items, var->choices.items, (size_t)choices.count * sizeof(int64_t)))
            return *known;
        map_put_named(el->ctx, &taken, (*known)->name, *known);
    }
    EACH (size, el->kernel->sizes)
        map_put_named(el->ctx, &taken, (*size)->name, *size);
    var->name = vacant_name(el->ctx, var->name, "_", &taken, NULL);
    PUSH(el->ctx, el->kernel->tunes, var);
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
    Var *var = shared_tune(el, tune_variable(el, statement));
    symbol_add_value(el, name, term_of(TYPE_I64, expr_var(el->ctx, var)));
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
        Span span = index_span(el, index, (Nodes){0});
        span.start = need_fixed(el, span.start, index, "the size of a grid");
        span.length = need_fixed(el, span.length, index, "the size of a grid");
        PUSH(el->ctx, stmt.ranges, open_range(el, index->name, span, index->position));
    }
    el->in_grid = true;
    elaborate_loop_body(el, stmt, statement->body);
    el->in_grid = false;
    el->has_users_grid |= !in_library(el);
}

/* The host may have to run such a loop, and it cannot see a device's memory. */
static Expr *need_known_turns(Elaborator *el, Expr *bound, const Node *index)
{
    Context *ctx = el->ctx;
    bound = with_bounded_products(el, expand_calls(ctx, bound));
    Expr *at_first = bound;
    EACH (outer, el->facts.ranges)
        at_first = expr_substitute(ctx, at_first, outer->index, expr_int(ctx, 0));
    if (bound->reads || !is_fixed_on_entry(ctx, expr_simplified(ctx, at_first)))
        fail_with_note(ctx, index->position,
                       "loop to the most that it can be, and use where(); or loop inside a 'grid'",
                       "the range of this 'for' must follow from sizes, scalars and outer loops");
    return bound;
}

static void elaborate_for(Elaborator *el, const Statement *statement)
{
    const Node *index = statement->items.items[0];
    refuse_taken_name(el, SPACE_VALUES, index);
    Span span = index_span(el, index, (Nodes){0});
    if (el->in_grid)
        span = (Span){captured(el, span.start, format_text(el->ctx, "%s_start", index->name),
                               index->position),
                      captured(el, span.length, format_text(el->ctx, "%s_end", index->name),
                               index->position)};
    else
        span = (Span){need_known_turns(el, span.start, index),
                      need_known_turns(el, span.length, index)};
    Stmt stmt = {STMT_FOR, statement->position};
    PUSH(el->ctx, stmt.ranges, open_range(el, index->name, span, index->position));
    el->loops += !el->in_grid;
    elaborate_loop_body(el, stmt, statement->body);
    el->loops -= !el->in_grid;
}

static void elaborate_view(Elaborator *el, const Statement *statement)
{
    const Node *name = statement->target;
    need_grid(el, statement, "view", true);
    refuse_taken_name(el, SPACE_TENSORS, name);
    View *view = elaborate_slice(el, statement->value, name->name);
    symbol_add(el, SPACE_TENSORS, name->name, name->position)->view = view;
}

static void elaborate_call(Elaborator *el, const Statement *statement)
{
    if (called_kernel(el, statement->value)) {
        elaborate_kernel_call(el, statement->value, NULL);
        return;
    }
    if (!module_find(el->ctx, el->definition->module, statement->value->name))
        elaborate(el, statement->value);
    fail_with_note(el->ctx, statement->position, "assign it: y[i] = f(x[i])",
                   "the value of this function is not used");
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
    [STATEMENT_LOCAL] = elaborate_local,       [STATEMENT_CALL] = elaborate_call,
};

void elaborate_statements(Elaborator *el, Statements statements)
{
    el->blocks++;
    EACH (statement, statements) {
        if (el->blocks > MAX_NESTING + 2)
            fail(el->ctx, (*statement)->position,
                 "nesting is limited to %d deep, through calls too", MAX_NESTING);
        elaborators[(*statement)->kind](el, *statement);
    }
    el->blocks--;
}

void elaborate_kernel_body(Elaborator *el)
{
    int symbols = el->symbols.count;
    elaborate_statements(el, el->definition->body);
    scope_close(el, symbols);
    refuse_races(el);
    bool writes = false;
    EACH (param, el->kernel->params) {
        const Tensor *tensor = param->tensor;
        if (tensor && !has_been_written(symbol_find(el, SPACE_TENSORS, tensor->name)->view))
            fail(el->ctx, tensor->position, "the output '%s' is never written", tensor->name);
        writes |= tensor && tensor->role != ROLE_INPUT;
    }
    if (!writes && el->kernel->body.count == 0)
        fail_with_note(el->ctx, el->definition->position, "add one, as in -> (y: T[N])",
                       "'%s' has no output", el->definition->name);
}
