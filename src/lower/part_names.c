/* Names a part of a launch after what it writes, and after the tile that one call covers:
 *
 *     for (; i + 4 <= rows; i += 4)             compute_y_4xN
 *         for (; j + 8 <= columns; j += 8)          compute_y_4x8
 *         for (; j < columns; j += 8)               compute_y_4x8_masked
 *     for (; i < rows; i++)                     compute_y_1xN */
#include "lower/readable.h"

#include "base/text.h"

typedef struct Contents {
    Names tensors;        /* that it writes */
    const char *variable; /* the last that it sets */
    bool has_loop, is_masked, streams;
} Contents;

/* The steps of the two innermost loops that go by tiles; 0 where there is no such loop. */
typedef struct Tile {
    int64_t outer, inner;
    const Var *counter; /* of the inner one */
} Tile;

static void survey(Context *ctx, Block block, Contents *contents)
{
    EACH (item, block) {
        const Stmt *stmt = *item;
        if (stmt->kind == STMT_WRITE) {
            names_add_once(ctx, &contents->tensors, stmt->target->tensor->name);
            contents->is_masked |= stmt->target->args[2]->lanes > 1;
            contents->streams |= stmt->mode == STORE_STREAM;
        } else if (stmt->kind == STMT_SET) {
            contents->variable = stmt->var->name;
        }
        contents->has_loop |= stmt->kind == STMT_LOOP;
        survey(ctx, stmt->body, contents);
        survey(ctx, stmt->otherwise, contents);
    }
}

static const char *tile_text(Context *ctx, Tile tile, const Contents *contents)
{
    long long outer = tile.outer, inner = tile.inner;
    if (!inner)
        return "";
    if (contents->has_loop)
        return format_text(ctx, "_%lldxN", inner);
    return format_text(ctx, "_%sx%lld%s", outer ? format_text(ctx, "%lld", outer) : "", inner,
                       contents->is_masked ? "_masked" : "");
}

/* A loop that writes many tensors is named after its index. */
static const char *part_name(Context *ctx, Block body, Tile tile)
{
    enum { MANY = 3 };
    Contents contents = {.variable = "values"};
    survey(ctx, body, &contents);
    Names tensors = contents.tensors;
    const Stmt *last = body.count ? body.items[body.count - 1] : NULL;
    if (tensors.count >= MANY && last && last->kind == STMT_FOR)
        return format_text(ctx, "loop_over_%s", last->ranges.items[0].index->name);
    return format_text(ctx, "%s_%s%s",
                       contents.streams && !contents.has_loop ? "stream" : "compute",
                       tensors.count ? tensors.items[tensors.count - 1] : contents.variable,
                       tile_text(ctx, tile, &contents));
}

/* A fast loop inside an edge loop steps the same counter, and takes that loop's place. */
static Tile tile_within(Tile tile, const Stmt *stmt)
{
    if (stmt->kind != STMT_LOOP || !stmt->var || stmt->step->op != OP_CONST)
        return tile;
    return (Tile){stmt->var == tile.counter ? tile.outer : tile.inner, stmt->step->low, stmt->var};
}

static void name_within(Context *ctx, Block block, Tile tile)
{
    EACH (item, block) {
        Stmt *stmt = *item;
        if (stmt->kind == STMT_PART && !stmt->text)
            stmt->text = part_name(ctx, stmt->body, tile);
        name_within(ctx, stmt->body, tile_within(tile, stmt));
        name_within(ctx, stmt->otherwise, tile);
    }
}

void name_parts(Context *ctx, Block block)
{
    name_within(ctx, block, (Tile){0});
}
