/* Finds the rounds of exchanges that work on as many vectors as lanes, and puts those in arrays. A
 * transposition becomes one call. Folding each vector into one lane becomes a list of statements
 * for each round, which roll.c makes a loop:
 *
 *     square[0] = ..., square[1] = ...         by2[0] = add(evens(a, b), odds(a, b)), by2[1] = ...
 *     transpose(square, transposed)            by4[0] = add(evens(by2[0], by2[1]), odds(...)) */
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

static Expr *as_column(Finder *finder, Expr *expr)
{
    Context *ctx = finder->ctx;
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

/* A round combines the even runs of two vectors with their odd runs. Those of the first round,
 * which has runs of one lane, are the `vectors`. */
static bool find_folded(const Finder *finder, Expr *expr, Op combine, int run, Expr **vectors)
{
    if (run == 0) {
        *vectors = expr;
        return expr->op == OP_VAR;
    }
    const Expr *round = definition(finder, expr);
    if (round->op != combine)
        return false;
    const Expr *evens = definition(finder, round->args[0]),
               *odds = definition(finder, round->args[1]);
    return evens->op == OP_EVENS && odds->op == OP_ODDS && evens->detail == run &&
           odds->detail == run && evens->args[0] == odds->args[0] &&
           evens->args[1] == odds->args[1] &&
           find_folded(finder, evens->args[0], combine, run / 2, vectors) &&
           find_folded(finder, evens->args[1], combine, run / 2, vectors + run);
}

static Expr *folded_pair(Context *ctx, Op combine, int run, Expr **pair)
{
    Expr evens = {OP_EVENS, pair[0]->type, pair[0]->lanes, 2, pair, run}, odds = evens;
    odds.op = OP_ODDS;
    return expr_binary(ctx, combine, expr_make(ctx, evens), expr_make(ctx, odds));
}

static Expr *as_rounds(const Finder *finder, Expr *expr)
{
    Context *ctx = finder->ctx;
    Expr **vectors = NEW_ARRAY(ctx, Expr *, expr->lanes);
    if (!find_folded(finder, expr, expr->op, expr->lanes / 2, vectors))
        return expr;
    for (int run = 1; run < expr->lanes / 2; run *= 2) {
        Var *array = var_array(ctx, format_text(ctx, "by%d", 2 * run), expr, expr->lanes / run / 2);
        for (ptrdiff_t i = 0; i < array->length; i++) {
            Expr *value = folded_pair(ctx, expr->op, run, vectors + 2 * i);
            vectors[i] = expr_element(ctx, array, expr_int(ctx, i));
            block_add(ctx, finder->out,
                      (Stmt){STMT_SET, .var = array, .target = vectors[i], .value = value});
        }
    }
    return folded_pair(ctx, expr->op, expr->lanes / 2, vectors);
}

static Expr *with_arrays(Rewriter *rewriter, Expr *expr)
{
    if ((expr->op == OP_EVENS || expr->op == OP_ODDS) && expr->lanes >= 4)
        return as_column(rewriter->data, expr);
    bool may_fold = expr->count == 2 && expr->op < OP_EQ && expr->op != OP_CALL && expr->lanes >= 8;
    return may_fold ? as_rounds(rewriter->data, expr) : expr;
}

Block gather_squares(Context *ctx, Block block)
{
    Block out = {0};
    Finder finder = {ctx, .out = &out};
    Rewriter rewriter = {ctx, with_arrays, &finder};
    EACH (item, block) {
        Stmt stmt = **item;
        bool has_value = stmt.kind == STMT_LET || stmt.kind == STMT_SET || stmt.kind == STMT_WRITE;
        if (has_value)
            stmt.value = rewrite(&rewriter, stmt.value);
        if (stmt.kind == STMT_LET && !stmt.var->is_mutable)
            map_put(ctx, &finder.values, stmt.var, stmt.value);
        if (stmt.kind != STMT_LET && stmt.kind != STMT_WRITE) {
            /* What was computed from a variable may now be out of date. */
            map_clear(ctx, &finder.values);
            map_clear(ctx, &rewriter.done);
        }
        stmt.body = gather_squares(ctx, stmt.body);
        stmt.otherwise = gather_squares(ctx, stmt.otherwise);
        block_add(ctx, &out, stmt);
    }
    map_clear(ctx, &rewriter.done);
    return out;
}
