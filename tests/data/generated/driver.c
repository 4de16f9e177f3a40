/* Stands in for libcuda under docs/examples/run_ptx.py. It runs nothing: it prints each launch,
 * reading the arguments as the PTX declares them. Device addresses are 0x1000, 0x2000... */
#include <stdint.h>
#include <string.h>

#include "expect.h"

static uint64_t next_address;

#define SUCCEEDS(name) \
    int name(void)     \
    {                  \
        return 0;      \
    }

SUCCEEDS(cuInit)
SUCCEEDS(cuDeviceGet)
SUCCEEDS(cuDevicePrimaryCtxRetain)
SUCCEEDS(cuCtxSetCurrent)
SUCCEEDS(cuCtxSynchronize)
SUCCEEDS(cuMemFree_v2)
SUCCEEDS(cuMemcpyHtoD_v2)
SUCCEEDS(cuMemcpyDtoH_v2)

int cuModuleLoadData(void **module, const char *text)
{
    *module = strdup(text);
    return 0;
}

int cuModuleGetFunction(const char **function, void *module, const char *name)
{
    char opening[256];
    snprintf(opening, sizeof opening, ".entry %s(", name);
    *function = strstr(module, opening);
    return *function ? 0 : 500;
}

int cuMemAlloc_v2(uint64_t *address, size_t bytes)
{
    *address = next_address += 0x1000;
    printf("allocate %zu\n", bytes);
    return 0;
}

int cuLaunchKernel(const char *function, unsigned grid, unsigned grid_y, unsigned grid_z,
                   unsigned block, unsigned block_y, unsigned block_z, unsigned shared,
                   void *stream, void **arguments, void **extra)
{
    EXPECT(grid > 0 && grid_y * grid_z * block_y * block_z == 1 && !shared && !stream && !extra);
    EXPECT(block == (unsigned)atoi(strstr(function, ".maxntid") + strlen(".maxntid")));
    printf("launch");
    const char *end = strchr(function, ')');
    for (const char *at = function; (at = strstr(at + 1, ".param .")) && at < end; arguments++) {
        if (strncmp(at, ".param .f32", strlen(".param .f32")) == 0)
            printf(" %g", *(float *)*arguments);
        else
            printf(" %lld", *(long long *)*arguments);
    }
    printf("\n");
    return fflush(stdout);
}
