/* Reductions. One that would be repeated for the same values of its indices is remembered, and
 * so is each result along a scan, which then takes linear time. */
#include "interp/fold.h"

#include "interp/doubt.h"
#include "interp/scope.h"
#include "ir/access.h"
#include "ir/scan.h"

#include <limits.h>
#include <math.h>

/* A scan this short is added up afresh for each element, as it is written. */
enum { SHORT_SCAN = 32 };

/* What the terms so far come to. */
typedef struct Tally {
    Sum sum;
    Product product;
    Estimate best, position;
    bool is_followed;
} Tally;

/* One scan, for some values of the other indices. */
typedef struct Line {
    Tally tally;
    LIST(Estimate) results; /* of its first term, its first two... */
    uint64_t run;
} Line;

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

/* A temporary may be a product that overflowed, and that does not once it is fused with the sum. */
static bool is_stored_infinity(const Fold *fold, const Estimate *term)
{
    const Expr *load = unnamed(fold->expr->args[0]);
    return load->op == OP_LOAD && !tensor_is_param(load->tensor) && isinf(term->value.real);
}

static void add_term(Interp *interp, Fold *fold, int64_t index, Tally *tally, bool is_in_doubt)
{
    /* Interval arithmetic knows a square by its factors being one estimate. */
    const Estimate *term = &fold->present[0], *factor = term + (fold->factor != fold->term);
    is_in_doubt = enter(interp, fold, index, is_in_doubt);
    if (fold->inner) {
        int64_t end = furthest_end(fold->inner->end, &tally->is_followed);
        for (int64_t i = fold->inner->start->value.integer; i < end; i++)
            add_term(interp, fold->inner, i, tally, is_in_doubt);
    } else if (fold->factor) {
        sum_add_product(&tally->sum, term, factor, fold->expr->type, interp->leeway);
    } else if (is_stored_infinity(fold, term)) {
        Value largest = {.real = copysign(type_info[fold->expr->type].largest, term->value.real)};
        Estimate finite = estimate_exact(largest);
        Estimate either = estimate_either(term, &finite, fold->expr->type);
        sum_add(&tally->sum, &either, interp->leeway);
    } else {
        sum_add(&tally->sum, term, interp->leeway);
    }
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

static bool is_float_product(const Expr *expr)
{
    return expr->detail == REDUCE_PROD && type_is_float(expr->type);
}

static Tally tally_start(const Expr *expr)
{
    Value none = reduction_identity((Reduction)expr->detail, expr->args[0]->type);
    return (Tally){{0}, product_start(), estimate_exact(none), estimate_exact((Value){0}), true};
}

/* But for float sums and products, the order of the terms makes no difference. */
static void tally_add(Interp *interp, Fold *fold, int64_t index, Tally *tally)
{
    const Expr *expr = fold->expr;
    if (is_float_sum(expr)) {
        add_term(interp, fold, index, tally, false);
        return;
    }
    enter(interp, fold, index, false);
    if (is_float_product(expr)) {
        product_multiply(&tally->product, fold->present);
        return;
    }
    if (is_position(expr)) {
        Estimate leads = overtakes(fold, &tally->best, interp->leeway);
        tally->position = estimate_select(&leads, fold->scope->slot, &tally->position, TYPE_I64);
    }
    tally->best = estimate_binary(reduction_info[expr->detail].combine, expr->args[0]->type,
                                  &tally->best, fold->present, interp->leeway);
}

static Estimate tally_result(const Interp *interp, const Expr *expr, const Tally *tally)
{
    Estimate result = is_position(expr) ? tally->position : tally->best;
    if (is_float_sum(expr))
        result = sum_estimate(&tally->sum, expr->type, interp->leeway);
    else if (is_float_product(expr))
        result = product_estimate(&tally->product, expr->type, interp->leeway);
    return tally->is_followed ? result : estimate_unknown(result.value, expr->type);
}

static Estimate compute(Interp *interp, Fold *fold)
{
    Tally tally = tally_start(fold->expr);
    int64_t end = furthest_end(fold->end, &tally.is_followed);
    for (int64_t i = fold->start->value.integer; i < end; i++)
        tally_add(interp, fold, i, &tally);
    return tally_result(interp, fold->expr, &tally);
}

/* Indices packed into what a Map takes as a key, or NULL if they do not fit. */
static const void *packed_key(Keys keys)
{
    int bits = (int)(sizeof(uintptr_t) * CHAR_BIT - 1) / (keys.count ? keys.count : 1);
    union {
        uintptr_t packed;
        const void *key;
    } pun = {1};
    EACH (index, keys) {
        if ((*index)->value.bits >> bits)
            return NULL;
        pun.packed = pun.packed << bits | (*index)->value.bits;
    }
    return pun.key;
}

static void *entry_at(Context *ctx, Map *map, const void *key, size_t size)
{
    void *entry = map_get(map, key);
    if (!entry) {
        entry = allocate(ctx, 1, size);
        map_put(ctx, map, key, entry);
    }
    return entry;
}

/* Takes the scan's line as far as the present end, if it has not been there yet. */
static Estimate scan(Interp *interp, Fold *fold, const void *key)
{
    Line *line = entry_at(interp->ctx, &fold->lines, key, sizeof *line);
    if (line->run != fold->statement->runs) {
        line->tally = tally_start(fold->expr);
        line->results.count = 0;
        line->run = fold->statement->runs;
    }
    int64_t end = fold->end->value.integer;
    for (int64_t i = line->results.count; i < end; i++) {
        tally_add(interp, fold, fold->is_reversed ? end - 1 - i : i, &line->tally);
        PUSH(interp->ctx, line->results, tally_result(interp, fold->expr, &line->tally));
    }
    return line->results.items[end - 1];
}

Estimate fold_run(Interp *interp, Fold *fold)
{
    int64_t end = fold->end->value.integer;
    bool is_long_scan =
        fold->is_scan && fold->end->is_exact && end > SHORT_SCAN && end < INT_MAX / 2;
    const void *key = is_long_scan ? packed_key(fold->line_keys) : NULL;
    if (key)
        return scan(interp, fold, key);
    key = fold->keys.count ? packed_key(fold->keys) : NULL;
    if (!key)
        return compute(interp, fold);
    Memory *memory = entry_at(interp->ctx, &fold->memories, key, sizeof *memory);
    if (memory->run != fold->statement->runs)
        *memory = (Memory){compute(interp, fold), fold->statement->runs};
    return memory->result;
}

void fold_plan(Interp *interp, Fold *fold, const Scope *scope)
{
    Context *ctx = interp->ctx;
    const Expr *expr = fold->expr;
    const Var *along = scan_index(ctx, expr, &fold->is_reversed);
    const Scope *around = scope;
    for (; around->outer; around = around->outer) {
        if (!expr_uses(expr, around->index))
            continue;
        PUSH(ctx, fold->keys, around->slot);
        if (around->index == along)
            fold->is_scan = true;
        else
            PUSH(ctx, fold->line_keys, around->slot);
    }
    fold->statement = around;
    if (fold->keys.count == scope->full_depth)
        fold->keys.count = 0;
}
