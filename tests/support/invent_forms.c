/* Random kernels with tables, structs, calls, loops, edges, inferred ranges, scans and sorting.
 * Each is a pattern, filled in at random:
 *
 *     `a|b|c`    one of these
 *     @(a; b)    a float made of those two
 *     @T @I      the float and the integer type; @U is any float type
 *     @L         the length of a table
 *     @E @S      an edge, and a running reduction
 *     @R         a range of k along j that makes a scan, from either end */
#include "inventor.h"

#include <string.h>

#define IMAGE(more) "kernel invented(x: @T[M, N]" more ") -> (y: @T[M, N]) { "
#define STATE(more) "kernel invented(x: @T[M, N], inout y: @T[M, N]" more ") { "
#define BLOCK \
    "struct Block { `|tag: u8, `d: @U, q: `u8|i8|u16`[4]`|, m: @T|, m: f64|, n: i32[2, 3]` }; "
#define LEVELS "const LEVELS[n < 16]`|: i8|: i32|: f32|: f16` = (n * 7) % 16 * 9 - 60; "
#define CALLEES                                                                            \
    "kernel mix(a: A[P, Q], b: B[P, Q]) -> (c: `A|A|bf16|f16|f32`[P, Q]) { "               \
    "c[i, j] = @(a[i, j]; b[i, `j|j|Q - 1 - j`]) }; "                                      \
    "kernel bump(inout a: A[P, Q], b: B[P, Q]) { a[i, j] += b[`i|P - 1 - i`, j] * 0.5 }; " \
    "kernel row(a: A[Q] `|edge zero|edge clamp`) -> (c: `A|u8|i16`[Q], s: A[]) { "         \
    "c[j] = i32(a[Q - 1 - j] * 90); s[] = sum(j: a[j]) }; "

