/* Where a pipeline's stages keep their results, and the tables that gathers from those go by. */
#include "schedule/build/pipeline.h"

/* The rows of a buffer start on cache lines, and do not share their sets. */
enum { ROW_STEP = 16 };

/* In operations. Less than this costs no more than the load that would replace it. */
enum { WORTH_A_TABLE = 2 };

/* Where a stage's elements lie, along each of its axes. A row that is held whole has its channels
 * in the same dimension, and then an element that stays 0. */
typedef struct Buffer {
    const Stage *stage;
    const Expr *result;
    Expr **starts; /* the first position that the buffer holds; NULL where it rolls */
    int whole;     /* the first of the axes in a whole row; or the number of axes */
    int64_t zero;  /* its place in such a row */
    Tensor *local;
} Buffer;

bool rolls(const Piper *piper, Region region)
{
    return region.axis >= 0 && region.axis == piper->schedule->pipeline.rolling;
}

static int dimension_of(const Buffer *buffer, int axis)
{
    return axis_position(buffer->result, buffer->stage->axes.items[axis].index);
}

/* A subscript of -1 reads 0, as one outside the temporary does. */
static Expr *only_if(Context *ctx, Expr *a, Expr *b, Expr *subscript)
{
    return expr_select(ctx, expr_less(ctx, a, b), subscript, expr_int(ctx, -1));
}

static Expr *place_in_whole_row(Context *ctx, const Buffer *buffer, const Expr *load)
{
    Expr *place = expr_int(ctx, 0), *is_inside = expr_bool(ctx, true);
    for (int a = buffer->whole; a < load->count; a++) {
        int d = dimension_of(buffer, a);
        place = expr_add(ctx, expr_mul(ctx, place, expr_int(ctx, buffer->stage->extents[a])),
                         load->args[d]);
        if (load->detail >> d & 1)
            is_inside =
                expr_and(ctx, is_inside, expr_within(ctx, load->args[d], load->tensor->dims[d]));
    }
    return expr_select(ctx, is_inside, place, expr_int(ctx, buffer->zero));
}

static Expr *in_buffer(Rewriter *rewriter, Expr *expr)
{
    Context *ctx = rewriter->ctx;
    const Buffer *buffer = expr->op == OP_LOAD ? map_get(rewriter->data, expr->tensor) : NULL;
    if (!buffer)
        return expr;
    Expr *subscripts[MAX_RANK];
    int checked = 0;
    for (int a = 0; a < buffer->whole; a++) {
        int d = dimension_of(buffer, a);
        Expr *at = expr->args[d];
        subscripts[a] = buffer->starts[a]
                            ? index_simplify(ctx, expr_sub(ctx, at, buffer->starts[a]))
                            : expr_binary(ctx, OP_MOD, at, buffer->local->dims[a]);
        if (!(expr->detail >> d & 1))
            continue;
        checked |= 1 << a;
        subscripts[a] = only_if(ctx, at, expr->tensor->dims[d], subscripts[a]);
        if (buffer->stage->regions[a].axis >= 0)
            subscripts[a] = only_if(ctx, expr_int(ctx, -1), at, subscripts[a]);
    }
    if (buffer->whole < expr->count)
        subscripts[buffer->whole] = place_in_whole_row(ctx, buffer, expr);
    return expr_load(ctx, buffer->local, subscripts, checked);
}

Block in_buffers(Piper *piper, Block body)
{
    return move_accesses(&(Rewriter){piper->ctx, in_buffer, &piper->buffers}, body);
}

static void add_zeros(Piper *piper, const Buffer *buffer)
{
    Context *ctx = piper->ctx;
    Ranges rows = {0};
    Expr *subscripts[MAX_RANK];
    for (int a = 0; a < buffer->whole; a++) {
        Range range = range_to(ctx, buffer->stage->axes.items[a].index->name,
                               buffer->local->dims[a], in_order);
        subscripts[a] = expr_is_int(range.end, 1) ? range.start : expr_var(ctx, range.index);
        if (!expr_is_int(range.end, 1))
            PUSH(ctx, rows, range);
    }
    subscripts[buffer->whole] = expr_int(ctx, buffer->zero);
    Expr *element = expr_load(ctx, buffer->local, subscripts, 0);
    assign_add(ctx, &piper->setup, rows, element, expr_number(ctx, element->type, 0));
}

static int first_whole_axis(const Stage *stage)
{
    int lane = long_axis(stage->axes);
    for (int a = lane; a < stage->axes.count; a++)
        if (stage->regions[a].axis >= 0)
            return stage->axes.count;
    return lane;
}

void add_buffers(Piper *piper, const Stage *stage)
{
    Context *ctx = piper->ctx;
    int count = stage->axes.count, lane = long_axis(stage->axes);
    Buffer buffer = {stage, .starts = NEW_ARRAY(ctx, Expr *, count), first_whole_axis(stage), 1};
    int64_t *dims = duplicate(ctx, stage->extents, (size_t)count * sizeof(int64_t));
    for (int a = 0; a < count; a++) {
        Region region = stage->regions[a];
        if (region.axis < 0)
            buffer.starts[a] = expr_int(ctx, 0);
        else if (!rolls(piper, region))
            buffer.starts[a] = region_start(ctx, region, piper->tiles[region.axis].start);
        buffer.zero *= a >= buffer.whole ? dims[a] : 1;
    }
    bool is_whole = buffer.whole < count;
    if (piper->schedule->workers == 1)
        dims[lane] =
            round_up(is_whole ? buffer.zero + NEARBY_REACH : dims[lane], 2 * ROW_STEP) + ROW_STEP;
    EACH (result, stage->results) {
        const Tensor *tensor = (*result)->tensor;
        buffer.result = *result;
        buffer.local = local_new(ctx, format_text(ctx, "%s_rows", tensor->name), tensor->type,
                                 is_whole ? lane + 1 : count, dims, 0);
        buffer.local->has_slack = is_whole;
        buffer.local->low = tensor->low;
        buffer.local->high = tensor->high;
        if (is_whole)
            add_zeros(piper, &buffer);
        map_put(ctx, &piper->buffers, tensor, duplicate(ctx, &buffer, sizeof buffer));
    }
}

