/* Offsets past 2^31 and 2^32, in mappings of which only the rows are accessible, and a tensor that
 * is not there at all. As C++, this calls the CUDA, in the simulator. */
#include <sys/mman.h>

#include "expect.h"

#ifdef __cplusplus
#include "extremes_cuda.h"
#define CALL(entry, ...) EXPECT(entry##_cuda(__VA_ARGS__, 0) == KILN_OK)
#else
#include "extremes.h"
#define CALL(entry, ...) EXPECT(entry(__VA_ARGS__) == KILN_OK)
#endif

enum { ROWS = 6, COLUMNS = 100 };

static const int64_t stride = (1 << 30) + (1 << 16);

static int8_t *sparse_rows(void)
{
    int8_t *rows = (int8_t *)mmap(NULL, (size_t)(ROWS * stride), PROT_NONE,
                                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    EXPECT(rows != MAP_FAILED);
    for (int i = 0; i < ROWS; i++)
        EXPECT(mprotect(rows + i * stride, COLUMNS, PROT_READ | PROT_WRITE) == 0);
    return rows;
}

static void reach_far(void)
{
    int8_t *x = sparse_rows(), *y = sparse_rows();
    for (int i = 0; i < ROWS; i++)
        for (int j = 0; j < COLUMNS; j++)
            x[i * stride + j] = (int8_t)(10 * i + j % 2);

    int64_t sums[ROWS];
    CALL(doubled_i8, x, y, ROWS, COLUMNS, stride);
    CALL(row_sums_i8, x, sums, ROWS, COLUMNS, stride);
    for (int i = 0; i < ROWS; i++) {
        EXPECT(sums[i] == 10 * i * COLUMNS + COLUMNS / 2);
        for (int j = 0; j < COLUMNS; j++)
            EXPECT(y[i * stride + j] == 2 * (10 * i + j % 2));
    }

    int32_t rows[COLUMNS], columns[COLUMNS];
    int8_t values[COLUMNS];
    for (int k = 0; k < COLUMNS; k++) {
        rows[k] = k % ROWS;
        columns[k] = k;
    }
    CALL(picked_i8, x, rows, columns, values, ROWS, COLUMNS, stride, COLUMNS);
    CALL(placed_i8, values, rows, columns, y, COLUMNS, ROWS, COLUMNS, stride);
    for (int k = 0; k < COLUMNS; k++) {
        EXPECT(values[k] == 10 * rows[k] + k % 2);
        EXPECT(y[rows[k] * stride + k] == values[k]);
    }
}

static void read_nothing(void)
{
    const float x[] = {1, 2, 3, 4}, weight = 10;
    float y[2];
    CALL(weighted_f32, x, &weight, y, 2, 2);
    EXPECT(y[0] == 30 && y[1] == 70);
    CALL(weighted_f32, NULL, NULL, y, 2, 0);
    EXPECT(y[0] == 0 && y[1] == 0);
}

int main(void)
{
    reach_far();
    read_nothing();
    return 0;
}
