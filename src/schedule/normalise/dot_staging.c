/* Lays an operand of a dot instruction out as the instruction takes it: narrow, in the order of the
 * other operand's words, and filled up with zeros. The scales of its blocks are computed ahead too.
 */
#include "schedule/normalise/dots.h"

#include "ir/runs.h"

/* The step between the members, if that holds from one period to the next too; else 0. */
static int64_t even_step(Selection selection)
{
    Integers members = selection.members;
    int64_t step = selection.period / members.count;
    for (int i = 0; i < members.count; i++)
        if (members.items[i] != members.items[0] + i * step)
            return 0;
    return step * members.count == selection.period ? step : 0;
}

/* The position in the sum of the element that goes to `place`. */
static Expr *position_of(Context *ctx, Selection selection, Expr *place)
{
    Integers members = selection.members;
    Expr *period = expr_int(ctx, selection.period), *count = expr_int(ctx, members.count);
    Expr *start = expr_mul(ctx, selection.first, period);
    int64_t step = selection.periods->high == 1 && selection.period < members.count
                       ? even_step((Selection){members.count, members})
                       : even_step(selection);
    if (step)
        return expr_add(ctx, expr_add(ctx, start, expr_mul(ctx, place, expr_int(ctx, step))),
                        expr_int(ctx, members.items[0]));
    Value *values = NEW_ARRAY(ctx, Value, members.count);
    for (int i = 0; i < members.count; i++)
        values[i].integer = members.items[i];
    Tensor *order = table_new(ctx, "ORDER", TYPE_I32, 1, &count, values);
    Expr *member = expr_binary(ctx, OP_REM, place, count);
    start = expr_add(ctx, start, expr_mul(ctx, expr_binary(ctx, OP_QUOT, place, count), period));
    return expr_add(ctx, start, expr_convert(ctx, TYPE_I64, expr_load(ctx, order, &member, 0)));
}

static bool is_within_sum(const IntegerSum *sum, Selection selection)
{
    Context *ctx = sum->s->ctx;
    int64_t period =
        selection.period > selection.members.count ? selection.period : selection.members.count;
    Expr *end = expr_add(ctx, selection.first, selection.periods);
    return index_equal(ctx, expr_mul(ctx, end, expr_int(ctx, period)), sum->depth.end);
}

/* Whether checks on the load would give the zeros that follow the sum's last element. */
static bool can_be_cut(const IntegerSum *sum, const Expr *load)
{
    int last = load->count - 1;
    return machine_has(sum->s->machine, CAN_CUT_RUNS) &&
           axis_position(load, sum->depth.index) == last &&
           load->tensor->dims[last] == sum->depth.end;
}

static bool is_ready(const IntegerSum *sum, Expr *load, Type type, Selection selection)
{
    Context *ctx = sum->s->ctx;
    int last = load->count - 1;
    if (load->op != OP_LOAD || load->stored != type || load->tensor->values || last < 0 ||
        (load->detail >> last & 1) || !expr_is_int(load->tensor->strides[last], 1))
        return false;
    for (int d = 0; d < last; d++)
        if (expr_uses(load->args[d], sum->depth.index))
            return false;
    return is_contiguous(ctx, load, sum->depth.index) && even_step(selection) == 1 &&
           expr_is_int(selection.first, 0) &&
           (is_within_sum(sum, selection) || can_be_cut(sum, load));
}

/* The copy's dimensions but the last: their ranges, and the subscripts at which it is read. */
typedef struct Frame {
    Ranges ranges;
    Expr *subscripts[MAX_RANK];
    Expr *value; /* in those ranges' indices */
} Frame;

/* An operand with a window is copied pixel by pixel, and not once for each place in the window. */
static bool frame_window(const IntegerSum *sum, Expr *operand, Frame *frame)
{
    Context *ctx = sum->s->ctx;
    Block padding = {0};
    Expr *load = padded_copy(ctx, &padding, operand, sum->around);
    int along = padding.count ? axis_position(load, sum->depth.index) : -1;
    for (int d = 0; along >= 0 && d < load->count; d++)
        along = d != along && expr_uses(load->args[d], sum->depth.index) ? -1 : along;
    if (along < 0)
        return false;
    const Stmt *copy = padding.items[0];
    for (int d = 0; d < load->count; d++) {
        if (d != along) {
            frame->subscripts[frame->ranges.count] = load->args[d];
            PUSH(ctx, frame->ranges, copy->ranges.items[d]);
        }
    }
    frame->value = expr_substitute(ctx, copy->value, copy->ranges.items[along].index,
                                   expr_var(ctx, sum->depth.index));
    return true;
}

static Frame frame_of(const IntegerSum *sum, Expr *operand)
{
    Frame frame = {.value = operand};
    if (frame_window(sum, operand, &frame))
        return frame;
    EACH (range, sum->around) {
        if (range->index != sum->depth.index && expr_uses(operand, range->index)) {
            frame.subscripts[frame.ranges.count] = expr_var(sum->s->ctx, range->index);
            PUSH(sum->s->ctx, frame.ranges, *range);
        }
    }
    return frame;
}

