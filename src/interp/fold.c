/* Reductions. One that would be repeated for the same values of its indices is remembered. */
#include <limits.h>

#include "interp/state.h"

typedef struct Memory {
    Estimate result;
    uint64_t run; /* of the statement, which is as long as the result holds */
} Memory;

struct Fold {
    const Expr *expr;
    Scope *scope;
    const Estimate *start, *end;

    /* A float sum of sums or of products is one sum, which a kernel may take in any order. */
    Fold *inner;
    const Estimate *term, *factor;

    const Scope *statement;
    LIST(const Estimate *) keys; /* its free indices, if it is worth remembering */
    Map memories;
};

static bool is_float_sum(const Expr *expr)
{
    return expr->op == OP_REDUCE && expr->detail == REDUCE_SUM && type_is_float(expr->type);
}

static Fold *plain_fold(Interp *interp, Scope *outer, const Expr *expr)
{
    Fold *fold = NEW(interp->ctx, Fold);
    *fold =
        (Fold){expr, scope_new(interp, outer, expr->var), scope_add(interp, outer, expr->args[1]),
               scope_add(interp, outer, expr->args[2])};
    const Expr *body = expr->args[0]->op == OP_NAMED ? expr->args[0]->args[0] : expr->args[0];
    if (is_float_sum(expr) && is_float_sum(body)) {
        fold->inner = plain_fold(interp, fold->scope, body);
    } else if (is_float_sum(expr) && body->op == OP_MUL) {
        fold->term = scope_add(interp, fold->scope, body->args[0]);
        fold->factor = scope_add(interp, fold->scope, body->args[1]);
    } else {
        fold->term = scope_add(interp, fold->scope, body);
    }
    return fold;
}

Fold *fold_new(Interp *interp, Scope *scope, const Expr *expr)
{
    Fold *fold = plain_fold(interp, scope, expr);
    for (fold->statement = scope; fold->statement->outer; fold->statement = fold->statement->outer)
        if (expr_uses(expr, fold->statement->index))
            PUSH(interp->ctx, fold->keys, fold->statement->slot);
    if (fold->keys.count == scope->full_depth)
        fold->keys.count = 0;
    return fold;
}

static bool has_exact_range(const Fold *fold)
{
    return fold->start->is_exact && fold->end->is_exact;
}

static void enter(Interp *interp, const Fold *fold, int64_t index)
{
    *fold->scope->slot = estimate_exact((Value){.integer = index});
    scope_run(interp, fold->scope);
}

/* False if the range of an inner sum was in doubt. */
static bool add_terms(Interp *interp, const Fold *fold, Sum *sum)
{
    bool is_exact = true;
    for (int64_t i = fold->start->value.integer; i < fold->end->value.integer; i++) {
        enter(interp, fold, i);
        if (fold->inner)
            is_exact &= add_terms(interp, fold->inner, sum) && has_exact_range(fold->inner);
        else if (fold->factor)
            sum_add_product(sum, fold->term, fold->factor, fold->expr->type, interp->leeway);
        else
            sum_add(sum, fold->term, interp->leeway);
    }
    return is_exact;
}

static Estimate float_sum(Interp *interp, const Fold *fold)
{
    Sum sum = {0};
    bool is_exact = add_terms(interp, fold, &sum);
    Estimate result = sum_estimate(&sum, fold->expr->type, interp->leeway);
    return is_exact ? result : estimate_unknown(result.value, fold->expr->type);
}

static Estimate float_product(Interp *interp, const Fold *fold)
{
    Product product = product_start();
    for (int64_t i = fold->start->value.integer; i < fold->end->value.integer; i++) {
        enter(interp, fold, i);
        product_multiply(&product, fold->term);
    }
    return product_estimate(&product, fold->expr->type, interp->leeway);
}

/* Whether `term` takes the lead: it is further, or it is the first NaN. */
static Estimate overtakes(const Fold *fold, const Estimate *best, Leeway leeway)
{
    Type type = fold->expr->args[0]->type;
    Estimate stays = fold->expr->detail == REDUCE_ARGMAX
                         ? estimate_binary(OP_LE, type, fold->term, best, leeway)
                         : estimate_binary(OP_LE, type, best, fold->term, leeway);
    Estimate is_open = estimate_binary(OP_EQ, type, best, best, leeway);
    return estimate_binary(OP_LT, TYPE_BOOL, &stays, &is_open, leeway);
}

/* The reductions whose order makes no difference. */
static Estimate orderless(Interp *interp, const Fold *fold)
{
    Reduction reduction = (Reduction)fold->expr->detail;
    Type type = fold->expr->args[0]->type;
    bool wants_position = reduction == REDUCE_ARGMAX || reduction == REDUCE_ARGMIN;
    Estimate best = estimate_exact(reduction_identity(reduction, type));
    Estimate position = estimate_exact((Value){0});
    for (int64_t i = fold->start->value.integer; i < fold->end->value.integer; i++) {
        enter(interp, fold, i);
        if (wants_position) {
            Estimate leads = overtakes(fold, &best, interp->leeway);
            position = estimate_select(&leads, fold->scope->slot, &position, TYPE_I64);
        }
        best = estimate_binary(reduction_info[reduction].combine, type, &best, fold->term,
                               interp->leeway);
    }
    return wants_position ? position : best;
}

static Estimate compute(Interp *interp, const Fold *fold)
{
    const Expr *expr = fold->expr;
    bool is_float_product = expr->detail == REDUCE_PROD && type_is_float(expr->type);
    Estimate result = is_float_sum(expr) ? float_sum(interp, fold)
                      : is_float_product ? float_product(interp, fold)
                                         : orderless(interp, fold);
    return has_exact_range(fold) ? result : estimate_unknown(result.value, expr->type);
}

/* The free indices packed into what a Map takes as a key, or NULL if they do not fit. */
static const void *memory_key(const Fold *fold)
{
    if (fold->keys.count == 0)
        return NULL;
    int bits = (int)(sizeof(uintptr_t) * CHAR_BIT - 1) / fold->keys.count;
    union {
        uintptr_t packed;
        const void *key;
    } pun = {1};
    EACH (index, fold->keys) {
        if ((*index)->value.bits >> bits)
            return NULL;
        pun.packed = pun.packed << bits | (*index)->value.bits;
    }
    return pun.key;
}

Estimate fold_run(Interp *interp, Fold *fold)
{
    const void *key = memory_key(fold);
    if (!key)
        return compute(interp, fold);
    Memory *memory = map_get(&fold->memories, key);
    if (!memory) {
        memory = NEW(interp->ctx, Memory);
        map_put(interp->ctx, &fold->memories, key, memory);
    }
    if (memory->run != fold->statement->runs)
        *memory = (Memory){compute(interp, fold), fold->statement->runs};
    return memory->result;
}
