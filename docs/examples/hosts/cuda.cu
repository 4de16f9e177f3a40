/* Runs a generated softmax on the current CUDA device. */
#include <stdio.h>
#include <stdlib.h>

#include "softmax_f32_cuda.h"

enum { ROWS = 2, COLUMNS = 4 };

static void check(cudaError_t error)
{
    if (error != cudaSuccess) {
        fprintf(stderr, "CUDA: %s\n", cudaGetErrorString(error));
        exit(1);
    }
}

int main()
{
    float values[ROWS][COLUMNS] = {{0, 0, 0, 0}, {1, 2, 3, 4}};

    cudaStream_t stream;
    float *x;
    check(cudaStreamCreate(&stream));
    check(cudaMalloc(&x, sizeof values));
    check(cudaMemcpyAsync(x, values, sizeof values, cudaMemcpyHostToDevice, stream));

    /* The call only enqueues. The header says that the output may be the input. */
    const int status = softmax_f32_cuda(x, x, ROWS, COLUMNS, stream);
    if (status != KILN_OK) {
        fprintf(stderr, "softmax: status %d: %s\n", status, cudaGetErrorString(cudaGetLastError()));
        return 1;
    }

    check(cudaMemcpyAsync(values, x, sizeof values, cudaMemcpyDeviceToHost, stream));
    check(cudaStreamSynchronize(stream));
    for (int i = 0; i < ROWS; i++)
        printf("%.3f %.3f %.3f %.3f\n", values[i][0], values[i][1], values[i][2], values[i][3]);

    check(cudaFree(x));
    check(cudaStreamDestroy(stream));
    return 0;
}
