/* How many blocks of a CUDA kernel share a multiprocessor. */
#include "device/device.h"

#include "base/integer.h"

enum { WARP = 32, SCHEDULERS = 4, REGISTERS_A_SCHEDULER = 16384, REGISTER_GRANULE = 256 };

static const struct Multiprocessor {
    int arch;
    int threads, blocks, shared_kib;
    int shared_granule, reserved_bytes; /* of each block's shared memory */
} multiprocessors[] = {
    {75, 1024, 16, 64, 256, 0},      {80, 2048, 32, 164, 128, 1024},
    {86, 1536, 16, 100, 128, 1024},  {87, 1536, 16, 164, 128, 1024},
    {89, 1536, 24, 100, 128, 1024},  {90, 2048, 32, 228, 128, 1024},
    {100, 2048, 32, 228, 128, 1024}, {103, 2048, 32, 228, 128, 1024},
    {110, 1536, 24, 228, 128, 1024}, {120, 1536, 24, 100, 128, 1024},
    {121, 1536, 24, 100, 128, 1024},
};

Occupancy cuda_occupancy(int arch, int threads, int registers, int64_t shared_bytes)
{
    const struct Multiprocessor *sm = multiprocessors, *end = sm + COUNT_OF(multiprocessors);
    while (sm < end && sm->arch != arch)
        sm++;
    if (sm == end)
        return (Occupancy){0};
    int64_t warps = divide_up(threads, WARP);
    int64_t warp_registers = round_up((int64_t)registers * WARP, REGISTER_GRANULE);
    int64_t shared = round_up(shared_bytes + sm->reserved_bytes, sm->shared_granule);

    int64_t blocks = smaller_of(sm->blocks, sm->threads / WARP / warps);
    if (warp_registers)
        blocks = smaller_of(blocks, REGISTERS_A_SCHEDULER / warp_registers * SCHEDULERS / warps);
    if (shared)
        blocks = smaller_of(blocks, ((int64_t)sm->shared_kib << 10) / shared);
    return (Occupancy){(int)blocks, (double)(blocks * warps * WARP) / sm->threads};
}
