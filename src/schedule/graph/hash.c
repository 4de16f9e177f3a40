/* A hash of what a launch computes. Tensors and variables count by their order of appearance, so it
 * is the same under any names, and whatever else the kernel holds. */
#include "schedule/graph/graph.h"

typedef struct Hasher {
    Context *ctx;
    uint64_t hash;
    Map numbers;
} Hasher;

static void add_number(Hasher *hasher, int64_t number)
{
    unsigned char bytes[8];
    for (int i = 0; i < COUNT_OF(bytes); i++)
        bytes[i] = (unsigned char)((uint64_t)number >> 8 * i);
    hasher->hash = hash_bytes(hasher->hash, bytes, sizeof bytes);
}

/* Adds the number of a thing, and gives whether it is new. */
static bool add_identity(Hasher *hasher, const void *thing)
{
    int *known = map_get(&hasher->numbers, thing);
    int number = known ? *known : hasher->numbers.count;
    if (!known)
        map_put(hasher->ctx, &hasher->numbers, thing,
                duplicate(hasher->ctx, &number, sizeof number));
    add_number(hasher, number);
    return !known;
}

static void add_block(Hasher *hasher, Block block);

static void add_expr(Hasher *hasher, Expr *expr)
{
    expr = expr ? unnamed(expr) : NULL;
    if (!expr || !add_identity(hasher, expr))
        return;
    add_number(hasher,
               expr->op | expr->type << 8 | expr->stored << 16 | (int64_t)expr->detail << 24);
    add_number(hasher, (int64_t)expr->value.bits);
    if (expr->var)
        add_identity(hasher, expr->var);
    if (expr->tensor && add_identity(hasher, expr->tensor)) {
        for (int d = 0; d < expr->tensor->rank; d++) {
            add_expr(hasher, expr->tensor->dims[d]);
            add_expr(hasher, expr->tensor->strides[d]);
        }
    }
    if (expr->tensor && expr->tensor->values)
        add_number(hasher, table_length(expr->tensor));
    if (expr->function && add_identity(hasher, expr->function))
        add_block(hasher, expr->function->body);
    for (int i = 0; i < expr->count; i++)
        add_expr(hasher, expr->args[i]);
}

static void add_ranges(Hasher *hasher, Ranges ranges)
{
    add_number(hasher, ranges.count);
    EACH (range, ranges) {
        add_identity(hasher, range->index);
        add_expr(hasher, range->start);
        add_expr(hasher, range->end);
    }
}

static void add_block(Hasher *hasher, Block block)
{
    add_number(hasher, block.count);
    EACH (item, block) {
        const Stmt *stmt = *item;
        add_number(hasher, stmt->kind | stmt->mode << 8);
        if (stmt->var)
            add_identity(hasher, stmt->var);
        add_ranges(hasher, stmt->ranges);
        add_expr(hasher, stmt->target);
        add_expr(hasher, stmt->value);
        add_block(hasher, stmt->body);
        add_block(hasher, stmt->otherwise);
    }
}

uint64_t group_hash(Context *ctx, const Group *group)
{
    Hasher hasher = {ctx, HASH_SEED};
    Groups members = group_members(ctx, group);
    EACH (member, members) {
        add_ranges(&hasher, member->axes);
        add_block(&hasher, member->statements);
    }
    map_clear(ctx, &hasher.numbers);
    return hasher.hash;
}
