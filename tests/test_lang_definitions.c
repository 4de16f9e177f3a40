/* Constants, tables, structs and calls of kernels, with results worked out by hand. */
#include "support/runs.h"

#define BODY(statements) "kernel k(x: T[N]) -> (y: T[N]) { " statements " }"
#define MAP(formula) BODY("y[i] = " formula)
#define BYTES "[[1,0,254,255,3,4],[5,0,0,1,7,8]]"
#define PACK                        \
    "struct P { lo: u8, hi: u8 }\n" \
    "kernel pack(x: i32[N]) -> (p: P[N]) { p[i].lo = x[i]; p[i].hi = x[i] >> 8 }\n"
#define STRUCT "struct S { a: u8, b: i16, c: u8[2] }\n"
#define SCALE "kernel scale(x: T[N], by: T = 2) -> (y: T[N]) { y[i] = by * x[i] }\n"
#define FLIP "kernel flip(x: T[N]) -> (y: T[N]) { y[i] = x[N - 1 - i] }\n"
#define BUMP "kernel bump(inout a: T[N], b: T[N]) { a[i] += b[N - 1 - i]; a[i] += b[i] }\n"
#define TOTAL "kernel total(x: T[N]) -> (y: T[]) { y[] = sum(i: x[i]) }\n"

static void constants_fold_and_promote_as_literals(void **state)
{
    (void)state;
    static const Run runs[] = {
        {"const C = 0.1\n" MAP("x[i] * C"), "T=f64", "[1]", "[0.1]"},
        {"const C: f32 = 0.1\n" MAP("x[i] * C"), "T=f64", "[1]", "[0.10000000149011612]"},
        {"const C: f16 = 2049\n" MAP("x[i] * C"), "", "[1]", "[2048]"},
        {"const C = 2147483647\n" MAP("x[i] + C"), "T=i32", "[1]", "[-2147483648]"},
        {"const B = A * A + 1; const A = sqrt(16)\n" MAP("x[i] * B"), "", "[2]", "[34]"},
        {"const C = 1e16 + 2 - 1e16\n" MAP("x[i] * C"), "", "[1]", "[2]"},
        {MAP("x[i] * pi"), "T=f64", "[1]", "[3.141592653589793]"},
        {"const ON = 2 > 1\n" MAP("where(ON, x[i], 0)"), "", "[3]", "[3]"},
        {"const W = 2\n"
         "kernel k(x: T[2 * W], gain: T = W) -> (y: T[W]) { y[i] = gain * x[W + i] }",
         "", "[1,2,3,4]", "[6,8]"},
        {"const W = 2\n"
         "kernel k(x: T[W]) -> (y: T[]) { y[] = x[W - 1] }",
         "", "[1,2]", "2"},
        {"const C = 2\n"
         "kernel k(x: T[N], C: T) -> (y: T[N]) { y[i] = x[i] * C }",
         "", "[1] 5", "[5]"},
        {"const LAST = 1\n" BODY("y[i] = 0; y[LAST] = x[0]"), "", "[7,8]", "[0,7]"},
        {"const C = 3\n"
         "fn f(x, by = C) = x * by + C",
         "", "[2]", "[9]"},
        {"fn twice(n) = 2 * n\n"
         "const C = twice(4)\n" MAP("x[i] // C"),
         "T=i32", "[17]", "[2]"},
    };
    check_runs(runs, COUNT_OF(runs));
}

