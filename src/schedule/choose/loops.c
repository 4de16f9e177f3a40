/* Where a `for` runs, and what becomes of a scan. */
#include "schedule/choose/choose.h"

/* Inner loops of no more points than this are no work to share out. */
enum { SMALL_TURN = 256, SMALL_PRODUCT = 16 };

/* Whether some other range is long, and lies along memory where the scanned one does not. */
static bool scans_columns(Context *ctx, const Stmt *stmt, int along)
{
    const Expr *step = load_step(ctx, stmt->target, stmt->ranges.items[along].index);
    if (step && step->low >= -1 && step->high <= 1)
        return false;
    EACH (range, stmt->ranges)
        if (range->end->high > MOST_CHANNELS && is_contiguous(ctx, stmt->target, range->index))
            return true;
    return false;
}

static int choose_levels(Chooser *c, const Stmt *stmt, int along)
{
    Ranges ranges = stmt->ranges;
    bool is_alone = true;
    for (int i = 0; i < ranges.count; i++)
        is_alone &= i == along || ranges.items[i].end->high <= MOST_CHANNELS;
    return (int)choose_for(c, stmt->target->tensor->name, "levels",
                           "a worker takes a short chunk, so that one long row fills the device",
                           (Integers){(int64_t[]){is_alone ? 4 : 3, 0, 1, 2, 3}, 5, 0});
}

Block choose_scans(Chooser *c, Block block)
{
    Context *ctx = c->ctx;
    Block out = {0};
    EACH (item, block) {
        Stmt stmt = **item;
        int along = c->s->ignores_scans ? -1 : straighten_scan(c->s, &stmt);
        bool has_room = along >= 0 && stmt.ranges.count < MAX_RANK;
        EACH (range, stmt.ranges)
            has_room = has_room && has_one_size(ctx, *range);
        if (has_room && c->s->is_gpu)
            add_scan_in_chunks(c->s, &out, &stmt, along, choose_levels(c, &stmt, along));
        else if (has_room && scans_columns(ctx, &stmt, along))
            add_scan_as_loop(c->s, &out, &stmt, along);
        else
            block_add(ctx, &out, stmt);
    }
    return out;
}

bool choose_to_nest_scans(Chooser *c, Block block)
{
    if (c->s->is_gpu || join_scans(c->s, block, true).count == join_scans(c->s, block, false).count)
        return false;
    return choose_for(c, NULL, "nest", "one pass through memory beats two that threads share",
                      (Integers){(int64_t[]){1, 0}, 2, 0});
}

typedef struct Turn {
    bool has_product, has_scan;
    bool along_axes, along_own; /* which loops the turn's stores lie along */
    int64_t points;             /* of its largest statement, beyond the axes */
} Turn;

static void survey_turn(Chooser *c, Ranges axes, Block body, Turn *turn)
{
    Context *ctx = c->ctx;
    EACH (item, body) {
        const Stmt *stmt = *item;
        survey_turn(c, axes, stmt->body, turn);
        if (stmt->kind != STMT_ASSIGN)
            continue;
        Ranges all = {axes.items, axes.count, axes.count};
        int64_t points = 1;
        EACH (range, stmt->ranges) {
            PUSH(ctx, all, *range);
            points = smaller_of(points * smaller_of(range->end->high, INT32_MAX), INT32_MAX);
        }
        for (int i = 0; i < all.count; i++)
            if (all.items[i].end->high > MOST_CHANNELS &&
                is_contiguous(ctx, stmt->target, all.items[i].index))
                *(i < axes.count ? &turn->along_axes : &turn->along_own) = true;
        Contraction product;
        turn->has_product |=
            find_contraction(ctx, all, stmt->value, &product) && points > SMALL_PRODUCT;
        turn->has_scan |= scan_position(c->s, stmt) >= 0;
        turn->points = points > turn->points ? points : turn->points;
    }
}

bool choose_host_loop(Chooser *c, const Group *recurrence)
{
    Turn turn = {0};
    survey_turn(c, recurrence->axes, recurrence->statements, &turn);
    if (turn.points <= 1)
        return false;
    bool is_serial = long_axis(recurrence->axes) < 0 && turn.points > SMALL_TURN &&
                     (c->s->is_gpu || !turn.has_scan);
    bool is_mixed = !c->s->is_gpu && turn.along_axes && turn.along_own;
    bool on_host = turn.has_product || is_serial || is_mixed;
    const char *reason = turn.has_product ? "a turn has a matrix product"
                         : is_serial      ? "the only work to share out is within a turn"
                         : is_mixed ? "a turn's statements want their lanes on different loops"
                                    : "one launch keeps what a turn leaves in the caches";
    return choose_for(c, group_result(recurrence)->name, "host", reason,
                      (Integers){(int64_t[]){on_host, !on_host}, 2, 0});
}
