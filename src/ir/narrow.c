/* Recognises integer arithmetic that lanes of 8 or 16 bits can do. */
#include "ir/narrow.h"

/* The reductions of such a body are written out, so they must be short. */
enum { MOST_TERMS = 128 };

static bool is_within(Type type, int64_t low, int64_t high)
{
    return low >= type_lowest(type).integer && high <= type_highest(type).integer;
}

bool fits_type(const Expr *expr, Type type)
{
    return is_within(type, expr->low, expr->high);
}

Type type_holding(int64_t low, int64_t high, int bytes)
{
    static const Type types[] = {TYPE_U8, TYPE_I8, TYPE_I16, TYPE_U16, TYPE_I32, TYPE_U32};
    for (int i = 0; i < COUNT_OF(types); i++)
        if (type_info[types[i]].bytes >= bytes && is_within(types[i], low, high))
            return types[i];
    return TYPE_I64;
}

/* Of all the reductions in an expression; more than the most if one cannot be written out. */
static int64_t count_terms(Context *ctx, Expr *expr)
{
    Exprs reductions = {0};
    outer_reductions(ctx, expr, &(Map){0}, &reductions);
    int64_t terms = 0;
    EACH (item, reductions) {
        const Expr *reduction = *item, *end = reduction->args[2];
        if (reduction->detail > REDUCE_XOR || !expr_is_int(reduction->args[1], 0) ||
            end->op != OP_CONST || end->low < 1 || end->low > MOST_TERMS || terms > MOST_TERMS)
            return MOST_TERMS + 1;
        terms +=
            end->low * (reduction->args[0]->reduces ? count_terms(ctx, reduction->args[0]) : 1);
    }
    return terms;
}

/* Whether its lanes are narrow integers that lie side by side, or as the channels of pixels do. */
static bool is_narrow_run(Context *ctx, const Expr *load, Var *lane)
{
    const Expr *step = load_step(ctx, away_from_edges(ctx, load), lane);
    return !type_is_float(load->stored) && type_info[load->stored].bytes <= 2 &&
           !load->tensor->is_private && step && (expr_is_int(step, 1) || is_close_step(step));
}

static bool is_looked_up(Context *ctx, const Expr *load)
{
    for (int d = 0; d < load->count; d++)
        if (load->args[d]->reads || uses_variables(ctx, load->args[d]))
            return true;
    return false;
}

static bool is_straight(Context *ctx, const Stmt *stmt, Var *lane)
{
    bool is_store = stmt->kind == STMT_ASSIGN &&
                    (stmt->mode == STORE_SET || stmt->mode == STORE_STREAM) &&
                    !stmt->target->reduces && !is_looked_up(ctx, stmt->target) &&
                    is_narrow_run(ctx, stmt->target, lane);
    return (is_store || stmt->kind == STMT_LET) && count_terms(ctx, stmt->value) <= MOST_TERMS;
}

int narrow_tiles(Context *ctx, const Machine *machine, Block body, Var *lane)
{
    if (!machine_has(machine, CAN_PUN_LANES))
        return 1;
    int tiles = 1;
    EACH (stmt, body) {
        if (!is_straight(ctx, *stmt, lane))
            return 1;
        if ((*stmt)->target && tiles < 4)
            tiles = 4 / type_info[(*stmt)->target->stored].bytes;
    }
    Exprs nodes = block_nodes(ctx, body);
    EACH (item, nodes) {
        const Expr *node = *item;
        if (!expr_uses(node, lane))
            continue;
        if (type_is_float(node->type))
            return 1;
        if (node->op != OP_LOAD || is_looked_up(ctx, node))
            continue;
        if (!is_narrow_run(ctx, node, lane))
            return 1;
        tiles = tiles > 1 && type_info[node->stored].bytes == 1 ? 4 : tiles;
    }
    return tiles;
}
