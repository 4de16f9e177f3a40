/* Random kernels of the shapes that the scheduler takes apart: stencils that feed each other, and
 * products whose factors and sums stand in any order. */
#include "invent.h"

#include "base/text.h"

/* A dimension is an axis plus `margin`, or else this many channels. */
typedef struct Dimension {
    const char *index, *axis;
    int margin, channels;
} Dimension;

enum { MOST_DIMENSIONS = 4 };

typedef struct Image {
    const char *name;
    Dimension dims[MOST_DIMENSIONS];
    int rank;
} Image;

typedef struct Stencils {
    Context *ctx;
    Random *random;
    LIST(Image) images;
} Stencils;

#define ONE_OF(random, ...) \
    ((const char *[]){__VA_ARGS__})[random_below(random, COUNT_OF(((const char *[]){__VA_ARGS__})))]

static const char *size_text(Context *ctx, Dimension dim)
{
    if (dim.channels)
        return format_text(ctx, "%d", dim.channels);
    return dim.margin ? format_text(ctx, "%s + %d", dim.axis, dim.margin) : dim.axis;
}

static const char *shape_of(Context *ctx, const Image *image, bool has_indices)
{
    Names parts = {0};
    for (int d = 0; d < image->rank; d++)
        PUSH(ctx, parts,
             format_text(ctx, "%s%s%s", has_indices ? image->dims[d].index : "",
                         has_indices ? " < " : "", size_text(ctx, image->dims[d])));
    return join_names(ctx, parts, ", ");
}

/* `tap` is a reduction's index, or a number. A bare shift must stay inside the tensor, so one that
 * may not is clamped, divided or multiplied, which has it checked. */
static const char *subscript_of(const Stencils *stencils, Dimension from, Dimension at,
                                const char *tap, int reach)
{
    Context *ctx = stencils->ctx;
    Random *random = stencils->random;
    const char *shifted = format_text(ctx, "%s + %s", at.index, tap);
    const char *last = format_text(ctx, "%s - 1", size_text(ctx, from));
    int back = (int)random_below(random, 4);
    switch (at.margin + reach <= from.margin ? random_below(random, 24) : random_below(random, 6)) {
    case 0:
    case 1:
        return format_text(ctx, "clamp(%s - %d, 0, %s)", shifted, back, last);
    case 2:
        return format_text(ctx, "(%s - %d) // 2", shifted, back);
    case 3:
        return format_text(ctx, "minimum(2 * %s, %s + 1)", shifted, last);
    case 4:
        return format_text(ctx, "maximum(%s - %d, -2)", shifted, back);
    case 5:
        return format_text(ctx, "(%s) * 5 %% 7", shifted);
    default:
        return shifted;
    }
}

/* `taps` has a reduction's index, or NULL, for each dimension. */
static const char *read_of(const Stencils *stencils, const Image *reader, const char *const *taps,
                           int reach)
{
    Context *ctx = stencils->ctx;
    Random *random = stencils->random;
    int latest = stencils->images.count - 1;
    const Image *image =
        &stencils->images
             .items[random_below(random, 3) ? latest : random_below(random, latest + 1)];
    Names subscripts = {0};
    for (int d = 0; d < image->rank; d++) {
        Dimension from = image->dims[d];
        int shift = (int)random_below(random, 3);
        if (from.channels)
            PUSH(ctx, subscripts,
                 random_below(random, 4) ? from.index
                                         : format_text(ctx, "%d", shift % from.channels));
        else if (taps[d])
            PUSH(ctx, subscripts, subscript_of(stencils, from, reader->dims[d], taps[d], reach));
        else if (random_below(random, 3) == 0)
            PUSH(ctx, subscripts, from.index);
        else
            PUSH(ctx, subscripts,
                 subscript_of(stencils, from, reader->dims[d], format_text(ctx, "%d", shift),
                              shift));
    }
    return format_text(ctx, "%s[%s]", image->name, join_names(ctx, subscripts, ", "));
}

static const char *term_of(const Stencils *stencils, const Image *reader)
{
    Context *ctx = stencils->ctx;
    Random *random = stencils->random;
    const char *taps[MOST_DIMENSIONS] = {0};
    Names ranges = {0};
    int count = random_below(random, 8) ? 2 + (int)random_below(random, 2) : 7;
    for (int d = 0; d < reader->rank && ranges.count < 2; d++) {
        if (reader->dims[d].channels || random_below(random, 3))
            continue;
        taps[d] = ranges.count ? "v" : "u";
        PUSH(ctx, ranges, format_text(ctx, "%s < %d", taps[d], count));
    }
    const char *read = read_of(stencils, reader, taps, count - 1);
    if (!ranges.count)
        return read;
    return format_text(ctx, "%s(%s: %s)", ONE_OF(random, "sum", "sum", "max", "min"),
                       join_names(ctx, ranges, ", "), read);
}

static const char *stage_of(Stencils *stencils, Image image)
{
    Context *ctx = stencils->ctx;
    Random *random = stencils->random;
    const char *value = term_of(stencils, &image);
    for (int more = 1 + (int)random_below(random, 2); more > 0; more--)
        value = format_text(ctx, "(%s %s %s)", value, ONE_OF(random, "+", "-", "+ 2 *"),
                            term_of(stencils, &image));
    PUSH(ctx, stencils->images, image);
    return format_text(ctx, "%s[%s] = %s%s", image.name, shape_of(ctx, &image, true),
                       ONE_OF(random, "", "abs", "sin", "f16", "3 * "), value);
}