static void tables_are_read_as_tensors_are(void **state)
{
    (void)state;
    static const Run runs[] = {
        {"const A = [0.1, 2]\n" MAP("x[i] * A[i]"), "T=f64 N=2", "[1,1]", "[0.1,2]"},
        {"const A = [0.1, 2]\n" MAP("x[i] * -A[i]"), "T=f64 N=2", "[1,1]", "[-0.1,-2]"},
        {"const A: i8[4] = [-128, 5, 6, 127]\n" MAP("A[x[i]]"), "T=i32", "[3,0,4,-1]",
         "[127,-128,0,0]"},
        {"const A = [[1, 2], [3, 4],]\n" MAP("A[x[i], 1]"), "T=u8", "[1,0,2]", "[4,2,0]"},
        {"const A = [2147483647, 1]\n"
         "kernel k(x: u8[N]) -> (y: i64[N]) { y[i] = i64(x[i] * A[i]) }",
         "N=2", "[2,2]", "[-2,2]"},
        {"const A[-2 <= n < 3] = n * n + n\n" MAP("A[x[i]]"), "T=i32", "[-3,-2,-1,2,3]",
         "[0,2,0,6,0]"},
        {"const A[-1 <= n < 2] = n\n"
         "kernel k(x: T[N + 2]) -> (y: T[N]) { y[i] = sum(v: A[v] * x[i + 1 + v]) }",
         "", "[1,2,4,8]", "[3,6]"},
        {"const A = [1, 3]; const B[n < 2] = A[n] / sum(m: A[m])\n" MAP("x[i] * B[i]"), "N=2",
         "[8,8]", "[2,6]"},
        {"const A = [1, 3]; const B[n < 2] = cumsum(n: A[n])\n" MAP("x[i] * B[i]"), "N=2", "[1,1]",
         "[1,4]"},
        {"const A = [1, 7, 3]; const C = argmax(n: A[n]) + max(n: A[n])\n" MAP("x[i] + C"), "",
         "[0]", "[8]"},
        {"const A[r < 2, c < 3]: u8 = 10 * r + c\n" MAP("A[i, 2]"), "N=2", "[0,0]", "[2,12]"},
        {"const A: f16[2] = [2049, 0.1]\n" MAP("x[i] * A[i]"), "N=2", "[1,1]",
         "[2048,0.0999755859375]"},
        {"const A = [true, false]\n" MAP("where(A[i], x[i], 0)"), "N=2", "[5,6]", "[5,0]"},
        {"const A = [0xffffffffffffffff, 1]\n" MAP("A[i]"), "T=u64 N=2", "[0,0]",
         "[18446744073709551615,1]"},
        {"const A = [3, 2, 1]\n"
         "fn f(x) { p = x * 0; for n < 3 { p = p * x + A[n] }; return p }",
         "", "[2]", "[17]"},
        {"const A = [0.5, 0.25]\n"
         "fn f(n) = A[n]\n"
         "kernel k(x: i32[N]) -> (y: f64[N]) { y[i] = f(x[i]) }",
         "", "[1,2]", "[0.25,0]"},
        {"fn bits(n) { count = 0; while n > 0 { count += n & 1; n >>= 1 }; return count }\n"
         "const A[n < 256]: u8 = bits(n)\n" MAP("A[x[i]]"),
         "T=u8", "[255,6]", "[8,2]"},
        {"const A = [[0, 1], [2, 0]]\n"
         "kernel k(x: T[M, 2]) -> (y: T[M, 2]) { y = matmul(x, A) }",
         "", "[[1,3]]", "[[6,1]]"},
        {"const A = [[1, 2], [3, 4]]\n" BODY(
             "grid p < N { view row = A[p, :]; y[p] = sum(j: row[j]) }"),
         "", "[0,0,0]", "[3,7,0]"},
    };
    check_runs(runs, COUNT_OF(runs));
}

