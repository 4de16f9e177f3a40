/* Finds chains: a product, any work on the rows of its result, and a product of those rows, as in
 *
 *     s[h, i, j] = sum(d: q[h, i, d] * k[h, j, d])
 *     e[h, i, j] = exp(s[h, i, j] - max(l: s[h, i, l]))
 *     y[h, i, d] = sum(j: e[h, i, j] * v[h, j, d])
 *
 * No row needs another, so a block of rows can go through the whole chain, and what passes between
 * its groups need never be held for all rows at once. */
#include "schedule/graph/graph.h"

enum { LONGEST_CHAIN_OF_GROUPS = 6 };

/* Whether the group is a product whose rows are the last of its first `shared` axes. */
static bool is_product_of_rows(Context *ctx, const Group *group, int shared)
{
    Contraction product;
    return group->is_sealed && group->axes.count == shared + 1 &&
           find_contraction(ctx, group->axes, group->statements.items[0]->value, &product) &&
           product.row.index == group->axes.items[shared - 1].index;
}

/* A product may take its axes in any order, such as that of its left operand where its result has
 * the heads inside the rows. */
static Group in_order_of_left(Context *ctx, Group group)
{
    Contraction product;
    if (!group.is_sealed ||
        !find_contraction(ctx, group.axes, group.statements.items[0]->value, &product))
        return group;
    const Expr *left = unnamed(product.left);
    Ranges axes = {0};
    for (int d = 0; left->op == OP_LOAD && d <= left->count; d++)
        EACH (axis, group.axes)
            if (axis_position(left, axis->index) == (d < left->count ? d : -1))
                PUSH(ctx, axes, *axis);
    if (axes.count == group.axes.count)
        group.axes = axes;
    return group;
}

/* An element of a tensor, as a link writes it. */
typedef struct Written {
    const Group *link;
    const Expr *target;
} Written;

/* The shared axes are the tensor's first dimensions, in the order that its writer has them. */
static bool keeps_to_its_rows(const Group *link, const Expr *load, const Written *as, int shared)
{
    for (int a = 0; a < shared; a++) {
        int position = axis_position(load, link->axes.items[a].index);
        if (position < 0 || position >= shared ||
            position != axis_position(as->target, as->link->axes.items[a].index))
            return false;
    }
    return !load->detail;
}

static bool can_be_link(Context *ctx, const Group *group, const Group *first, int shared)
{
    if (group->is_closed || group->inner.count || group->axes.count < shared ||
        (group->is_sealed && !is_product_of_rows(ctx, group, shared)))
        return false;
    for (int a = 0; a < shared; a++)
        if (!index_equal(ctx, group->axes.items[a].end, first->axes.items[a].end))
            return false;
    return true;
}

/* Whether all but the last write only temporaries of the chain's own, and what passes between
 * links keeps to its rows. */
static bool is_chain(Scheduler *s, Groups links, const Lifetimes *lifetimes, int shared)
{
    Context *ctx = s->ctx;
    const Group *last = &links.items[links.count - 1];
    Map written = {0};
    EACH (link, links) {
        EACH (write, link->accesses.writes) {
            const Tensor *tensor = (*write)->tensor;
            if (link != last && (!is_transient(s, tensor) ||
                                 (const Group *)map_get(&lifetimes->first, tensor) < links.items ||
                                 (const Group *)map_get(&lifetimes->last, tensor) > last))
                return false;
            bool is_passed = link != last;
            for (const Group *earlier = links.items; earlier < last; earlier++)
                is_passed |= touches(earlier->accesses.reads, tensor);
            if (is_passed)
                map_put(ctx, &written, tensor,
                        duplicate(ctx, &(Written){link, *write}, sizeof(Written)));
        }
    }
    EACH (link, links) {
        Exprs loads = all_accesses(ctx, link->accesses);
        EACH (load, loads) {
            const Written *as = map_get(&written, (*load)->tensor);
            if (as && !keeps_to_its_rows(link, *load, as, shared))
                return false;
        }
    }
    return true;
}

/* The number of groups in the shortest chain that `rest` starts with, or 1. */
static int chain_length(Scheduler *s, Groups rest, const Lifetimes *lifetimes)
{
    Context *ctx = s->ctx;
    int shared = rest.items[0].axes.count - 1;
    if (shared < 1 || !is_product_of_rows(ctx, rest.items, shared))
        return 1;
    for (int count = 2; count <= rest.count && count <= LONGEST_CHAIN_OF_GROUPS; count++) {
        const Group *last = &rest.items[count - 1];
        if (!can_be_link(ctx, last, rest.items, shared))
            break;
        bool is_fed = false;
        for (const Group *link = rest.items; link < last; link++)
            is_fed |= accesses_conflict(&link->accesses, &last->accesses);
        if (last->is_sealed && is_fed &&
            is_chain(s, (Groups){rest.items, count, count}, lifetimes, shared))
            return count;
    }
    return 1;
}

Groups form_chains(Scheduler *s, Groups groups)
{
    Context *ctx = s->ctx;
    Groups links = {0}, launches = {0};
    EACH (group, groups)
        PUSH(ctx, links, in_order_of_left(ctx, *group));
    Lifetimes lifetimes = lifetimes_of(ctx, links);
    for (int i = 0, count; i < links.count; i += count) {
        links.items[i] = groups.items[i]; /* the first sets the order */
        count = chain_length(s, (Groups){links.items + i, links.count - i, 0}, &lifetimes);
        Group last = links.items[i + count - 1];
        if (count > 1) {
            last.inner = (Groups){links.items + i, count - 1, count - 1};
            last.shared_axes = links.items[i].axes.count - 1;
        }
        PUSH(ctx, launches, last);
    }
    return launches;
}

Tensors chain_temporaries(Context *ctx, const Group *chain)
{
    Tensors tensors = {0};
    Map seen = {0};
    EACH (link, chain->inner) {
        EACH (write, link->accesses.writes) {
            Tensor *tensor = (*write)->tensor;
            bool is_variable = map_get(&link->own, tensor) && tensor->rank == link->axes.count;
            if (!is_variable && map_add(ctx, &seen, tensor))
                PUSH(ctx, tensors, tensor);
        }
    }
    return tensors;
}
