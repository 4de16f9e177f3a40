/* Replaces the loads of a pointwise temporary by its formula, where that is safe and not too dear.
 */
#include "schedule/scheduler.h"

/* In instructions repeated. The last limit also bounds the depth of an expression. */
enum { CHEAP = 8, WORTH_SAVING_A_PASS = 300, LARGEST_FORMULA = 2000 };

enum { SHORT_DIMENSION = 4 };

typedef struct Usage {
    LIST(int) writes; /* the statements' numbers */
    int loads, last_read;
    bool is_pinned;      /* read by a grid, or by its raw bits */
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
    const Map *forced;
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
        if (!load->args[d]->indices.count && load->tensor->dims[d]->high > SHORT_DIMENSION)
            return true;
    return false;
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
    EACH (read, accesses.reads) {
        Usage *usage = usage_of(inliner, (*read)->tensor);
        usage->loads += !is_sample(*read);
        usage->last_read = number;
        usage->is_pinned |= stmt->kind != STMT_ASSIGN || (*read)->stored != (*read)->tensor->type;
        usage->is_overrun |= (*read)->detail != 0;
        for (int d = 0; d < (*read)->count; d++)
            usage->is_shifted |= (*read)->args[d]->op != OP_VAR && !is_sample(*read);
    }
}

static bool defines_all(Context *ctx, const Stmt *stmt)
{
    return stmt->kind == STMT_ASSIGN && stmt->target->tensor->role == ROLE_TEMPORARY &&
           !type_is_narrow(stmt->target->stored) && !stmt->value->reduces &&
           sets_every_element(ctx, stmt);
}

static void decide(Inliner *inliner, Stmt *stmt, int number)
{
    Scheduler *s = inliner->s;
    Tensor *tensor = stmt->target->tensor;
    Usage *usage = usage_of(inliner, tensor);
    usage->cost = expr_cost(s, stmt->value);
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
    int64_t repeated = (int64_t)usage->cost * (usage->loads - 1);
    if (usage->writes.count != 1 || usage->is_pinned || usage->last_read > usage->expires ||
        (usage->is_overrun && usage->may_hang) || usage->cost > LARGEST_FORMULA)
        return;
    /* An inlined reader may take a sample past the last read, but not past the last statement. */
    usage->sampled = usage->expires >= inliner->last ? stmt : NULL;
    if (repeated > WORTH_SAVING_A_PASS && tensor->rank > 0)
        return;
    if (repeated <= CHEAP || tensor->rank == 0 || usage->is_shifted ||
        map_get(inliner->forced, tensor))
        usage->formula = stmt;
    else if (saves_memory)
        PUSH(s->ctx, s->kept, tensor);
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
    const Stmt *formula = !usage->formula && is_sample(expr) ? usage->sampled : usage->formula;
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
    value = expr_select(ctx, in_range(ctx, expr), value, expr_number(ctx, expr->type, 0));
    value = expr_named(ctx, expr->tensor->name, value);
    map_put(ctx, &inliner->expanded, expr, value);
    return value;
}

Block inline_temporaries(Scheduler *s, Block block, const Map *forced)
{
    Inliner inliner = {s, forced, block.count - 1};
    s->kept = (Tensors){0};
    for (int i = 0; i < block.count; i++)
        note_accesses(&inliner, block.items[i], i);
    Block remaining = {0};
    for (int i = 0; i < block.count; i++) {
        Stmt *stmt = block.items[i];
        bool is_candidate = defines_all(s->ctx, stmt);
        if (is_candidate)
            decide(&inliner, stmt, i);
        if (!is_candidate || !usage_of(&inliner, stmt->target->tensor)->formula)
            PUSH(s->ctx, remaining, stmt);
    }
    return block_rewrite(&(Rewriter){s->ctx, expand, &inliner}, remaining);
}
