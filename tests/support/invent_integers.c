/* Random kernels on small integers, as quantised models and image filters have them. Most are
 * products, put together from a way to store each operand, to unpack it, to scale it and to finish.
 * The operands of every kernel here are `xq` and `wq`. */
#include "inventor.h"

#include <string.h>

typedef struct Product {
    Inventor *inventor;
    int group;                 /* K counts blocks of this many terms; or with 0, the terms */
    bool is_flat;              /* one index runs over all the blocks */
    bool has_rows, has_struct; /* the blocks of weights are structs, with these `fields` */
    Names fields;
    const char *length;                /* of the whole sum */
    const char *term, *block, *within; /* a term's number, its block, and its place in that */
    const char *ranges;                /* of the indices that they use */
    const char *definitions;
} Product;

#define TEXT(...) format_text(p->inventor->ctx, __VA_ARGS__)
#define ANY(...) PICK(p->inventor, ((const char *[]){__VA_ARGS__}))
#define SOMETIMES(count) one_in(p->inventor, count)

static void add(Product *p, Names *names, const char *text)
{
    PUSH(p->inventor->ctx, *names, text);
}

/* Declares an input, and gives its element. */
static const char *input(Product *p, const char *name, const char *type, const char *shape,
                         const char *subscripts)
{
    add(p, &p->inventor->params, TEXT("%s: %s[%s]", name, type, shape));
    return TEXT("%s[%s]", name, subscripts);
}

/* An input with a dimension of rows or of columns, which mostly comes before the others. */
static const char *matrix(Product *p, const char *name, const char *type, bool is_left,
                          const char *shape, const char *subscripts)
{
    const char *size = is_left ? "M" : "N", *index = is_left ? "i" : "j";
    if (is_left && !p->has_rows)
        return input(p, name, type, shape, subscripts);
    if (SOMETIMES(is_left ? 8 : 3))
        return input(p, name, type, TEXT("%s, %s", shape, size), TEXT("%s, %s", subscripts, index));
    return input(p, name, type, TEXT("%s, %s", size, shape), TEXT("%s, %s", index, subscripts));
}

/* A number that the weights have for each block, or without blocks for each column. */
static const char *of_block(Product *p, const char *name, const char *type)
{
    if (p->has_struct) {
        add(p, &p->fields, TEXT("%s: %s", name, type));
        return TEXT("wq[j, %s].%s", p->block, name);
    }
    return p->group ? matrix(p, name, type, false, "K", p->block) : input(p, name, type, "N", "j");
}

typedef struct Place {
    const char *word, *slot;
} Place;

/* Where a term's number is, if each element has `slots` of them: neighbours, or terms far apart. */
static Place place_of(Product *p, const char *name, const char *type, int slots)
{
    bool is_left = same_text(name, "xq"), is_field = p->has_struct && !is_left;
    const char *share = slots > 1 ? TEXT(" // %d", slots) : "";
    if (!p->group || (!is_field && SOMETIMES(2))) {
        const char *length = slots > 1 ? TEXT("cdiv(%s, %d)", p->length, slots) : p->length;
        return (Place){matrix(p, name, type, is_left,
                              SOMETIMES(10) ? TEXT("%s + 3", length) : length,
                              TEXT("%s%s", p->term, share)),
                       TEXT("(%s %% %d)", p->term, slots)};
    }
    int count = (p->group + slots - 1) / slots;
    bool is_apart = slots > 1 && SOMETIMES(2);
    const char *at = is_apart ? TEXT("%s %% %d", p->within, count) : TEXT("%s%s", p->within, share);
    const char *slot =
        is_apart ? TEXT("(%s // %d)", p->within, count) : TEXT("(%s %% %d)", p->within, slots);
    if (!is_field)
        return (Place){
            matrix(p, name, type, is_left, TEXT("K, %d", count), TEXT("%s, %s", p->block, at)),
            slot};
    add(p, &p->fields, TEXT("%s: %s[%d]", name, type, count));
    return (Place){TEXT("wq[j, %s].%s[%s]", p->block, name, at), slot};
}

