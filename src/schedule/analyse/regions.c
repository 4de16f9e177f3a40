/* Interval arithmetic on subscripts, relative to the position of a consumer. For
 *
 *     y[i] = t[2 * i - 1] + t[2 * i + 1]
 *
 * position p of y needs t from 2 * p - 1 to 2 * p + 1. */
#include "schedule/analyse/regions.h"

/* Larger numbers are no halo, and their products might overflow. */
enum { LARGEST = 1 << 20 };

static const Region whole = {REGION_WHOLE, 0, 0, 0, 1};

static Region checked(Region region)
{
    bool is_small = region.scale <= LARGEST && region.divisor <= LARGEST &&
                    region.low >= -LARGEST && region.high <= LARGEST && region.low <= region.high;
    return is_small ? region : whole;
}

static Region still(int64_t low, int64_t high)
{
    return checked((Region){REGION_STILL, 0, low, high, 1});
}

Region region_along(int axis)
{
    return (Region){axis, 1, 0, 0, 1};
}

bool region_is_identity(Region region)
{
    return region.axis >= 0 && region.scale == region.divisor && !region.low && !region.high;
}

/* The same positions, over a divisor that is `factor` times as large. */
static Region expanded(Region region, int64_t factor)
{
    return (Region){region.axis, region.scale * factor, region.low * factor, region.high * factor,
                    region.divisor * factor};
}

Region region_hull(Region a, Region b)
{
    if (a.divisor != b.divisor) {
        int64_t divisor = a.divisor;
        a = expanded(a, b.divisor);
        b = expanded(b, divisor);
    }
    if (a.axis != b.axis || a.scale != b.scale || a.axis == REGION_WHOLE)
        return whole;
    a.low = smaller_of(a.low, b.low);
    a.high = a.high > b.high ? a.high : b.high;
    return checked(a);
}

static Region shifted(Region region, Region shift)
{
    if (region.axis == REGION_WHOLE || shift.axis != REGION_STILL)
        return whole;
    region.low += shift.low * region.divisor;
    region.high += shift.high * region.divisor;
    return checked(region);
}

static Region multiplied(Region region, int64_t factor)
{
    if (region.axis == REGION_WHOLE || factor < 1 || factor > LARGEST)
        return whole;
    int64_t divisor = region.divisor;
    region = expanded(region, factor);
    region.divisor = divisor;
    return checked(region);
}

/* Rounding down takes away at most (divisor - 1) / divisor. */
static Region divided(Region region, int64_t divisor)
{
    if (region.axis == REGION_WHOLE || divisor < 1 || divisor > LARGEST)
        return whole;
    region.low -= (divisor - 1) * region.divisor;
    region.divisor *= divisor;
    return checked(region);
}

/* A clamp pulls a subscript back to its limit, which the consumer's first or last position may need
 * without any shift: min(i + 2, N - 1) is between i and i + 2 for every i < N. */
static Region clamped(Context *ctx, Region region, Op op, Expr *limit, Ranges axes)
{
    if (region.axis < 0 || limit->indices.count)
        return whole;
    Expr *slack = expr_mul(ctx, limit, expr_int(ctx, region.divisor));
    if (op == OP_MIN) {
        Expr *last = expr_sub(ctx, axes.items[region.axis].end, expr_int(ctx, 1));
        slack = expr_sub(ctx, slack, expr_mul(ctx, last, expr_int(ctx, region.scale)));
    }
    slack = index_simplify(ctx, slack);
    if (slack->op != OP_CONST)
        return whole;
    if (op == OP_MIN)
        region.low = smaller_of(region.low, slack->low);
    else
        region.high = slack->low > region.high ? slack->low : region.high;
    return checked(region);
}

static Region moving_region(Context *ctx, Expr *expr, const Map *known, Ranges axes)
{
    if (expr->op == OP_VAR)
        return *(const Region *)map_get(known, expr->var);
    if (expr->count != 2 || !expr->is_index)
        return whole;
    Region left = region_of(ctx, expr->args[0], known, axes);
    Region right = region_of(ctx, expr->args[1], known, axes);
    int side = right.axis >= 0;
    Region moving = side ? right : left;
    Expr *other = expr->args[!side];
    switch (expr->op) {
    case OP_ADD:
        return shifted(moving, side ? left : right);
    case OP_SUB:
        return right.axis == REGION_STILL ? shifted(left, still(-right.high, -right.low)) : whole;
    case OP_MUL:
        return other->op == OP_CONST ? multiplied(moving, other->low) : whole;
    case OP_FLOORDIV:
    case OP_QUOT:
        return !side && other->op == OP_CONST ? divided(moving, other->low) : whole;
    case OP_MIN:
    case OP_MAX:
        return clamped(ctx, moving, expr->op, other, axes);
    default:
        return whole;
    }
}

Region region_of(Context *ctx, Expr *subscript, const Map *known, Ranges axes)
{
    enum { LARGEST_SUBSCRIPT = 64 };
    subscript = unnamed(subscript);
    EACH (index, subscript->indices)
        if (map_get(known, *index))
            return subscript->tree_size > LARGEST_SUBSCRIPT
                       ? whole
                       : moving_region(ctx, subscript, known, axes);
    return still(subscript->low, subscript->high);
}

int64_t region_extent(Region region, int64_t count)
{
    return (region.scale * (count - 1) + region.high - region.low) / region.divisor + 1;
}

static Expr *floor_at(Context *ctx, Region region, Expr *at, int64_t offset)
{
    Expr *scaled =
        expr_add(ctx, expr_mul(ctx, at, expr_int(ctx, region.scale)), expr_int(ctx, offset));
    return expr_binary(ctx, OP_FLOORDIV, index_simplify(ctx, scaled),
                       expr_int(ctx, region.divisor));
}

Expr *region_start(Context *ctx, Region region, Expr *at)
{
    return floor_at(ctx, region, at, region.low + region.divisor - 1);
}

Expr *region_end(Context *ctx, Region region, Expr *at)
{
    return floor_at(ctx, region, at, region.high + region.divisor);
}
