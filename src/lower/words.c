/* Narrow floats that are only moved or signed need not be widened: a lane then holds two
 * or four of them, and several tiles become one vector of words. */
#include "lower/lowering.h"

enum { SIGN = 1, MAGNITUDE = 2, BOTH = SIGN | MAGNITUDE, DEEPEST = 12 };

/* `parts`: which bits of a float may be set. Its magnitude is only ever kept or cleared whole,
 * since its bits mean something else in f32. */
typedef struct Word {
    Expr *bits;
    int parts;
} Word;

typedef struct Packer {
    const Frame *frame;
    Copy *copy;
    Type stored;
    Map arguments; /* the parameters of the functions entered -> their Word */
} Packer;

static const Word none = {0};

static Expr *repeated(const Packer *packer, uint64_t element)
{
    int bits = 8 * type_info[packer->stored].bytes;
    uint64_t word = (element & ((1U << bits) - 1)) * (bits == 8 ? 0x01010101 : 0x00010001);
    return expr_const(packer->frame->lowering->ctx, TYPE_I32, value_decode(word, TYPE_I32));
}

static Expr *bits_of_parts(const Packer *packer, int parts)
{
    uint64_t sign = UINT64_C(1) << (8 * type_info[packer->stored].bytes - 1);
    return repeated(packer, (parts & SIGN ? sign : 0) | (parts & MAGNITUDE ? sign - 1 : 0));
}

/* NULL unless the read is of whole contiguous vectors. */
static Expr *as_words(Context *ctx, const Expr *read)
{
    if (read->op != OP_READ || read->detail != ACCESS_CONTIGUOUS ||
        !expr_is_int(read->args[2], true))
        return NULL;
    Expr words = *read;
    words.type = TYPE_I32;
    words.stored = type_info[read->stored].raw;
    words.detail = ACCESS_WORDS;
    return expr_make(ctx, words);
}

static Word word_of(Packer *packer, Expr *expr, int depth);

static Word float_word(Packer *packer, Expr *expr, int depth)
{
    Context *ctx = packer->frame->lowering->ctx;
    Word a = expr->count ? word_of(packer, expr->args[0], depth) : none;
    if (!a.bits || expr->op == OP_BITCAST)
        return a;
    if (expr->op == OP_NEG && expr->type == TYPE_F32)
        return (Word){expr_binary(ctx, OP_XOR, a.bits, bits_of_parts(packer, SIGN)),
                      a.parts | SIGN};
    int kept = expr->op == OP_ABS && expr->type == TYPE_F32                  ? MAGNITUDE
               : expr->op == OP_AND && expr_is_int(expr->args[1], INT32_MIN) ? SIGN
                                                                             : 0;
    if (kept)
        return (Word){expr_and(ctx, a.bits, bits_of_parts(packer, kept)), a.parts & kept};
    Word b = expr->op == OP_XOR || expr->op == OP_OR ? word_of(packer, expr->args[1], depth) : none;
    if (!b.bits || (a.parts & b.parts & MAGNITUDE))
        return none;
    return (Word){expr_binary(ctx, expr->op, a.bits, b.bits), a.parts | b.parts};
}

static Word call_word(Packer *packer, const Expr *call, int depth)
{
    Context *ctx = packer->frame->lowering->ctx;
    const Function *function = call->function;
    if (function->body.count != 1 || function->body.items[0]->kind != STMT_RETURN)
        return none;
    Packer inner = {packer->frame, packer->copy, packer->stored};
    for (int i = 0; i < call->count; i++) {
        Word argument = word_of(packer, call->args[i], depth);
        if (!argument.bits)
            return none;
        map_put(ctx, &inner.arguments, function->params.items[i],
                duplicate(ctx, &argument, sizeof argument));
    }
    return word_of(&inner, function->body.items[0]->value, depth);
}

static Word word_of(Packer *packer, Expr *expr, int depth)
{
    expr = unnamed(expr);
    if (depth > DEEPEST || (expr->type != TYPE_I32 && expr->type != TYPE_F32))
        return none;
    if (expr->op == OP_VAR) {
        const Word *argument = map_get(&packer->arguments, expr->var);
        return argument ? *argument : none;
    }
    if (expr->op == OP_LOAD && expr->stored == packer->stored) {
        Expr *read = translate(packer->frame, packer->copy, expr);
        return (Word){as_words(packer->frame->lowering->ctx, read), BOTH};
    }
    if (expr->op == OP_LOAD)
        return none;
    if (expr->op == OP_CALL)
        return call_word(packer, expr, depth + 1);
    return float_word(packer, expr, depth + 1);
}

/* Gives false, having added nothing, if the statement cannot be done this way. */
bool lower_as_words(const Frame *frame, Expr *target, Expr *value)
{
    Lowering *lowering = frame->lowering;
    Context *ctx = lowering->ctx;
    if (!machine_has(lowering->machine, CAN_PUN_LANES) || !type_is_narrow(target->stored) ||
        !type_is_float(target->stored) || !frame->lane.index ||
        frame->ranges.items[frame->ranges.count - 1].index != frame->lane.index)
        return false;
    int together = 4 / type_info[target->stored].bytes;
    Exprs targets = {0};
    Exprs values = {0};
    EACH (copy, frame->copies) {
        if ((*copy)->tile % together != (*copy)->number % together ||
            frame->copies.count % together || !expr_is_int((*copy)->mask, true) ||
            !expr_is_int((*copy)->stores, true))
            return false;
        /* Every copy must qualify, though only the first of each few is written. */
        Expr *words = as_words(ctx, translate_target(frame, *copy, target));
        Expr *bits = words ? word_of(&(Packer){frame, *copy, target->stored}, value, 0).bits : NULL;
        if (!bits)
            return false;
        if ((*copy)->tile % together == 0) {
            PUSH(ctx, targets, words);
            PUSH(ctx, values, bits);
        }
    }
    place_all(lowering, frame->scope, values);
    for (int i = 0; i < values.count; i++)
        write_memory(frame, targets.items[i], values.items[i], expr_bool(ctx, true), STORE_SET);
    memory_changes(lowering, frame->scope, target->tensor);
    return true;
}
