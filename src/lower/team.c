/* What only a program of several workers needs: barriers, reductions across workers, locals kept in
 * registers, and the alignment of wide accesses. */
#include "ir/runs.h"
#include "lower/lowering.h"

static Exprs shared_only(Context *ctx, Exprs loads)
{
    Exprs shared = {0};
    EACH (load, loads)
        if (!(*load)->tensor->is_private)
            PUSH(ctx, shared, *load);
    return shared;
}

static void require_all_workers(const Frame *frame)
{
    if (frame->diverges)
        fail(frame->lowering->ctx, NOWHERE,
             "internal: a barrier or shuffle is in a loop that not all workers run alike");
}

static void barrier(const Frame *frame)
{
    require_all_workers(frame);
    emit(frame, (Stmt){STMT_BARRIER});
    frame->lowering->unsynced = (Accesses){0};
}

/* Puts a barrier before `next` if it depends on what other workers may still be doing. */
void synchronise(Frame *frame, Accesses next, bool overlaps)
{
    Lowering *lowering = frame->lowering;
    Context *ctx = lowering->ctx;
    next = (Accesses){shared_only(ctx, next.reads), shared_only(ctx, next.writes)};
    if (!overlaps && accesses_conflict(&lowering->unsynced, &next))
        barrier(frame);
    EACH (read, next.reads)
        PUSH(ctx, lowering->unsynced.reads, *read);
    EACH (write, next.writes)
        PUSH(ctx, lowering->unsynced.writes, *write);
}

/* The workers that combine their values by shuffles. */
static int shuffling_group(const Lowering *lowering)
{
    int group = machine_subgroup(lowering->machine, lowering->plan->config);
    return group ? group : 1;
}

static bool ends_in_lone_store(const Stmt *stmt)
{
    if (stmt->kind == STMT_NEST && !stmt->ranges.count && stmt->body.count)
        return ends_in_lone_store(stmt->body.items[stmt->body.count - 1]);
    return stmt->kind == STMT_ASSIGN && !stmt->target->tensor->is_private;
}

/* PoCL 3.1 loses one worker's store if a loop that the workers share comes before the next
 * barrier, even a helper's loop over lanes. A reduction through memory has several barriers
 * already, and such a store mostly follows one, so one more costs little. */
void settle_before_loops(Frame *frame, const Stmt *previous, const Stmt *stmt)
{
    bool is_at_risk = stmt->value ? stmt->value->reduces : previous && ends_in_lone_store(previous);
    if (is_at_risk && frame->lowering->unsynced.writes.count && !frame->diverges &&
        shuffling_group(frame->lowering) == 1)
        barrier(frame);
}

static Expr *exchange_slot(const Frame *frame, Type type, Expr *offset)
{
    Lowering *lowering = frame->lowering;
    Context *ctx = lowering->ctx;
    Tensor *exchange = map_get(&lowering->exchanges, &type_info[type]);
    if (!exchange) {
        Expr *size = expr_int(ctx, lowering->pass->workers / shuffling_group(lowering));
        exchange = tensor_new(ctx, "exchange", ROLE_LOCAL, type, 1, &size);
        map_put(ctx, &lowering->exchanges, &type_info[type], exchange);
        PUSH(ctx, lowering->pass->locals, exchange);
    }
    Expr *args[] = {index_simplify(ctx, offset), expr_int(ctx, 0), expr_bool(ctx, true)};
    return expr_make(ctx,
                     (Expr){OP_READ, type, 1, 3, args, ACCESS_SCALAR, type, .tensor = exchange});
}

static void write_if(const Frame *frame, Expr *condition, Expr *slot, Expr *value)
{
    emit_if(frame, condition, (Stmt){STMT_WRITE, .target = slot, .value = value});
}

/* Each subgroup, or each worker where there are none, posts its value. Many values are first
 * thinned by a few workers; then everyone combines the rest in the same order. */
