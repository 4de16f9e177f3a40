/* Refuses a grid in which two programs are sure to write one element with different values. It
 * tries the first two programs along each index, at large sizes. */
#include "lang/elaborate.h"

typedef struct Probe {
    Elaborator *el;
    Facts large;
    Var *along;
    Ranges ranges; /* that are open, the grid's first */
    int programs;  /* how many of them are the grid's */
    Map varying;   /* the locals and variables that depend on `along` */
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

static bool races(const Probe *probe, const Stmt *stmt)
{
    Context *ctx = probe->el->ctx;
    bool is_hidden = uses_any(ctx, NULL, stmt->value, false);
    bool moves = expr_uses(stmt->target, probe->along);
    Write second = write_at(probe, stmt, 1, -1, false);
    Exprs loads = expr_find(ctx, stmt->value, OP_LOAD);
    EACH (load, loads)
        if ((*load)->tensor == stmt->target->tensor)
            return false;
    if (!second.element || (moves && is_hidden))
        return false;
    for (int i = 2 * probe->programs - 1; i < 2 * probe->ranges.count; i++) {
        Write first = write_at(probe, stmt, 0, i < 2 * probe->programs ? -1 : i / 2, i % 2);
        if (first.element == second.element &&
            (first.value != second.value || uses_any(ctx, &probe->varying, stmt->value, true)))
            return true;
    }
    return false;
}

static void probe_block(Probe *probe, Block block)
{
    Context *ctx = probe->el->ctx;
    EACH (item, block) {
        const Stmt *stmt = *item;
        int outer = probe->ranges.count;
        EACH (range, stmt->ranges)
            PUSH(ctx, probe->ranges, *range);
        Tensor *tensor = stmt->target ? stmt->target->tensor : NULL;
        if (tensor && tensor->role != ROLE_LOCAL && stmt->mode == STORE_SET && races(probe, stmt))
            fail_with_note(ctx, stmt->position, "give each its own elements, or add with '+='",
                           "programs with different '%s' write one element of '%s' with different "
                           "values",
                           probe->along->name, tensor->name);
        if (stmt->value && (tensor || stmt->var) &&
            (expr_uses(stmt->value, probe->along) ||
             uses_any(ctx, &probe->varying, stmt->value, true)))
            map_add(ctx, &probe->varying, tensor ? (void *)tensor : stmt->var);
        probe_block(probe, stmt->body);
        probe->ranges.count = outer;
    }
}

void refuse_races(Elaborator *el, const Stmt *grid)
{
    if (expr_is_verbatim(el->ctx) || in_library(el))
        return;
    EACH (along, grid->ranges) {
        Probe probe = {el, at_large_sizes(el), along->index};
        EACH (range, el->facts.ranges)
            PUSH(el->ctx, probe.ranges, *range);
        EACH (range, grid->ranges)
            PUSH(el->ctx, probe.ranges, *range);
        probe.programs = probe.ranges.count;
        probe_block(&probe, grid->body);
    }
}