static Image narrower(Random *random, Image image, const char *name, bool is_last)
{
    image.name = name;
    for (int d = 0; d < image.rank; d++) {
        int margin = image.dims[d].margin - 2 * (int)random_below(random, 2);
        image.dims[d].margin = is_last || margin < 0 ? 0 : margin;
    }
    return image;
}

Invention invent_stencils(Context *ctx, Random *random)
{
    static const char *const indices[AXES] = {"i", "j", "k"};
    Stencils stencils = {ctx, random};
    Invention invention = {0};
    Image image = {"x"};
    Nesting nesting = {0};
    int axes = 1 + (int)random_below(random, 5) / 2 + (random_below(random, 8) == 0);
    int channels = (int)random_below(random, 6), margin = 4 * (int)random_below(random, 3);
    if (channels == 0)
        image.dims[image.rank++] = (Dimension){"c", .channels = 3};
    for (int a = 0; a < axes && a < AXES; a++) {
        image.dims[image.rank++] = (Dimension){indices[a], axis_names[a], margin};
        nesting.loops[a] = 1;
    }
    if (channels == 1)
        image.dims[image.rank++] = (Dimension){"c", .channels = 2 + (int)random_below(random, 3)};
    PUSH(ctx, invention.nestings, nesting);
    PUSH(ctx, stencils.images, image);
    const char *input = shape_of(ctx, &image, false);
    Names statements = {0};
    for (int left = 2 + (int)random_below(random, 3); left > 0; left--) {
        image = narrower(random, image, left > 1 ? format_text(ctx, "t%d", left) : "y", left == 1);
        PUSH(ctx, statements, stage_of(&stencils, image));
    }
    invention.source = format_text(ctx, "kernel invented(x: %s[%s]) -> (y: f32[%s]) { %s }",
                                   ONE_OF(random, "f32", "f32", "u8", "bf16"), input,
                                   shape_of(ctx, &image, false), join_names(ctx, statements, "; "));
    return invention;
}

/* ---- Products ---- */

static const char *shuffled_product(Context *ctx, Random *random, Names factors)
{
    while (factors.count > 1) {
        int first = (int)random_below(random, factors.count);
        const char *taken = factors.items[first];
        factors.items[first] = factors.items[--factors.count];
        const char **other = &factors.items[random_below(random, factors.count)];
        *other = format_text(ctx, "(%s * %s)", taken, *other);
    }
    return factors.items[0];
}

static const char *scaled_sum(Context *ctx, Random *random, const char *left)
{
    static const char *const scales[] = {"r[i]", "s[j]", "g[k]", "b[k // 4, j]",
                                         "cos(0.25 * f32(k * j % 7))"};
    Names factors = {0};
    PUSH(ctx, factors, left);
    PUSH(ctx, factors, ONE_OF(random, "w[k, j]", "w[k, j]", scales[4]));
    for (int more = (int)random_below(random, 3); more > 0; more--)
        PUSH(ctx, factors, scales[random_below(random, COUNT_OF(scales))]);
    if (random_below(random, 4)) {
        const char *term = shuffled_product(ctx, random, factors);
        return format_text(ctx, "sum(k < K: %s%s)", term,
                           ONE_OF(random, "", "", "", " / s[j]", " / 3"));
    }
    PUSH(ctx, factors, "taps[l]");
    return format_text(ctx, "sum(%s: %s)", ONE_OF(random, "k < K, l < 3", "l < 3, k < K"),
                       shuffled_product(ctx, random, factors));
}

/* Half are chains, in which a second product takes the rows of the first. */
Invention invent_products(Context *ctx, Random *random)
{
    Invention invention = {0};
    PUSH(ctx, invention.nestings, (Nesting){{1, 1, 1}});
    bool is_chain = random_below(random, 2);
    const char *sum =
        is_chain ? "sum(k: x[h, i, k] * w[k, j])" : scaled_sum(ctx, random, "x[h, i, k]");
    const char *value = format_text(ctx, "%s(%s)", ONE_OF(random, "", "relu", "0.125 * "), sum);
    const char *between =
        ONE_OF(random, "e[h, i, j] = t[h, i, j]", "e[h, i, j] = sin(t[h, i, j]) * s[j]",
               "e[h, i, j] = exp(t[h, i, j] - max(l: t[h, i, l]))");
    const char *body =
        is_chain
            ? format_text(ctx, "t[h, i, j] = %s; %s; y[h, i, k] = sum(j: e[h, i, j] * w[k, j])%s",
                          value, between,
                          ONE_OF(random, "", " * g[k] + x[h, i, k]", " - sum(j: e[h, i, j])"))
            : format_text(ctx, "y[h < 2, i < M, j < N] = %s", value);
    const char *batch = is_chain ? "12" : "2";
    invention.source =
        format_text(ctx,
                    "kernel invented(x: %s[%s, M, K], w: %s[K, N], r: f32[M], s: %s[N], g: f32[K], "
                    "b: f16[cdiv(K, 4), N], taps: f32[3]) -> (y: %s[%s, M, %s]) { %s }",
                    ONE_OF(random, "f32", "f16", "i8"), batch, ONE_OF(random, "f32", "f16", "i8"),
                    ONE_OF(random, "f32", "f32", "i8"), ONE_OF(random, "f32", "f32", "bf16", "i32"),
                    batch, is_chain ? "K" : "N", body);
    return invention;
}
