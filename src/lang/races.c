/* Refuses a grid in which two programs are sure to write one element with different values. It
 * tries the first two programs along each index, at large sizes. */
#include "lang/elaborate.h"

/* Each takes a search of the whole kernel. */
enum { MOST_HIDDEN = 64 };

typedef struct Probe {
    Elaborator *el;
    Facts large;
    Var *along;
    Ranges ranges; /* that are open, the grid's first */
    int programs;  /* how many of them are the grid's */
    Map varying;   /* the locals that are sure to depend on `along` */
    int hidden;    /* how many races a later statement has hidden */
} Probe;

/* What one statement does in one program, at one value of its indices. */
typedef struct Write {
    Expr *element, *value;
} Write;

static bool uses_any(Context *ctx, const Map *owners, Expr *expr, bool only_varying)
{
    Exprs nodes = expr_nodes(ctx, expr);
    EACH (node, nodes) {
        bool is_variable = (*node)->op == OP_VAR && (*node)->var->kind == VAR_LOCAL;
        bool is_local = (*node)->op == OP_LOAD && (*node)->tensor->role == ROLE_LOCAL;
        const void *owner = is_variable ? (void *)(*node)->var : (*node)->tensor;
        if ((is_variable || is_local) && (!only_varying || map_get(owners, owner)))
            return true;
    }
    return false;
}

static Expr *normalise(Rewriter *rewriter, Expr *expr)
{
    if (expr->op == OP_VAR && expr->var->kind == VAR_TUNE)
        return expr_int(rewriter->ctx, expr->var->choices.items[0]);
    return expr->is_index ? index_simplify(rewriter->ctx, expr) : expr;
}

/* Each index is at its first value but `varied`, which is at its second or its last. There is no
 * element unless the write is sure to happen. */
static Write write_at(const Probe *probe, const Stmt *stmt, int program, int varied, bool is_last)
{
    Context *ctx = probe->el->ctx;
    Rewriter fixed = {ctx, normalise};
    for (int i = 0; i < probe->ranges.count; i++) {
        const Range *range = &probe->ranges.items[i];
        Expr *end = rewrite(&fixed, range->end);
        Expr *value = expr_int(ctx, range->index == probe->along ? program : i == varied);
        value = i == varied && is_last ? expr_sub(ctx, end, value) : value;
        if (!index_prove(ctx, &probe->large, expr_within(ctx, value, end)))
            return (Write){0};
        map_put(ctx, &fixed.done, expr_var(ctx, range->index), value);
    }
    Expr *element = rewrite(&fixed, stmt->target);
    for (int d = 0; d < element->count; d++)
        if (!index_prove(ctx, &probe->large,
                         expr_within(ctx, element->args[d], element->tensor->dims[d])))
            return (Write){0};
    return (Write){element, rewrite(&fixed, stmt->value)};
}

/* Loads, constants and variables, less what is only in a subscript. */
static void find_leaves(Context *ctx, Expr *expr, Map *seen, Exprs *leaves)
{
    if (!map_add(ctx, seen, expr))
        return;
    if (expr->op == OP_LOAD || expr->count == 0)
        PUSH(ctx, *leaves, expr);
    for (int i = 0; expr->op != OP_LOAD && i < expr->count; i++)
        find_leaves(ctx, expr->args[i], seen, leaves);
}

/* Not if they may be the same terms in another order, as x[p] + x[1 - p] is in each program, or a
 * reduction that each starts elsewhere and takes round with `%`. */
static bool differ(Context *ctx, Expr *a, Expr *b)
{
    if (a == b ||
        (b->reduces && (expr_find(ctx, b, OP_MOD).count || expr_find(ctx, b, OP_REM).count)))
        return false;
    Map seen[2] = {0};
    Exprs leaves[2] = {0};
    find_leaves(ctx, a, &seen[0], &leaves[0]);
    find_leaves(ctx, b, &seen[1], &leaves[1]);
    EACH (leaf, leaves[0])
        if (!map_get(&seen[1], *leaf))
            return true;
    return leaves[0].count != leaves[1].count;
}

/* An element that the first two programs are sure to write with different values, or NULL. */
static Expr *contested_element(const Probe *probe, const Stmt *stmt)
{
    Context *ctx = probe->el->ctx;
    bool is_hidden = uses_any(ctx, NULL, stmt->value, false);
    bool moves = expr_uses(stmt->target, probe->along);
    Write second = write_at(probe, stmt, 1, -1, false);
    Exprs loads = expr_find(ctx, stmt->value, OP_LOAD);
    EACH (load, loads)
        if ((*load)->tensor == stmt->target->tensor)
            return NULL;
    if (!second.element || (moves && is_hidden))
        return NULL;
    for (int i = 2 * probe->programs - 1; i < 2 * probe->ranges.count; i++) {
        Write first = write_at(probe, stmt, 0, i < 2 * probe->programs ? -1 : i / 2, i % 2);
        if (first.element == second.element && (differ(ctx, first.value, second.value) ||
                                                uses_any(ctx, &probe->varying, stmt->value, true)))
            return first.element;
    }
    return NULL;
}

