/* Calls the C entry points with good and bad sizes. It is C99 and C++11. */
#include "expect.h"
#include "set.h"

static void check_results(void)
{
    float x[12], y[6];
    for (int i = 0; i < 12; i++)
        x[i] = (float)i;
    EXPECT(halves(x, y, 2, 2, 6) == KILN_OK);
    EXPECT(y[0] == 2 && y[1] == 4 && y[2] == 14 && y[3] == 16);
    EXPECT(halves(x + 6, y, 2, 2, -6) == KILN_OK);
    EXPECT(y[0] == 14 && y[3] == 4);
    EXPECT(flip(x, 11) == KILN_OK);
    EXPECT(x[0] == 10 && x[5] == 5 && x[10] == 0 && x[11] == 11);

    /* Fused, this would give 2^-24. */
    float near_one = 1.000244140625f, sum = -1.00048828125f;
    EXPECT(axpy(near_one, &near_one, &sum, 1) == KILN_OK);
    EXPECT(sum == 0);

    int32_t a = 1, b = 2, c = 0;
    EXPECT(awkward(&a, &b, 10, 1, 20, 30, &c, 1) == KILN_OK && c == 3);
    EXPECT(awkward(&a, &b, 10, 0, 20, 30, &c, 1) == KILN_OK && c == 60);
}

static void check_refusals(void)
{
    const int64_t large = (int64_t)1 << 40;
    EXPECT(axpy(1, NULL, NULL, 0) == KILN_OK);
    EXPECT(flip(NULL, 0) == KILN_OK);
    EXPECT(halves(NULL, NULL, 0, large, 0) == KILN_OK);
    EXPECT(axpy(1, NULL, NULL, -1) == KILN_BAD_ARGUMENT);
    EXPECT(axpy(1, NULL, NULL, INT64_MIN) == KILN_BAD_ARGUMENT);
    EXPECT(axpy(1, NULL, NULL, INT64_MAX / 4 + 1) == KILN_BAD_ARGUMENT);
    EXPECT(halves(NULL, NULL, -2, -2, 1) == KILN_BAD_ARGUMENT);
    EXPECT(halves(NULL, NULL, 1, 3, 6) == KILN_BAD_ARGUMENT);
    EXPECT(halves(NULL, NULL, large, large, 0) == KILN_BAD_ARGUMENT);
    EXPECT(halves(NULL, NULL, 1, INT64_MAX - 1, 0) == KILN_BAD_ARGUMENT);
    EXPECT(halves(NULL, NULL, large, 2, large) == KILN_BAD_ARGUMENT);
    EXPECT(halves(NULL, NULL, large, 2, -large) == KILN_BAD_ARGUMENT);
    EXPECT(halves(NULL, NULL, 2, 2, INT64_MIN) == KILN_BAD_ARGUMENT);
}

int main(void)
{
    check_results();
    check_refusals();
    return 0;
}