/* An unsigned number of this many bits, out of words that hold several. */
static const char *bit_field(Product *p, const char *name, int width)
{
    static const Type words[] = {TYPE_U8,  TYPE_U8,  TYPE_U8,  TYPE_U8,  TYPE_I8,
                                 TYPE_U16, TYPE_I16, TYPE_U32, TYPE_I32, TYPE_U64};
    Type type = PICK(p->inventor, words);
    int bits = 8 * type_info[type].bytes, mask = (1 << width) - 1;
    Place place = place_of(p, name, type_name(type), bits / width);
    const char *shift = SOMETIMES(6) ? TEXT("%d - %d * %s", bits - width, width, place.slot)
                                     : TEXT("%d * %s", width, place.slot);
    if (type == TYPE_U32 || type == TYPE_U64)
        return TEXT("i32(%s >> %s(%s) & %d)", place.word, type_name(type), shift, mask);
    if (type == TYPE_U8 && width == 4 && SOMETIMES(5))
        return TEXT("where(%s == 0, %s & 15, %s >> 4)", place.slot, place.word, place.word);
    return SOMETIMES(5) ? TEXT("((%s >> %s) %% %d)", place.word, shift, mask + 1)
                        : TEXT("(%s >> %s & %d)", place.word, shift, mask);
}

/* The table may be too short for some codes. */
static const char *looked_up(Product *p, const char *code, int width)
{
    const char *entries =
        ANY("i8 = n * 37 % 256 - 128", "u8 = 255 - n * 41 % 256", "i8 = n * n % 13 - 6",
            "i32 = n * 53 % 256 - 60", "i16 = n * 997 % 4000 - 2000", "f32 = n * 0.5 - 3");
    int length = (1 << width) - (width > 1 && SOMETIMES(5));
    p->definitions = TEXT("%sconst LEVELS[n < %d]: %s; ", p->definitions, length, entries);
    return TEXT("LEVELS[%s]", code);
}

static const char *unpacked_weight(Product *p)
{
    static const int widths[] = {1, 2, 2, 3, 4, 4, 4, 4, 6};
    int width = PICK(p->inventor, widths);
    const char *high = SOMETIMES(5) ? bit_field(p, "high", 1) : NULL;
    const char *code = bit_field(p, p->has_struct ? "qs" : "wq", width);
    if (high)
        code = SOMETIMES(2) ? TEXT("(%s | %s << %d)", code, high, width)
                            : TEXT("(%s + where(%s != 0, 0, %d))", code, high, 1 << width);
    width += high != NULL;
    int half = 1 << (width - 1);
    switch (roll(p->inventor, 8)) {
    case 0:
    case 1:
        return looked_up(p, code, width);
    case 2:
        return TEXT("((%s ^ %d) - %d)", code, half, half);
    case 3:
        return TEXT("(%d - 2 * %s)", 2 * half - 1, code);
    case 4:
    case 5:
        return TEXT("(%s - %d)", code, half);
    default:
        return code;
    }
}

/* What users do to a whole element before they multiply it. */
static const char *adjusted(Product *p, const char *element)
{
    const char *form = ANY("( - 128)", "( + 128)", "( & 127)", "( >> 1)", "i32()", "i64()", "i8()",
                           "u8()", "f32()", "abs()", "(-)", "maximum(, 0)", "( ^ 128)", "u32()");
    int before = (int)strcspn(form, " ,)");
    return SOMETIMES(4) ? TEXT("%.*s%s%s", before, form, element, form + before) : element;
}

static const char *right_operand(Product *p)
{
    const char *zero = SOMETIMES(4) ? of_block(p, "zeros", ANY("u8", "i8", "i16", "i32")) : NULL;
    const char *weight =
        SOMETIMES(p->group ? 3 : 2)
            ? adjusted(p, place_of(p, p->has_struct ? "qs" : "wq",
                                   ANY("i8", "i8", "i8", "u8", "u8", "i16", "u16"), 1)
                              .word)
            : unpacked_weight(p);
    if (zero)
        weight = TEXT("(%s %s %s)", weight, ANY("-", "-", "+"), zero);
    if (!SOMETIMES(6))
        return weight;
    const char *indices = p->group && !p->is_flat ? "b, k" : "k";
    add(p, &p->inventor->statements, TEXT("code[j < N, %s] = %s", p->ranges, weight));
    return TEXT("code[j, %s]", indices);
}

