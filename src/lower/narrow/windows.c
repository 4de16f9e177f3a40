/* Regroups the terms of a window by its rows. The rows of a band then share those subtotals, and
 * terms of equal weight share a multiplication:
 *
 *     a0 + 2 * a1 + a2 + 2 * b0 + 4 * b1 + 2 * b2    becomes    (a0 + a2 + 2 * a1) + 2 * (b0 + b2 +
 * 2 * b1)
 */
#include "lower/narrow/bundle.h"

#include <math.h>
#include <stdlib.h>

enum { MOST_TERMS = 128, LARGEST_WEIGHT = 1 << 24, LARGEST_SIDE = 4 };

typedef LIST(Terms) Rows;

static bool share_a_row(const Bundle *bundle, const Expr *a, const Expr *b)
{
    if (a->op != OP_LOAD || b->op != OP_LOAD || a->tensor != b->tensor)
        return a == b;
    for (int d = 0; d < a->count; d++)
        if (a->args[d] != b->args[d] && !expr_uses(a->args[d], bundle->frame->lane.index))
            return false;
    return true;
}

static int64_t place_along_row(Context *ctx, const Expr *value)
{
    return value->op == OP_LOAD ? index_constant(ctx, load_offset(ctx, value)) : 0;
}

/* Each row is kept from left to right, and has a value only once. */
static void add_to_row(const Bundle *bundle, Rows *rows, Term term)
{
    Context *ctx = bundle->ctx;
    int number = 0;
    while (number < rows->count &&
           !share_a_row(bundle, rows->items[number].items[0].value, term.value))
        number++;
    if (number == rows->count)
        PUSH(ctx, *rows, (Terms){0});
    Terms *row = &rows->items[number];
    EACH (known, *row) {
        if (known->value == term.value) {
            known->weight += term.weight;
            return;
        }
    }
    PUSH(ctx, *row, term);
    for (Term *at = row->items + row->count - 1;
         at > row->items && place_along_row(ctx, at[-1].value) > place_along_row(ctx, term.value);
         at--) {
        at[0] = at[-1];
        at[-1] = term;
    }
}

/* ---- Sums ---- */

typedef struct Regrouper {
    Bundle *bundle;
    Map done;
} Regrouper;

static Expr *regroup(Regrouper *regrouper, Expr *expr);

/* What has a name of its own stays whole. A constant is a term like any other. */
static void list_terms(Context *ctx, Expr *expr, int64_t weight, Terms *terms)
{
    while (expr->op == OP_CONVERT && bare(expr) != expr)
        expr = expr->args[0];
    Expr *const *args = expr->args;
    bool is_open = expr->op >= OP_ADD && expr->op <= OP_MUL && !may_have_wrapped(expr) &&
                   fits_type(expr, TYPE_I32) && terms->count < MOST_TERMS;
    int scale = is_open && args[1]->op == OP_CONST;
    if (is_open && expr->op != OP_MUL) {
        list_terms(ctx, args[0], weight, terms);
        list_terms(ctx, args[1], expr->op == OP_ADD ? weight : -weight, terms);
    } else if (is_open && args[scale]->op == OP_CONST && bytes_needed(args[scale]) <= 4 &&
               llabs(weight * args[scale]->low) < LARGEST_WEIGHT) {
        list_terms(ctx, args[!scale], weight * args[scale]->low, terms);
    } else {
        PUSH(ctx, *terms, (Term){expr, weight});
    }
}

/* In i32, with the terms that are added before those that are subtracted. */
static Expr *signed_total(Context *ctx, Terms terms)
{
    Expr *total = expr_number(ctx, TYPE_I32, 0);
    for (int subtracts = 0; subtracts < 2; subtracts++)
        EACH (term, terms)
            if (term->weight && (term->weight < 0) == subtracts)
                total = expr_binary(ctx, subtracts ? OP_SUB : OP_ADD, total,
                                    expr_convert(ctx, TYPE_I32, term->value));
    return total;
}