static void structs_lie_as_in_c(void **state)
{
    (void)state;
    static const Run runs[] = {
        {STRUCT "kernel k(s: S[N]) -> (y: i32[N]) { y[i] = s[i].a * s[i].b + sum(j: s[i].c[j]) }",
         "", BYTES, "[5,1295]"},
        {STRUCT "kernel k(s: S[N]) -> (y: i32[N]) { y[i] = s[i].c[s[i].a] }", "", BYTES, "[4,0]"},
        {STRUCT "kernel k(s: S[N] strides [2]) -> (y: i32[N]) { y[i] = s[i].b }", "", BYTES,
         "[-2,256]"},
        {STRUCT "kernel k(s: S[N] edge clamp) -> (y: i32[N]) { y[i] = s[i + 1].c[i] }", "", BYTES,
         "[7,8]"},
        {STRUCT "kernel k(s: S[]) -> (y: i32[]) { y[] = s.b + s[].a }", "", "[1,0,2,0,0,0]", "3"},
        {STRUCT "kernel k(inout s: S[N]) { s[i].b += s[i].a; s[i].c[j] = s[i].c[1 - j] }", "",
         BYTES, "[[1,0,255,255,4,3],[5,0,5,1,8,7]]"},
        {STRUCT
         "fn f(v: S, n) { if v.a > n { return v.b }; t = 0; for j < 2 { t += v.c[j] }; return t }\n"
         "kernel k(s: S[N]) -> (y: i32[N]) { y[i] = f(s[i], 2) }",
         "", BYTES, "[7,256]"},
        {STRUCT "fn f(v, j) = v.c[j]\n"
                "fn g(v: S) = f(v, 0) * f(v, 1)\n"
                "kernel k(s: S[N]) -> (y: i32[N]) { y[i] = g(s[N - 1 - i]) }",
         "", BYTES, "[56,12]"},
        {STRUCT "kernel k(s: S[N]) -> (y: i32[N]) { grid p < N { view v = s[p :+ 2]; y[p] = sum(j: "
                "v[j].a) } }",
         "", BYTES, "[6,5]"},
        {PACK "kernel unpack(p: P[N]) -> (y: i32[N]) { y[i] = p[i].lo + 1000 * p[i].hi }\n"
              "kernel k(x: i32[N]) -> (y: i32[N]) { p = pack(x); y = unpack(p) }",
         "", "[258,511]", "[1002,1255]"},
        {PACK "kernel k(x: i32[N]) -> (y: P[N]) { y = pack(x) }", "", "[258]", "[[2,1]]"},
        {PACK "fn f(p: P) = p.lo - p.hi\n"
              "kernel k(x: i32[N]) -> (y: i32[N]) { p = pack(x); y[i] = f(p[i]) }",
         "", "[259]", "[2]"},
        {"kernel total(x: T[M, N]) -> (y: i32[M]) { y[i] = sum(j: x[i, j]) }\n" STRUCT
         "kernel k(s: S[N]) -> (y: i32[N]) { y = total(s[:].c[:]) }",
         "", BYTES, "[7,15]"},
        {"struct H {\n"
         " d: f16\n"
         " q: i8[2, W]\n"
         "}\n"
         "const W = 1\n"
         "kernel k(s: H[N]) -> (y: f32[N]) { y[i] = s[i].d * s[i].q[1, 0] }",
         "", "[[0,64,0,253]]", "[-6]"},
        {STRUCT "fn f(v, by = v.a) = v.b * by\n"
                "kernel k(s: S[N]) -> (y: i32[N]) { y[i] = f(s[i]) }",
         "", BYTES, "[-2,1280]"},
    };
    check_runs(runs, COUNT_OF(runs));
}