/* Floats that the kernel turns into bytes itself, a block at a time. */
static const char *quantised_here(Product *p, const char **scale)
{
    const char *x = input(p, "xq", ANY("f32", "f32", "bf16", "f16"), TEXT("M, %s", p->length),
                          TEXT("i, %d * b + k", p->group));
    add(p, &p->inventor->statements,
        TEXT("step[i, b < K] = max(k < %d: abs(%s)) / 127; "
             "q[i, b, k < %d] = i8(round(%s / step[i, b]))",
             p->group, x, p->group, x));
    *scale = TEXT("step[i, %s]", p->block);
    return TEXT("q[i, %s, %s]", p->block, p->within);
}

static const char *left_operand(Product *p, const char **scale)
{
    if (p->group && p->has_rows && SOMETIMES(4))
        return quantised_here(p, scale);
    if (p->group && SOMETIMES(2))
        *scale = matrix(p, "step", ANY("f32", "f32", "f16"), true, "K", p->block);
    const char *type = ANY("i8", "i8", "i8", "u8", "u8", "u8", "i16", "u16");
    const char *x =
        SOMETIMES(12) ? bit_field(p, "xq", 4) : adjusted(p, place_of(p, "xq", type, 1).word);
    if (!SOMETIMES(4))
        return x;
    bool is_by_row = p->has_rows && SOMETIMES(2);
    return TEXT(
        "(%s - %s)", x,
        input(p, "zero", ANY(type, type, "i32"), is_by_row ? "M" : "", is_by_row ? "i" : ""));
}

static const char *times(Product *p, const char *a, const char *b)
{
    if (!a || !b)
        return a ? a : b;
    return SOMETIMES(2) ? TEXT("(%s * %s)", a, b) : TEXT("(%s * %s)", b, a);
}

static const char *sum_of_blocks(Product *p, const char *left, const char *right, const char *scale)
{
    const char *rows = p->has_rows ? "i < M, " : "", *row = p->has_rows ? "i, " : "";
    const char *inner = TEXT("sum(k < %d: %s)", p->group, times(p, left, right));
    if (SOMETIMES(5)) {
        add(p, &p->inventor->statements, TEXT("dot[%sj < N, b < K] = %s", rows, inner));
        inner = TEXT("dot[%sj, b]", row);
    }
    inner = times(p, scale, inner);
    if (SOMETIMES(4))
        inner = TEXT("%s + %s * sum(k < %d: %s)", inner, of_block(p, "least", ANY("f16", "i8")),
                     p->group, left);
    return TEXT("sum(b < K: %s)", inner);
}

static const char *whole_sum(Product *p)
{
    const char *row_scale = NULL, *left = left_operand(p, &row_scale), *scale = NULL;
    if (SOMETIMES(6) == !p->group)
        scale = of_block(p, "d", ANY("f16", "f16", "f32", "f32", "bf16", "i8", "u8", "f64"));
    const char *small = p->group >= 32 && SOMETIMES(5) ? place_of(p, "parts", "i8", 16).word : NULL;
    const char *right = times(p, small, right_operand(p));
    if (p->group && !p->is_flat && !SOMETIMES(3))
        return sum_of_blocks(p, left, right, times(p, row_scale, scale));
    const char *term = SOMETIMES(2) ? times(p, times(p, row_scale, left), times(p, scale, right))
                                    : times(p, times(p, row_scale, scale), times(p, left, right));
    bool is_cut = !p->group && SOMETIMES(8);
    return TEXT("sum(%s: %s)",
                is_cut ? ANY("k < K - 1", "1 <= k < K", "k < K // 2", "k < minimum(j + 1, K)")
                       : p->ranges,
                term);
}

