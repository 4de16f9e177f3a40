/* Takes one assignment backwards: from the gradient of what it wrote, to a share for each load. */
#include "transform/pull.h"

#include "transform/extent.h"

/* The gradient of a node. Where `guard` fails, the node is in an untaken branch and `value` may be
 * anything; it is replaced by zero only at a load, after every factor has been applied. */
typedef struct Adjoint {
    Expr *value, *guard;
} Adjoint;

static Expr *both(Context *ctx, Expr *a, Expr *b)
{
    return a && b ? expr_and(ctx, a, b) : a ? a : b;
}

static Adjoint adjoint_sum(Context *ctx, Adjoint a, Adjoint b)
{
    if (a.guard == b.guard)
        return (Adjoint){change_sum(ctx, a.value, b.value), a.guard};
    if (a.guard && b.guard && a.guard == expr_not(ctx, b.guard))
        return (Adjoint){expr_select(ctx, a.guard, a.value, b.value)};
    return (Adjoint){
        change_sum(ctx, change_where(ctx, a.guard, a.value), change_where(ctx, b.guard, b.value)),
        a.guard && b.guard ? expr_binary(ctx, OP_OR, a.guard, b.guard) : NULL};
}

static Adjoint along_link(Context *ctx, const Link *link, Adjoint adjoint)
{
    Expr *value = link_scale(ctx, link, adjoint.value, link->operand->type);
    if (link->guards)
        return (Adjoint){value, both(ctx, adjoint.guard, link->when)};
    return (Adjoint){change_where(ctx, link->when, value), adjoint.guard};
}

/* Lists the nodes that links reach, operands first, without entering reductions. */
static void order_nodes(Puller *puller, Expr *node, Map *adjoints, Exprs *order)
{
    if (map_get(adjoints, node))
        return;
    map_put(puller->ctx, adjoints, node, NEW(puller->ctx, Adjoint));
    Links links = node->op == OP_REDUCE ? (Links){0} : links_of(&puller->deriver, node);
    EACH (link, links)
        order_nodes(puller, link->operand, adjoints, order);
    PUSH(puller->ctx, *order, node);
}

static void pull_expression(Puller *puller, Ranges ranges, Expr *root, Adjoint seed);

/* Each term of a running sum gets the gradients of all the sums that have it, which is a running
 * sum from the other end. With one term fewer in each sum, the last term is in none. */
static void pull_scan(Puller *puller, Ranges ranges, int along, Scan scan, Adjoint adjoint)
{
    Context *ctx = puller->ctx;
    Range sums = ranges.items[along];
    Expr *one = expr_int(ctx, 1), *skipped = expr_int(ctx, scan.is_exclusive);
    Range terms = range_new(ctx, sums.index->name, sums.start,
                            index_simplify(ctx, expr_sub(ctx, sums.end, skipped)));
    Expr *at = expr_var(ctx, terms.index);
    Expr *count = scan.is_reversed ? expr_add(ctx, at, one) : expr_sub(ctx, terms.end, at);
    Range taken = range_new(ctx, "k", sums.start, index_simplify(ctx, count));
    Expr *sum = expr_var(ctx, taken.index);
    if (!scan.is_reversed)
        sum = index_simplify(ctx, expr_add(ctx, expr_add(ctx, at, sum), skipped));
    Expr *change = rewrite(&puller->reuse, change_where(ctx, adjoint.guard, adjoint.value));
    change = expr_substitute(ctx, with_fresh_indices(ctx, change), sums.index, sum);

    ranges = ranges_joined(ctx, ranges, (Ranges){0});
    ranges.items[along] = terms;
    Expr *total = tensor_over(ctx, "terms_grad", ROLE_TEMPORARY, change->type, ranges);
    add_afresh(ctx, &puller->body,
               (Stmt){STMT_ASSIGN, puller->deriver.position, ranges, .target = total,
                      .value = reduce_over(ctx, REDUCE_SUM, (Ranges){&taken, 1, 1}, change)});
    pull_expression(puller, ranges, expr_substitute(ctx, scan.term, sums.index, at),
                    (Adjoint){total});
}

static void pull_reduction(Puller *puller, Ranges ranges, Expr *reduction, Adjoint adjoint)
{
    Scan scan;
    int along = reduction->detail == REDUCE_SUM && ranges.count <= MAX_SOURCE_RANK
                    ? scan_among(puller->ctx, reduction, ranges, &scan)
                    : -1;
    if (along >= 0) {
        pull_scan(puller, ranges, along, scan, adjoint);
        return;
    }
    Links links = links_of(&puller->deriver, reduction);
    ranges.capacity = ranges.count;
    EACH (link, links) {
        APPEND(puller->ctx, ranges, link->ranges);
        pull_expression(puller, ranges, link->operand, along_link(puller->ctx, link, adjoint));
    }
}

static void pull_expression(Puller *puller, Ranges ranges, Expr *root, Adjoint seed)
{
    Context *ctx = puller->ctx;
    Map adjoints = {0};
    Exprs order = {0};
    order_nodes(puller, root, &adjoints, &order);
    *(Adjoint *)map_get(&adjoints, root) = seed;
    for (int i = order.count - 1; i >= 0; i--) {
        Expr *node = order.items[i];
        Adjoint own = *(Adjoint *)map_get(&adjoints, node);
        if (node->op == OP_REDUCE) {
            pull_reduction(puller, ranges, node, own);
            continue;
        }
        if (node->op == OP_LOAD)
            PUSH(ctx, puller->found,
                 (Share){ranges, node, rewrite(&puller->reuse, own.value),
                         own.guard ? rewrite(&puller->reuse, own.guard) : NULL});
        Links links = links_of(&puller->deriver, node);
        EACH (link, links) {
            Adjoint *theirs = map_get(&adjoints, link->operand);
            Adjoint more = along_link(ctx, link, own);
            *theirs = theirs->value ? adjoint_sum(ctx, *theirs, more) : more;
        }
    }
    map_clear(ctx, &adjoints);
}

/* Whether a write is the one that lasts, found by doing it again with its indices as the values. */
static Expr *write_lasts(Puller *puller, Stmt *stmt)
{
    Context *ctx = puller->ctx;
    Expr *lasts = in_range(ctx, stmt->target);
    EACH (range, stmt->ranges) {
        if (stmt->mode != STORE_SET || determines(ctx, stmt, range->index))
            continue;
        Tensor *writers = temporary_like(ctx, stmt->target->tensor, "writer", TYPE_I64);
        Stmt mark = *stmt;
        mark.target = same_element(ctx, stmt->target, writers);
        mark.value = expr_var(ctx, range->index);
        block_add(ctx, &puller->body, zero_fill(ctx, writers));
        add_afresh(ctx, &puller->body, mark);
        lasts = expr_and(ctx, lasts, expr_binary(ctx, OP_EQ, mark.target, mark.value));
    }
    return expr_is_int(lasts, true) ? NULL : lasts;
}

Shares pull_assignment(Puller *puller, Stmt *stmt, Expr *change)
{
    puller->found = (Shares){0};
    puller->deriver.position = stmt->position;
    if (varies(&puller->deriver, stmt->value))
        pull_expression(puller, stmt->ranges, stmt->value,
                        (Adjoint){change, write_lasts(puller, stmt)});
    return puller->found;
}
