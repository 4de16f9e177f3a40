/* Replaces the loads of a pointwise temporary by its formula, where that is safe and wanted. */
#include "schedule/graph/graph.h"

#include <math.h>

/* In instructions. It bounds the depth of an expression. */
enum { LARGEST_FORMULA = 2000 };

enum { ASSUMED_LENGTH = 4096 };

typedef struct Usage {
    LIST(int) writes; /* the statements' numbers */
    int loads, last_read;
    double reads; /* of each element */
    bool is_broadcast;
    bool is_pinned;      /* read by a grid, a loop or a convolution, or by its raw bits */
    bool is_reduced;     /* written by a reduction */
    bool is_shifted;     /* read at subscripts that are not plain indices */
    bool is_overrun;     /* read at subscripts that may be out of range */
    bool may_hang;       /* its formula might, for indices outside their ranges */
    const Stmt *formula; /* once it is to be inlined */
    const Stmt *sampled; /* the same, if only its samples are */
    int cost, expires; /* of the formula with its own inlined; the last statement that may use it */
} Usage;

typedef struct Inliner {
    Scheduler *s;
    InlinePolicy policy;
    void *data;
    int last; /* the last statement's number */
    Map usages;
    Map expanded;
} Inliner;

static Usage *usage_of(Inliner *inliner, const Tensor *tensor)
{
    Usage *usage = map_get(&inliner->usages, tensor);
    if (!usage) {
        usage = NEW(inliner->s->ctx, Usage);
        map_put(inliner->s->ctx, &inliner->usages, tensor, usage);
    }
    return usage;
}

/* A read at one place along a long dimension, as a mean makes for its pivot. It costs little to
 * compute again, and a row that is not read this way can stay in registers. */
static bool is_sample(const Expr *load)
{
    for (int d = 0; d < load->count; d++)
        if (!load->args[d]->indices.count && load->tensor->dims[d]->high > MOST_CHANNELS)
            return true;
    return false;
}

/* How often a subscript takes each value: 3 times for i + k with k < 3, and a half for 2 * i. */
static double visits_of(Context *ctx, Expr *subscript)
{
    double points = 1, span = 1;
    EACH (index, subscript->indices) {
        Expr *step, *rest;
        if (!index_split(ctx, subscript, *index, &step, &rest) || step->op != OP_CONST)
            return 1;
        double last = (double)smaller_of((*index)->high, ASSUMED_LENGTH);
        points *= last + 1;
        span += fabs((double)step->low) * last;
    }
    return points / span;
}

static double reads_by(Context *ctx, const Expr *load)
{
    double reads = 1;
    for (int d = 0; d < load->count; d++)
        reads *= load->args[d]->op == OP_VAR ? 1 : visits_of(ctx, load->args[d]);
    return reads;
}

/* Whether a read moves along the statement's rows, and is the same in many of them. */
static bool is_broadcast(const Stmt *stmt, const Expr *read)
{
    int used = 0;
    bool is_repeated = false, is_along = false;
    EACH (range, stmt->ranges) {
        bool uses = expr_uses(read, range->index);
        used += uses;
        if (range->end->high > MOST_CHANNELS) {
            is_repeated |= !uses;
            is_along = uses;
        }
    }
    return is_repeated && is_along && used == read->indices.count;
}

/* The load that a CPU's product reads in place through a window, or NULL. */
static const Expr *window_of_product(Scheduler *s, const Stmt *stmt)
{
    Contraction product;
    if (s->is_gpu || stmt->kind != STMT_ASSIGN ||
        !find_nested_contraction(s->ctx, stmt->ranges, stmt->value, &product))
        return NULL;
    const Expr *left = unnamed(product.left);
    for (int d = 0; left->op == OP_LOAD && d < left->count; d++)
        if (left->args[d]->indices.count > 1)
            return left;
    return NULL;
}

static void note_accesses(Inliner *inliner, Stmt *stmt, int number)
{
    Context *ctx = inliner->s->ctx;
    Accesses accesses = stmt_accesses(ctx, stmt);
    EACH (write, accesses.writes) {
        Usage *usage = usage_of(inliner, (*write)->tensor);
        PUSH(ctx, usage->writes, number);
        usage->is_reduced |= stmt->value && stmt->value->reduces;
    }
    const Expr *window = window_of_product(inliner->s, stmt);
    if (window)
        usage_of(inliner, window->tensor)->is_pinned = true;
    EACH (read, accesses.reads) {
        Usage *usage = usage_of(inliner, (*read)->tensor);
        usage->loads += !is_sample(*read);
        usage->reads += is_sample(*read) ? 0 : reads_by(ctx, *read);
        usage->is_broadcast |= is_broadcast(stmt, *read);
        usage->last_read = number;
        usage->is_pinned |= stmt->kind != STMT_ASSIGN || (*read)->stored != (*read)->tensor->type;
        usage->is_overrun |= (*read)->detail != 0;
        for (int d = 0; d < (*read)->count; d++)
            usage->is_shifted |= (*read)->args[d]->op != OP_VAR && !is_sample(*read);
    }
}