static void kernels_call_kernels(void **state)
{
    (void)state;
    static const Run runs[] = {
        {SCALE BODY("t = scale(x); y = scale(t, by = x[0])"), "", "[3,4]", "[18,24]"},
        {"kernel add_twice(x: T[N]) -> (y: T[N]) { y[i] = x[i]; y[i] += x[i] }\n"
         "kernel k(x: u8[N]) -> (y: i32[N]) { t = add_twice(x); y[i] = t[i] }",
         "", "[200]", "[144]"},
        {SCALE BODY("y = scale(x, 3)"), "T=i32", "[3,4]", "[9,12]"},
        {SCALE "kernel k(x: T[M, N]) -> (y: T[N, M]) { for r < M { y[:, r] = scale(x[r, :], r) } }",
         "", "[[1,2],[3,4]]", "[[0,3],[0,4]]"},
        {SCALE "kernel k(x: T[N]) -> (y: T[2]) { y = scale(x[1 :+ 2]) }", "", "[1,2,3,4]", "[4,6]"},
        {SCALE "kernel k(x: T[M, 2]) -> (y: T[M, 2]) { grid r < M { t = scale(x[r, :]); y[r, :] = "
               "scale(t) } }",
         "", "[[1,2],[3,4]]", "[[4,8],[12,16]]"},
        {FLIP "kernel k(inout x: T[N]) { x = flip(x) }", "", "[1,2,3]", "[3,2,1]"},
        {FLIP BODY("t[i] = x[i] + 1; for r < 3 { t = flip(t) }; y[i] = t[i]"), "", "[1,2,3]",
         "[4,3,2]"},
        {FLIP "kernel k(inout x: T[N]) { x[1 :+ 3] = flip(x[0 :+ 3]) }", "", "[1,2,3,4]",
         "[1,3,2,1]"},
        {BUMP "kernel k(inout x: T[N]) { bump(x, x) }", "", "[1,2]", "[4,5]"},
        {BUMP BODY("y[i] = 0; bump(y, x); bump(b = x, a = y)"), "", "[1,2]", "[6,6]"},
        {SCALE "kernel k(x: f16[N]) -> (y: f32[N]) { t = scale(x, 3); y[i] = t[i] }", "", "[683]",
         "[2048]"},
        {SCALE "kernel k(x: f16[N]) -> (y: f32[N]) { y = scale(x, 3) }", "", "[683]", "[2048]"},
        {SCALE "kernel k(x: f16[N]) -> (y: f32[N]) { y = scale(x, 3, T = f32) }", "", "[683]",
         "[2049]"},
        {SCALE "kernel k(x: u8[N]) -> (y: i32[N]) { y = scale(x) }", "", "[200]", "[144]"},
        {SCALE BODY("y = scale(x)"), "T=c64", "[1+2j]", "[2+4j]"},
        {"kernel k(x: T[M, N]) -> (y: T[M], z: T[M]) { (y, m) = var_mean(x, 0); z[i] = 2 * m[i] }",
         "", "[[1,3]]", "[1] [4]"},
        {TOTAL BODY("s = total(x); y[i] = x[i] / s"), "", "[1,3]", "[0.25,0.75]"},
        {TOTAL "kernel k(x: T[M, N]) -> (y: T[M]) { for r < M { y[r] = total(x[r, :]) } }", "",
         "[[1,3],[5,7]]", "[4,12]"},
        {"kernel head(x: T[N]) -> (y: T[K]) { y[i < K] = x[i] }\n"
         "kernel k(x: T[N]) -> (y: T[]) { t = head(x, K = 2); y[] = sum(i: t[i]) }",
         "", "[1,2,4]", "3"},
        {"kernel pairs(x: T[2 * N + 1]) -> (y: T[N]) { y[i] = x[2 * i] + x[2 * i + 2] }\n"
         "kernel k(x: T[N]) -> (y: T[]) { t = pairs(x); y[] = sum(i: t[i]) }",
         "", "[1,2,4,8,16]", "25"},
        {"kernel one(x: T[N]) -> (y: T[N]) { y[0] = x[0] }\n" BODY("t = one(x); y[i] = t[i] + 1"),
         "", "[5,6]", "[6,1]"},
        {"kernel next(x: T[N] edge wrap) -> (y: T[N]) { y[i] = x[i + 1] }\n"
         "kernel k(x: T[N]) -> (y: T[3]) { y = next(x[1 :+ 3]) }",
         "", "[1,2,3,4,5]", "[3,4,2]"},
        {"kernel next(x: T[N] edge zero) -> (y: T[N]) { y[i] = x[i + 1] }\n"
         "kernel k(x: T[N] edge clamp) -> (y: T[N]) { y = next(x) }",
         "", "[1,2]", "[2,0]"},
        {"kernel next(x: T[N] edge mirror) -> (y: T[N]) { y[i] = x[i + 1] }\n" BODY(
             "t = next(x); y = next(t)"),
         "", "[1,2,3]", "[3,2,3]"},
        {SCALE "kernel k(x: T[N] edge clamp) -> (y: T[N]) { t[i] = x[i + 1]; y = scale(t) }", "",
         "[1,2]", "[4,4]"},
        {SCALE "kernel k(x: T[N] edge wrap) -> (y: T[N + 2]) { y = scale(x[-1 :+ N + 2]) }", "",
         "[1,2]", "[4,2,4,2]"},
        {"kernel tiled(x: T[N]) -> (y: T[N]) { tune B in {2, 4}; grid p < cdiv(N, B) { view v = "
         "y[p * B :+ B]; v[i] = x[p * B + i] + B } }\n" BODY("t = tiled(x); y = tiled(t, B = 4)"),
         "", "[1,2,3]", "[7,8,9]"},
        {"kernel row(x: T[N] strides [step]) -> (y: T[N]) { y[i] = x[i] }\n"
         "kernel k(x: T[M, N]) -> (y: T[M]) { y = row(x[:, 1]) }",
         "", "[[1,2],[3,4]]", "[2,4]"},
        {SCALE "kernel k(x: T[V, N], at: i32[]) -> (y: T[N]) { y = scale(x[at[], :]) }", "",
         "[[1,2],[3,4]] 1", "[6,8]"},
        {SCALE "kernel k(x: T[V, N], at: i32[]) -> (y: T[N]) { y = scale(x[at[], :]) }", "",
         "[[1,2],[3,4]] 2", "[0,0]"},
        {"kernel g(inout a: T[N], by: T) { a[0] = 0; a[i] += by }\n"
         "kernel k(inout x: T[N]) { g(x, x[0]) }",
         "", "[3,4]", "[3,7]"},
        {"kernel g(inout a: T[N]) { a[0] = 1; a[1] = 1 }\n"
         "kernel k(inout x: i32[M, N]) { g(x[x[0, 0], :]) }",
         "", "[[0,5],[7,7]]", "[[1,1],[7,7]]"},
        {"kernel g(x: f32[N]) -> (y: f32[N]) { y[i] = x[i] / 2 }\n"
         "kernel k(x: u8[N]) -> (y: u8[N]) { y = g(x) }",
         "", "[3]", "[1]"},
        {"kernel g(x: T[N]) -> (y: U[N]) { y[i] = x[i] }\n"
         "kernel k(x: f32[N]) -> (y: i8[N]) { y = g(x) }",
         "", "[300]", "[127]"},
        {"kernel g(x: T[N]) -> (y: f32[N]) { y[i] = x[i] }\n"
         "kernel k(x: u8[N]) -> (y: f32[N]) { t[i] = x[i] + 100; y = g(t) }",
         "", "[200]", "[300]"},
        {"kernel g(x: T[N]) -> (y: T[N]) { y[i] = x[i] }\n"
         "kernel k(x: u8[N]) -> (y: f32[N]) { t[i] = x[i] + 100; y = g(t) }",
         "", "[200]", "[44]"},
        {"kernel g(x: T[N]) -> (y: T[N]) { y[i] = x[i] + i }\n"
         "kernel k(x: T[N]) -> (y: T[N]) { t[1 <= i < N + 1] = x[i - 1]; y = g(t) }",
         "", "[5,6]", "[5,7]"},
        {"kernel k(x: T[B, H, W, C], w: T[3, 3, C, F], b: T[F]) -> (y: T[B, H, W, F]) { y = "
         "conv2d(x, w, b, padding = 1) }",
         "", "[[[[1]]]] [[[[0]],[[0]],[[0]]],[[[0]],[[2]],[[0]]],[[[0]],[[0]],[[0]]]] [1]",
         "[[[[3]]]]"},
        {"kernel k(q: T[2, 1, 1], c: T[1, L, 1], n: i32) -> (y: T[2, 1, 1]) { y = "
         "cached_attention(q, c, c, n, 0) }",
         "", "[[[1]],[[2]]] [[[2],[4],[nan]]] 2", "[[[3]],[[3]]]"},
    };
    check_runs(runs, COUNT_OF(runs));
}