/* The one that the copy is named after. */
static Expr *main_load(const IntegerSum *sum, Expr *operand)
{
    Exprs loads = expr_find(sum->s->ctx, operand, OP_LOAD);
    EACH (load, loads)
        if (expr_uses(*load, sum->depth.index))
            return *load;
    return operand;
}

Expr *side_by_side(const IntegerSum *sum, Expr *operand, Type type, Selection selection)
{
    Context *ctx = sum->s->ctx;
    if (is_ready(sum, unnamed(operand), type, selection))
        return is_within_sum(sum, selection)
                   ? unnamed(operand)
                   : with_checked_loads(ctx, unnamed(operand),
                                        (Vars){(Var *[]){sum->depth.index}, 1, 1});
    Frame frame = frame_of(sum, operand);
    Var *depth = sum->depth.index;
    Range places =
        range_new(ctx, depth->name, expr_int(ctx, 0),
                  expr_mul(ctx, selection.periods, expr_int(ctx, selection.members.count)));
    Expr *position = index_simplify(ctx, position_of(ctx, selection, expr_var(ctx, places.index)));
    Expr *value = expr_convert(ctx, TYPE_I32, frame.value);
    if (is_within_sum(sum, selection))
        value = expr_substitute(ctx, value, depth, position);
    else
        value =
            expr_select(ctx, expr_less(ctx, position, sum->depth.end),
                        expr_substitute(ctx, with_checked_loads(ctx, value, (Vars){&depth, 1, 1}),
                                        depth, position),
                        expr_number(ctx, TYPE_I32, 0));
    frame.subscripts[frame.ranges.count] = expr_var(ctx, depth);
    PUSH(ctx, frame.ranges, places);
    const char *name =
        name_after(ctx, main_load(sum, operand), expr_is_int(selection.first, 0) ? "runs" : "tail");
    Expr *copy = tensor_over(ctx, name, ROLE_TEMPORARY, type, frame.ranges);
    add_afresh(
        ctx, sum->out,
        (Stmt){STMT_ASSIGN, operand->position, frame.ranges, .target = copy, .value = value});
    return expr_load(ctx, copy->tensor, frame.subscripts, 0);
}

typedef struct Hoister {
    Scheduler *s;
    Block *out;
    Vars columns;
    int own_count; /* of the ranges that are the statement's */
} Hoister;

/* Whether it is a float that changes along some sum, and not from column to column. */
static bool is_row_scale(const Hoister *hoister, const Expr *expr, Ranges around)
{
    bool is_summed = false;
    EACH (column, hoister->columns)
        if (expr_uses(expr, *column))
            return false;
    for (int i = hoister->own_count; i < around.count; i++)
        is_summed |= expr_uses(expr, around.items[i].index);
    return is_summed && type_is_float(expr->type) && expr->reads;
}

/* No formula may take the place of the load, as one would that looks cheap. */
static Expr *stored_ahead(const Hoister *hoister, Expr *value, Ranges around)
{
    Context *ctx = hoister->s->ctx;
    Expr *load = unnamed(value);
    Ranges used = {0};
    EACH (range, around)
        if (expr_uses(value, range->index))
            PUSH(ctx, used, *range);
    EACH (range, used)
        if (!has_one_size(ctx, *range) || used.count >= MAX_RANK)
            return value;
    if (load->op != OP_LOAD) {
        load =
            tensor_over(ctx, name_after(ctx, value, "scales"), ROLE_TEMPORARY, value->type, used);
        add_afresh(ctx, hoister->out,
                   (Stmt){STMT_ASSIGN, value->position, used, .target = load, .value = value});
    }
    map_add(ctx, &hoister->s->carried, load->tensor);
    return load;
}

static Expr *hoist_scales(const Hoister *hoister, Expr *expr, Ranges around, Map *done)
{
    Context *ctx = hoister->s->ctx;
    Expr *result = expr->reads ? map_get(done, expr) : expr;
    if (result)
        return result;
    if (is_row_scale(hoister, expr, around)) {
        result = stored_ahead(hoister, expr, around);
    } else if (expr->op == OP_REDUCE) {
        around.capacity = around.count;
        PUSH(ctx, around, reduction_range(expr));
        Expr *term = hoist_scales(hoister, expr->args[0], around, &(Map){0});
        result = expr_rebuild(ctx, expr, (Expr *[]){term, expr->args[1], expr->args[2]});
    } else {
        Expr **args = NEW_ARRAY(ctx, Expr *, expr->count);
        for (int i = 0; i < expr->count; i++)
            args[i] = hoist_scales(hoister, expr->args[i], around, done);
        result = expr_rebuild(ctx, expr, args);
    }
    map_put(ctx, done, expr, result);
    return result;
}

Expr *with_row_scales_ahead(Scheduler *s, Block *out, Expr *sum, Ranges around, Vars columns)
{
    return hoist_scales(&(Hoister){s, out, columns, around.count}, sum, around, &(Map){0});
}