static Expr *weighted_total(Context *ctx, Terms terms)
{
    Terms products = {0};
    for (int i = 0; i < terms.count; i++) {
        int64_t weight = terms.items[i].weight;
        Terms alike = {0};
        for (Term *term = terms.items + i; weight && term < terms.items + terms.count; term++) {
            if (llabs(term->weight) != llabs(weight))
                continue;
            PUSH(ctx, alike, (Term){term->value, term->weight / weight});
            term->weight = 0;
        }
        Expr *factor = expr_number(ctx, TYPE_I32, (double)llabs(weight));
        PUSH(ctx, products, (Term){expr_mul(ctx, signed_total(ctx, alike), factor), weight});
    }
    return signed_total(ctx, products);
}

/* A row's weights lose their common factor, so that rows which are multiples of each other match.
 */
static Term subtotal(Context *ctx, Terms row)
{
    int64_t common = 0;
    EACH (term, row)
        for (int64_t rest = llabs(term->weight), next; rest; common = rest, rest = next)
            next = common % rest;
    common = row.items[row.count - 1].weight < 0 ? -common : common;
    EACH (term, row)
        term->weight = common ? term->weight / common : 0;
    return (Term){weighted_total(ctx, row), common};
}

/* NULL for a sum of few terms, or one that might overflow in another order. */
static Expr *regrouped_sum(Regrouper *regrouper, Expr *expr)
{
    Context *ctx = regrouper->bundle->ctx;
    Terms terms = {0}, subtotals = {0};
    list_terms(ctx, expr, 1, &terms);
    double reach = 0;
    int varying = 0;
    EACH (term, terms) {
        reach += (double)llabs(term->weight) *
                 fmax(-(double)term->value->low, (double)term->value->high);
        varying += term->value->op != OP_CONST;
    }
    if (varying < 3 || reach >= INT32_MAX)
        return NULL;
    Rows rows = {0};
    int64_t constant = 0;
    EACH (term, terms) {
        if (term->value->op == OP_CONST)
            constant += term->weight * term->value->low;
        else
            add_to_row(regrouper->bundle, &rows,
                       (Term){regroup(regrouper, term->value), term->weight});
    }
    EACH (row, rows)
        PUSH(ctx, subtotals, subtotal(ctx, *row));
    Expr *total =
        expr_add(ctx, weighted_total(ctx, subtotals), expr_number(ctx, TYPE_I32, (double)constant));
    return expr_convert(ctx, expr->type, tightened(regrouper->bundle, total));
}

/* ---- Minima and maxima ----
 *
 * A rank filter that sorts the columns of a square window may as well sort its rows. Two networks
 * of minima and maxima are the same function if they agree on all inputs of 0 and 1. */

static bool is_extreme(const Expr *expr)
{
    return expr->op == OP_MIN || expr->op == OP_MAX || expr->op == OP_NAMED;
}

/* Operands first, and without going into the leaves. */
static void list_network(Context *ctx, Expr *expr, Map *seen, Exprs *nodes)
{
    if (!map_add(ctx, seen, expr))
        return;
    for (int i = 0; i < expr->count && is_extreme(expr); i++)
        list_network(ctx, expr->args[i], seen, nodes);
    PUSH(ctx, *nodes, expr);
}

static Exprs network_of(Context *ctx, Expr *expr)
{
    Exprs nodes = {0};
    list_network(ctx, expr, &(Map){0}, &nodes);
    return nodes;
}

/* Bit k is the result for the input 64 * `batch` + k, of which each load of the square is one bit.
 */
