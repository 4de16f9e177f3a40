/* A kernel's statements as the scheduler wants them: its own copy, with `tune` constants bound,
 * packed inputs read as they lie, trivial calls expanded, no test of what a load tests already, and
 * an argmax that workers may share as a maximum and a search. */
#include "schedule/normalise/normalise.h"

#include "ir/edges.h"
#include "ir/packing.h"

/* A call stays a call unless it only wraps a primitive, or is a little arithmetic on subscripts. */
enum { LARGEST_WRAPPER = 1, LARGEST_INDEX_FUNCTION = 12, LARGEST_EXPANSION = 64 };
enum { DEEPEST_EXPANSION = 1000 };

static bool is_trivial(Context *ctx, const Function *function)
{
    if (function->body.count != 1 || function->body.items[0]->kind != STMT_RETURN ||
        function->cheaper || function->bulk.operations > LARGEST_EXPANSION)
        return false;
    Exprs nodes = expr_nodes(ctx, function->body.items[0]->value);
    int operations = 0;
    bool has_floats = false;
    int calls = 0;
    EACH (node, nodes) {
        operations += (*node)->count > 0;
        calls += (*node)->op == OP_CALL;
        has_floats |= type_is_float((*node)->type);
    }
    if (has_floats)
        return operations <= LARGEST_WRAPPER && calls == 0;
    return operations <= LARGEST_INDEX_FUNCTION && calls <= 2;
}

static Expr *prepare_node(Rewriter *rewriter, Expr *expr);

static Expr *expand_call(Rewriter *outer, const Expr *call)
{
    Context *ctx = outer->ctx;
    Rewriter rewriter = {ctx, prepare_node, outer->data};
    for (int i = 0; i < call->count; i++)
        map_put(ctx, &rewriter.done, expr_var(ctx, call->function->params.items[i]), call->args[i]);
    return rewrite(&rewriter, call->function->body.items[0]->value);
}

/* Both passes run on whole vectors, and the second stops at its first hit. A NaN makes the extreme
 * NaN, so then only a NaN matches. */
static Expr *expand_position(Context *ctx, const Expr *expr)
{
    Reduction kind = expr->detail == REDUCE_ARGMAX ? REDUCE_MAX : REDUCE_MIN;
    Expr *body = expr->args[0];
    Expr *start = expr->args[1];
    Expr *end = expr->args[2];
    Expr *extreme = with_fresh_indices(ctx, expr_reduce(ctx, kind, expr->var, start, end, body));
    Expr *hit = expr_binary(ctx, OP_OR, expr_binary(ctx, OP_EQ, body, extreme),
                            expr_binary(ctx, OP_NE, body, body));
    Expr *first = expr_reduce(ctx, REDUCE_FIRST, expr->var, start, end, hit);
    return expr_select(ctx, expr_less(ctx, first, end), first, expr_int(ctx, 0));
}

/* Whether `test` fails only where one of `bounds` does. Each is comparisons joined by `and`. */
static bool follows_from(Context *ctx, const Expr *test, const Expr *bounds)
{
    if (test->op == OP_AND)
        return follows_from(ctx, test->args[0], bounds) && follows_from(ctx, test->args[1], bounds);
    if (bounds->op == OP_AND)
        return follows_from(ctx, test, bounds->args[0]) || follows_from(ctx, test, bounds->args[1]);
    Expr *own = margin_of(ctx, test), *other = margin_of(ctx, bounds);
    return own && other && own->is_index && other->is_index && index_equal(ctx, own, other);
}

/* where(i >= 1, x[i - 1], 0) is what the load gives by itself. */
static bool repeats_bounds(Context *ctx, const Expr *choice)
{
    const Expr *load = choice->args[1], *otherwise = choice->args[2];
    return load->op == OP_LOAD && otherwise->op == OP_CONST && !otherwise->value.bits &&
           follows_from(ctx, choice->args[0], in_range(ctx, load));
}

typedef struct Preparer {
    const Machine *machine;
    Map constants; /* `tune` constant -> its value */
    Map locals;    /* scratch -> its copy, with the constants in its size bound */
} Preparer;

