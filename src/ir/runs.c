#include "ir/runs.h"

Expr *load_run(Context *ctx, const Expr *load)
{
    Expr run = *load;
    run.type = run.stored = TYPE_I32;
    return expr_make(ctx, run);
}

bool is_run(const Expr *access)
{
    return access->tensor && access->stored == TYPE_I32 &&
           type_info[access->tensor->type].bytes < 4;
}

int run_length(const Expr *access)
{
    return is_run(access) ? 4 / type_info[access->tensor->type].bytes : 1;
}

/* The node's `detail` is the feature that it needs. */
Expr *expr_dot(Context *ctx, const Multiply *multiply, Expr *a, Expr *b, Expr *total,
               int64_t largest)
{
    return expr_make(ctx, (Expr){OP_DOT, total->type, .count = 3, .args = (Expr *[]){a, b, total},
                                 .detail = (int)multiply->needs, .value.integer = largest,
                                 .name = multiply->name});
}

const Multiply *multiply_of(const Machine *machine, const Expr *dot)
{
    const Multiply *row = machine_next_multiply(machine, NULL, LAYOUT_RUNS);
    while (row && !(same_text(row->name, dot->name) && (int)row->needs == dot->detail))
        row = machine_next_multiply(machine, row, LAYOUT_RUNS);
    return row;
}

Expr *dot_onto(Context *ctx, Expr *dot, Expr *total)
{
    if (dot->op != OP_DOT)
        return NULL;
    const Expr *start = dot->args[2]->op == OP_SPLAT ? dot->args[2]->args[0] : dot->args[2];
    if (start->op != OP_CONST || start->value.bits)
        total = dot_onto(ctx, dot->args[2], total);
    return total ? expr_rebuild(ctx, dot, (Expr *[]){dot->args[0], dot->args[1], total}) : NULL;
}

unsigned features_used(Context *ctx, Block block)
{
    unsigned features = 0;
    Exprs nodes = block_nodes(ctx, block);
    EACH (node, nodes)
        features |= (*node)->op == OP_DOT ? (unsigned)(*node)->detail : 0;
    return features;
}
