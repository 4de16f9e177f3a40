/* A row of pixels and their channels is one run, but for the pixels whose windows pass an edge.
 * Those get a loop of their own:
 *
 *     for j < W, c < 3: y[j, c] = x[maximum(j - 1, 0), c]
 *
 * becomes
 *
 *     for 3 <= c < 3 * W: y[0, c] = x[-1, c]
 *     for j < 1, c < 3: y[j, c] = x[maximum(j - 1, 0), c]
 */
#include "ir/edges.h"
#include "schedule/normalise/normalise.h"

/* More channels fill the lanes by themselves. */
enum { MOST_MERGED = 15 };

typedef struct Straightener {
    Var *pixel;
    Ranges windows;
    Exprs starts, ends; /* of the pixels that pass no edge */
    bool has_failed;
} Straightener;

/* Of limits that differ by a constant, only the tightest is kept. */
static void add_limit(Context *ctx, Exprs *limits, Expr *limit, bool is_end)
{
    EACH (known, *limits) {
        const Expr *gap = index_simplify(ctx, expr_sub(ctx, limit, *known));
        if (gap->op == OP_CONST) {
            *known = (gap->low < 0) == is_end ? limit : *known;
            return;
        }
    }
    PUSH(ctx, *limits, limit);
}

static bool require(Context *ctx, Straightener *straightener, const Expr *condition)
{
    if (expr_is_int(condition, true))
        return true;
    Expr *margin = margin_of(ctx, condition), *limit;
    margin = margin && margin->is_index ? index_extreme(ctx, margin, straightener->windows, false)
                                        : NULL;
    bool is_end;
    if (!margin ||
        !lane_threshold(ctx, expr_binary(ctx, OP_LE, expr_int(ctx, 0), margin), straightener->pixel,
                        &limit, &is_end) ||
        limit->indices.count || limit->reads || uses_variables(ctx, limit))
        return false;
    add_limit(ctx, is_end ? &straightener->ends : &straightener->starts, limit, is_end);
    return true;
}

static Expr *straightened(Rewriter *rewriter, Expr *load)
{
    Context *ctx = rewriter->ctx;
    Straightener *straightener = rewriter->data;
    if (load->op != OP_LOAD || !expr_uses(load, straightener->pixel))
        return load;
    Expr *subscripts[MAX_RANK];
    Exprs conditions = {0};
    int checked = load->detail;
    for (int d = 0; d < load->count; d++) {
        Expr *at = subscripts[d] = load->args[d];
        if (!expr_uses(at, straightener->pixel))
            continue;
        at = checked >> d & 1 ? unguarded_subscript(ctx, load, d, &conditions) : at;
        Expr *straight = bend_of(ctx, at, straightener->pixel, &conditions);
        subscripts[d] = straight ? straight : at;
        if (checked >> d & 1) {
            PUSH(ctx, conditions, expr_binary(ctx, OP_LE, expr_int(ctx, 0), subscripts[d]));
            PUSH(ctx, conditions, expr_less(ctx, subscripts[d], load->tensor->dims[d]));
        }
        checked &= ~(1 << d);
    }
    EACH (condition, conditions)
        straightener->has_failed |= !require(ctx, straightener, *condition);
    return expr_rebuild(ctx, load_checked(ctx, load, checked), subscripts);
}

/* The nest over the pixels before `first` and from `last` on. */
static Block border_of(Context *ctx, Block body, Range pixels, Range channels, Expr *first,
                       Expr *last)
{
    Expr *before = index_simplify(ctx, expr_sub(ctx, first, pixels.start));
    Expr *count = index_simplify(ctx, expr_add(ctx, before, expr_sub(ctx, pixels.end, last)));
    Range loops[] = {range_new(ctx, "border", expr_int(ctx, 0), count), channels};
    Expr *at = expr_var(ctx, loops[0].index);
    Expr *start =
        expr_select(ctx, expr_less(ctx, at, before), pixels.start, expr_sub(ctx, last, before));
    Block border = {0};
    Expr *pixel = expr_named(ctx, pixels.index->name, expr_add(ctx, start, at));
    Block inside = substitute_in(ctx, body, pixels.index, pixel);
    nest_add(ctx, &border, (Ranges){duplicate(ctx, loops, sizeof loops), 2, 2}, inside);
    return with_own_indices(&(Rewriter){ctx}, border);
}

/* Where the channels may be few or many, a copy is the one body that loses nothing by merging. */
static bool is_copy(Block body)
{
    return body.count == 1 && body.items[0]->value && unnamed(body.items[0]->value)->op == OP_LOAD;
}

bool merge_inside_border(Context *ctx, Block *body, Range pixels, Range channels, Range *merged,
                         Block *border)
{
    if (channels.end->op == OP_CONST ? channels.end->low < 2 || channels.end->low > MOST_MERGED
                                     : !is_copy(*body))
        return false;
    EACH (stmt, *body)
        if ((*stmt)->ranges.count || (*stmt)->body.count)
            return false;
    Straightener straightener = {pixels.index};
    Exprs nodes = block_nodes(ctx, *body);
    for (int i = nodes.count - 1; i >= 0; i--)
        if (nodes.items[i]->op == OP_REDUCE)
            PUSH(ctx, straightener.windows, reduction_range(nodes.items[i]));
    Block interior = block_rewrite(&(Rewriter){ctx, straightened, &straightener}, *body);
    if (straightener.has_failed || straightener.starts.count + straightener.ends.count == 0)
        return false;
    Expr *first = pixels.start, *last = pixels.end;
    EACH (start, straightener.starts)
        first = expr_binary(ctx, OP_MAX, first, *start);
    EACH (end, straightener.ends)
        last = at_most(ctx, last, *end);
    first = at_most(ctx, first, pixels.end);
    last = expr_binary(ctx, OP_MAX, first, last);
    if (!merge_ranges(ctx, &interior, (Range){pixels.index, first, last}, channels, merged))
        return false;
    *border = border_of(ctx, *body, pixels, channels, first, last);
    *body = interior;
    return true;
}

Range border_channels(Block border)
{
    return border.items[0]->ranges.items[1];
}
