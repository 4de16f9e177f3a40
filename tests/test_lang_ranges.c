/* Loops, ranges, edges and scans, with results worked out by hand. */
#include "support/runs.h"

#define BODY(statements) "kernel k(x: T[N]) -> (y: T[N]) { " statements " }"
#define MAP(formula) BODY("y[i] = " formula)

static void loops_run_in_order(void **state)
{
    (void)state;
    static const Run runs[] = {
        {BODY("y[0] = x[0]; for 1 <= t < N { y[t] = 2 * y[t - 1] + x[t] }"), "", "[1,1,1]",
         "[1,3,7]"},
        {BODY("for t < N { y[N - 1 - t] = x[N - 1 - t] + where(t > 0, y[N - t], 0) }"), "",
         "[1,2,4]", "[7,6,4]"},
        {BODY("for t < N { y[t] = x[t] - sum(k < t: x[k] * y[k]) }"), "", "[1,2,3]", "[1,1,0]"},
        {BODY("s = T(0); for t < N { s = s * 10 + x[t]; y[t] = s }"), "", "[1,2,3]", "[1,12,123]"},
        {BODY("n = 0; for t < N { n += t; y[t] = n }"), "", "[0,0,0]", "[0,1,3]"},
        {BODY("y[i] = x[i]; for t < 2 { y[i] = y[(i + 1) % N] }"), "", "[1,2,3]", "[3,1,2]"},
        {BODY("y[i] = 0; for t < N { part[j < t + 1] = x[j]; y[t] = sum(j: part[j]) }"), "",
         "[1,2,4]", "[1,3,7]"},
        {BODY("y[i] = 0; for t < N { for t <= u < N { y[t] += x[u] } }"), "", "[1,2,4]", "[7,6,4]"},
        {"kernel k(x: T[N], n: i32) -> (y: T[N]) { y[i] = x[i]; for 1 <= t < n { y[i] = 2 * y[i] } "
         "}",
         "", "[1] -5", "[1]"},
        {BODY("y[i] = x[i]; for t < 2 { grid p < N { y[p] = y[p] * (t + 2) } }"), "", "[1,2]",
         "[6,12]"},
        {BODY("for t < N { if N == 2 { y[t] = x[t] } else { y[t] = 0 } }"), "N=2", "[1,2]",
         "[1,2]"},
    };
    check_runs(runs, COUNT_OF(runs));
}

static void a_range_may_start_anywhere(void **state)
{
    (void)state;
    static const Run runs[] = {
        {BODY("y[i] = 0; y[1 <= i < N - 1] = x[i - 1] + x[i + 1]"), "", "[1,2,4,8]", "[0,5,10,0]"},
        {BODY("y[i] = 0; y[i + 1] = x[i + 1] for -1 <= i < 1"), "", "[1,2,4]", "[1,2,0]"},
        {BODY("t[-1 <= i < N] = i; y[i] = t[i - 1]"), "", "[0,0]", "[-1,0]"},
        {BODY("t[1 <= i < N] = x[i]; y[i] = sum(j: t[j] * j)"), "", "[1,2,4]", "[10,10,10]"},
        {BODY("t[i] = x[N - 1 - i]; y[i] = where(i > 0, t[i - 1], 0) + where(i < N - 1, t[i + 1], "
              "0)"),
         "", "[1,2,4]", "[2,5,2]"},
        {MAP("sum(i <= j < N: x[j])"), "", "[1,2,4]", "[7,6,4]"},
        {MAP("sum(3 <= j < 1: 1)"), "", "[1]", "[0]"},
        {MAP("argmax(1 <= j < N: x[j])"), "", "[9,2,4]", "[2,2,2]"},
        {MAP("mean(1 <= j < N: x[j]) + var(1 <= j < N: x[j])"), "", "[9,2,4]", "[4,4,4]"},
        {MAP("sum(1 <= j < 3, j <= l < 3: 10 * j + l)"), "", "[0]", "[45]"},
        {BODY("y[i] = 0; grid 1 <= p < N { for p - 1 <= q < p + 1 { y[p] += x[q] } }"), "",
         "[1,2,4]", "[0,3,6]"},
        {BODY("y[i] = x[i]; assert x[i] > 0 for 1 <= i < N"), "", "[0,1]", "[0,1]"},
        {"fn f(n) { t = n * 0; for -n <= j < 1 { t += j; n = 0 }; return t }", "T=i32", "[3]",
         "[-6]"},
        {"kernel k(x: T[N], a: i64[M], b: i64[M]) -> (y: T[M]) { y[i] = sum(a[i] <= j < b[i]: "
         "x[j]) }",
         "", "[1,2,4] [1,2,9223372036854775807] [5,0,-9223372036854775807]", "[6,0,0]"},
    };
    check_runs(runs, COUNT_OF(runs));
}

