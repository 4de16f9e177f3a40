/* The registers of a bundle: an instruction on each, and changes in the size of their lanes. */
#include "lower/narrow/bundle.h"

enum { MOST_OPERANDS = 4 };

Type lanes_type(int bytes, bool is_signed)
{
    static const Type types[][2] = {{TYPE_U8, TYPE_I8}, {TYPE_U16, TYPE_I16}, {TYPE_U32, TYPE_I32}};
    return types[bytes / 2][is_signed];
}

static int width_of(const Bundle *bundle)
{
    return bundle->frame->lane.index->spread.width;
}

Expr *instruction(const Bundle *bundle, const char *row, Type type, int count, Expr **args)
{
    int width = width_of(bundle);
    return expr_make(bundle->ctx,
                     (Expr){OP_INTRINSIC, TYPE_I32, width, count, args, width, type, .name = row});
}

Words words_empty(const Bundle *bundle, int bytes)
{
    return (Words){bundle->tiles * bytes / 4, bytes};
}

Words words_apply(const Bundle *bundle, const char *row, Type type, int count,
                  const Words *operands)
{
    Words result = operands[0];
    for (int i = 0; i < count; i++)
        if (!operands[i].count)
            return operands[i];
    for (int r = 0; r < result.count; r++) {
        Expr *args[MOST_OPERANDS];
        for (int i = 0; i < count; i++)
            args[i] = operands[i].items[r];
        result.items[r] = instruction(bundle, row, type, count, args);
    }
    return result;
}

Words words_splat(const Bundle *bundle, Expr *scalar, int bytes)
{
    Context *ctx = bundle->ctx;
    Words result = words_empty(bundle, bytes);
    Type type = lanes_type(bytes, true);
    scalar = expr_convert(ctx, TYPE_I32, scalar);
    if (scalar->op == OP_CONST && !fits_type(scalar, lanes_type(bytes, false)))
        scalar = expr_narrow(ctx, type, scalar);
    bool is_plain = scalar->op == OP_CONST && fits_type(scalar, type);
    for (int r = 0; r < result.count; r++)
        result.items[r] =
            bytes == 4 || expr_is_int(scalar, 0)
                ? expr_splat(ctx, scalar, width_of(bundle))
                : instruction(bundle, "splat", lanes_type(bytes, is_plain), 1, &scalar);
    return result;
}

Words words_by(const Bundle *bundle, const char *row, Type type, Words words, Expr *scalar)
{
    Expr *amount = expr_convert(bundle->ctx, TYPE_I32, scalar);
    for (int r = 0; r < words.count && !expr_is_int(scalar, 0); r++)
        words.items[r] = instruction(bundle, row, type, 2, (Expr *[]){words.items[r], amount});
    return words;
}

Words words_joined(const Bundle *bundle, const char *row, Type type, Words words)
{
    Words result = {words.count / 2, words.bytes / 2};
    for (ptrdiff_t r = 0; r < result.count; r++)
        result.items[r] = instruction(bundle, row, type, 2, &words.items[2 * r]);
    return result;
}

Words words_split(const Bundle *bundle, const char *stem, Type type, int count,
                  const Words *operands)
{
    Words halves[2];
    for (int h = 0; h < 2; h++)
        halves[h] = words_apply(bundle, format_text(bundle->ctx, "%s_%s", stem, h ? "high" : "low"),
                                type, count, operands);
    Words result = {2 * halves[0].count, 2 * halves[0].bytes};
    for (int r = 0; r < result.count; r++)
        result.items[r] = halves[r % 2].items[r / 2];
    return result;
}

Words words_halved(const Bundle *bundle, const char *manner, Type type, Words words)
{
    const char *stem = words.bytes == 2 && bundle->keeps_order ? "narrow" : "repack";
    return words_joined(bundle, format_text(bundle->ctx, "%s%s", stem, manner), type, words);
}

/* A value that fits needs no masking first. */
static Words halved(const Bundle *bundle, Words words, const Expr *expr)
{
    Type type = lanes_type(words.bytes / 2, expr->low < 0);
    return fits_type(expr, type) ? words_halved(bundle, "", type, words)
                                 : words_halved(bundle, "_wrapping", type_info[type].raw, words);
}

Words words_resized(const Bundle *bundle, Words words, const Expr *expr, int bytes)
{
    while (words.count && words.bytes > bytes)
        words = halved(bundle, words, expr);
    while (words.count && words.bytes < bytes)
        words = words_split(bundle, words.bytes == 1 && bundle->keeps_order ? "widen" : "unpack",
                            lanes_type(words.bytes, expr->low < 0), 1, &words);
    return words;
}
