/* A loop's body in narrow lanes. All its values are computed, and then stored as whole registers.
 */
#include "lower/narrow/bundle.h"

typedef struct Store {
    const Stmt *stmt;
    Expr *target; /* of its bundle's first tile */
    Words words;
} Store;

typedef LIST(Store) Stores;

/* How many of the frame's tiles go together; 1 if they cannot. */
static int tiles_together(const Frame *frame, Block body)
{
    Var *lane = frame->lane.index;
    if (!lane || frame->ranges.items[frame->ranges.count - 1].index != lane ||
        frame->copies.count % 2)
        return 1;
    int tiles = narrow_tiles(frame->lowering->ctx, frame->lowering->machine, body, lane);
    int present = frame->copies.items[frame->copies.count - 1]->tile + 1;
    EACH (copy, frame->copies)
        if ((*copy)->tile != (*copy)->number % present || !expr_is_int((*copy)->mask, true) ||
            !expr_is_int((*copy)->stores, true))
            return 1;
    while (present % tiles)
        tiles /= 2;
    return frame->copies.count % present ? 1 : tiles;
}

static bool reads_own_stores(Context *ctx, Block body)
{
    Exprs written = {0};
    EACH (stmt, body) {
        Exprs reads = stmt_accesses(ctx, *stmt).reads;
        EACH (read, reads)
            if (touches(written, (*read)->tensor))
                return true;
        if ((*stmt)->target)
            PUSH(ctx, written, (*stmt)->target);
    }
    return false;
}

static bool add_stores(Bundle *bundle, Block body, Stores *stores)
{
    Context *ctx = bundle->ctx;
    Block formulas = whole_formulas(bundle, body);
    EACH (item, formulas) {
        const Stmt *stmt = *item;
        int bytes = type_info[stmt->target->stored].bytes;
        Expr *target = whole_access(bundle, stmt->target);
        if (!target || !expr_is_int(target->args[2], true) || bytes * bundle->tiles < 4)
            return false;
        bundle->needs_order |= bytes == 2;
        PUSH(ctx, *stores, (Store){stmt, target, words_of(bundle, stmt->value, bytes)});
    }
    return true;
}

/* None if some target is masked or scattered. */
static Stores stores_of(const Frame *frame, Block body, int tiles, bool keeps_order)
{
    Stores stores = {0};
    for (int c = 0; c < frame->copies.count; c += tiles) {
        Bundle bundle = {frame->lowering->ctx, frame, frame->copies.items + c, tiles, keeps_order};
        if (!add_stores(&bundle, body, &stores))
            return (Stores){0};
        if (bundle.needs_order && !keeps_order)
            return stores_of(frame, body, tiles, true);
    }
    return stores;
}

/* The store to the same tensor that starts `distance` elements after this one, or NULL. */
static const Store *neighbour(Context *ctx, Stores stores, const Store *store, int distance)
{
    Expr *offset = expr_add(ctx, store->target->args[0], expr_int(ctx, distance));
    EACH (other, stores)
        if (other->target->tensor == store->target->tensor &&
            other->target->args[1] == store->target->args[1] &&
            index_equal(ctx, other->target->args[0], offset))
            return other;
    return NULL;
}

/* Adds the registers of a store and of the channels after it, if they leave no gap. Gives how many
 * stores that does. */
static int add_writes(const Bundle *bundle, Stores stores, const Store *first, Writes *writes)
{
    Context *ctx = bundle->ctx;
    int step = (int)first->target->args[1]->low, bytes = first->words.bytes;
    const Store *channels[MOST_REGISTERS] = {first};
    if (step > 1 && neighbour(ctx, stores, first, -1))
        return 0;
    for (int c = 1; c < step; c++)
        if (!(channels[c] = neighbour(ctx, stores, first, c)))
            return 0;
    for (int r = 0; r < first->words.count; r++) {
        Expr *registers[MOST_REGISTERS];
        for (int c = 0; c < step; c++)
            registers[c] = channels[c]->words.items[r];
        interleave_channels(bundle, lanes_type(bytes, false), registers, step);
        for (int c = 0; c < step; c++) {
            int64_t distance = (int64_t)(r * step + c) * 4 * first->target->lanes / bytes;
            PUSH(ctx, writes->targets, register_at(ctx, first->target, distance));
            PUSH(ctx, writes->values, registers[c]);
            PUSH(ctx, writes->statements, (Stmt *)first->stmt);
        }
    }
    return step;
}

/* Channels are stored out of turn, so they must not meet another run's elements. */
static bool has_one_step_each(Stores stores)
{
    EACH (a, stores)
        for (const Store *b = stores.items; b < a; b++)
            if (a->target->tensor == b->target->tensor && a->target->args[1] != b->target->args[1])
                return false;
    return true;
}

Writes narrow_writes(const Frame *frame, Block body)
{
    Context *ctx = frame->lowering->ctx;
    int tiles = tiles_together(frame, body);
    Writes writes = {0};
    if (tiles == 1 || reads_own_stores(ctx, body))
        return writes;
    Stores stores = stores_of(frame, body, tiles, tiles == 2);
    int done = 0;
    EACH (store, stores)
        done += add_writes(&(Bundle){ctx, frame, .tiles = tiles}, stores, store, &writes);
    return done == stores.count && has_one_step_each(stores) ? writes : (Writes){0};
}

Writes tile_writes(const Frame *frame, Block body)
{
    Context *ctx = frame->lowering->ctx;
    Writes writes = {0};
    EACH (copy, frame->copies) {
        Bundle bundle = {ctx, frame, copy, 1};
        Block formulas = whole_formulas(&bundle, body);
        EACH (stmt, formulas) {
            PUSH(ctx, writes.targets, translate_target(frame, *copy, (*stmt)->target));
            PUSH(ctx, writes.values, translate(frame, *copy, (*stmt)->value));
            PUSH(ctx, writes.statements, *stmt);
        }
    }
    return writes;
}

void emit_writes(const Frame *frame, Writes writes)
{
    Lowering *lowering = frame->lowering;
    for (int i = 0; i < writes.values.count; i++) {
        const Stmt *stmt = writes.statements.items[i];
        bool streams = stmt->mode == STORE_STREAM && frame->streams;
        write_memory(frame, writes.targets.items[i], writes.values.items[i],
                     expr_bool(lowering->ctx, true), streams ? STORE_STREAM : STORE_SET);
        if (streams)
            fence_when(lowering, stmt->step);
    }
    memory_changes_in(lowering, frame->scope, writes.targets);
}

bool lower_in_narrow_lanes(const Frame *frame, Block body)
{
    Writes writes = narrow_writes(frame, body);
    place_all(frame->lowering, frame->scope, writes.values);
    emit_writes(frame, writes);
    return writes.values.count;
}

bool has_narrow_steps(const Frame *frame, Range range, Block body)
{
    const Stmt *only = body.count == 1 ? body.items[0] : NULL;
    if (only && only->kind == STMT_NEST && only->ranges.count &&
        only->ranges.items[0].index->walked_rows)
        body = only->body;
    return range.index->spread.width > 1 && range.index->spread.tiles > 1 &&
           narrow_tiles(frame->lowering->ctx, frame->lowering->machine, body, range.index) > 1;
}