static Expr *retarget(Rewriter *rewriter, Expr *load)
{
    Context *ctx = rewriter->ctx;
    Preparer *preparer = rewriter->data;
    const Tensor *tensor = load->tensor;
    if (tensor_is_param(tensor))
        return packed_load(ctx, load, preparer->machine->target);
    Tensor *copy = map_get(&preparer->locals, tensor);
    if (!copy) {
        Expr *dims[MAX_RANK];
        bool is_tuned = false;
        for (int d = 0; d < tensor->rank; d++) {
            dims[d] = rewrite(rewriter, tensor->dims[d]);
            is_tuned |= dims[d] != tensor->dims[d];
        }
        if (tensor->role == ROLE_TEMPORARY && !is_tuned)
            return load;
        copy = tensor_new(ctx, tensor->name, tensor->role, tensor->type, tensor->rank, dims);
        map_put(ctx, &preparer->locals, tensor, copy);
        map_put(ctx, &preparer->locals, copy, copy);
    }
    Expr shape = *load;
    shape.tensor = copy;
    return expr_make(ctx, shape);
}

static Expr *prepare_node(Rewriter *rewriter, Expr *expr)
{
    const Preparer *preparer = rewriter->data;
    if (expr->op == OP_VAR && expr->var->kind == VAR_TUNE)
        return map_get(&preparer->constants, expr->var);
    if (expr->op == OP_CALL && expr->depth < DEEPEST_EXPANSION &&
        is_trivial(rewriter->ctx, expr->function))
        return expand_call(rewriter, expr);
    if (is_position(expr) && (!machine_has(preparer->machine, CAN_TRACK_POSITIONS) ||
                              !expr->indices.count || expr->args[0]->type == TYPE_BOOL))
        return expand_position(rewriter->ctx, expr);
    if (expr->op == OP_SELECT && repeats_bounds(rewriter->ctx, expr))
        return expr->args[1];
    return expr->op == OP_LOAD ? retarget(rewriter, expr) : expr;
}

/* What such a statement loads may be out of range, and must not be hoisted out of it. */
static Block without_empty_statements(Context *ctx, Block block)
{
    Block kept = {0};
    EACH (stmt, block) {
        bool is_empty = false;
        EACH (range, (*stmt)->ranges)
            is_empty |= range->end->high <= range->start->low;
        (*stmt)->body = without_empty_statements(ctx, (*stmt)->body);
        if (!is_empty)
            PUSH(ctx, kept, *stmt);
    }
    return kept;
}

bool prepare_statements(Scheduler *s, const Kernel *kernel, Config tunes, Block *block)
{
    Context *ctx = s->ctx;
    Preparer preparer = {s->machine};
    EACH (tune, kernel->tunes)
        map_put(ctx, &preparer.constants, *tune,
                expr_int(ctx, config_get(tunes, (*tune)->name, 0)));
    Rewriter rewriter = {ctx, prepare_node, &preparer};
    bool is_legal = true;
    EACH (requirement, kernel->requirements) {
        Expr *condition = rewrite(&rewriter, requirement->condition);
        is_legal &= condition == requirement->condition || !expr_is_int(condition, false);
    }
    *block = without_empty_statements(ctx, with_own_indices(&rewriter, kernel->body));
    *block = with_native_exponentials(s, *block);
    return is_legal;
}

/* Follows a value back through the operations that keep a relative error as it is. Two cheap
 * factors are allowed at most, since their errors add. */
static Expr *cheapen(Context *ctx, Expr *expr, int *allowed, int depth)
{
    enum { DEEPEST = 6 };
    if (expr->op == OP_CALL && expr->function->cheaper && *allowed > 0) {
        (*allowed)--;
        return expr_call(ctx, expr->function->cheaper, expr->args);
    }
    bool passes = expr->op == OP_MUL || expr->op == OP_DIV || expr->op == OP_NEG ||
                  expr->op == OP_NAMED || expr->op == OP_SELECT;
    if (!passes || depth > DEEPEST)
        return expr;
    Expr *args[3];
    for (int i = 0; i < expr->count; i++)
        args[i] = expr->args[i]->type == TYPE_F32 ? cheapen(ctx, expr->args[i], allowed, depth + 1)
                                                  : expr->args[i];
    return expr_rebuild(ctx, expr, args);
}

void use_cheaper_formulas(Context *ctx, Block block)
{
    EACH (stmt, block) {
        Type stored = (*stmt)->target ? (*stmt)->target->stored : TYPE_BOOL;
        int allowed = 2;
        if (type_is_float(stored) && type_is_narrow(stored) && (*stmt)->mode == STORE_SET)
            (*stmt)->value = cheapen(ctx, (*stmt)->value, &allowed, 0);
    }
}
