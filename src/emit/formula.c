/* Expressions of sizes and scalars in the language's own notation, for comments and for JSON. */
#include "emit/unit.h"

#include <inttypes.h>

enum { LOOSEST, OR, AND, NOT, COMPARE, BIT_OR, BIT_XOR, BIT_AND, SHIFT, SUM, PRODUCT, UNARY };

typedef struct Operator {
    const char *text;
    int precedence;
} Operator;

static const Operator operators[OP_COUNT] = {
    [OP_ADD] = {"+", SUM},     [OP_SUB] = {"-", SUM},           [OP_MUL] = {"*", PRODUCT},
    [OP_DIV] = {"/", PRODUCT}, [OP_FLOORDIV] = {"//", PRODUCT}, [OP_QUOT] = {"//", PRODUCT},
    [OP_MOD] = {"%", PRODUCT}, [OP_REM] = {"%", PRODUCT},       [OP_SHL] = {"<<", SHIFT},
    [OP_SHR] = {">>", SHIFT},  [OP_AND] = {"&", BIT_AND},       [OP_OR] = {"|", BIT_OR},
    [OP_XOR] = {"^", BIT_XOR}, [OP_EQ] = {"==", COMPARE},       [OP_NE] = {"!=", COMPARE},
    [OP_LT] = {"<", COMPARE},  [OP_LE] = {"<=", COMPARE},       [OP_NEG] = {"-", UNARY},
    [OP_NOT] = {"~", UNARY},
};

static const Operator logic[OP_COUNT] = {
    [OP_AND] = {"and", AND}, [OP_OR] = {"or", OR}, [OP_NOT] = {"not ", NOT}};

static const char *const functions[OP_COUNT] = {
    [OP_MIN] = "minimum", [OP_MAX] = "maximum", [OP_SELECT] = "where"};

static const char *constant_text(Context *ctx, const Expr *expr)
{
    if (expr->type == TYPE_BOOL)
        return expr->value.integer ? "true" : "false";
    if (type_is_float(expr->type))
        return format_text(ctx, "%.*g", expr->type == TYPE_F32 ? 9 : 17, expr->value.real);
    if (expr->type == TYPE_U64)
        return format_text(ctx, "%" PRIu64, expr->value.bits);
    return format_text(ctx, "%" PRId64, expr->value.integer);
}

static const char *function_of(const Expr *expr)
{
    if (expr->op == OP_CALL)
        return expr->function->name;
    if (expr->op == OP_CONVERT)
        return type_name(expr->type);
    return functions[expr->op] ? functions[expr->op] : op_info[expr->op].name;
}

/* In parentheses if it binds less tightly than `least`. */
static const char *operand_text(Context *ctx, const Expr *expr, int least)
{
    if (expr->op == OP_CONST)
        return constant_text(ctx, expr);
    if (expr->op == OP_VAR)
        return expr->var->name;
    if (expr->op == OP_NAMED)
        return operand_text(ctx, expr->args[0], least);

    bool is_logic = expr->type == TYPE_BOOL && logic[expr->op].text;
    Operator sign = is_logic ? logic[expr->op] : operators[expr->op];
    if (!sign.text) {
        Names operands = {0};
        for (int i = 0; i < expr->count; i++)
            PUSH(ctx, operands, operand_text(ctx, expr->args[i], LOOSEST));
        return format_text(ctx, "%s(%s)", function_of(expr), join_names(ctx, operands, ", "));
    }
    int level = sign.precedence;
    const char *first = operand_text(ctx, expr->args[0], level + (level == COMPARE));
    const char *text = expr->count == 1 ? format_text(ctx, "%s%s", sign.text, first)
                                        : format_text(ctx, "%s %s %s", first, sign.text,
                                                      operand_text(ctx, expr->args[1], level + 1));
    return level < least ? format_text(ctx, "(%s)", text) : text;
}

const char *formula_text(Context *ctx, const Expr *expr)
{
    return operand_text(ctx, expr, LOOSEST);
}
