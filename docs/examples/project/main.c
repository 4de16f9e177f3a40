/* Calls the kernel that the build generates. */
#include <stdio.h>

#include "kernels.h"

int main(void)
{
    const float x[] = {-4, 3};
    float y[2];
    if (activate(x, y, 2) != KILN_OK)
        return 1;
    printf("%g %g\n", y[0], y[1]);
    return 0;
}