static const Pattern patterns[] = {
    /* Tables. */
    {{{1, 1}},
     "const A[n < @L]`|: f32|: f64|: bf16` = `sin(n)|n * n * 0.25 - 7`; " IMAGE(
         ", q: @I[M, N]") "y[i, j] = @(x[i, j]; A[`j % @L|i % @L|q[i, j] & (@L - 1)|q[i, j]|3|(j + "
                          "1) // 3 % @L`]) }"},
    {{{1, 1}},
     "const B[a < @L, b < 3]`|: i8|: i64|: f32` = a % 11 * 5 - b * 7; "
     "fn look(v, n) { s = v * 1.0; for k < 3 { if s < 9 { s += B[n` % @L|| & 3`, k] * 0.25 } }; "
     "return s }; " IMAGE(", q: i32[M, N]") "y[i, j] = look(x[i, j], q[i, j]) + sum(u < 3: B[`1|i "
                                            "% 4`, u] * x[i, j]) }"},

    /* Structs. */
    {{{1, 1}},
     BLOCK LEVELS "fn weight(b: Block, k) = b.d * LEVELS[(b.q[k % 4] >> 4 * (k // 4)) & 15]; "
                  "kernel invented(w: Block[M, N]`|| strides [1, M]| strides [N + 1, 1]`, x: @T[N, "
                  "8]) -> (y: @T[M, N, 8]) { "
                  "y[i, j, k] = @(weight(w[i, j], k); x[j, k]) }"},
    {{{1, 1, 1}},
     BLOCK "kernel invented(w: Block[N, K], x: @T[M, 4 * K]) -> (y: @T[M, N]) { y[i, j] = "
           "`sum(b, k: w[j, b].d * w[j, b].q[k] * x[i, 4 * b + k])|"
           "sum(b: w[j, b].d * sum(k: w[j, b].q[k] * x[i, 4 * b + k]))|"
           "sum(k: w[j, k // 4].d * w[j, k // 4].q[k % 4] * x[i, k])` }"},
    {{{1, 1}},
     "struct Packed { `d: @U, q: i8[4]|q: u16[4], d: @U` }; "
     "kernel invented(x: @T[M, N, 4]) -> (w: Packed[M, N], y: @T[M, N]) { "
     "w[i, j].d = max(k: abs(x[i, j, k])); w[i, j].q[k] = i32(x[i, j, k] * 50); "
     "y[i, j] = @(w[i, j].d; x[i, j, 1]) + w[i, `j|N - 1 - j`].q[2] }"},
    {{{1}},
     BLOCK "kernel invented(x: @T[M], at: i32[M], inout w: Block[M]) -> (y: @T[M]) { "
           "`w[i].d = w[M - 1 - i].d * x[i]|w[at[i]].q[1] += 3|w[i].q[k] = w[i].q[3 - k] + "
           "1|w[i].d += x[i]`; "
           "y[i] = @(w[`i|at[i]`].d; x[i]) * w[i].q[`1|at[i]`] }"},

    /* Calls. */
    {{{1, 1}},
     CALLEES IMAGE(", z: @T[3, M, N + 2]") "t = mix(x, `x|z[1, :, 1 :+ N]|z[2, :, 0 :+ N]`); "
                                           "`y = mix(t, t)|y = mix(x, t); y = mix(y, x)|y[i, j] = "
                                           "t[i, j]; bump(y, y)|y = softmax(t)|"
                                           "bump(t, x); y[i, j] = t[i, j]` }"},
    {{{2, 1}},
     CALLEES STATE("") "for t < M { (c, s) = row(`x|y`[t, :]); y[`t|t|M - 1 - t`, j] = c[j] * 0.01 "
                       "+ s[] * x[t, j] } }"},
    {{{1, 1}},
     CALLEES STATE("") "bump(y[:, 0 :+ N // 2], `x|y`[:, `0|N // 2|N // 4` :+ N // 2]); `y = "
                       "mix(y, x)|bump(y, x)` }"},

    /* Loops. */
    {{{1, 1}},
     IMAGE("") "y[0, j] = x[0, j]; for 1 <= t < M { y[t, j] = `tanh|0.25 * |sin`(@(y[t - 1, j]; "
               "x[t, j])) } }"},
    {{{1, 1}},
     IMAGE("") "for t < N { y[i, t] = `sin|0.25 * `(@(where(t > 0, y[i, t - 1], 0); x[i, t]))"
               "`| - 0.3 * where(t > 1, y[i, t - 2], 0)` } }"},
    {{{1, 1}},
     IMAGE("") "h[i] = x[i, 0] * 1.0; for t < N { g[i] = @(h[i]; x[i, `t|N - 1 - t`]); "
               "h[i] `= 0.5 * h[i] +|+=|=` `sin|cos`(g[i]); y[i, `t|N - 1 - t`] = h[i] } }"},
    {{{2, 2}},
     IMAGE("") "y[i, j] = 1; for a < M { for `b < N|1 <= b < N|b < minimum(a + 1, N)` { y[a, b] = "
               "x[a, b] + "
               "`minimum|maximum`(where(a > 0, y[a - 1, b], 0), where(b > 0, y[a, b - 1], 0)) * "
               "0.5 } } }"},
    {{{1, 2, 2}},
     STATE(", w: @T[K, N, N]") "for l < K { `u = rms_norm(y, w[l, 0, :])|u[i, j] = y[i, j] * x[i, "
                               "j]|u = softmax(y)`; "
                               "`v = matmul(u, w[l, :, :])|v[i, j] = sum(k: u[i, k] * w[l, j, "
                               "k])`; y[i, j] `+=|=` `tanh|sin`(v[i, j] * 0.1) } }"},
    {{{2, 2}},
     STATE("") "for t < `M|minimum(M, 3)` { `y[i, j] += x[t, j] * 0.25 for i < t, j < N|"
               "y[i, j] = sin(y[i, j] - y[t, j] * x[i, j]) for t + 1 <= i < M, j < N|"
               "y[t, j] = sin(x[t, j] - sum(k < t: x[k, j] * y[k, j]))|"
               "y[i < M >> (t + 1), j] = 0.5 * (y[2 * i, j] + y[2 * i + 1, j] * x[t, j])|"
               "y[i, j] = sin(@S(j: y[i, j] * x[t, j]))|"
               "y[i, j] = 0.5 * (y[(i + 1) % M, j] + y[i, (j + t) % N] * x[i, j])|"
               "y[t, argmax(j: x[t, j])] += y[0, 0] * 0.5` } }"},
    {{{1, 1}},
     STATE(
         "") "for t < `3|N % 4` { s[i < M, j] = y[`i|M - 1 - i`, j] * 0.5; grid p < cdiv(M, 4) { "
             "view st = s[4 * p :+ 4, :]; view yt = y[4 * p :+ 4, :]; view xt = x[4 * p :+ 4, :]; "
             "yt[i, j] `=|+=` st[i, j] * xt[i, j] + t } } }"},

    /* Ranges that do not start at 0, edges, and inferred ranges. */
    {{{1, 2}},
     "kernel invented(x: @T[N], at: i32[M + 1]) -> (y: @T[M]) { y[i] = `sum|sum|prod`("
     "`at[i] <= k < minimum(at[i + 1], N)|minimum(i, N) <= k < minimum(i + 3, N)|2 <= k < N|N // 2 "
     "<= k < N`: "
     "@(x[k]; x[k // 2]) * (k % 3)) }"},
    {{{1, 1}},
     "kernel invented(x: `@T|@T|u8`[M, N] edge @E) -> (y: @T[M, N]) { y[i, j] = "
     "`sum|sum|max`(`-1|-2|-9` <= u < `2|3`: x[`i|i + u|i - 1`, `j + u|j - u|2 * j + u|j + 2 * u`] "
     "* (u + 0.5)) - "
     "x[i `+ 1|- 3|+ M`, j`| + 5| - N`] }"},
    {{{1, 1}},
     "kernel invented(x: @T[M, N] edge @E, z: @T[M, N] edge @E) -> (y: @T[M, N]) { "
     "a[i, j] = @(x[i, j - 1]; z[i, j + `1|2`]); b[i, j] = a[i - 1, j] + a[i + `1|2`, j`| + 1`]; "
     "y[i, j] = `b[i, j]|sum(-1 <= u < 2: b[i + u, j - u])|b[i, j - 2] * a[i, j]` }"},
    {{{1, 1}},
     "kernel invented(x: @T[M + 4, N + 4]) -> (y: @T[M, N]) { "
     "a[i, j] = @(x[i + 1, j + 1]; x[i + 1, j + `2|3`]); b[i, j] = a[i - 1, j] + a[i + 1, j]; "
     "y[i, j] = b[i, j] - `b[i + 1, j - 1]|a[i + 2, j]|b[i + 2, j + 1]` }"},

    /* Scans. */
    {{{1, 1}},
     IMAGE("") "y[i, j] = `|0.5 * |x[i, j] - `@S(`i|j|j`: `x[i, j]|@(x[i, j]; x[i, 0])`) }"},
    {{{1, 1}},
     "kernel invented(x: `@I|@I|u8|bool`[M, N]) -> (y: `@I|i64|@T`[M, N]) { "
     "t[i, j] = @S(j: x[i, j] + 0); y[i, j] = `t[i, j]|cumsum(i: t[i, j])|cummax(j: t[i, N - 1 - "
     "j])` }"},
    {{{1, 1}},
     IMAGE("") "y[i, j] = `sum|sum|prod|max|min`(@R: x[i, k]`| * 0.5| * x[i, 0]`)"
               "`|| + sum(@R: sin(x[i, k]))| * cumsum(i: x[i, j])` }"},
    {{{1, 1}},
     "kernel invented(x: @T[N, M], inout y: @T[N, M]) { y[j, i] `=|+=` `sum|sum|prod|max`(@R: "
     "`x|x|y`[k, i]) }"},

    /* The catalogue's. Sorting has few rows, since each is many programs for the simulator. */
    {{{3, 1}},
     "kernel invented(x: `@T|@T|@I`[M, N]) -> (y: @T[M, N], at: i64[M, N]) { "
     "`(v, at) = sort(x)|u = cumsum(x); (v, at) = sort(x); v[i, j] = u[i, j]`; y[i, j] = v[i, j] "
     "}"},
    {{{3, 1}},
     "kernel invented(x: @T[M, N + 3]) -> (y: @T[M, 3], at: i64[M, 3]) { (y, at) = topk(x, K = 3) "
     "}"},
    {{{2, 1, 2}},
     "kernel invented(x: @T[`1|2`, M + 2, N + 2, 2 * K], w: @T[3, 3, K, 2 * K], b: @T[2 * K]) -> "
     "(y: @T[2 * K]) { "
     "t = conv2d(x, w, b, stride = `1|2`, padding = `1|2`, dilation = `1|1|2`, groups = 2); "
     "y[f] = sum(n, i, j: t[n, i, j, f] * (i - 2 * j + n)) }"},
    {{{2, 1, 2}},
     "kernel invented(x: @T[1, M, N, K], w: @T[3, 3, K, K], d: @T[3, 3, K], b: @T[K]) -> (y: @T[1, "
     "M, N, K]) { "
     "t = `conv2d(x, w, b, padding = 1)|depthwise_conv2d(x, d, b, padding = 1)|"
     "depthwise_conv2d(x, d, b, padding = 2, dilation = 2)|max_pool2d(x, size = 3, stride = 1, "
     "padding = 1)`; "
     "`y[n, i, j, c] = relu(t[n, i, j, c])|y = avg_pool2d(t, size = 3, stride = 1, padding = 1)` "
     "}"},
    {{{1, 1, 1}},
     "kernel invented(x: @T[2, 2 * M, 2 * N, K], d: @T[3, 3, K], b: @T[K]) -> (y: @T[2, M, N, K]) "
     "{ y = "
     "`max_pool2d(x)|avg_pool2d(x)|max_pool2d(x, size = 3, padding = 1)|"
     "depthwise_conv2d(x, d, b, stride = 2, padding = 1)` }"},
};

