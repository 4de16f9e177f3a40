/* Calls team.kiln's CUDA on the simulator. Any allocation is a failure. */
#include <cuda_runtime.h>

#include "team_data.h"

#define cudaMallocAsync(block, bytes, stream) (abort(), cudaErrorMemoryAllocation)
#include "team_cuda.cu"

enum { M = 20, K = 9, N = 30, COUNT = 700 };

int main(void)
{
    float *a = ramp(M * K), *b = ramp(K * N), *x = ramp(COUNT), *y = ramp(COUNT);
    EXPECT(mirrored_cuda_workspace(M, -1, N) == -1);
    void *workspace = malloc((size_t)mirrored_cuda_workspace(M, K, N));
    EXPECT(mirrored_cuda_with(a, b, y, M, K, N, NULL, NULL) == KILN_BAD_ARGUMENT);
    EXPECT(mirrored_cuda_with(a, b, y, M, K, N, NULL, workspace) == KILN_OK);
    expect_mirrored(a, b, y, M, K, N);

    workspace = realloc(workspace, (size_t)relax_cuda_workspace(COUNT, COUNT) + 1);
    EXPECT(relax_cuda_with(x, COUNT, 1, y, COUNT, NULL, (char *)workspace + 1) == KILN_OK);
    expect_relaxed(x, y, COUNT);

    int32_t places[3] = {0, 9, 1};
    kiln_check check;
    workspace = realloc(workspace, (size_t)pick_cuda_workspace(3));
    EXPECT(pick_cuda_with(x, places, y, 3, &check, NULL, workspace) == KILN_CHECK_FAILED);
    EXPECT(check.value == 9 && check.index[0] == 1);
    return 0;
}
