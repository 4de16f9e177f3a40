/* Matches a list of expressions node by node, and its index arithmetic as polynomials. */
#include "lower/template.h"

#include "ir/index.h"

#include <ctype.h>
#include <string.h>

typedef struct Solution {
    Expr *const *list;
    Expr *template;
} Solution;

static Expr **new_list(const Matcher *matcher)
{
    return NEW_ARRAY(matcher->ctx, Expr *, matcher->count);
}

/* Any two items differ by something, so theirs must be a polynomial of the kernel's own sizes. */
static bool is_stride(const Matcher *matcher, Expr *step)
{
    Exprs factors = index_factors(matcher->ctx, step);
    EACH (factor, factors)
        if ((*factor)->op != OP_VAR || map_get(matcher->declared, (*factor)->var))
            return false;
    return true;
}

/* The first item plus a step for each loop, if that gives every item. */
static Expr *affine_template(Matcher *matcher, Expr *const *list)
{
    Context *ctx = matcher->ctx;
    Expr *template = list[0];
    int stride = 1;
    for (int d = matcher->loops.count - 1; d >= 0; d--) {
        const Range *loop = &matcher->loops.items[d];
        int span = stride * (int)loop->end->low;
        Expr *step = index_simplify(ctx, expr_sub(ctx, list[stride], list[0]));
        if (step->indices.count || (loop->end->low == 2 && !is_stride(matcher, step)))
            return NULL;
        for (int i = stride; i < span; i++)
            if (!index_equal(ctx, list[i], expr_add(ctx, list[i - stride], step)))
                return NULL;
        template = expr_add(ctx, template, expr_mul(ctx, expr_var(ctx, loop->index), step));
        stride = span;
    }
    return index_simplify(ctx, template);
}

/* "sum" of "sum12". */
static const char *stem_of(Context *ctx, const char *name)
{
    size_t length = strlen(name);
    while (length > 1 && isdigit((unsigned char)name[length - 1]))
        length--;
    return copy_text(ctx, name, length);
}

/* The factor of `item` that stands where `factor` does in the first item, which has `known`. */
static Expr *counterpart(Context *ctx, Expr *item, Expr *factor, Exprs known)
{
    Exprs factors = index_factors(ctx, item);
    if (exprs_have(factors, factor))
        return factor;
    EACH (other, factors)
        if ((*other)->op == factor->op && !exprs_have(known, *other) &&
            (!factor->var ||
             same_text(stem_of(ctx, factor->var->name), stem_of(ctx, (*other)->var->name))))
            return *other;
    return NULL;
}

/* Each item is step * factor + rest, with a factor of its own, such as a clamped row. */
static Expr *factored_template(Matcher *matcher, Expr *const *list, Expr *factor, Exprs known)
{
    Context *ctx = matcher->ctx;
    Expr **factors = new_list(matcher), **steps = new_list(matcher), **rests = new_list(matcher);
    bool differs = false;
    for (int i = 0; i < matcher->count; i++) {
        factors[i] = counterpart(ctx, list[i], factor, known);
        if (!factors[i] || !index_split_factor(ctx, list[i], factors[i], &steps[i], &rests[i]))
            return NULL;
        differs |= factors[i] != factor;
    }
    Expr *own = differs ? find_template(matcher, factors) : NULL;
    Expr *step = own ? find_template(matcher, steps) : NULL;
    Expr *rest = step ? find_template(matcher, rests) : NULL;
    return rest ? index_simplify(ctx, expr_add(ctx, rest, expr_mul(ctx, own, step))) : NULL;
}

static Expr *polynomial_template(Matcher *matcher, Expr *const *list)
{
    Exprs known = index_factors(matcher->ctx, list[0]);
    Expr *template = NULL;
    for (int i = 0; i < known.count && !template; i++)
        template = factored_template(matcher, list, known.items[i], known);
    return template;
}