typedef struct Filler {
    Inventor *inventor;
    int length; /* of tables */
} Filler;

static const char *mark_text(const Filler *filler, char mark)
{
    static const char *const edges[] = {"clamp", "mirror", "wrap", "zero"};
    static const char *const scans[] = {"cumsum", "cumsum", "cumprod", "cummax", "cummin"};
    static const char *const ranges[] = {"k < j + 1", "k < j", "j <= k < N", "j + 1 <= k < N"};
    Inventor *inventor = filler->inventor;
    switch (mark) {
    case 'T':
        return type_name(inventor->real);
    case 'U':
        return type_name(any_float(inventor));
    case 'I':
        return type_name(inventor->integer);
    case 'L':
        return format_text(inventor->ctx, "%d", filler->length);
    case 'E':
        return PICK(inventor, edges);
    case 'S':
        return PICK(inventor, scans);
    default:
        return PICK(inventor, ranges);
    }
}

static const char *with_choices_made(Inventor *inventor, const char *pattern)
{
    Text text = {inventor->ctx};
    for (const char *open; (open = strchr(pattern, '`'));) {
        const char *close = strchr(open + 1, '`'), *choice = open + 1;
        int count = 1;
        for (const char *at = open; at < close; at++)
            count += *at == '|';
        for (int skipped = roll(inventor, count); skipped > 0; skipped--)
            choice = strchr(choice, '|') + 1;
        text_add_bytes(&text, pattern, (size_t)(open - pattern));
        text_add_bytes(&text, choice, strcspn(choice, "|`"));
        pattern = close + 1;
    }
    text_add(&text, pattern);
    return text_string(&text);
}

