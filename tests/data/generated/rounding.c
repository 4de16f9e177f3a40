/* Prints the bits of rounding.kiln's results, having compared some of them with libm's. */
#include <math.h>

#include "expect.h"
#include "rounding.h"

#ifndef ROWS
#define ROWS 8
#endif
enum { PLAIN = 300, COUNT = PLAIN + 49 };
static float x32[COUNT], z32[COUNT], y32[ROWS][COUNT];
static double x64[COUNT], z64[COUNT], y64[ROWS][COUNT];

static void fill(void)
{
    const double special[] = {0.0, -0.0, INFINITY, -INFINITY, NAN, 1e-40, -100};
    for (int i = 0; i < COUNT; i++) {
        x64[i] = i < PLAIN ? ldexp(1234567891 + 2718281 * i, i % 9 - 34) : special[(i - PLAIN) / 7];
        z64[i] = i < PLAIN ? ldexp(987654321 - 5772157 * i, -28) : special[(i - PLAIN) % 7];
        x32[i] = (float)x64[i];
        z32[i] = (float)z64[i];
    }
}

int main(void)
{
    fill();
    const int status = formulas_f32(x32, z32, y32[0], COUNT);
    EXPECT(formulas_f64(x64, z64, y64[0], COUNT) == status);
    if (status != KILN_OK)
        return status;
    for (int i = 0; i < PLAIN; i++) {
        EXPECT(fabs(y32[0][i] / exp(x32[i]) - 1) < 5e-7);
        EXPECT(fabs(y64[0][i] / exp(x64[i]) - 1) < 1e-15);
    }
    for (int row = 0; row < ROWS; row++)
        for (int i = 0; i < COUNT; i++)
            printf("%d %d %a %a\n", row, i, isnan(y32[row][i]) ? NAN : y32[row][i],
                   isnan(y64[row][i]) ? NAN : y64[row][i]);
    return 0;
}
