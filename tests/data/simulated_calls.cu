/* Calls generated CUDA on blocks of exactly the tensors' sizes, so that ASan sees any stray access,
 * and counts the results that differ from plain loops'. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "kernels_cuda.h"

static int wrong;

/* Small whole numbers, whose sums are exact in any order. */
static float *filled(int count)
{
    float *values = (float *)malloc(count * sizeof(float));
    for (int i = 0; i < count; i++)
        values[i] = (float)(i * 7 % 11 - 5);
    return values;
}

static void check(int rows, int columns)
{
    float *x = filled(rows * columns), *y = filled(rows * columns), *square = filled(rows * rows);

    wrong += neg_f32_cuda(x + 1, y + 1, rows * columns - 1, nullptr) != KILN_OK;
    for (int i = 1; i < rows * columns; i++)
        wrong += y[i] != -x[i];

    wrong += softmax_f32_cuda(x, y, rows, columns, nullptr) != KILN_OK;
    for (int i = 0; i < rows; i++) {
        double total = 0;
        for (int j = 0; j < columns; j++)
            total += exp(x[i * columns + j]);
        for (int j = 0; j < columns; j++)
            wrong += !(fabs(y[i * columns + j] * total / exp(x[i * columns + j]) - 1) < 1e-5);
    }

    wrong += transpose_f32_cuda(x, y, rows, columns, nullptr) != KILN_OK;
    wrong += matmul_f32_cuda(x, y, square, rows, columns, rows, nullptr) != KILN_OK;
    for (int i = 0; i < rows * rows; i++) {
        float sum = 0;
        for (int k = 0; k < columns; k++)
            sum += x[i / rows * columns + k] * x[i % rows * columns + k];
        wrong += square[i] != sum;
    }
    free(x);
    free(y);
    free(square);
}

int main()
{
    check(1, 1);
    check(67, 35);
    check(4, 1032);
    printf("%d wrong\n", wrong);
}