static void new_words_are_still_names(void **state)
{
    (void)state;
    static const Run runs[] = {
        {"kernel k(const: T[N], struct: T[N], import: T, edge: T) -> (sort: T[N]) { sort[i] = "
         "const[i] * import + struct[i] * edge }",
         "", "[1] [2] 3 4", "[11]"},
        {"fn cumsum(x) = x + 1\n"
         "fn conv2d(x) = 2 * x\n"
         "fn sort(pi) = pi * cumsum(conv2d(pi))",
         "", "[2]", "[10]"},
        {"fn const(x) = x\n"
         "fn struct(x) = x\n"
         "fn import(x) { const = struct(x); return const(const) }",
         "", "[2]", "[2]"},
        {"kernel k(x: T[pi]) -> (y: T[pi]) { const[i] = x[i] * pi; struct = 2; y[edge] = "
         "const[edge] * struct }",
         "", "[1,2]", "[4,8]"},
        {BODY("y[pi] = x[pi] + sum(cumsum: x[cumsum])"), "", "[1,2]", "[4,5]"},
        {"kernel topk(x: T[N]) -> (y: T[N]) { y[i] = x[i] }\n"
         "export struct = topk\n"
         "export import = topk",
         "", "[2]", "[2]"},
    };
    check_runs(runs, COUNT_OF(runs));
}

int main(void)
{
    support_start();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(constants_fold_and_promote_as_literals),
        cmocka_unit_test(tables_are_read_as_tensors_are),
        cmocka_unit_test(structs_lie_as_in_c),
        cmocka_unit_test(kernels_call_kernels),
        cmocka_unit_test(new_words_are_still_names),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