static void edges_give_what_numpy_pads_with(void **state)
{
    (void)state;
    static const Run runs[] = {
        {"kernel k(x: T[N] edge clamp) -> (y: T[11]) { y[i] = x[i - 4] }", "", "[1,2,3]",
         "[1,1,1,1,1,2,3,3,3,3,3]"},
        {"kernel k(x: T[N] edge mirror) -> (y: T[11]) { y[i] = x[i - 4] }", "", "[1,2,3]",
         "[1,2,3,2,1,2,3,2,1,2,3]"},
        {"kernel k(x: T[N] edge wrap) -> (y: T[11]) { y[i] = x[i - 4] }", "", "[1,2,3]",
         "[3,1,2,3,1,2,3,1,2,3,1]"},
        {"kernel k(x: T[N] edge zero) -> (y: T[11]) { y[i] = x[i - 4] }", "", "[1,2,3]",
         "[0,0,0,0,1,2,3,0,0,0,0]"},
        {"kernel k(x: T[N] edge clamp) -> (y: T[3]) { y[i] = x[i - 1] }", "", "[5]", "[5,5,5]"},
        {"kernel k(x: T[N] edge clamp) -> (y: T[3]) { y[i] = x[i - 1] }", "", "[]", "[0,0,0]"},
        {"kernel k(x: T[N] edge mirror) -> (y: T[3]) { y[i] = x[i - 1] }", "", "[5]", "[5,5,5]"},
        {"kernel k(x: T[N] edge mirror) -> (y: T[3]) { y[i] = x[i - 1] }", "", "[]", "[0,0,0]"},
        {"kernel k(x: T[N] edge wrap) -> (y: T[3]) { y[i] = x[i - 1] }", "", "[5]", "[5,5,5]"},
        {"kernel k(x: T[N] edge wrap) -> (y: T[3]) { y[i] = x[i - 1] }", "", "[]", "[0,0,0]"},
        {"kernel k(x: T[N] edge clamp, at: i64[M]) -> (y: T[M]) { y[i] = x[at[i]] }", "",
         "[1,2,3] [9223372036854775807,-9223372036854775808]", "[3,1]"},
        {"kernel k(x: T[N] edge mirror, at: i64[M]) -> (y: T[M]) { y[i] = x[at[i]] }", "",
         "[1,2,3] [9223372036854775807,-9223372036854775808]", "[2,1]"},
        {"kernel k(x: T[N] edge wrap, at: i64[M]) -> (y: T[M]) { y[i] = x[at[i]] }", "",
         "[1,2,3] [9223372036854775807,-9223372036854775808]", "[2,2]"},
        {"kernel k(x: T[N] edge clamp) -> (y: T[N]) { d[i] = x[i + 1] - x[i]; y[i] = d[i - 1] + 10 "
         "* d[i] }",
         "", "[1,2,4]", "[10,21,2]"},
        {"kernel k(x: T[N] edge wrap) -> (y: T[]) { d[i] = x[i + 1] * x[i]; y[] = sum(i: d[i]) }",
         "", "[1,2,4]", "14"},
        {"kernel k(x: T[N] edge clamp, w: T[K]) -> (y: T[N]) { y[i] = sum(j: w[j] * x[i + j - K // "
         "2]) }",
         "", "[1,2,4] [1,10,100]", "[211,421,442]"},
        {"kernel k(x: T[N] edge clamp) -> (y: T[N]) { grid p < N { view v = x[p :+ 2]; y[p] = v[1] "
         "+ v[2] } }",
         "", "[1,2]", "[2,2]"},
        {"kernel k(x: T[N] edge clamp, at: i32[N]) -> (y: T[N]) { t[i] = 2 * x[i]; y[i] = t[at[i]] "
         "}",
         "", "[1,2] [1,0]", "[4,2]"},
        {"kernel k(x: T[N] edge clamp) -> (y: T[N]) { tune B in {2, 4}; grid p < cdiv(N, B) { view "
         "v = y[p * B :+ B]; t[i] = 2 * x[B * p + i]; v[i] = t[i - 1] + t[i + 1] } }",
         "", "[1,2,4]", "[6,10,12]"},
        {"kernel k(x: T[N] edge clamp) -> (y: T[N]) { t[i] = x[i]; for r < 2 { t[i] = t[i] + 1 }; "
         "y[i] = t[i - 1] }",
         "", "[1,2,4]", "[3,3,4]"},
        {"kernel k(x: T[N] edge clamp) -> (y: T[N], z: T[]) { t[i] = x[i]; y[i] = t[i - 1]; z[] = "
         "sum(i: t[i]) }",
         "", "[1,2,4]", "[1,1,2] 7"},
        {"kernel k(x: T[N] edge clamp, g: T[N]) -> (y: T[N]) { t[i] = x[i + 1] * g[i]; y[i] = "
         "where(i > 0, t[i - 1], 0) }",
         "", "[1,2,4] [1,1,2]", "[0,2,4]"},
        {"kernel k(x: T[N] edge clamp) -> (y: T[N]) { t[i] = x[i + 1]; u[i] = cumsum(i: t[i]); "
         "y[i] = u[i] }",
         "", "[1,2,4]", "[2,6,10]"},
        {"kernel k(x: T[N] edge clamp) -> (y: T[N]) { t[i] = x[i]; y[i] = t[N - 1 - i] + t[-i] }",
         "", "[1,2,4]", "[5,3,2]"},
        {"kernel k(x: T[N] edge clamp) -> (y: T[N]) { t[i] = x[i]; y[i] = t[abs(i - 4)] }", "",
         "[1,2,4]", "[4,4,4]"},
        {"kernel k(x: T[N] edge clamp, r: i32) -> (y: T[N]) { t[i] = x[i]; y[i] = sum(-r <= u < r "
         "+ 1: t[i + u]) }",
         "", "[1,2,4] 1", "[4,7,10]"},
        {"kernel k(x: T[N] edge clamp, r: i64) -> (y: T[N]) { t[i] = x[i]; y[i] = sum(u < 3: t[i + "
         "u * r - r]) }",
         "", "[1,2,4] 2", "[6,7,9]"},
        {"const AT = [-2, 0, 1]\n"
         "kernel k(x: T[N] edge clamp) -> (y: T[N]) { t[i] = x[i]; y[i] = sum(u: t[i + AT[u]]) }",
         "", "[1,2,4]", "[4,7,9]"},
        {"fn left(i) = i - 1\n"
         "kernel k(x: T[N] edge clamp) -> (y: T[N]) { t[i] = x[i]; y[i] = t[left(i)] }",
         "", "[1,2,4]", "[1,1,2]"},
        {"kernel k(x: T[N] edge clamp) -> (y: T[N]) { t[i] = x[i]; y[i] = t[where(i > 1, i + 1, i "
         "- 1)] }",
         "", "[1,2,4]", "[1,1,4]"},
    };
    check_runs(runs, COUNT_OF(runs));
}

