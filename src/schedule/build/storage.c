/* Where locals live: in a worker's registers, in memory that a program's workers share, or, when a
 * device has too little of that, in scratch. */
#include "schedule/build/build.h"

/* What a worker's part in a reduction may need, where there are no shuffles. */
enum { EXCHANGE_BYTES = 16 };

typedef struct Owner {
    Ranges ranges; /* as dealt out around the first access */
    bool is_shared;
} Owner;

typedef struct Survey {
    Context *ctx;
    bool has_team;
    Map owners;
    Tensors locals;
} Survey;

static bool dealt_alike(Range a, Range b)
{
    Spread first = a.index->spread;
    Spread second = b.index->spread;
    return a.start == b.start && a.end == b.end && first.workers == second.workers &&
           first.tiles == second.tiles && first.width == second.width;
}

/* `around` holds the enclosing ranges that are dealt out. An element stays with one worker if they
 * are its subscripts, none is a loop, and every access deals them alike. */
static void note_access(Survey *survey, const Expr *load, Ranges around, bool is_plain)
{
    Context *ctx = survey->ctx;
    if (load->tensor->role != ROLE_LOCAL)
        return;
    Owner *owner = map_get(&survey->owners, load->tensor);
    if (!owner) {
        owner = duplicate(ctx, &(Owner){around}, sizeof(Owner));
        map_put(ctx, &survey->owners, load->tensor, owner);
        PUSH(ctx, survey->locals, load->tensor);
    }
    owner->is_shared |= !is_plain || load->detail || load->count != around.count ||
                        type_is_narrow(load->tensor->type);
    for (int d = 0; d < load->count && !owner->is_shared; d++) {
        Range range = around.items[d];
        owner->is_shared = load->args[d] != expr_var(ctx, range.index) ||
                           !range_is_one_step(ctx, range) || range.start->op != OP_CONST ||
                           !dealt_alike(range, owner->ranges.items[d]);
    }
}

static Ranges within(Context *ctx, Ranges around, Range range)
{
    around.capacity = around.count;
    if (spread_span(range.index->spread) > 1)
        PUSH(ctx, around, range);
    return around;
}

/* All the workers of a team set what has no subscript for their range, so each has it to read. */
static Ranges ranges_of_read(const Survey *survey, const Expr *load, Ranges around)
{
    bool is_scalar = true;
    EACH (range, around)
        is_scalar &= range - around.items >= load->count || range->index->spread.width == 1;
    if (survey->has_team && is_scalar && load->count < around.count)
        around.count = load->count;
    return around;
}

static void survey_expr(Survey *survey, Expr *expr, Ranges around, Map *seen)
{
    if (!expr->reads || map_get(seen, expr))
        return;
    map_put(survey->ctx, seen, expr, expr);
    if (expr->op == OP_LOAD)
        note_access(survey, expr, ranges_of_read(survey, expr, around), true);
    if (expr->op == OP_REDUCE) {
        /* Tensor cores take their left operand with the depth in place of the columns. */
        Ranges outer = {around.items, around.count - (expr->var->matrix_terms > 0)};
        survey_expr(survey, expr->args[0], within(survey->ctx, outer, reduction_range(expr)),
                    &(Map){0});
    }
    for (int i = expr->op == OP_REDUCE; i < expr->count; i++)
        survey_expr(survey, expr->args[i], around, seen);
}

static void survey_block(Survey *survey, Block block, Ranges around)
{
    EACH (item, block) {
        const Stmt *stmt = *item;
        Ranges inside = around;
        EACH (range, stmt->ranges) {
            survey_expr(survey, range->end, inside, &(Map){0});
            inside = within(survey->ctx, inside, *range);
        }
        if (stmt->target) {
            note_access(survey, stmt->target, inside, stmt->mode == STORE_SET);
            survey_expr(survey, stmt->target, inside, &(Map){0});
        }
        if (stmt->value)
            survey_expr(survey, stmt->value, inside, &(Map){0});
        survey_block(survey, stmt->body, inside);
    }
}

static bool copies_in_bulk(Block block)
{
    EACH (stmt, block)
        if ((*stmt)->mode == STORE_BULK || copies_in_bulk((*stmt)->body))
            return true;
    return false;
}

/* Whether the workers may combine values through memory, or count bulk copies there. */
static bool needs_exchange(Context *ctx, Block block)
{
    Exprs nodes = block_nodes(ctx, block);
    EACH (node, nodes)
        if ((*node)->op == OP_REDUCE && !(*node)->var->matrix_terms)
            return true;
    return copies_in_bulk(block);
}

int64_t place_locals(Scheduler *s, const Stmt *launch, int subgroup)
{
    Survey survey = {s->ctx, launch->workers > 1};
    survey_block(&survey, launch->body, (Ranges){0});
    int64_t bytes = launch->workers > 1 && needs_exchange(s->ctx, launch->body)
                        ? (int64_t)launch->workers * EXCHANGE_BYTES / (subgroup ? subgroup : 1)
                        : 0;
    EACH (local, survey.locals) {
        const Owner *owner = map_get(&survey.owners, *local);
        (*local)->is_private = !owner->is_shared;
        int64_t elements = smaller_of(tensor_elements(s->ctx, *local)->high, INT32_MAX);
        if (owner->is_shared)
            bytes += (elements * type_info[(*local)->type].bytes + 63) / 64 * 64;
    }
    return bytes;
}

typedef struct Spiller {
    Expr *program, *programs;
    Map scratch; /* local -> the tensor that holds it for every program */
} Spiller;

static Expr *spill(Rewriter *rewriter, Expr *expr)
{
    Context *ctx = rewriter->ctx;
    Spiller *spiller = rewriter->data;
    if (expr->op != OP_LOAD || expr->tensor->role != ROLE_LOCAL || expr->tensor->is_private)
        return expr;
    const Tensor *local = expr->tensor;
    Expr *dims[MAX_RANK + 1] = {spiller->programs};
    Expr *subscripts[MAX_RANK + 1] = {spiller->program};
    for (int d = 0; d < local->rank; d++) {
        dims[d + 1] = local->dims[d];
        subscripts[d + 1] = expr->args[d];
    }
    Tensor *scratch = map_get(&spiller->scratch, local);
    if (!scratch) {
        scratch = tensor_new(ctx, local->name, ROLE_TEMPORARY, local->type, local->rank + 1, dims);
        map_put(ctx, &spiller->scratch, local, scratch);
    }
    return expr_load(ctx, scratch, subscripts, expr->detail << 1);
}

void spill_locals(Context *ctx, Stmt *launch)
{
    Spiller spiller = {expr_int(ctx, 0), expr_int(ctx, 1)};
    EACH (range, launch->ranges) {
        Expr *count = at_least(ctx, range->end, 0);
        spiller.program =
            expr_add(ctx, expr_mul(ctx, spiller.program, count), expr_var(ctx, range->index));
        spiller.programs = expr_mul(ctx, spiller.programs, count);
    }
    launch->body = move_accesses(&(Rewriter){ctx, spill, &spiller}, launch->body);
}
