/* Random block kernels. */
#include "inventor.h"

const char *invent_from(Inventor *inventor, const char *first, const char *second)
{
    Context *ctx = inventor->ctx;
    const Store leaves[MAX_OPERANDS] = {
        {first, KIND_FLOAT},
        {second, KIND_FLOAT},
        {format_text(ctx, "%s(%s * 9)", type_name(inventor->integer), first), KIND_INTEGER},
        {format_text(ctx, "(%s < 1)", second), KIND_BOOL},
    };
    inventor->readable.count = 0;
    for (int i = 0; i < MAX_OPERANDS; i++)
        PUSH(ctx, inventor->readable, leaves[i]);
    const char *value = invent_value(inventor, KIND_FLOAT, roll(inventor, 3));
    return format_text(ctx, "(%s * %s + %s)", first, second, value);
}

/* Additions to `total`, most of which other programs make to the same elements. */
static const char *const additions[] = {
    "total[0] += sum(i, j: e[i, j])",
    "total[j] += sum(i: e[i, j]) for j < C",
    "total[p // 2] += r[0]",
    "total[p] += r[0]; total[p + 1] += 1",
    "total[p * B + i] += r[i] for i < B",
    "total[at[p] + i] += r[i] for i < B",
};

/* Tiles of rows, each of which carries state along the tiles of its columns, as attention does. */
const char *invent_block_kernel(Inventor *inventor)
{
    static const int lengths[] = {1, 3, 4, 8, 16, 20, 32, 64};
    static const char *const folds[] = {"sum", "max", "min"};
    static const char *const neighbours[] = {"s[i, j]", "s[i, C - 1 - j]", "s[i // 2, j]",
                                             "s[i, j + 1]"};
    static const char *const starts[] = {"p * B", "p * B", "p * B - 2", "at[p]"};
    Context *ctx = inventor->ctx;
    inventor->is_scalar = true;
    PUSH(ctx, inventor->invention.nestings, (Nesting){{2, 1, 0}});
    const char *real = type_name(inventor->real);
    const char *m = inventor->sizes[0], *n = inventor->sizes[1], *k = inventor->sizes[2];
    Text text = {ctx};
    text_format(&text,
                "kernel invented(x: %s[%s, %s], w: %s[%s, %s], at: i32[%s], inout total: %s[%s]) "
                "-> (y: %s[%s, %s], z: %s[%s, %s]) { ",
                real, m, n, real, n, k, m, real, m, real, m, n, real, m, k);
    for (const char *name = "BCD"; *name; name++)
        text_format(&text, "tune %c in {%d}; ", *name, PICK(inventor, lengths));
    text_format(&text,
                "grid p < cdiv(%s, B) { view zt = z[p * B :+ B, 0 :+ D]; local acc: %s[B, D] = 0; "
                "for q < cdiv(%s, C) { view xt = x[%s :+ B, q * C :+ C]; "
                "view yt = y[p * B :+ B, q * C :+ C]; view wt = w[q * C :+ C, 0 :+ D]; ",
                m, real, n, PICK(inventor, starts));
    text_format(&text, "s[i, j] = %s; ", invent_from(inventor, "xt[i, j]", "wt[j, 0]"));
    text_format(&text, "r[i] = %s(j: s[i, j]); ", PICK(inventor, folds));
    const char *neighbour = PICK(inventor, neighbours);
    text_format(&text, "e[i, j < C] = %s; yt[i, j] = e[i, j]; ",
                invent_from(inventor, neighbour, "r[i]"));
    if (one_in(inventor, 2))
        text_format(&text, "%s; ", PICK(inventor, additions));
    text_format(&text, "acc[i, d] %s sum(j: e[i, j] * wt[j, d]) }; zt[i, d] = acc[i, d] } }",
                one_in(inventor, 2) ? "+=" : "= acc[i, d] * r[i] +");
    return text_string(&text);
}