static void ranges_follow_from_outputs_and_readers(void **state)
{
    (void)state;
    static const Run runs[] = {
        {"kernel k(x: T[N + 2]) -> (y: T[N]) { y[i] = x[i] + x[i + 1] + x[i + 2] }", "",
         "[1,2,4,8]", "[7,14]"},
        {"kernel k(x: T[N]) -> (y: T[N - 2]) { y[i] = x[i + 2] - x[i] }", "", "[1,2,4,8]", "[3,6]"},
        {"kernel k(x: T[N + K - 1], w: T[K]) -> (y: T[N]) { y[i] = x[i] + sum(j: w[j] * x[i + j]) "
         "}",
         "", "[1,2,4] [1,10]", "[22,44]"},
        {"kernel k(x: T[H + 2, W + 2]) -> (y: T[H, W]) { a[i, j] = x[i, j] + x[i, j + 1] + x[i, j "
         "+ 2]; y[i, j] = a[i, j] + a[i + 1, j] + a[i + 2, j] }",
         "", "[[1,2,3,4],[5,6,7,8],[9,10,11,12]]", "[[54,63]]"},
        {"kernel k(x: T[N + 2]) -> (y: T[N]) { a[i] = 2 * x[i + 1]; b[i] = a[i] + 1; y[i] = b[i - "
         "1] + b[i + 1] }",
         "", "[1,2,4,8]", "[12,22]"},
        {"kernel k(x: T[N + 4]) -> (y: T[N]) { d[i] = x[i + 2] - x[i]; s[i] = sum(u < 3: "
         "square(d[i + u])); y[i] = s[i] }",
         "", "[1,2,4,8,16]", "[189]"},
        {"kernel k(x: T[N + 2]) -> (y: T[N]) { g[i] = 2 * x[i]; b[i] = g[i] + g[i + 2]; y[i] = 3 * "
         "g[i + 1] - b[i] }",
         "", "[1,2,4,8]", "[2,4]"},
        {"kernel k(x: T[4 * N]) -> (y: T[N]) { a[i] = x[2 * i] + x[2 * i + 1]; y[i] = a[2 * i] * "
         "a[2 * i + 1] }",
         "", "[1,2,3,4,5,6,7,8]", "[21,165]"},
        {"kernel k(x: T[N] edge clamp) -> (y: T[N]) { down[i] = x[2 * i - 1] + x[2 * i + 1]; y[i] "
         "= down[i // 2] + down[(i + 1) // 2] }",
         "", "[1,2,4,8]", "[6,13,20,26]"},
        {"kernel k(x: T[N] edge clamp) -> (y: T[N]) { down[i] = x[2 * i]; y[i] = down[(i - 1) // "
         "2] + down[(i >> 1) + 1] }",
         "", "[1,2,4,8]", "[5,5,9,12]"},
        {"kernel k(start: i32[M + 1], at: i32[Z], value: T[Z], x: T[N]) -> (y: T[M]) { y[i] = "
         "sum(start[i] <= j < start[i + 1]: value[j] * x[at[j]]) }",
         "", "[0,2,2,3] [0,1,1] [1,2,3] [10,100]", "[210,0,300]"},
        {BODY("ramp[i] = i * i; y[i] = x[i] + ramp[i - 1]"), "", "[0,0,0]", "[1,0,1]"},
        {"kernel k(x: T[N + 1]) -> (y: T[]) { d[i] = x[i + 1] - x[i]; y[] = sum(i: d[i] * d[i]) }",
         "", "[1,2,4]", "5"},
        {"kernel k(x: T[N + 2]) -> (y: T[N]) { a[i] = x[i] + x[i + 1]; y[i] = a[i] + a[i + 1] }",
         "", "[1,2]", "[]"},
        {"kernel k(x: T[N + 2]) -> (y: T[N]) { y[i] = 0; for t < 2 { a[i] = x[i] + x[i + 1]; y[i] "
         "+= a[i + t] } }",
         "", "[1,2,4,8]", "[9,18]"},
        {"kernel k(x: T[N + 2]) -> (y: T[N]) { a[i] = x[i] + x[i + 1]; a[i] = 2 * a[i]; y[i] = "
         "a[i] + a[i + 1] }",
         "", "[1,2,4,8]", "[18,36]"},
        {"kernel k(x: T[N + 2]) -> (y: T[N]) { a[i] = x[i] + x[i + 1]; grid p < N { y[p] = a[p] + "
         "a[p + 1] } }",
         "", "[1,2,4,8]", "[9,18]"},
        {"kernel k(x: T[N + 1]) -> (y: T[N]) { a[i] = complex(x[i], x[i + 1]); y[i] = real(a[i] * "
         "a[i]) }",
         "", "[1,2,4]", "[-3,-12]"},
        {"kernel blur(x: T[N + 2]) -> (y: T[N]) { a[i] = x[i] + x[i + 1]; y[i] = a[i] + a[i + 1] "
         "}\n"
         "kernel k(x: T[N + 4]) -> (y: T[N]) { t = blur(x); y = blur(t) }",
         "", "[1,2,4,8,16]", "[81]"},
        {BODY("t[i] = i; y[i] = x[i] + t[i % 2]"), "", "[0,0,0]", "[0,1,0]"},
        {"kernel k(x: u8[N]) -> (y: i32[N]) { t[v] = v * v; y[i] = t[x[i]] }", "", "[255,3]",
         "[65025,9]"},
        {BODY("a[i] = where(i > 0, x[i], 5); b[i] = a[i] + 1; c[i] = 2 * b[i]; y[i] = c[i - 1]"),
         "", "[1,2,4]", "[12,12,6]"},
        {"kernel k(x: T[N] edge zero, a: i32, b: i32) -> (y: T[N]) { t[i] = x[i + a] + x[i + b]; "
         "u[i] = t[i + a] + t[i + b]; v[i] = u[i + a] + u[i + b]; w[i] = v[i + a] + v[i + b]; y[i] "
         "= w[i + a] + w[i + b] }",
         "", "[1,0,0,0] 1 -1", "[0,10,0,5]"},
        {"kernel k(x: T[3, N + 2], w: T[3]) -> (y: T[3, N]) { g[i] = x[0, i] + x[1, i]; b[i] = "
         "sum(u: w[u] * g[i + u]); r[i] = g[i + 1] - b[i]; y[c, i] = r[i] * x[c, i + 1] }",
         "", "[[1,2,3],[1,1,1],[0,2,0]] [1,0,1]", "[[-6],[-3],[-6]]"},
        {"kernel k(x: T[N]) -> (y: T[N - 1], z: T[N]) { d[i] = x[i + 1] - x[i]; y[i] = d[i]; z[i] "
         "= where(i < N - 1, d[i], 0) }",
         "", "[1,2,4]", "[1,2] [1,2,0]"},
        {"kernel k(x: T[N]) -> (y: T[N // 2]) { a[i] = x[2 * i] + x[2 * i + 1]; y[i] = a[i] }", "",
         "[1,2,4]", "[3]"},
        {"kernel k(x: T[M, N + K - 1], w: T[K]) -> (y: T[M, N]) { a[r, i] = sum(u: w[u] * x[r, i + "
         "u]); y[r, i] = a[r, i] }",
         "", "[[1,2,4]] [1,1]", "[[3,6]]"},
    };
    check_runs(runs, COUNT_OF(runs));
}

