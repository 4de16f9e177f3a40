/* Every element is added to exactly once, and no addition to a shared total is lost, however the
 * programs divide among OpenMP's threads. */
#include <omp.h>

#include "expect.h"
#include "set.h"
#include "total.h"

enum { COUNT = 3000017 };
static float x[COUNT], y[COUNT];

int main(void)
{
    for (int i = 0; i < COUNT; i++)
        x[i] = 1;
    for (int threads = 1; threads <= 3; threads++) {
        omp_set_num_threads(threads);
        for (int count = COUNT; count > 0; count /= 5) {
            EXPECT(axpy(1, x, y, count) == KILN_OK);
            for (int i = 0; i < count; i++)
                EXPECT(y[i]-- == 1);
            float sum = 0;
            EXPECT(total(x, &sum, count) == KILN_OK && sum == count);
        }
    }
    return 0;
}
