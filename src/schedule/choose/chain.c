/* The blocks of a chain. A program takes a block of rows through every link, and what passes
 * between the links lies in buffers of the program's own. Each link has the schedule that it would
 * have alone, for a problem of that many rows. */
#include "schedule/choose/choose.h"

/* The elements of a buffer for rows of open length. Longer rows make a block of fewer. */
enum { BUFFER_ELEMENTS = 1 << 19, ROW_PADDING = 16 };

/* With fewer rows the products are not worth packing, and with fewer blocks the threads are better
 * used on one link at a time. */
enum { FEWEST_ROWS = 16, FEWEST_BLOCKS = 12 };

typedef struct Buffers {
    int shared;
    Expr *row;  /* within the block, in the link at hand */
    Map locals; /* temporary -> its buffer */
} Buffers;

static Expr *row_length(Context *ctx, const Tensor *tensor, int shared)
{
    Expr *length = expr_int(ctx, 1);
    for (int d = shared; d < tensor->rank; d++)
        length = expr_mul(ctx, length, at_least(ctx, tensor->dims[d], 0));
    return tensor->rank > shared ? expr_add(ctx, length, expr_int(ctx, ROW_PADDING)) : length;
}

static Expr *in_buffer(Rewriter *rewriter, Expr *expr)
{
    Context *ctx = rewriter->ctx;
    const Buffers *buffers = rewriter->data;
    Tensor *local = expr->op == OP_LOAD ? map_get(&buffers->locals, expr->tensor) : NULL;
    if (!local)
        return expr;
    Expr *offset = expr_int(ctx, 0);
    for (int d = buffers->shared; d < expr->count; d++)
        offset = expr_add(ctx, expr_mul(ctx, offset, expr->tensor->dims[d]), expr->args[d]);
    Expr *length = row_length(ctx, expr->tensor, buffers->shared);
    offset = index_simplify(ctx, expr_add(ctx, expr_mul(ctx, buffers->row, length), offset));
    return expr_load(ctx, local, &offset, 0);
}

/* Gives the rows of a block. */
static Expr *give_buffers(Chooser *c, const Group *chain, int64_t most_rows, Buffers *buffers)
{
    Context *ctx = c->ctx;
    Tensors tensors = chain_temporaries(ctx, chain);
    int64_t room = smaller_of(BUFFER_ELEMENTS, c->machine->local_bytes / 16 / (tensors.count + 1));
    Expr *rows = expr_int(ctx, most_rows);
    EACH (item, tensors) {
        const Tensor *tensor = *item;
        Expr *length = row_length(ctx, tensor, chain->shared_axes);
        int64_t elements = smaller_of(smaller_of(length->high, room) * most_rows, room);
        rows = at_most(ctx, rows, expr_binary(ctx, OP_FLOORDIV, expr_int(ctx, elements), length));
        assume(c, ASSUME_FUSED, is_at_most(ctx, length, elements));
        map_put(ctx, &buffers->locals, tensor,
                local_new(ctx, tensor->name, tensor->type, 1, &elements, 0));
    }
    return at_least(ctx, rows, 1);
}

static Var *block_variable(Context *ctx, const char *name, int64_t low, int64_t high)
{
    Var *var = var_new(ctx, VAR_SIZE, name, TYPE_I64);
    var->low = low;
    var->high = high;
    return var;
}

/* The link for the rows of one block. */
static Group link_in_block(Context *ctx, const Group *link, const Chain *chain, Buffers *buffers)
{
    int last = chain->positions.count - 1;
    Range rows =
        range_to(ctx, link->axes.items[last].index->name, expr_var(ctx, chain->rows), in_order);
    buffers->row = expr_var(ctx, rows.index);
    Rewriter rewriter = {ctx, in_buffer, buffers};
    for (int a = 0; a <= last; a++) {
        Expr *position = expr_var(ctx, chain->positions.items[a]);
        map_put(ctx, &rewriter.done, expr_var(ctx, link->axes.items[a].index),
                a < last ? position : expr_add(ctx, position, expr_var(ctx, rows.index)));
    }
    Group part = group_copy(&rewriter, link);
    Ranges others = part.axes;
    part.axes = (Ranges){0};
    PUSH(ctx, part.axes, rows);
    EACH (axis, others)
        PUSH(ctx, part.axes, *axis);
    return part;
}

static void choose_links(Chooser *c, const Group *group, Chain *chain, Buffers *buffers)
{
    Context *ctx = c->ctx;
    Chooser outer = *c;
    Groups links = group_members(ctx, group);
    c->is_nested = true;
    c->allowed = 0;
    for (int i = 0; i < links.count; i++) {
        c->stage = i + 1 < links.count ? group_result(&links.items[i])->name : outer.stage;
        c->choices = (Choices){0};
        Group link = link_in_block(ctx, &links.items[i], chain, buffers);
        Schedule schedule = choose_form(c, &link);
        schedule.name = c->stage;
        schedule.hash = group_hash(ctx, &links.items[i]);
        schedule.when = expr_bool(ctx, true);
        schedule.choices = c->choices;
        PUSH(ctx, chain->links, schedule);
    }
    c->is_nested = false;
    c->allowed = outer.allowed;
    c->choices = outer.choices;
}

void choose_chain(Chooser *c, const Group *group, Schedule *schedule)
{
    Context *ctx = c->ctx;
    int last = group->shared_axes - 1;
    int64_t most =
        CHOOSE(c, "chain", "what passes between the products stays in the caches", 128, 64, 256, 0);
    if (most == 0) {
        assume(c, ASSUME_FUSED, expr_bool(ctx, false));
        return;
    }
    Chain *chain = &schedule->chain;
    schedule->form = FORM_CHAIN;
    schedule->axes = (Ranges){group->axes.items, last + 1, last + 1};
    Expr *rows = group->axes.items[last].end, *all_rows = expr_int(ctx, 1);
    EACH (axis, schedule->axes) {
        const char *name = axis->index->name;
        bool is_rows = axis == &schedule->axes.items[last];
        PUSH(ctx, chain->positions,
             block_variable(ctx, is_rows ? format_text(ctx, "first_%s", name) : name, 0,
                            axis->index->high));
        all_rows = expr_mul(ctx, all_rows, at_least(ctx, axis->end, 0));
    }
    chain->rows = block_variable(ctx, "block_rows", 1, most);
    Buffers buffers = {last + 1};
    schedule->lengths = NEW_ARRAY(ctx, Expr *, last + 1);
    schedule->lengths[last] = give_buffers(c, group, most, &buffers);
    assume(c, ASSUME_FUSED, expr_not(ctx, is_at_most(ctx, rows, FEWEST_ROWS)));
    assume(c, ASSUME_FUSED, expr_not(ctx, is_at_most(ctx, all_rows, (FEWEST_BLOCKS - 1) * 64)));
    if (expr_is_int(c->assumed, false))
        return;
    c->is_idle = holds_when_tuning(c, expr_not(ctx, c->assumed));
    choose_links(c, group, chain, &buffers);
}