static void combine_through_memory(const Frame *frame, Op combine, Expr *value, int group)
{
    enum { MOST_READ_BY_ALL = 16 };
    Context *ctx = frame->lowering->ctx;
    Expr *worker = expr_var(ctx, frame->lowering->pass->worker);
    Expr *size = expr_int(ctx, group);
    int count = frame->team / group;
    Expr *own = expr_binary(ctx, OP_QUOT, worker, size);
    Expr *first = expr_mul(ctx, expr_binary(ctx, OP_QUOT, worker, expr_int(ctx, frame->team)),
                           expr_int(ctx, count));
    Expr *leads = expr_binary(ctx, OP_EQ, expr_binary(ctx, OP_REM, worker, size), expr_int(ctx, 0));
    write_if(frame, leads, exchange_slot(frame, value->type, own), value);
    emit(frame, (Stmt){STMT_BARRIER});
    for (; count > MOST_READ_BY_ALL; count /= 4) {
        Expr *sum = value;
        for (int i = 0; i < 4; i++) {
            Expr *part =
                exchange_slot(frame, value->type, expr_add(ctx, own, expr_int(ctx, i * count / 4)));
            sum = i ? expr_binary(ctx, combine, sum, part) : part;
        }
        Expr *thins = expr_less(ctx, frame->rank, expr_int(ctx, count / 4 * group));
        write_if(frame, expr_and(ctx, leads, thins), exchange_slot(frame, value->type, own), sum);
        emit(frame, (Stmt){STMT_BARRIER});
    }
    emit_set(frame, value, exchange_slot(frame, value->type, first));
    Var *other = var_new(ctx, VAR_INDEX, "other", TYPE_I64);
    Stmt loop = {STMT_FOR, .step = expr_int(ctx, 1)};
    PUSH(ctx, loop.ranges, (Range){other, expr_int(ctx, 1), expr_int(ctx, count)});
    Frame inner = frame_within(frame, &loop.body);
    Expr *part = exchange_slot(frame, value->type, expr_add(ctx, first, expr_var(ctx, other)));
    emit_set(&inner, value, expr_binary(ctx, combine, value, part));
    emit(frame, loop);
    barrier(frame);
}

/* Gives every worker of the team the combination of all their values, which may be vectors only
 * where the team is one worker. */
Expr *combine_team(Frame *frame, Op combine, Expr *value, const char *name)
{
    Context *ctx = frame->lowering->ctx;
    int group = shuffling_group(frame->lowering);
    Type type = value->type;
    require_all_workers(frame);
    value = expr_convert(ctx, type == TYPE_BOOL ? TYPE_I32 : type, value);
    value = declare(frame->lowering, frame->scope, name, value, true);
    for (int distance = (frame->team < group ? frame->team : group) / 2; distance > 0;
         distance /= 2) {
        Expr *other = expr_make(
            ctx, (Expr){OP_SHUFFLE, value->type, .count = 1, .args = &value, .detail = distance});
        emit_set(frame, value, expr_binary(ctx, combine, value, other));
    }
    if (frame->team > group)
        combine_through_memory(frame, combine, value, group);
    return expr_convert(ctx, type, value);
}

/* A private local is only ever reached at offsets that depend on the worker alone. */
Expr *private_variable(const Frame *frame, const Expr *read)
{
    Lowering *lowering = frame->lowering;
    Context *ctx = lowering->ctx;
    Map *variables = map_get(&lowering->privates, read->tensor);
    if (!variables) {
        variables = NEW(ctx, Map);
        map_put(ctx, &lowering->privates, read->tensor, variables);
    }
    Expr *variable = map_get(variables, read->args[0]);
    if (!variable) {
        const char *name = format_text(ctx, "%s%d", read->tensor->name, variables->count);
        Expr *zero = expr_splat(ctx, expr_number(ctx, read->type, 0), read->lanes);
        variable = declare(lowering, lowering->setup, name, zero, true);
        map_put(ctx, variables, read->args[0], variable);
    }
    return variable;
}

/* The condition on sizes under which `term` is sure to be a multiple of `count`. */
static Expr *multiple_when(Context *ctx, Expr *term, int count)
{
    if (index_is_multiple(ctx, term, count))
        return expr_bool(ctx, true);
    Rewriter drop_varying = {ctx};
    Exprs factors = index_factors(ctx, term);
    EACH (factor, factors)
        if (!is_known_on_entry(ctx, *factor) || uses_turns(ctx, *factor))
            map_put(ctx, &drop_varying.done, *factor, expr_int(ctx, 1));
    Expr *rest = expr_binary(ctx, OP_MOD, rewrite(&drop_varying, term), expr_int(ctx, count));
    return expr_binary(ctx, OP_EQ, rest, expr_int(ctx, 0));
}