/* ---- Tables ---- */

typedef struct Tabler {
    Piper *piper;
    Range lanes;
    Exprs writes;
    Block entries; /* the statements that fill the tables */
    Map done;
} Tabler;

static bool is_same_in_every_row(const Tabler *tabler, Expr *expr)
{
    Context *ctx = tabler->piper->ctx;
    if (expr->indices.count != 1 || !expr_uses(expr, tabler->lanes.index) || expr->reduces ||
        uses_variables(ctx, expr))
        return false;
    Exprs loads = expr_find(ctx, expr, OP_LOAD);
    EACH (load, loads)
        if ((*load)->tensor->role == ROLE_LOCAL || touches(tabler->writes, (*load)->tensor))
            return false;
    return true;
}

/* A table's positions fit 32 bits, in which lanes divide far faster. */
static Expr *divided_in_32_bits(Rewriter *rewriter, Expr *expr)
{
    Context *ctx = rewriter->ctx;
    bool divides = expr->op == OP_QUOT || expr->op == OP_FLOORDIV;
    if ((!divides && expr->op != OP_REM && expr->op != OP_MOD) || expr->args[0] != rewriter->data ||
        expr->args[1]->op != OP_CONST || expr->args[1]->low < 1 || expr->args[1]->low > INT32_MAX)
        return expr;
    Expr *position = expr_named(ctx, "position", expr_convert(ctx, TYPE_I32, expr->args[0]));
    return expr_convert(ctx, TYPE_I64,
                        expr_binary(ctx, divides ? OP_QUOT : OP_REM, position,
                                    expr_convert(ctx, TYPE_I32, expr->args[1])));
}

static Expr *table_of(Tabler *tabler, const char *name, Expr *value)
{
    Context *ctx = tabler->piper->ctx;
    Tensor *table =
        local_new(ctx, name, value->type, 1, &tabler->piper->schedule->pipeline.table_room, 0);
    Expr *at = expr_var(ctx, tabler->lanes.index), *entry = expr_load(ctx, table, &at, 0);
    value = expr_rewrite(ctx, value, divided_in_32_bits, at);
    block_add(ctx, &tabler->entries, (Stmt){STMT_ASSIGN, .target = entry, .value = value});
    return entry;
}

/* Of a load's subscripts, only a place in a whole row goes in a table. */
static Expr *tabulated_load(Tabler *tabler, Expr *load)
{
    Context *ctx = tabler->piper->ctx;
    int last = load->count - 1;
    if (!load->tensor->has_slack || !is_same_in_every_row(tabler, load->args[last]) ||
        load_step(ctx, load, tabler->lanes.index))
        return load;
    Expr **subscripts = duplicate(ctx, load->args, (size_t)load->count * sizeof(Expr *));
    Expr *place = map_get(&tabler->done, subscripts[last]);
    if (!place) {
        place = table_of(tabler, "places", expr_convert(ctx, TYPE_I32, subscripts[last]));
        place = expr_convert(ctx, TYPE_I64, place);
        map_put(ctx, &tabler->done, subscripts[last], place);
    }
    subscripts[last] = place;
    return expr_rebuild(ctx, load, subscripts);
}

static Expr *tabulated(Tabler *tabler, Expr *expr)
{
    Context *ctx = tabler->piper->ctx;
    Expr *result = map_get(&tabler->done, expr);
    if (result || !expr_uses(expr, tabler->lanes.index) || expr->op == OP_REDUCE)
        return result ? result : expr;
    if (type_is_float(expr->type) && expr->tree_size > WORTH_A_TABLE &&
        is_same_in_every_row(tabler, expr)) {
        result = table_of(
            tabler, expr->op == OP_NAMED ? format_text(ctx, "%s_table", expr->name) : "weights",
            expr);
    } else if (expr->op == OP_LOAD) {
        result = tabulated_load(tabler, expr);
    } else {
        Expr **args = NEW_ARRAY(ctx, Expr *, expr->count);
        for (int i = 0; i < expr->count; i++)
            args[i] = tabulated(tabler, expr->args[i]);
        result = expr_rebuild(ctx, expr, args);
    }
    map_put(ctx, &tabler->done, expr, result);
    return result;
}

Block with_tables(Piper *piper, Block body, Range lanes)
{
    enum { MOST_TABLES = 12 };
    Context *ctx = piper->ctx;
    Tabler tabler = {piper, lanes, block_accesses(ctx, body).writes};
    Block reading = {0};
    EACH (item, body) {
        Stmt *stmt = block_add(ctx, &reading, **item);
        stmt->value = stmt->value ? tabulated(&tabler, stmt->value) : NULL;
    }
    if (!tabler.entries.count || tabler.entries.count > MOST_TABLES)
        return body;
    Range own = range_new(ctx, lanes.index->name, lanes.start, lanes.end);
    own.index->spread = (Spread){1, 1, lanes.index->spread.width};
    nest_add(ctx, &piper->setup, (Ranges){&own, 1, 1},
             substitute_in(ctx, tabler.entries, lanes.index, expr_var(ctx, own.index)));
    return reading;
}
