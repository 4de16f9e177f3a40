/* In a kernel whose results are all narrow, exponentials take the hardware's approximate 2^x.
 *
 * Its error is that of rounding the operand once more, and a few ULP. So unlike the other cheap
 * formulas, these serve wherever they stand: in a sum, a difference or a later turn of a loop. What
 * they leave of their allowance also pays for a reciprocal in place of a row's divisions. */
#include "schedule/normalise/normalise.h"

typedef struct Natives {
    Map functions;   /* function -> what is called in its place */
    Map results;     /* the exponentials among those */
    Map flushing;    /* the ones that never give a subnormal number */
    Map definitions; /* temporary -> its one assignment, or the Natives if it has several */
    bool gives_bf16;
    const Var *column; /* the last index of the statement in hand */
} Natives;

static bool is_exponential(const Function *function)
{
    static const char *const names[] = {"exp", "exp_weight", "sigmoid", "silu"};
    for (int i = 0; i < COUNT_OF(names); i++)
        if (function->cheaper && same_text(function->name, names[i]))
            return true;
    return false;
}

/* A public function of the catalogue has a bound of its own to keep, and so keeps its formula. */
static bool has_exponentials(Context *ctx, const Function *function)
{
    if (function->is_library && !function_is_private(function))
        return false;
    Exprs nodes = block_collect_deep(ctx, function->body);
    EACH (node, nodes)
        if ((*node)->op == OP_CALL && is_exponential((*node)->function))
            return true;
    return false;
}

static Function *with_native_calls(Rewriter *rewriter, Function *function)
{
    Context *ctx = rewriter->ctx;
    Natives *natives = rewriter->data;
    Function *native = map_get(&natives->functions, function);
    if (native)
        return native;
    native = function;
    if (has_exponentials(ctx, function)) {
        native = duplicate(ctx, function, sizeof *function);
        native->body = block_rewrite(rewriter, function->body);
    }
    map_put(ctx, &natives->functions, function, native);
    return native;
}

/* A difference is there to bring the largest exponential near 1. Beside that one, a subnormal one
 * counts for nothing, and only bf16 could show it by itself. */
static Expr *native_call(Rewriter *rewriter, Expr *expr)
{
    Context *ctx = rewriter->ctx;
    Natives *natives = rewriter->data;
    if (expr->op != OP_CALL)
        return expr;
    if (!is_exponential(expr->function))
        return expr_call(ctx, with_native_calls(rewriter, expr->function), expr->args);
    Function *native = expr->function->cheaper;
    if (native->cheaper && !natives->gives_bf16 && unnamed(expr->args[0])->op == OP_SUB) {
        native = native->cheaper;
        map_add(ctx, &natives->flushing, native);
    }
    map_add(ctx, &natives->results, native);
    return expr_call(ctx, native, expr->args);
}

/* The formula of a temporary's element, in its own indices; any other value as it is. */
static Expr *formula_of(const Natives *natives, Expr *value)
{
    value = unnamed(value);
    const Stmt *stmt = value->op == OP_LOAD ? map_get(&natives->definitions, value->tensor) : NULL;
    return stmt && stmt != (const void *)natives ? unnamed(stmt->value) : value;
}

static bool calls_one_of(const Natives *natives, Expr *value, const Map *functions)
{
    value = formula_of(natives, value);
    return value->op == OP_CALL && map_get(functions, value->function);
}

/* The reciprocal of a tiny divisor would overflow, so both operands are scaled up first. A sum of
 * exponentials that flush is never that small. */
static Expr *by_reciprocal(Rewriter *rewriter, Expr *expr)
{
    Context *ctx = rewriter->ctx;
    const Natives *natives = rewriter->data;
    if (expr->op != OP_DIV || !calls_one_of(natives, expr->args[0], &natives->results) ||
        !expr_uses(expr->args[0], natives->column) || expr_uses(expr->args[1], natives->column))
        return expr;
    Expr *dividend = expr->args[0], *divisor = expr->args[1], *one = expr_number(ctx, TYPE_F32, 1);
    const Expr *sum = formula_of(natives, divisor);
    if (sum->op != OP_REDUCE || sum->detail != REDUCE_SUM ||
        !calls_one_of(natives, sum->args[0], &natives->flushing)) {
        Expr *is_tiny =
            expr_less(ctx, expr_unary(ctx, OP_ABS, divisor), expr_number(ctx, TYPE_F32, 0x1p-64));
        Expr *scale = expr_select(ctx, is_tiny, expr_number(ctx, TYPE_F32, 0x1p64), one);
        dividend = expr_mul(ctx, dividend, scale);
        divisor = expr_mul(ctx, divisor, scale);
    }
    return expr_mul(ctx, dividend, expr_binary(ctx, OP_DIV, one, divisor));
}

static void note_definitions(Context *ctx, Natives *natives, Block block)
{
    EACH (stmt, block) {
        note_definitions(ctx, natives, (*stmt)->body);
        const Tensor *tensor = (*stmt)->kind == STMT_ASSIGN ? (*stmt)->target->tensor : NULL;
        if (!tensor || tensor_is_param(tensor))
            continue;
        bool is_only = (*stmt)->mode == STORE_SET && tensor->type == TYPE_F32 &&
                       !map_get(&natives->definitions, tensor);
        map_put(ctx, &natives->definitions, tensor, is_only ? (void *)*stmt : natives);
    }
}

static void use_reciprocals(Context *ctx, Natives *natives, Block block)
{
    EACH (item, block) {
        Stmt *stmt = *item;
        use_reciprocals(ctx, natives, stmt->body);
        if (stmt->kind != STMT_ASSIGN || !stmt->ranges.count)
            continue;
        natives->column = stmt->ranges.items[stmt->ranges.count - 1].index;
        stmt->value = expr_rewrite(ctx, stmt->value, by_reciprocal, natives);
    }
}

Block with_native_exponentials(Scheduler *s, Block block)
{
    Context *ctx = s->ctx;
    if (!machine_has(s->machine, HAS_NATIVE_EXP2))
        return block;
    Natives natives = {0};
    bool gives_narrow = false;
    Exprs writes = block_accesses(ctx, block).writes;
    EACH (write, writes) {
        const Tensor *tensor = (*write)->tensor;
        if (!tensor_is_param(tensor) || !type_is_float(tensor->type))
            continue;
        if (!type_is_narrow(tensor->type))
            return block;
        gives_narrow = true;
        natives.gives_bf16 |= tensor->type == TYPE_BF16;
    }
    if (!gives_narrow)
        return block;
    block = block_rewrite(&(Rewriter){ctx, native_call, &natives}, block);
    note_definitions(ctx, &natives, block);
    use_reciprocals(ctx, &natives, block);
    return block;
}