/* Up to the end, or to a `;` or `)` that is inside no bracket if it `is_operand`. */
static const char *with_marks_filled(const Filler *filler, const char **at, bool is_operand)
{
    Text text = {filler->inventor->ctx};
    for (int depth = 0; **at && !(is_operand && depth == 0 && strchr(";)", **at)); ++*at) {
        if (**at != '@') {
            depth += (**at == '(') - (**at == ')');
            text_add_bytes(&text, *at, 1);
        } else if (*++*at != '(') {
            text_add(&text, mark_text(filler, **at));
        } else {
            ++*at;
            const char *first = with_marks_filled(filler, at, true);
            *at += strlen("; ");
            text_add(&text,
                     invent_from(filler->inventor, first, with_marks_filled(filler, at, true)));
        }
    }
    return text_string(&text);
}

const char *invent_by_pattern(Inventor *inventor, const Pattern *pattern)
{
    static const int lengths[] = {4, 8, 16, 16, 32, 64, 256};
    inventor->is_scalar = true;
    PUSH(inventor->ctx, inventor->invention.nestings, pattern->nesting);
    const char *text = with_choices_made(inventor, pattern->text);
    return with_marks_filled(&(Filler){inventor, PICK(inventor, lengths)}, &text, false);
}

const char *invent_form_kernel(Inventor *inventor)
{
    return invent_by_pattern(inventor, &PICK(inventor, patterns));
}
