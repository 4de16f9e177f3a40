/* A product of blocks may be written in steps, whose temporaries would be larger than its operands:
 *
 *     code[j, b, k] = w[j, b].qs[k // 2] >> 4 * (k % 2) & 15
 *     dot[i, j, b] = sum(k: q[i, b, k] * code[j, b, k])
 *     y[i, j] = sum(b: dot[i, j, b] * w[j, b].d)
 *
 * This makes one statement of them. */
#include "schedule/normalise/dots.h"

/* The one load of a tensor in the whole block, and the number of its statement. */
typedef struct Reader {
    Expr *load;
    int number, loads, writes;
} Reader;

static Reader *reader_of(Context *ctx, Map *readers, const Tensor *tensor)
{
    if (!map_get(readers, tensor))
        map_put(ctx, readers, tensor, NEW(ctx, Reader));
    return map_get(readers, tensor);
}

static Map find_readers(Context *ctx, Block block)
{
    Map readers = {0};
    for (int i = 0; i < block.count; i++) {
        Accesses accesses = stmt_accesses(ctx, block.items[i]);
        EACH (write, accesses.writes)
            reader_of(ctx, &readers, (*write)->tensor)->writes++;
        EACH (read, accesses.reads) {
            Reader *reader = reader_of(ctx, &readers, (*read)->tensor);
            *reader = (Reader){*read, i, reader->loads + 1, reader->writes};
        }
    }
    return readers;
}

/* A sum of products of integers that holds `load`, or any if that is NULL. */
static bool has_integer_product(Context *ctx, Expr *value, const Expr *load)
{
    Exprs sums = expr_find(ctx, value, OP_REDUCE);
    EACH (sum, sums) {
        Expr *term = (*sum)->args[0];
        if ((*sum)->detail == REDUCE_SUM && term->type == TYPE_I64 && !term->reduces &&
            expr_find(ctx, term, OP_MUL).count &&
            (load ? exprs_have(expr_find(ctx, term, OP_LOAD), load) && expr_uses(load, (*sum)->var)
                  : factors_of(ctx, term, (*sum)->var).varying.count >= 2))
            return true;
    }
    return false;
}

static bool only_unpacks(Context *ctx, Expr *value)
{
    Exprs nodes = expr_nodes(ctx, value);
    EACH (node, nodes)
        if (type_is_float((*node)->type) || (*node)->op == OP_CALL)
            return false;
    Bounds bounds = bounds_by_bits(ctx, value);
    return !value->reduces && bounds.low >= INT8_MIN && bounds.high <= UINT8_MAX;
}

/* Whether the reader adds up each element once. */
static bool is_added_up(Context *ctx, const Stmt *reader, const Expr *load)
{
    int sums = 0;
    Exprs reductions = expr_find(ctx, reader->value, OP_REDUCE);
    EACH (sum, reductions)
        sums += exprs_have(expr_find(ctx, *sum, OP_LOAD), load) *
                ((*sum)->detail == REDUCE_SUM ? 1 : MAX_RANK);
    for (int d = 0; d < load->count; d++)
        if (load->args[d]->op != OP_VAR)
            return false;
    return sums && load->indices.count == reader->ranges.count + sums;
}

static bool is_step(Scheduler *s, Block block, int number, const Reader *reader)
{
    Context *ctx = s->ctx;
    Stmt *stmt = block.items[number], *user = block.items[reader->number];
    if (reader->loads != 1 || reader->writes != 1 || reader->number <= number ||
        reader->load->detail || reader->load->stored != reader->load->type ||
        user->kind != STMT_ASSIGN || !user->value->reduces ||
        !is_transient(s, stmt->target->tensor) || !sets_every_element(ctx, stmt))
        return false;
    bool fits =
        stmt->value->reduces
            ? has_integer_product(ctx, stmt->value, NULL) && is_added_up(ctx, user, reader->load)
            : type_is_integer(stmt->value->type) && only_unpacks(ctx, stmt->value) &&
                  has_integer_product(ctx, user->value, reader->load);
    if (!fits || touches(expr_find(ctx, user->target, OP_LOAD), stmt->target->tensor))
        return false;
    Block between = {block.items + number + 1, reader->number - number, 0};
    return !accesses_conflict(&(Accesses){.writes = block_accesses(ctx, between).writes},
                              &(Accesses){expr_find(ctx, stmt->value, OP_LOAD)});
}

/* Gives false if there is no step left. */
static bool inline_step(Scheduler *s, Block *block)
{
    Context *ctx = s->ctx;
    Map readers = find_readers(ctx, *block);
    for (int i = 0; i < block->count; i++) {
        const Stmt *stmt = block->items[i];
        const Reader *reader =
            stmt->kind == STMT_ASSIGN ? map_get(&readers, stmt->target->tensor) : NULL;
        if (!reader || !is_step(s, *block, i, reader))
            continue;
        Rewriter place = {ctx}, replace = {ctx};
        for (int d = 0; d < stmt->target->count; d++)
            map_put(ctx, &place.done, stmt->target->args[d], reader->load->args[d]);
        map_put(ctx, &replace.done, reader->load, rewrite(&place, stmt->value));
        Block rest = {0};
        for (int k = 0; k < block->count; k++)
            if (k != i)
                PUSH(ctx, rest,
                     k == reader->number
                         ? block_rewrite(&replace, (Block){block->items + k, 1, 1}).items[0]
                         : block->items[k]);
        *block = rest;
        return true;
    }
    return false;
}

Block with_steps_inlined(Scheduler *s, Block block)
{
    enum { MOST_STEPS = 32 };
    for (int count = 0; count < MOST_STEPS && inline_step(s, &block);)
        count++;
    return block;
}