static bool same_operation(const Expr *a, const Expr *b)
{
    return a->op == b->op && a->type == b->type && a->lanes == b->lanes && a->count == b->count &&
           a->detail == b->detail && a->stored == b->stored && a->tensor == b->tensor &&
           a->function == b->function && same_text(a->name, b->name);
}

static Expr *operation_template(Matcher *matcher, Expr *const *list)
{
    for (int i = 0; i < matcher->count; i++)
        if (!list[i]->count || !same_operation(list[0], list[i]))
            return NULL;
    Expr **args = NEW_ARRAY(matcher->ctx, Expr *, list[0]->count);
    for (int a = 0; a < list[0]->count; a++) {
        Expr **operands = new_list(matcher);
        for (int i = 0; i < matcher->count; i++)
            operands[i] = list[i]->args[a];
        args[a] = find_template(matcher, operands);
        if (!args[a])
            return NULL;
    }
    return expr_rebuild(matcher->ctx, list[0], args);
}

static Expr *value_of(const Matcher *matcher, const Var *var)
{
    const Stmt *let = map_get(matcher->declared, var);
    return let ? let->value : NULL;
}

/* The printer gives a mask the width that its value has, but all of an array's must be narrow. */
static bool may_be_element(const Matcher *matcher, const Var *var, const Var *first)
{
    const Expr *value = value_of(matcher, var);
    if (!value || var->is_counter || var->stays_apart || map_get(matcher->elements, var))
        return false;
    bool is_narrow = value->op == OP_SPLAT || value->op == OP_FIRST_LANES;
    return (var->type != TYPE_BOOL || var->lanes == 1 || (is_narrow && !var->is_mutable)) &&
           (var->kind == VAR_LOCAL) == (first->kind == VAR_LOCAL);
}

/* What is named after a tensor, an offset or an operation must not take that one's own name. */
static const char *name_of_all(const Matcher *matcher, const Var *first, const char *ending)
{
    Context *ctx = matcher->ctx;
    const char *stem = stem_of(ctx, first->name);
    Exprs reads = expr_find(ctx, value_of(matcher, first), OP_READ);
    EACH (read, reads)
        if (same_text((*read)->tensor->name, stem))
            return format_text(ctx, "%s_%s", stem, ending);
    bool is_own =
        first->kind == VAR_LOCAL && !same_text(stem, op_info[value_of(matcher, first)->op].name);
    return is_own ? stem : format_text(ctx, "%s_%s", stem, ending);
}

/* Gives the variables their places in the order in which the list first has them. */
static void make_array(Matcher *matcher, Expr *const *list)
{
    Context *ctx = matcher->ctx;
    const Var *first = list[0]->var;
    for (int i = 0; i < matcher->count; i++)
        if (!may_be_element(matcher, list[i]->var, first))
            return;
    Var *array = var_array(ctx, name_of_all(matcher, first, "values"), list[0], 0);
    array->kind = first->kind;
    array->low = first->low;
    array->high = first->high;
    for (int i = 0; i < matcher->count; i++) {
        Var *var = list[i]->var;
        if (map_get(matcher->elements, var))
            continue;
        Element element = {array, array->length++};
        map_put(ctx, matcher->elements, var, duplicate(ctx, &element, sizeof element));
        PUSH(ctx, matcher->bound, var);
        array->low = var->low < array->low ? var->low : array->low;
        array->high = var->high > array->high ? var->high : array->high;
    }
}

static Expr *element_template(Matcher *matcher, Expr *const *list)
{
    make_array(matcher, list);
    const Element *first = map_get(matcher->elements, list[0]->var);
    Expr **positions = new_list(matcher);
    for (int i = 0; i < matcher->count; i++) {
        const Element *element = map_get(matcher->elements, list[i]->var);
        if (!first || !element || element->array != first->array)
            return NULL;
        positions[i] = expr_int(matcher->ctx, element->position);
    }
    Expr *position = affine_template(matcher, positions);
    matcher->misfits |= !position;
    return position ? expr_element(matcher->ctx, first->array, position) : NULL;
}

