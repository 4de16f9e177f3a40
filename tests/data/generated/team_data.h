/* Inputs for team.kiln, and its results by plain loops. They are whole numbers, so sums are exact.
 */
#include <string.h>

#include "expect.h"

static float *ramp(int count)
{
    float *values = (float *)malloc((size_t)count * sizeof(float));
    for (int i = 0; i < count; i++)
        values[i] = (float)(i * 7 % 11 - 5);
    return values;
}

static void expect_mirrored(const float *a, const float *b, const float *y, int m, int k, int n)
{
    for (int at = 0; at < m * n; at++) {
        const int other = m * n - 1 - at;
        float sum = 0;
        for (int i = 0; i < k; i++)
            sum +=
                a[at / n * k + i] * b[i * n + at % n] + a[other / n * k + i] * b[i * n + other % n];
        EXPECT(y[at] == sum);
    }
}

/* With a factor of 1, the first turn makes it symmetric and the others double it. */
static void expect_relaxed(const float *x, const float *y, int count)
{
    for (int i = 0; i < count; i++)
        EXPECT(y[i] == 4 * (x[i] + x[count - 1 - i]));
}
