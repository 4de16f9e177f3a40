/* Finds the rounds of exchanges that transpose a square of vectors, and makes them one call:
 *
 *     rows[0] = ..., rows[1] = ...;  transpose(rows, columns);  ... columns[0], columns[1] ... */
#include "lower/readable.h"

#include <string.h>

typedef struct Finder {
    Context *ctx;
    Map values;  /* the variables that this block declares, to their values */
    Map squares; /* the first row of each that it has transposed, to a Square */
    Block *out;
} Finder;

typedef struct Square {
    Expr **rows;
    Var *columns;
} Square;

static const Expr *definition(const Finder *finder, const Expr *expr)
{
    const Expr *value = expr->op == OP_VAR ? map_get(&finder->values, expr->var) : NULL;
    return value ? value : expr;
}

/* Column `number` takes the odd runs in each round whose length is one of that number's bits. */
static bool find_rows(const Finder *finder, Expr *expr, int number, int run, Expr **rows)
{
    if (run == expr->lanes) {
        *rows = expr;
        return expr->op == OP_VAR && !expr->var->is_mutable;
    }
    const Expr *round = definition(finder, expr);
    return round->op == (number & run ? OP_ODDS : OP_EVENS) && round->detail == run &&
           find_rows(finder, round->args[0], number, 2 * run, rows) &&
           find_rows(finder, round->args[1], number, 2 * run, rows + run);
}

static int column_number(const Finder *finder, const Expr *expr)
{
    int number = 0;
    for (; expr->op == OP_EVENS || expr->op == OP_ODDS; expr = definition(finder, expr->args[0]))
        number |= expr->op == OP_ODDS ? expr->detail : 0;
    return number & (expr->lanes - 1);
}

static Var *add_transposition(const Finder *finder, Expr *const *values)
{
    Context *ctx = finder->ctx;
    int lanes = values[0]->lanes;
    Var *rows = var_array(ctx, "square", values[0], lanes);
    Var *columns = var_array(ctx, "transposed", values[0], lanes);
    for (int k = 0; k < lanes; k++)
        block_add(ctx, finder->out,
                  (Stmt){STMT_SET, .var = rows, .value = values[k],
                         .target = expr_element(ctx, rows, expr_int(ctx, k))});
    block_add(ctx, finder->out, (Stmt){STMT_LET, .var = columns});
    Expr *args[] = {expr_var(ctx, rows), expr_var(ctx, columns)};
    Expr call = {OP_TRANSPOSE, rows->type, lanes, COUNT_OF(args), args};
    block_add(ctx, finder->out, (Stmt){STMT_CALL, .value = expr_make(ctx, call)});
    return columns;
}

static Expr *as_column(Rewriter *rewriter, Expr *expr)
{
    Finder *finder = rewriter->data;
    Context *ctx = finder->ctx;
    if ((expr->op != OP_EVENS && expr->op != OP_ODDS) || expr->lanes < 4)
        return expr;
    int number = column_number(finder, expr);
    Expr **rows = NEW_ARRAY(ctx, Expr *, expr->lanes);
    /* Undoing an interleaving has the same rounds, on two vectors. */
    if (!find_rows(finder, expr, number, 1, rows) || rows[0] == rows[1] || rows[0] == rows[2])
        return expr;
    Square *square = map_get(&finder->squares, rows[0]);
    if (!square || memcmp((const void *)square->rows, (const void *)rows,
                          (size_t)expr->lanes * sizeof(Expr *)) != 0) {
        square = NEW(ctx, Square);
        *square = (Square){rows, add_transposition(finder, rows)};
        map_put(ctx, &finder->squares, rows[0], square);
    }
    return expr_element(ctx, square->columns, expr_int(ctx, number));
}

Block call_transpositions(Context *ctx, Block block)
{
    Block out = {0};
    Finder finder = {ctx, .out = &out};
    Rewriter rewriter = {ctx, as_column, &finder};
    EACH (item, block) {
        Stmt stmt = **item;
        bool has_value = stmt.kind == STMT_LET || stmt.kind == STMT_SET || stmt.kind == STMT_WRITE;
        if (has_value)
            stmt.value = rewrite(&rewriter, stmt.value);
        if (stmt.kind == STMT_LET && !stmt.var->is_mutable)
            map_put(ctx, &finder.values, stmt.var, stmt.value);
        stmt.body = call_transpositions(ctx, stmt.body);
        stmt.otherwise = call_transpositions(ctx, stmt.otherwise);
        block_add(ctx, &out, stmt);
    }
    map_clear(ctx, &rewriter.done);
    return out;
}