static bool may_move(const Matcher *matcher, const Expr *item)
{
    return item->op == OP_VAR && map_get(matcher->movable, item->var) &&
           !map_get(matcher->elements, item->var);
}

/* Declares, inside the loops, what the list's variables were. NULL if some must stay outside. */
static Expr **moved_values(Matcher *matcher, Expr *const *list)
{
    Expr **values = new_list(matcher);
    int variables = 0, moves = 0;
    for (int i = 0; i < matcher->count; i++) {
        bool is_moved = may_move(matcher, list[i]);
        values[i] = is_moved ? value_of(matcher, list[i]->var) : list[i];
        variables += list[i]->op == OP_VAR;
        moves += is_moved;
    }
    if (!moves || moves < variables)
        return NULL;
    for (int i = 0; i < matcher->count; i++)
        if (values[i] != list[i])
            map_add(matcher->ctx, &matcher->moved, list[i]->var);
    return values;
}

static Expr *moved_template(Matcher *matcher, Expr *const *list, Expr *const *values)
{
    Context *ctx = matcher->ctx;
    const Solution *known = map_get(&matcher->solved, list[0]);
    if (known && memcmp((const void *)known->list, (const void *)list,
                        (size_t)matcher->count * sizeof(Expr *)) == 0)
        return known->template;
    Expr *value = find_template(matcher, values);
    if (!value || list[0]->op != OP_VAR)
        return value;
    Var *var = var_holding(ctx, name_of_all(matcher, list[0]->var, "value"), value);
    block_add(ctx, &matcher->lets, (Stmt){STMT_LET, .var = var, .value = value});
    Solution solution = {list, expr_var(ctx, var)};
    map_put(ctx, &matcher->solved, list[0], duplicate(ctx, &solution, sizeof solution));
    return solution.template;
}

static Expr *without_name(Rewriter *rewriter, Expr *expr)
{
    Matcher *matcher = rewriter->data;
    if (!expr->is_index || !may_move(matcher, expr))
        return expr;
    map_add(matcher->ctx, &matcher->moved, expr->var);
    return rewrite(rewriter, value_of(matcher, expr->var));
}

/* Where a long offset has a name in some items only, they are alike once it is spelled out. */
static Expr *index_template(Matcher *matcher, Expr *const *list)
{
    Expr *template = affine_template(matcher, list);
    if (template)
        return template;
    Expr **spelled = new_list(matcher);
    Rewriter rewriter = {matcher->ctx, without_name, matcher};
    bool differs = false;
    for (int i = 0; i < matcher->count; i++) {
        spelled[i] = rewrite(&rewriter, list[i]);
        differs |= spelled[i] != list[i];
    }
    return differs ? affine_template(matcher, spelled) : NULL;
}

Expr *find_template(Matcher *matcher, Expr *const *list)
{
    bool are_equal = true, are_indices = true, are_variables = true, has_sums = false;
    for (int i = 0; i < matcher->count; i++) {
        const Expr *item = list[i];
        if (item->type != list[0]->type || item->lanes != list[0]->lanes)
            return NULL;
        are_equal &= item == list[0];
        are_indices &= item->is_index && item->lanes == 1;
        are_variables &= item->op == OP_VAR;
        has_sums |= item->op >= OP_ADD && item->op <= OP_NEG;
    }
    if (are_equal)
        return list[0];
    Expr **values = moved_values(matcher, list);
    if (are_variables)
        return values ? moved_template(matcher, list, values) : element_template(matcher, list);
    Expr *template = are_indices ? index_template(matcher, list) : NULL;
    if (template)
        return template;
    matcher->misfits |= are_indices;
    if (values)
        return moved_template(matcher, list, values);
    return are_indices && has_sums ? polynomial_template(matcher, list)
                                   : operation_template(matcher, list);
}

void matcher_undo(Matcher *matcher)
{
    EACH (var, matcher->bound)
        map_put(matcher->ctx, matcher->elements, *var, NULL);
}
