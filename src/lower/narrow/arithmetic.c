/* Gives each value its registers: picks the rule for it, and has those for which low bits suffice.
 */
#include "lower/narrow/bundle.h"

static const Words none = {0};

/* A primitive on whole registers, as logic is, and as anything is in lanes of 4 bytes. */
static Words in_registers(Bundle *bundle, Expr *expr, int bytes)
{
    Words a = words_of(bundle, expr->args[0], bytes);
    Words b = expr->count > 1 && a.count ? words_of(bundle, expr->args[1], bytes) : a;
    for (int r = 0; r < b.count; r++)
        b.items[r] = expr->count > 1 ? expr_binary(bundle->ctx, expr->op, a.items[r], b.items[r])
                                     : expr_unary(bundle->ctx, expr->op, a.items[r]);
    return b;
}

static Words shifted_left(Bundle *bundle, Expr *x, uint64_t count, int bytes)
{
    Context *ctx = bundle->ctx;
    if (count >= 8 * (uint64_t)bytes)
        return words_splat(bundle, expr_int(ctx, 0), bytes);
    Words words = words_of(bundle, x, bytes);
    Type type = lanes_type(bytes, true);
    if (count == 1)
        return words_apply(bundle, "add", type, 2, (Words[]){words, words});
    return words_by(bundle, "shl_by", type, words, expr_int(ctx, (int64_t)count));
}

static Words of_arithmetic(Bundle *bundle, Expr *expr, int bytes)
{
    for (int i = 0; i < 2 && expr->op == OP_MUL; i++) {
        uint64_t factor = expr->args[i]->op == OP_CONST ? expr->args[i]->value.bits : 0;
        if (factor && !(factor & (factor - 1)))
            return shifted_left(bundle, expr->args[!i], (uint64_t)__builtin_ctzll(factor), bytes);
        if (factor && bytes < 4)
            return words_by(bundle, "mul_by", lanes_type(bytes, true),
                            words_of(bundle, expr->args[!i], bytes), expr->args[i]);
    }
    Expr *first = expr->op == OP_NEG ? expr_int(bundle->ctx, 0) : expr->args[0];
    Words operands[] = {words_of(bundle, first, bytes),
                        words_of(bundle, expr->args[expr->count - 1], bytes)};
    return words_apply(bundle, op_info[expr->op == OP_NEG ? OP_SUB : expr->op].name,
                       lanes_type(bytes, true), 2, operands);
}

/* What is computed in wider lanes anyway gets its name there, where others may want it too. */
static Words of_named(Bundle *bundle, Expr *expr, int bytes)
{
    Expr *inner = bare(expr);
    bool is_wider = (inner->op == OP_SHR || inner->op == OP_QUOT || inner->op == OP_FLOORDIV) &&
                    bytes_needed(inner->args[0]) > 2;
    if (bytes == 1 && is_wider)
        return words_of(bundle, expr, 2);
    Words words = words_of(bundle, expr->args[0], bytes);
    for (int r = 0; r < words.count; r++)
        words.items[r] = expr_named(bundle->ctx, expr->name, words.items[r]);
    return words;
}

static Words of_remainder(Bundle *bundle, Expr *expr, int bytes)
{
    Context *ctx = bundle->ctx;
    Expr *x = expr->args[0], *divisor = expr->args[1];
    if (divisor->op != OP_CONST || divisor->low <= 0 || bytes_needed(x) > 4)
        return none;
    Expr *whole = expr_mul(ctx, expr_binary(ctx, OP_FLOORDIV, x, divisor), divisor);
    return words_of(bundle, expr_sub(ctx, x, whole), bytes < 2 ? 2 : bytes);
}

static Words by_rule(Bundle *bundle, Expr *expr, int bytes)
{
    Context *ctx = bundle->ctx;
    Expr *const *args = expr->args;
    if (expr->type == TYPE_BOOL)
        return words_of_choice(bundle, expr, expr_int(ctx, 1), expr_int(ctx, 0), bytes);
    switch (expr->op) {
    case OP_LOAD:
        return words_of_load(bundle, expr, bytes);
    case OP_NAMED:
        return of_named(bundle, expr, bytes);
    case OP_CONVERT:
    case OP_BITCAST:
        return type_is_float(args[0]->type) ? none : words_of(bundle, args[0], bytes);
    case OP_ADD:
    case OP_SUB:
    case OP_MUL:
    case OP_NEG: {
        Words sum = bytes == 4 ? words_of_long_sum(bundle, expr) : none;
        return sum.count ? sum : of_arithmetic(bundle, expr, bytes);
    }
    case OP_AND:
    case OP_OR:
    case OP_XOR:
    case OP_NOT:
        return in_registers(bundle, expr, bytes);
    case OP_SHL:
        return args[1]->op == OP_CONST ? shifted_left(bundle, args[0], args[1]->value.bits, bytes)
                                       : none;
    case OP_SHR:
        return words_of_shift(bundle, expr, bytes);
    case OP_FLOORDIV:
    case OP_QUOT:
        return words_of_quotient(bundle, expr, bytes);
    case OP_MOD:
    case OP_REM:
        return of_remainder(bundle, expr, bytes);
    case OP_MIN:
    case OP_MAX:
        return words_of_extreme(bundle, expr, bytes);
    case OP_ABS:
        return words_of_magnitude(bundle, expr, bytes);
    case OP_SELECT:
        return words_of_choice(bundle, args[0], args[1], args[2], bytes);
    default:
        return none;
    }
}

/* Computes each tile in lanes of its own type, and packs them into 16 bits. */
static Words tile_by_tile(Bundle *bundle, Expr *expr)
{
    Context *ctx = bundle->ctx;
    Words words = words_empty(bundle, 4);
    bundle->needs_order = true;
    for (int t = 0; t < bundle->tiles; t++)
        words.items[t] = expr_splat(
            ctx, translate(bundle->frame, bundle->copies[t], expr_convert(ctx, TYPE_I32, expr)),
            bundle->frame->lane.index->spread.width);
    Type type = type_holding(expr->low, expr->high, 2);
    return type_info[type].bytes == 2 ? words_joined(bundle, "narrow", type, words)
                                      : words_joined(bundle, "narrow_wrapping", TYPE_U16, words);
}

static Words compute(Bundle *bundle, Expr *expr, int bytes)
{
    if (is_uniform(bundle, expr))
        return words_splat(bundle, translate(bundle->frame, bundle->copies[0], expr), bytes);
    if (bytes == 4 && bytes_needed(expr) <= 2)
        return words_of(bundle, expr, 2);
    Expr *same = map_get(&bundle->unclamped, expr);
    Words words = same ? words_of(bundle, same, bytes) : by_rule(bundle, expr, bytes);
    return words.count || bytes == 4 ? words : tile_by_tile(bundle, expr);
}

Words words_of(Bundle *bundle, Expr *expr, int bytes)
{
    Map *held = &bundle->held[bytes / 2];
    const Words *known = map_get(held, expr);
    if (known)
        return *known;
    Words words = words_resized(bundle, compute(bundle, expr, bytes), expr, bytes);
    map_put(bundle->ctx, held, expr, duplicate(bundle->ctx, &words, sizeof words));
    return words;
}