/* `%` stands for the sum. The inputs that an epilogue names are declared for it. */
static const struct {
    const char *type, *value;
} epilogues[] = {
    {"i32", "%"},
    {"i64", "%"},
    {"f32", "%"},
    {"f32", "%"},
    {"i16", "% + bias[j]"},
    {"f32", "f32(% + bias[j]) * gain[j]"},
    {"bf16", "relu(% * gain[j])"},
    {"u8", "u8(round(f32(%) * gain[j] / 1024) + 128)"},
    {"i8", "clamp((i64(%) + bias[j]) * 1518500250 + (1 << 38) >> 39, -128, 127)"},
    {"u8", "clamp(i32(%) >> 7, 0, 255)"},
    {"bool", "% > bias[j]"},
};

static void add_result(Product *p, const char *sum)
{
    Inventor *inventor = p->inventor;
    int chosen = roll(inventor, COUNT_OF(epilogues));
    const char *form = epilogues[chosen].value, *type = epilogues[chosen].type;
    if (strstr(form, "bias"))
        input(p, "bias", "i32", "N", "j");
    if (strstr(form, "gain"))
        input(p, "gain", "f32", "N", "j");
    bool is_transposed = SOMETIMES(6);
    const char *shape = !p->has_rows ? "N" : is_transposed ? "N, M" : "M, N";
    const char *place = !p->has_rows ? "j" : is_transposed ? "j, i" : "i, j";
    if (SOMETIMES(3)) {
        add(p, &inventor->statements,
            TEXT("total[%sj < N] = %s", p->has_rows ? "i < M, " : "", sum));
        sum = p->has_rows ? "total[i, j]" : "total[j]";
        if (p->has_rows && SOMETIMES(4))
            sum = ANY("(total[i, j] - max(n: total[i, n]))", "(total[i, j] + total[i, N - 1 - j])");
    }
    bool adds = !same_text(type, "bool") && SOMETIMES(8);
    add(p, adds ? &inventor->params : &inventor->outputs,
        TEXT("%sy: %s[%s]", adds ? "inout " : "", type, shape));
    int before = (int)strcspn(form, "%");
    add(p, &inventor->statements,
        TEXT("y[%s] %s %.*s%s%s", place, adds ? "+=" : "=", before, form, sum, form + before + 1));
}

static Product product_new(Inventor *inventor)
{
    static const int groups[] = {0, 0, 0, 0, 0, 0, 4, 6, 8, 16, 16, 30, 32, 32, 32, 32, 64, 128};
    Product product = {inventor, PICK(inventor, groups), .definitions = ""}, *p = &product;
    p->is_flat = SOMETIMES(4);
    p->has_rows = !SOMETIMES(5);
    p->has_struct = p->group && SOMETIMES(2);
    p->length = p->group ? TEXT("%d * K", p->group) : ANY("K", "K", "K", "2 * K", "8 * K");
    bool is_nested = p->group && !p->is_flat;
    p->term = is_nested ? TEXT("(%d * b + k)", p->group) : "k";
    p->block = is_nested ? "b" : TEXT("k // %d", p->group);
    p->within = is_nested ? "k" : TEXT("(k %% %d)", p->group);
    p->ranges = is_nested ? TEXT("b < K, k < %d", p->group) : TEXT("k < %s", p->length);
    return product;
}

static const char *invent_product(Inventor *inventor)
{
    Context *ctx = inventor->ctx;
    Product product = product_new(inventor), *p = &product;
    PUSH(ctx, inventor->invention.nestings, (Nesting){{p->has_rows, 1, p->group ? 2 : 1}});
    const char *sum = whole_sum(p);
    if (p->has_struct) {
        if (SOMETIMES(4))
            add(p, &p->fields, "tag: u8");
        p->definitions =
            TEXT("%sstruct Block { %s }; ", p->definitions, join_names(ctx, p->fields, ", "));
        input(p, "wq", "Block", "N, K", "");
    }
    add_result(p, sum);
    const char *outputs = join_names(ctx, inventor->outputs, ", ");
    return TEXT("%skernel invented(%s)%s { %s }", p->definitions,
                join_names(ctx, inventor->params, ", "), *outputs ? TEXT(" -> (%s)", outputs) : "",
                join_names(ctx, inventor->statements, "; "));
}