/* Whether a statement after `stmt` may set the element again, which hides who wrote it first. */
static bool may_set_again(const Probe *probe, Block block, const Stmt *stmt, const Expr *element,
                          Ranges open, bool *is_after)
{
    Context *ctx = probe->el->ctx;
    EACH (item, block) {
        const Stmt *other = *item;
        bool is_set = *is_after && other->target && other->target->tensor == element->tensor &&
                      other->mode == STORE_SET;
        Ranges ranges = open;
        ranges.capacity = ranges.count;
        for (int i = 0; (is_set || other->body.count) && i < other->ranges.count; i++)
            PUSH(ctx, ranges, other->ranges.items[i]);
        if ((is_set && !region_misses(ctx, &probe->large, &(Region){other->target, ranges}, element,
                                      element->count)) ||
            may_set_again(probe, other->body, stmt, element, ranges, is_after))
            return true;
        *is_after |= other == stmt;
    }
    return false;
}

static void refuse_race(Probe *probe, const Stmt *stmt)
{
    Expr *element = contested_element(probe, stmt);
    if (!element)
        return;
    probe->hidden++;
    if (!may_set_again(probe, probe->el->kernel->body, stmt, element, (Ranges){0}, &(bool){false}))
        fail_with_note(probe->el->ctx, stmt->position,
                       "give each its own elements, or add with '+='",
                       "programs with different '%s' write one element of '%s' with different "
                       "values",
                       probe->along->name, element->tensor->name);
}

/* At the first values of the statement's indices, and at the last of each. */
static bool varies_throughout(const Probe *probe, const Stmt *stmt)
{
    Context *ctx = probe->el->ctx;
    int own = probe->ranges.count - stmt->ranges.count;
    if (stmt->ranges.count != stmt->target->count)
        return false;
    if (uses_any(ctx, &probe->varying, stmt->value, true))
        return true;
    if (!expr_uses(stmt->value, probe->along))
        return false;
    for (int i = own - 1; i < probe->ranges.count; i++) {
        Write first = write_at(probe, stmt, 0, i < own ? -1 : i, true);
        Write second = write_at(probe, stmt, 1, i < own ? -1 : i, true);
        if (!first.value || !second.value || !differ(ctx, first.value, second.value))
            return false;
    }
    return true;
}

/* A local stops counting as varying once any of it is set to what may be the same everywhere. */
static void note_variation(Probe *probe, const Stmt *stmt, Tensor *local)
{
    bool varies = varies_throughout(probe, stmt);
    if (varies || stmt->mode == STORE_SET)
        map_put(probe->el->ctx, &probe->varying, local, varies ? local : NULL);
}

static void probe_block(Probe *probe, Block block)
{
    EACH (item, block) {
        const Stmt *stmt = *item;
        int outer = probe->ranges.count;
        APPEND(probe->el->ctx, probe->ranges, stmt->ranges);
        Tensor *tensor = stmt->target ? stmt->target->tensor : NULL;
        if (tensor && tensor->role != ROLE_LOCAL && stmt->mode == STORE_SET &&
            probe->hidden < MOST_HIDDEN)
            refuse_race(probe, stmt);
        if (tensor && tensor->role == ROLE_LOCAL)
            note_variation(probe, stmt, tensor);
        probe_block(probe, stmt->body);
        probe->ranges.count = outer;
    }
}

static void probe_grids(Probe *probe, Block block)
{
    EACH (item, block) {
        const Stmt *stmt = *item;
        int outer = probe->ranges.count;
        for (int i = 0; stmt->body.count && i < stmt->ranges.count; i++)
            PUSH(probe->el->ctx, probe->ranges, stmt->ranges.items[i]);
        for (int i = 0; stmt->kind == STMT_GRID && i < stmt->ranges.count; i++) {
            probe->along = stmt->ranges.items[i].index;
            probe->programs = probe->ranges.count;
            probe->varying = (Map){0};
            probe_block(probe, stmt->body);
        }
        if (stmt->kind == STMT_FOR)
            probe_grids(probe, stmt->body);
        probe->ranges.count = outer;
    }
}

void refuse_races(Elaborator *el)
{
    if (el->has_users_grid && !expr_is_verbatim(el->ctx))
        probe_grids(&(Probe){el, at_large_sizes(el)}, el->kernel->body);
}