static uint64_t truth_of(Exprs nodes, Exprs square, uint64_t batch, uint64_t *truths)
{
    static const uint64_t low_bits[] = {0xaaaaaaaaaaaaaaaa, 0xcccccccccccccccc, 0xf0f0f0f0f0f0f0f0,
                                        0xff00ff00ff00ff00, 0xffff0000ffff0000, 0xffffffff00000000};
    for (int n = 0; n < nodes.count; n++) {
        const Expr *node = nodes.items[n];
        if (!is_extreme(node)) {
            int bit = number_among(square, node);
            truths[n] = bit < COUNT_OF(low_bits) ? low_bits[bit]
                                                 : -(batch >> (bit - COUNT_OF(low_bits)) & 1);
            continue;
        }
        uint64_t a = truths[number_among(nodes, node->args[0])];
        uint64_t b = truths[number_among(nodes, node->args[node->count - 1])];
        truths[n] = node->op == OP_MIN ? a & b : a | b;
    }
    return truths[nodes.count - 1];
}

static bool are_same_function(Context *ctx, Exprs a, Exprs b, Exprs square)
{
    uint64_t *truths = NEW_ARRAY(ctx, uint64_t, a.count + b.count);
    for (uint64_t batch = 0; 64 * batch < UINT64_C(1) << square.count; batch++)
        if (truth_of(a, square, batch, truths) != truth_of(b, square, batch, truths))
            return false;
    return true;
}

static int pairs_in_a_row(const Bundle *bundle, Exprs nodes)
{
    int pairs = 0;
    EACH (node, nodes)
        pairs += (*node)->count == 2 && is_extreme(*node) && (*node)->args[0]->op == OP_LOAD &&
                 share_a_row(bundle, (*node)->args[0], (*node)->args[1]);
    return pairs;
}

/* NULL unless the network is over a square of loads, and better transposed. */
static Expr *along_rows(const Bundle *bundle, Expr *expr)
{
    Context *ctx = bundle->ctx;
    Exprs nodes = network_of(ctx, expr), square = {0};
    Rows rows = {0};
    EACH (node, nodes) {
        if ((*node)->op == OP_LOAD)
            add_to_row(bundle, &rows, (Term){*node});
        else if (!is_extreme(*node) || nodes.count > MOST_TERMS)
            return NULL;
    }
    EACH (row, rows) {
        if (row->count != rows.count || rows.count > LARGEST_SIDE)
            return NULL;
        EACH (term, *row)
            PUSH(ctx, square, term->value);
    }
    Rewriter rewriter = {ctx};
    for (int i = 0; i < square.count; i++)
        map_put(ctx, &rewriter.done, square.items[i],
                square.items[i % rows.count * rows.count + i / rows.count]);
    Expr *transposed = rewrite(&rewriter, expr);
    Exprs others = network_of(ctx, transposed);
    return pairs_in_a_row(bundle, others) > pairs_in_a_row(bundle, nodes) &&
                   are_same_function(ctx, nodes, others, square)
               ? transposed
               : NULL;
}

static Expr *regroup(Regrouper *regrouper, Expr *expr)
{
    Bundle *bundle = regrouper->bundle;
    Context *ctx = bundle->ctx;
    Expr *result = map_get(&regrouper->done, expr);
    if (result || !expr->reads || expr->op == OP_LOAD || map_get(&bundle->unclamped, expr))
        return result ? result : expr;
    if ((expr->op == OP_ADD || expr->op == OP_SUB) && type_is_integer(expr->type))
        result = regrouped_sum(regrouper, expr);
    else if ((expr->op == OP_MIN || expr->op == OP_MAX) && bundle->frame->rows &&
             type_is_integer(expr->type))
        result = along_rows(bundle, expr);
    if (!result) {
        Expr **args = NEW_ARRAY(ctx, Expr *, expr->count);
        for (int i = 0; i < expr->count; i++)
            args[i] = regroup(regrouper, expr->args[i]);
        result = tightened(bundle, expr_rebuild(ctx, expr, args));
    }
    map_put(ctx, &regrouper->done, expr, result);
    return result;
}

Expr *regrouped(Bundle *bundle, Expr *expr)
{
    return regroup(&(Regrouper){bundle}, expr);
}
