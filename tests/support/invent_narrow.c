/* Random image and audio kernels: fixed-point arithmetic on 8 and 16 bits, with the constants at
 * which a narrower lane or a cheaper instruction stops being right. */
#include "invent.h"

#include <string.h>

#include "base/text.h"

typedef struct Narrow {
    Context *ctx;
    Random *random;
    Names images;     /* that a value may read */
    int channels;     /* of the inputs; 0 for none */
    bool has_channel; /* whether the index c is in scope */
    bool has_edge;
} Narrow;

#define PICK(narrow, choices) ((choices)[random_below((narrow)->random, COUNT_OF(choices))])

static const char *const types[] = {"u8", "u8", "u8", "i8", "i16", "i16", "u16", "u16"};

/* V is a value, X an element, K a constant, D a divisor, S a count with H half of its unit, T a
 * type, C a condition, and W an element that slides with v. */
static const char *const forms[] = {
    "(V + V)",
    "(V - V)",
    "(V * V)",
    "(V * K)",
    "(V + K)",
    "(K - V)",
    "(-V)",
    "(~V)",
    "(V & K)",
    "(V | V)",
    "(V ^ V)",
    "(V << S)",
    "(V >> S)",
    "(V >> s)",
    "(V * s)",
    "(V + s)",
    "(V >> (X & 7))",
    "(V // D)",
    "(V % D)",
    "(V // -D)",
    "(u32(V) // D)",
    "(u32(V) >> S)",
    "(i64(V) * K)",
    "T(V)",
    "abs(V)",
    "abs(V - V)",
    "minimum(V, V)",
    "maximum(V, V)",
    "minimum(V, K)",
    "maximum(V, K)",
    "clamp(V, K, K)",
    "clamp(V, 0, 255)",
    "clamp(V, -128, 127)",
    "clamp(V, -32768, 32767)",
    "clamp(V, 0, 65535)",
    "minimum(X + X, K)",
    "maximum(X - X, 0)",
    "clamp(X + X, -128, 127)",
    "((V + V + 1) >> 1)",
    "((V + V) // 2)",
    "((V * V + H) >> S)",
    "((V * K + H) >> S)",
    "((V * K + K) >> S)",
    "((V * K) >> S)",
    "((X * X) >> S)",
    "((X + X + X + K) // D)",
    "((X + 2 * X + X + 2) >> 2)",
    "((X * K + X * K + X * K + H) >> S)",
    "mix(X, X, X)",
    "where(C, V, V)",
    "where(C, K, 0)",
    "i32(C)",
    "SMALL[V & 15]",
    "SMALL[X]",
    "LARGE[X & 63]",
    "((X * X + X * X + X * X) >> S)",
    "((i64(X * X) + X * K + X * X) >> S)",
    "t[u8(V)]",
    "sum(v < 3: W)",
    "max(v < 3: W)",
    "sum(v < 3: SMALL[v] * W)",
};

static const char *const conditions[] = {"V < V",   "V >= K",   "V == V",      "V != K",
                                         "X > s",   "s < 3",    "(C) and (C)", "(C) or (C)",
                                         "not (C)", "(C) ^ (C)"};

static const int constants[] = {1,     2,   3,   7,    16,   77,    127,   128,   129,
                                255,   256, 257, 4899, 8061, 16384, 32767, 32768, 65535,
                                65536, -1,  -2,  -128, -129, -255,  -9617, -32768};
static const int divisors[] = {3, 5, 6, 7, 9, 14, 16, 25, 100, 255, 257, 1000, 32767, 65535, 65537};

/* Each input is two rows and columns larger than the result, or else has an edge. */
static const char *element(const Narrow *narrow, const char *slide)
{
    Context *ctx = narrow->ctx;
    Random *random = narrow->random;
    int number = (int)random_below(random, narrow->images.count);
    int down = (int)random_below(random, 3), along = (int)random_below(random, 3);
    const char *channel =
        narrow->has_channel && random_below(random, 3)
            ? ", c"
            : format_text(ctx, ", %d", (down + along) % (narrow->channels + !narrow->channels));
    bool is_input = number < 2;
    return format_text(ctx, "%s[i + %d, j + %s%s]", narrow->images.items[number], down,
                       slide ? slide : format_text(ctx, "%d", is_input ? along : 0),
                       is_input && narrow->channels ? channel : "");
}

static const char *filled(Narrow *narrow, const char *form, int budget);

static const char *value_of(Narrow *narrow, int budget)
{
    bool is_leaf = budget <= 0 || random_below(narrow->random, 5) == 0;
    return is_leaf ? element(narrow, NULL) : filled(narrow, PICK(narrow, forms), budget - 1);
}

