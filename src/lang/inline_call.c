/* A function that takes a struct reads memory, so each call becomes an expression of the caller's.
 * A branch becomes a choice between both its sides, and a loop is unrolled. */
#include "lang/elaborate.h"

enum { MOST_TURNS = 256 };

typedef struct Expansion {
    Elaborator *el;
    const Function *function;
    Map values;           /* of each variable, so far */
    Exprs paths, results; /* of each `return`: when it is reached, and what it gives */
} Expansion;

static Expr *put_value(Rewriter *rewriter, Expr *expr)
{
    Expansion *expansion = rewriter->data;
    Expr *value = expr->op == OP_VAR ? map_get(&expansion->values, expr->var) : NULL;
    return value ? value : expr;
}

static Expr *value_now(Expansion *expansion, Expr *expr, Position position)
{
    Elaborator *el = expansion->el;
    expr = expr_rewrite(el->ctx, expr, put_value, expansion);
    count_operations(el, 1, position);
    check_bulk(el->ctx, (Bulk){.depth = expr->depth}, expansion->function->name, position);
    return expr;
}

static void expand_block(Expansion *expansion, Block block, Expr *path);

static void expand_loop(Expansion *expansion, const Stmt *stmt, Expr *path)
{
    Context *ctx = expansion->el->ctx;
    const Range *range = stmt->ranges.items;
    const Expr *end =
        range ? expr_simplified(ctx, value_now(expansion, range->end, stmt->position)) : NULL;
    if (!end || end->op != OP_CONST || end->low > MOST_TURNS)
        fail_with_note(ctx, stmt->position,
                       "move the loop to a function of numbers, or reduce in the kernel",
                       "'%s' takes a struct, so a loop in it must be a 'for' of at most %d turns",
                       expansion->function->name, MOST_TURNS);
    for (int64_t turn = 0; turn < end->low; turn++) {
        map_put(ctx, &expansion->values, range->index, expr_int(ctx, turn));
        expand_block(expansion, stmt->body, path);
    }
}

static void expand_block(Expansion *expansion, Block block, Expr *path)
{
    Context *ctx = expansion->el->ctx;
    EACH (item, block) {
        const Stmt *stmt = *item;
        if (stmt->kind == STMT_FOR || stmt->kind == STMT_WHILE) {
            expand_loop(expansion, stmt, path);
            continue;
        }
        Expr *value = value_now(expansion, stmt->value, stmt->position);
        if (stmt->kind == STMT_IF) {
            expand_block(expansion, stmt->body, expr_and(ctx, path, value));
            expand_block(expansion, stmt->otherwise, expr_and(ctx, path, expr_not(ctx, value)));
        } else if (stmt->kind == STMT_RETURN) {
            PUSH(ctx, expansion->paths, path);
            PUSH(ctx, expansion->results, value);
        } else {
            Expr *old = stmt->kind == STMT_SET ? map_get(&expansion->values, stmt->var) : NULL;
            map_put(ctx, &expansion->values, stmt->var,
                    old ? expr_select(ctx, path, value, old) : value);
        }
    }
}

static Expr *settle_load(Rewriter *rewriter, Expr *expr)
{
    return expr->op == OP_LOAD && expr->detail ? without_needless_checks(rewriter->data, expr)
                                               : expr;
}

static Expr *expand_part(Elaborator *el, const Function *function, Expr **args)
{
    Context *ctx = el->ctx;
    Expansion expansion = {el, function};
    for (int i = 0; i < function->params.count; i++)
        map_put(ctx, &expansion.values, function->params.items[i], args[i]);
    expand_block(&expansion, function->body, expr_bool(ctx, true));
    Expr *result = NULL;
    for (int i = expansion.results.count - 1; i >= 0; i--) {
        Expr *value = expansion.results.items[i];
        result = result ? expr_select(ctx, expansion.paths.items[i], value, result) : value;
    }
    return el->kernel ? expr_rewrite(ctx, with_bounded_products(el, result), settle_load, el)
                      : result;
}

Terms expand_function(Elaborator *el, const Specialisation *made, Expr **args)
{
    Terms results = {0};
    Function **part = made->parts.items;
    EACH (declared, made->results) {
        Term result = *declared;
        result.re = result.is_weak ? result.re : expand_part(el, *part, args);
        result.im = result.im ? expand_part(el, part[1], args) : NULL;
        part += result.im ? 2 : 1;
        PUSH(el->ctx, results, result);
    }
    return results;
}