/* Whether the plan's conditions so far make it a multiple of `count`. */
static bool is_asked_multiple(const Lowering *lowering, Expr *expr, int count)
{
    if (expr->op == OP_MIN || expr->op == OP_MAX)
        return is_asked_multiple(lowering, expr->args[0], count) &&
               is_asked_multiple(lowering, expr->args[1], count);
    Exprs terms = index_terms(lowering->ctx, expr);
    EACH (term, terms) {
        const Expr *condition = multiple_when(lowering->ctx, *term, count);
        if (!expr_is_int(condition, true) && !map_get(lowering->asked, condition))
            return false;
    }
    return true;
}

bool ask_multiples(Lowering *lowering, Exprs steps, int count)
{
    Context *ctx = lowering->ctx;
    Exprs conditions = {0};
    EACH (step, steps) {
        Exprs terms = index_terms(ctx, *step);
        EACH (term, terms) {
            Expr *condition = multiple_when(ctx, *term, count);
            if (expr_is_int(condition, false))
                return false;
            if (!expr_is_int(condition, true))
                PUSH(ctx, conditions, condition);
        }
    }
    if (!lowering->may_align)
        return !conditions.count;
    EACH (condition, conditions) {
        if (!map_get(lowering->asked, *condition))
            lowering->plan->when = expr_and(ctx, lowering->plan->when, *condition);
        map_put(ctx, lowering->asked, *condition, *condition);
    }
    return true;
}

bool ask_alignment(Lowering *lowering, Tensor *tensor, Exprs steps, int count)
{
    tensor = tensor->whole ? tensor->whole : tensor;
    bool is_param = tensor_is_param(tensor) && !tensor->values;
    if ((is_param && !lowering->may_align) || !ask_multiples(lowering, steps, count))
        return false;
    if (is_param && map_add(lowering->ctx, lowering->asked, tensor))
        PUSH(lowering->ctx, lowering->plan->aligned, tensor);
    return true;
}

/* Whether a contiguous access can count on alignment, which only CUDA's wide loads need. */
Access wide_access(const Frame *frame, const Expr *load)
{
    Lowering *lowering = frame->lowering;
    Context *ctx = lowering->ctx;
    if (!machine_has(lowering->machine, NEEDS_ALIGNED_VECTORS))
        return ACCESS_CONTIGUOUS;
    int count = 16 / type_info[load->stored].bytes;
    count = frame->lane.index->spread.width < count ? frame->lane.index->spread.width : count;
    Expr *first =
        expr_substitute(ctx, load_offset(ctx, load), frame->lane.index, frame->lane.start);
    Tensor *tensor = load->tensor;
    if (tensor->whole) {
        int64_t offset = tensor->field->offset / type_info[tensor->type].bytes;
        first = expr_add(ctx, first, expr_int(ctx, offset));
    }
    Alignment alignment = frame->lane.index->alignment;
    Lowering asker = *lowering;
    asker.may_align &= alignment != ALIGNMENT_TESTED;
    if (ask_alignment(&asker, tensor, (Exprs){&first, 1, 1}, count))
        return ACCESS_ALIGNED;
    return alignment == ALIGNMENT_ASKED ? ACCESS_CONTIGUOUS : ACCESS_TESTED;
}

bool has_whole_vectors(const Frame *frame, Block body)
{
    Lowering *lowering = frame->lowering;
    Context *ctx = lowering->ctx;
    Range lane = frame->lane;
    if (!lowering->may_align || !machine_has(lowering->machine, NEEDS_ALIGNED_VECTORS))
        return false;
    Exprs loads = all_accesses(ctx, block_accesses(ctx, body));
    EACH (load, loads)
        if (tensor_is_param((*load)->tensor) && is_contiguous(ctx, *load, lane.index) &&
            !is_run(*load))
            wide_access(frame, *load);
    return is_asked_multiple(lowering, lane.start, lane.index->spread.width) &&
           is_asked_multiple(lowering, lane.end, lane.index->spread.width);
}