static bool is_mark(const char *form, const char *at)
{
    bool is_in_word =
        (at > form && at[-1] >= 'A' && at[-1] <= 'Z') || (at[1] >= 'A' && at[1] <= 'Z');
    return *at >= 'A' && *at <= 'Z' && !is_in_word;
}

static const char *filled(Narrow *narrow, const char *form, int budget)
{
    static const int counts[] = {1, 2, 4, 7, 8, 8, 9, 14, 15, 15, 16, 16, 17, 20};
    Text text = {narrow->ctx};
    int count = PICK(narrow, counts);
    for (const char *at = form; *at; at++) {
        char mark = is_mark(form, at) ? *at : '\0';
        if (mark == 'V' || mark == 'X')
            text_add(&text, value_of(narrow, mark == 'V' ? budget : 0));
        else if (mark == 'W')
            text_add(&text, element(&(Narrow){narrow->ctx,
                                              narrow->random,
                                              {narrow->images.items, 2, 2},
                                              narrow->channels,
                                              narrow->has_channel},
                                    "v"));
        else if (mark == 'C')
            text_add(&text,
                     filled(narrow, budget < 0 ? "X < X" : PICK(narrow, conditions), budget - 1));
        else if (mark == 'T')
            text_add(&text, PICK(narrow, types));
        else if (mark == 'K' || mark == 'D')
            text_format(&text, "%d",
                        mark == 'K' ? PICK(narrow, constants) : PICK(narrow, divisors));
        else if (mark)
            text_format(&text, "%d", mark == 'S' ? count : 1 << (count - 1));
        else
            text_add_bytes(&text, at, 1);
    }
    return text_string(&text);
}

static const char *input(Narrow *narrow, const char *name)
{
    PUSH(narrow->ctx, narrow->images, name);
    return format_text(narrow->ctx, "%s: %s[%s%s]%s", name, PICK(narrow, types),
                       narrow->has_edge ? "M, N" : "M + 4, N + 2",
                       narrow->channels ? format_text(narrow->ctx, ", %d", narrow->channels) : "",
                       narrow->has_edge ? " edge clamp" : "");
}

/* Its channels, if it has any, are one statement or one each. */
static const char *add_result(Narrow *narrow, Names *statements)
{
    Context *ctx = narrow->ctx;
    int channels = random_below(narrow->random, 3) ? narrow->channels
                                                   : 2 + (int)random_below(narrow->random, 3);
    const char *type = PICK(narrow, types);
    narrow->has_channel =
        channels && channels == narrow->channels && random_below(narrow->random, 2);
    for (int c = 0; c < (channels && !narrow->has_channel ? channels : 1); c++) {
        const char *channel = narrow->has_channel ? ", c"
                              : channels          ? format_text(ctx, ", %d", c)
                                                  : "";
        PUSH(ctx, *statements,
             format_text(ctx, "y[i < M, j < N%s] = %s", channel,
                         value_of(narrow, channels ? 2 : 3)));
    }
    return format_text(ctx, "y: %s[M, N%s]", type,
                       channels ? format_text(ctx, ", %d", channels) : "");
}

Invention invent_narrow(Context *ctx, Random *random)
{
    static const char shared[] =
        "const SMALL: i8[16] = [-128, 127, 0, 1, -1, 5, 17, -90, 64, 3, 2, 99, -7, 8, 4, 6]; "
        "const LARGE[n < 50] = n * n * 27 - 900; "
        "fn mix(p, q, m) { rest = 255 - m; return (p * m + q * rest + 127) // 255 }; ";
    Narrow narrow = {ctx, random, .has_edge = random_below(random, 5) == 0};
    narrow.channels = random_below(random, 4) ? 0 : 2 + (int)random_below(random, 3);
    const char *a = input(&narrow, "a"), *b = input(&narrow, "b");
    const char *scalar = random_below(random, 2) ? "i32" : PICK(&narrow, types);
    Names statements = {0};
    if (random_below(random, 3) == 0) {
        PUSH(ctx, statements, format_text(ctx, "p[i < M + 2, j < N] = %s", value_of(&narrow, 2)));
        PUSH(ctx, narrow.images, "p");
        PUSH(ctx, narrow.images, "p");
    }
    const char *result = add_result(&narrow, &statements);
    if (narrow.images.count > 2 &&
        !strstr(join_names(ctx, (Names){statements.items + 1, statements.count - 1}, ""), "p[")) {
        statements.items++;
        statements.count--;
    }
    Invention invention = {
        format_text(ctx, "%skernel invented(%s, %s, t: u8[256], s: %s) -> (%s) { %s }", shared, a,
                    b, scalar, result, join_names(ctx, statements, "; "))};
    PUSH(ctx, invention.nestings, (Nesting){{1, 1}});
    return invention;
}