static void scans_are_inclusive(void **state)
{
    (void)state;
    static const Run runs[] = {
        {MAP("cumsum(i: x[i])"), "", "[1,2,4]", "[1,3,7]"},
        {MAP("cumprod(i: x[i]) + cumsum(i: 1)"), "T=i32", "[2,3,4]", "[3,8,27]"},
        {MAP("cummax(i: x[i])"), "", "[1,0,nan,5]", "[1,1,nan,nan]"},
        {MAP("cummin(i: x[i])"), "T=u8", "[9,200,3]", "[9,9,3]"},
        {MAP("cummax(i: x[i])"), "", "[]", "[]"},
        {MAP("cumsum(i: x[i])"), "T=c64", "[1+1j,2-3j]", "[1+1j,3-2j]"},
        {MAP("cumsum(i: cumsum(i: x[i]))"), "", "[1,2,4]", "[1,4,11]"},
        {"kernel k(x: u8[N]) -> (y: i64[N]) { y[i] = cumsum(i: x[i] > 1) + cumsum(i: x[i]) }", "",
         "[200,1,200]", "[201,202,403]"},
        {"kernel k(x: T[M, N]) -> (y: T[M, N]) { t[i, j] = cumsum(j: x[i, j]); y[i, j] = cumsum(i: "
         "t[i, j]) }",
         "", "[[1,2],[4,8]]", "[[1,3],[5,15]]"},
        {BODY("y[0] = 0; y[1 <= i < N] = cumsum(i: x[i])"), "", "[1,2,4]", "[0,2,6]"},
        {"kernel k(inout x: T[N]) { x[i] = cumsum(i: x[i]) }", "", "[1,2,4]", "[1,3,7]"},
        {"kernel k(x: T[N] edge clamp) -> (y: T[N]) { t[i < N] = cumsum(i: x[i + 1]); y[i] = t[i] "
         "}",
         "", "[1,2,4]", "[2,6,10]"},
        {"kernel k(x: T[M, N]) -> (y: T[N]) { y[j] = sum(i: cumsum(j: x[i, j])) }", "",
         "[[1,2],[4,8]]", "[5,15]"},
        {"kernel k(x: T[M, N]) -> (y: T[M, N]) { y[i, j] = 0; y[i, i <= j < N] = cumsum(j: x[i, "
         "j]) }",
         "", "[[1,2],[4,8]]", "[[1,3],[0,8]]"},
    };
    check_runs(runs, COUNT_OF(runs));
}

int main(void)
{
    support_start();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(loops_run_in_order),
        cmocka_unit_test(a_range_may_start_anywhere),
        cmocka_unit_test(edges_give_what_numpy_pads_with),
        cmocka_unit_test(ranges_follow_from_outputs_and_readers),
        cmocka_unit_test(scans_are_inclusive),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
