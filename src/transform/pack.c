/* `pack`: checks that a tensor is an input of a product, and finds its column dimension.
 *
 * In y[i, j] = sum(k: x[i, k] * w[j, k]), both i and j are the own indices of one factor. The last
 * of them runs over the columns, so w is the column operand and its column dimension is the first.
 * A tensor of structs is a column operand along any own index. */
#include "transform/transform.h"

#include "base/text.h"
#include "ir/assignment.h"
#include "ir/packing.h"

typedef struct Search {
    Context *ctx;
    const Tensor *wanted;
    Block assignments;
    bool is_operand;
    int column;
} Search;

static void gather_assignments(Context *ctx, Block block, Block *assignments)
{
    EACH (stmt, block) {
        if ((*stmt)->kind == STMT_ASSIGN)
            PUSH(ctx, *assignments, *stmt);
        gather_assignments(ctx, (*stmt)->body, assignments);
    }
}

static void follow(Search *search, Expr *expr, const Var *index, Map *visited);

/* An operand may be computed from the tensor beforehand, as dequantised weights are. */
static void follow_temporary(Search *search, const Tensor *temporary, int d, Map *visited)
{
    if (!map_add(search->ctx, visited, temporary))
        return;
    EACH (stmt, search->assignments) {
        const Expr *target = (*stmt)->target;
        if (target->tensor == temporary && !(*stmt)->value->reduces)
            follow(search, (*stmt)->value,
                   d >= 0 && target->args[d]->op == OP_VAR ? target->args[d]->var : NULL, visited);
    }
}

/* Notes the tensor's loads in a product whose columns are along `index`, which may be NULL. */
static void follow(Search *search, Expr *expr, const Var *index, Map *visited)
{
    Exprs loads = expr_find(search->ctx, expr, OP_LOAD);
    EACH (load, loads) {
        const Tensor *tensor = (*load)->tensor, *whole = tensor->whole ? tensor->whole : tensor;
        int d = axis_position(*load, index);
        if (tensor->role != ROLE_INPUT)
            follow_temporary(search, tensor, d, visited);
        if (whole != search->wanted)
            continue;
        search->is_operand = true;
        if (search->column < 0 && d < whole->rank - (whole != tensor))
            search->column = d;
    }
}

static bool uses_any(const Expr *expr, Exprs sums)
{
    EACH (sum, sums)
        if (expr_uses(expr, (*sum)->var))
            return true;
    return false;
}

/* Those in a sum's terms whose two factors both vary with it. A function may multiply too. */
static Exprs products_in(Context *ctx, Expr *sum)
{
    Exprs sums = expr_find(ctx, sum, OP_REDUCE), nodes = expr_nodes(ctx, sum->args[0]);
    Exprs products = {0};
    EACH (item, nodes) {
        const Expr *node = *item;
        bool multiplies = node->op == OP_MUL || node->op == OP_MAD || node->op == OP_FMA ||
                          (node->op == OP_AND && node->type == TYPE_BOOL) ||
                          (node->op == OP_CALL && node->count > 1);
        if (multiplies && !node->is_index && uses_any(node->args[0], sums) &&
            uses_any(node->args[1], sums))
            PUSH(ctx, products, *item);
    }
    return products;
}

static bool is_own_index(Exprs products, const Var *index)
{
    EACH (product, products)
        if (expr_uses((*product)->args[0], index) != expr_uses((*product)->args[1], index))
            return true;
    return false;
}

static void search_sum(Search *search, Ranges ranges, Expr *sum)
{
    Exprs products = products_in(search->ctx, sum);
    if (!products.count)
        return;
    follow(search, sum, NULL, &(Map){0});
    for (int i = ranges.count - 1; i >= 0; i--) {
        if (!is_own_index(products, ranges.items[i].index))
            continue;
        follow(search, sum, ranges.items[i].index, &(Map){0});
        if (!search->wanted->layout)
            return;
    }
}

static Search search_products(Context *ctx, const Kernel *kernel, const Tensor *tensor)
{
    Search search = {ctx, tensor, .column = -1};
    gather_assignments(ctx, kernel->body, &search.assignments);
    EACH (stmt, search.assignments) {
        Exprs reductions = expr_find(ctx, (*stmt)->value, OP_REDUCE);
        EACH (sum, reductions)
            if ((*sum)->detail == REDUCE_SUM)
                search_sum(&search, (*stmt)->ranges, *sum);
    }
    return search;
}

Names packable_inputs(Context *ctx, const Kernel *kernel)
{
    Names names = {0};
    EACH (param, kernel->params)
        if (param->tensor && param->tensor->role == ROLE_INPUT &&
            search_products(ctx, kernel, param->tensor).is_operand)
            PUSH(ctx, names, param->tensor->name);
    return names;
}

static const char *packable_note(Context *ctx, const Kernel *kernel)
{
    Names names = packable_inputs(ctx, kernel);
    return names.count ? format_text(ctx, "it can pack %s", join_names(ctx, names, ", "))
                       : "a product is a sum such as sum(k: x[i, k] * w[j, k]), and it has none";
}

static _Noreturn void refuse(Context *ctx, const Kernel *kernel, Mention name, const char *reason)
{
    fail_with_note(ctx, name.position, packable_note(ctx, kernel), "'%s' cannot pack '%s': %s",
                   kernel->name, name.name, reason);
}

static Tensor *input_named(Context *ctx, const Kernel *kernel, Mention name)
{
    EACH (param, kernel->params) {
        if (!same_text(param->tensor ? param->tensor->name : param->scalar->name, name.name))
            continue;
        if (!param->tensor)
            refuse(ctx, kernel, name, "it is a scalar");
        if (param->tensor->role != ROLE_INPUT)
            refuse(ctx, kernel, name, "it is written, and only an input can be packed");
        return param->tensor;
    }
    refuse(ctx, kernel, name, "there is no such input");
}

void pack_inputs(Context *ctx, const Kernel *kernel, Mentions names)
{
    EACH (name, names) {
        Tensor *tensor = input_named(ctx, kernel, *name);
        Search search = search_products(ctx, kernel, tensor);
        if (!search.is_operand)
            refuse(ctx, kernel, *name, "it is not an input of a product");
        tensor_pack(ctx, kernel, tensor, search.column);
    }
}