#define BYTE "`u8|i8`"
#define SMALL "`u8|u8|i8|i16|u16`"
#define FORMAT(name, Struct, length)                                                             \
    {                                                                                            \
        {{1, 1, length > 32 ? 4 : 2}},                                                           \
            "kernel invented(xq: `f32|f32|bf16`[M, " #length " * K], wq: " #Struct "[N, K]) -> " \
            "(y: f32[M, N]) { t = linear_" #name "(xq, wq); y[i, j] = `|silu`(t[i, j]) }"        \
    }

static const Pattern patterns[] = {
    /* Convolutions. */
    {{{2, 1, 1}},
     "kernel invented(xq: " SMALL "[M, 5, K] edge @E, zero: u8[], wq: " BYTE "[N, 3, 3, K]) -> "
     "(y: `i32|f32|i8`[M, 5, N]) { y[i, j, f] = sum(u, v, c < K: (wq[f, u, v, c]`|| - 3`) * "
     "(xq[i + u - 1, `j + v - 1|j + 2 * v - 2`, c]`| - zero[]`)) }"},
    {{{2, 1, 1}},
     "kernel invented(xq: " BYTE "[2 * M + 1, 8, K], wq: " BYTE
     "[3, 2, K, N]) -> (y: i32[M, 4, N]) "
     "{ y[i, j, f] = `|relu`(sum(`u, v, c|c, u, v`: xq[`2 * i|i` + u, `2 * j|j` + v, c] * "
     "wq[u, v, c, f])) }"},
    {{{1, 1, 2}},
     "kernel invented(xq: " SMALL "[K, 4, M + 2], wq: " BYTE "[N, K, 3, 3]) -> (y: i32[N, 2, M]) { "
     "y[f, i, j] = sum(c, u, v: (xq[c, i + u, j + v]`| - 128`) * wq[f, c, u, v]) }"},
    {{{1, 1, 1}},
     "kernel invented(xq: u8[M, K], zero: u8[], zeros: i8[N], wq: i8[N, 3, K]) -> (y: i32[M, N]) { "
     "y[i, f] = sum(u, c < K: (wq[f, u, c]`| - zeros[f]`) * "
     "where(i + u >= 1 and i + u <= M, xq[i + u - 1, c]`| - zero[]| + 7`, `0|0|zero[]`)) }"},
    {{{1, 1}},
     "kernel invented(xq: " SMALL "[M + 8, N], wq: " SMALL "[9, N]) -> (y: " SMALL "[M, N]) { "
     "y[i, c] = sum(u: xq[i + u, c] * wq[u, c]) >> 6 }"},
    {{{1, 1}},
     "kernel invented(xq: " SMALL "[M + N], wq: " SMALL "[N]) -> (y: `i32|i64`[M]) { "
     "y[i] = sum(k: xq[`i + k|i + N - 1 - k`] * wq[k]) }"},

    /* Other shapes of products, which bf16 has instructions for too. */
    {{{1, 1, 1}},
     "kernel invented(xq: `u8|i8|bf16`[2, M, K], wq: `i8|i8|bf16`[2, N, K]) -> (y: f32[2, M, N]) { "
     "y[h, i, j] = `|0.125 * `sum(k: xq[h, i, k] * wq[`h|h|0`, j, k]) }"},
    {{{1, 1, 1}},
     "kernel invented(xq: " SMALL "[M, K]`| strides [K + 3, 1]| strides [1, M]`, at: i32[N], "
     "wq: " BYTE "[N, K]`|| strides [K + 1, 1]| strides [2 * K, 2]`) -> (y: i32[M, N]) { "
     "y[i, j] = sum(k: xq[i, k] * wq[`j|j|at[j]|N - 1 - j`, `k|k|k|K - 1 - k|k ^ 1`]) }"},
    {{{1, 1, 1}},
     "kernel invented(xq: " BYTE "[M, K], up: i8[N, K], wq: i8[N, K]) -> (y: i32[M, K]) { "
     "t[i, j] = `i8|u8`(sum(k: xq[i, k] * up[j, k]) `>> 7|* sum(k: xq[i, k] * wq[j, k]) >> 20`); "
     "y[i, k] = sum(j: t[i, j] * wq[j, k]) }"},
    {{{1, 1, 1}},
     "kernel invented(xq: " SMALL "[M, K], wq: " SMALL "[N, K]) -> (y: i64[M, N]) { y[i, j] = "
     "sum(k: `square(xq[i, k] - wq[j, k])|abs(xq[i, k] - wq[j, k])|xq[i, k] * xq[i, k] * wq[j, k]|"
     "where(k <= i, xq[i, k] * wq[j, k], 0)|xq[i, k] * wq[j, k] + wq[j, k]`) }"},
    {{{1, 1, 1}},
     "kernel invented(xq: bf16[M, K], gain: @T[N], wq: bf16[N, K]) -> (y: `f32|bf16`[M, N]) { "
     "y[i, j] = `|gain[j] * |gain[j] + `sum(`k|k|k < K - 1|1 <= k < K`: "
     "`xq[i, k]|xq[i, k]|bf16(xq[i, k] * 0.3)|relu(xq[i, k])` * wq[j, k]`|| * gain[j]`) }"},
    {{{1, 1, 1}},
     "kernel invented(xq: bf16[M + 2, K], wq: bf16[3, K, N], inout y: `f32|bf16`[M, N]) { "
     "y[i, j] `=|+=` sum(`k: xq[i + 1, k] * wq[1, k, j]|u, k: xq[i + u, k] * wq[u, k, j]`) }"},
    FORMAT(q8_0, Q8_0, 32),
    FORMAT(q4_0, Q4_0, 32),
    FORMAT(iq4_nl, IQ4_NL, 32),
    FORMAT(q4_k, Q4_K, 256),

    /* Pixels, whose arithmetic fits narrow lanes until it does not. */
    {{{1, 1}},
     "kernel invented(xq: " SMALL "[M, N], wq: " SMALL "[M, N]) -> (y: " SMALL "[M, N]) { "
     "a[i, j] = xq[i, j]; t[i, j] = `a[i, j] + wq[i, j]|a[i, j] - wq[i, j]|a[i, j] * wq[i, j]|"
     "abs(a[i, j] - wq[i, j])|a[i, j] * 77 + wq[i, j] * 150|maximum(a[i, j], wq[i, j]) << 7|"
     "where(a[i, j] < wq[i, j], -a[i, j], wq[i, j] ^ 85)`; y[i, j] = `t[i, j]|t[i, j] + 1 >> 1|"
     "t[i, j] + 128 >> 8|t[i, j] >> 16|t[i, j] // 255|t[i, j] % 10|clamp(t[i, j], 0, 255)|"
     "clamp(t[i, j], -128, 127)|clamp(t[i, j] >> 3, -32768, 32767)|t[i, j] >> (a[i, j] & 7)|"
     "where(t[i, j] > 200, a[i, j], 3)|i8(t[i, j]) // 3` }"},
    {{{1, 1}},
     "kernel invented(xq: " SMALL "[M, N] edge @E) -> (y: " SMALL "[M, N]) { "
     "wq[i, j] = `|u8|i16|u16`(xq[i, j - 1] `+ 2 * xq[i, j] +|-|* 5 -` xq[i, j + `1|2`]); "
     "y[i, j] = `(wq[i - 1, j] + wq[i, j] + wq[i + 1, j]) // 9|"
     "wq[i - 1, j] + 2 * wq[i, j] + wq[i + 1, j] + 8 >> 4|max(-1 <= u < 2: wq[i + u, j])|"
     "minimum(abs(wq[i - 1, j]) + abs(wq[i + 1, j]), 255)` }"},
    {{{1, 1}},
     "kernel invented(xq: " SMALL "[M, N, 3], wq: " SMALL "[3]) -> (y: " SMALL
     "[M, N]) { y[i, j] = "
     "`sum(c: xq[i, j, c] * wq[c]) >> 8|max(c: xq[i, j, c]) - min(c: xq[i, j, c])|"
     "77 * xq[i, j, 0] + 150 * xq[i, j, 1] + 29 * xq[i, j, 2] + 128 >> 8|"
     "xq[i, j // 2, 1] + xq[i, N - 1 - j, 2] - wq[0]` }"},
};

const char *invent_integer_kernel(Inventor *inventor)
{
    return one_in(inventor, 3) ? invent_by_pattern(inventor, &PICK(inventor, patterns))
                               : invent_product(inventor);
}
