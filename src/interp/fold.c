/* Reductions. One that would be repeated for the same values of its indices is remembered. */
#include "interp/fold.h"

#include "interp/doubt.h"
#include "interp/scope.h"
#include <limits.h>

typedef struct Memory {
    Estimate result;
    uint64_t run; /* of the statement, which is as long as the result holds */
} Memory;

bool is_float_sum(const Expr *expr)
{
    return expr->op == OP_REDUCE && expr->detail == REDUCE_SUM && type_is_float(expr->type);
}

/* Gives whether the term is in doubt, as it is inside another that is. */
static bool enter(Interp *interp, Fold *fold, int64_t index, bool is_in_doubt)
{
    *fold->scope->slot = estimate_exact((Value){.integer = index});
    scope_run(interp, fold->scope);
    is_in_doubt |= index >= fold->end->low.integer;
    const Estimate *parts[] = {fold->term, fold->factor};
    for (int i = 0; i < COUNT_OF(parts) && parts[i]; i++) {
        fold->present[i] = *parts[i];
        if (!is_in_doubt)
            continue;
        Type type = fold->expr->args[0]->type;
        Estimate none = estimate_exact(reduction_identity((Reduction)fold->expr->detail, type));
        fold->present[i] = index < fold->end->value.integer
                               ? estimate_either(parts[i], &none, type)
                               : estimate_either(&none, parts[i], type);
    }
    return is_in_doubt;
}

static void add_terms(Interp *interp, Fold *fold, Sum *sum, bool is_in_doubt, bool *is_followed)
{
    /* Interval arithmetic knows a square by its factors being one estimate. */
    const Estimate *term = &fold->present[0], *factor = term + (fold->factor != fold->term);
    int64_t end = furthest_end(fold->end, is_followed);
    for (int64_t i = fold->start->value.integer; i < end; i++) {
        bool may_be_absent = enter(interp, fold, i, is_in_doubt);
        if (fold->inner)
            add_terms(interp, fold->inner, sum, may_be_absent, is_followed);
        else if (fold->factor)
            sum_add_product(sum, term, factor, fold->expr->type, interp->leeway);
        else
            sum_add(sum, term, interp->leeway);
    }
}

static Estimate float_sum(Interp *interp, Fold *fold, bool *is_followed)
{
    Sum sum = {0};
    add_terms(interp, fold, &sum, false, is_followed);
    return sum_estimate(&sum, fold->expr->type, interp->leeway);
}

static Estimate float_product(Interp *interp, Fold *fold, bool *is_followed)
{
    Product product = product_start();
    int64_t end = furthest_end(fold->end, is_followed);
    for (int64_t i = fold->start->value.integer; i < end; i++) {
        enter(interp, fold, i, false);
        product_multiply(&product, fold->present);
    }
    return product_estimate(&product, fold->expr->type, interp->leeway);
}

/* Whether `term` takes the lead: it is further, or it is the first NaN. */
static Estimate overtakes(const Fold *fold, const Estimate *best, Leeway leeway)
{
    Type type = fold->expr->args[0]->type;
    Estimate stays = fold->expr->detail == REDUCE_ARGMAX
                         ? estimate_binary(OP_LE, type, fold->present, best, leeway)
                         : estimate_binary(OP_LE, type, best, fold->present, leeway);
    Estimate is_open = estimate_binary(OP_EQ, type, best, best, leeway);
    return estimate_binary(OP_LT, TYPE_BOOL, &stays, &is_open, leeway);
}

/* The reductions whose order makes no difference. */
static Estimate orderless(Interp *interp, Fold *fold, bool *is_followed)
{
    Reduction reduction = (Reduction)fold->expr->detail;
    Type type = fold->expr->args[0]->type;
    bool wants_position = reduction == REDUCE_ARGMAX || reduction == REDUCE_ARGMIN;
    Estimate best = estimate_exact(reduction_identity(reduction, type));
    Estimate position = estimate_exact((Value){0});
    int64_t end = furthest_end(fold->end, is_followed);
    for (int64_t i = fold->start->value.integer; i < end; i++) {
        enter(interp, fold, i, false);
        if (wants_position) {
            Estimate leads = overtakes(fold, &best, interp->leeway);
            position = estimate_select(&leads, fold->scope->slot, &position, TYPE_I64);
        }
        best = estimate_binary(reduction_info[reduction].combine, type, &best, fold->present,
                               interp->leeway);
    }
    return wants_position ? position : best;
}

static Estimate compute(Interp *interp, Fold *fold)
{
    const Expr *expr = fold->expr;
    bool is_float_product = expr->detail == REDUCE_PROD && type_is_float(expr->type);
    bool is_followed = true;
    Estimate result = is_float_sum(expr) ? float_sum(interp, fold, &is_followed)
                      : is_float_product ? float_product(interp, fold, &is_followed)
                                         : orderless(interp, fold, &is_followed);
    return is_followed ? result : estimate_unknown(result.value, expr->type);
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