static bool defines_all(const Scheduler *s, const Stmt *stmt)
{
    return stmt->kind == STMT_ASSIGN && is_transient(s, stmt->target->tensor) &&
           !stmt->value->reduces && sets_every_element(s->ctx, stmt);
}

static bool pads_pixels(Context *ctx, const Stmt *stmt)
{
    const Expr *value = unnamed(stmt->value);
    bool has_fill = value->op == OP_SELECT && value->args[2]->op == OP_CONST;
    const Expr *load = has_fill ? unnamed(value->args[1]) : value;
    if (load->op != OP_LOAD || stmt->ranges.count < 3)
        return false;
    const Expr *test = has_fill ? value->args[0] : in_range(ctx, load);
    Range channels = stmt->ranges.items[stmt->ranges.count - 1];
    return channels.end->high > MOST_CHANNELS && test->indices.count && !test->reads &&
           !expr_uses(test, channels.index);
}

static void decide(Inliner *inliner, Stmt *stmt, int number)
{
    Scheduler *s = inliner->s;
    Tensor *tensor = stmt->target->tensor;
    Usage *usage = usage_of(inliner, tensor);
    int own_cost = usage->cost = expr_cost(s, stmt->value);
    usage->expires = INT32_MAX;
    usage->may_hang = calls_users_loop(s->ctx, stmt->value);
    /* Inlining cannot save memory where a reduction's result, as large, would take its place. */
    bool saves_memory = true;
    Exprs reads = expr_find(s->ctx, stmt->value, OP_LOAD);
    EACH (read, reads) {
        const Usage *source = usage_of(inliner, (*read)->tensor);
        saves_memory &= !source->is_reduced || (*read)->tensor->rank < tensor->rank;
        if (source->formula) {
            usage->cost += source->cost;
            usage->may_hang |= source->may_hang;
            usage->expires = (int)smaller_of(usage->expires, source->expires);
        }
        EACH (write, source->writes)
            if (*write > number)
                usage->expires = (int)smaller_of(usage->expires, *write);
    }
    if (usage->writes.count != 1 || usage->is_pinned || usage->last_read > usage->expires ||
        (usage->is_overrun && usage->may_hang) || usage->cost > LARGEST_FORMULA)
        return;
    /* An inlined reader may take a sample past the last read, but not past the last statement. */
    usage->sampled = usage->expires >= inliner->last ? stmt : NULL;
    Producer producer = {tensor,       usage->cost,       usage->cost - own_cost, usage->loads,
                         usage->reads, usage->is_shifted, usage->is_broadcast,    saves_memory};
    producer.pads_pixels = !producer.inherited && pads_pixels(s->ctx, stmt);
    usage->formula = inliner->policy(inliner->data, &producer) ? stmt : NULL;
}

static Expr *expand(Rewriter *outer, Expr *expr);

static Expr *expand_out_of_range(Rewriter *rewriter, Expr *expr)
{
    return expr->op == OP_LOAD ? expand(rewriter, expr) : for_any_operands(rewriter, expr);
}

/* Expands from the consumer down, so that a long chain of temporaries takes linear time. */
static Expr *expand(Rewriter *outer, Expr *expr)
{
    Context *ctx = outer->ctx;
    Inliner *inliner = outer->data;
    if (expr->op != OP_LOAD)
        return expr;
    const Usage *usage = usage_of(inliner, expr->tensor);
    /* A sample of each column would be computed again in every sweep of the rows. */
    bool is_of_row = is_sample(expr) && !expr->args[expr->count - 1]->indices.count;
    const Stmt *formula = !usage->formula && is_of_row ? usage->sampled : usage->formula;
    if (!formula)
        return expr;
    Expr *value = map_get(&inliner->expanded, expr);
    if (value)
        return value;
    Rewriter rewriter = {ctx, expr->detail ? expand_out_of_range : expand, inliner};
    Vars unsafe = {0};
    for (int d = 0; d < expr->count; d++) {
        map_put(ctx, &rewriter.done, formula->target->args[d], expr->args[d]);
        if (expr->detail >> d & 1)
            PUSH(ctx, unsafe, formula->target->args[d]->var);
    }
    value = rewrite(&rewriter, with_checked_loads(ctx, formula->value, unsafe));
    value = expr_narrow(ctx, expr->stored, value);
    value = expr_select(ctx, in_range(ctx, expr), value, expr_number(ctx, expr->type, 0));
    value = expr_named(ctx, expr->tensor->name, value);
    map_clear(ctx, &rewriter.done);
    map_put(ctx, &inliner->expanded, expr, value);
    return value;
}

Block inline_temporaries(Scheduler *s, Block block, InlinePolicy policy, void *data)
{
    Inliner inliner = {s, policy, data, block.count - 1};
    for (int i = 0; i < block.count; i++)
        note_accesses(&inliner, block.items[i], i);
    Block remaining = {0};
    for (int i = 0; i < block.count; i++) {
        Stmt *stmt = block.items[i];
        bool is_candidate = defines_all(s, stmt);
        if (is_candidate)
            decide(&inliner, stmt, i);
        if (!is_candidate || !usage_of(&inliner, stmt->target->tensor)->formula)
            PUSH(s->ctx, remaining, stmt);
    }
    return block_rewrite(&(Rewriter){s->ctx, expand, &inliner}, remaining);
}
