#include <atomic>
#include <stdio.h>

/* Asking the driver is slow, so the answer is kept for each device, plus one. */
static int kiln_this_device()
{
    static std::atomic<int> notes[64];
    int ordinal = 0;
    if (cudaGetDevice(&ordinal) != cudaSuccess)
        return 0;
    const bool has_note = ordinal < (int)(sizeof notes / sizeof notes[0]);
    const int note = has_note ? notes[ordinal].load(std::memory_order_relaxed) : 0;
    if (note)
        return note - 1;

    cudaDeviceProp properties;
    if (cudaGetDeviceProperties(&properties, ordinal) != cudaSuccess)
        return 0;
    char key[sizeof properties.name + 32];
    snprintf(key, sizeof key, "sm_%d%d/%s", properties.major, properties.minor, properties.name);
    const int device = kiln_find_device(key);
    if (has_note)
        notes[ordinal].store(device + 1, std::memory_order_relaxed);
    return device;
}
