/* Running kernels in the test's own process, on each kind of device that is present. */
#ifndef KILN_TESTS_DEVICES_H
#define KILN_TESTS_DEVICES_H

#include "support.h"

#include "device/device.h"

/* Four cases of one function, whose state is for devices_under_test(). */
#define ON_DEVICE(test, id)                     \
    {                                           \
#test "_on_" #id, test, NULL, NULL, #id \
    }
#define ON_EVERY_DEVICE(test) \
    ON_DEVICE(test, cpu), ON_DEVICE(test, opencl), ON_DEVICE(test, sim), ON_DEVICE(test, cuda)

/* The first device of the case's kind; for the CPU, one for each section that it can run, but only
 * one of `vector` and `portable` unless KILN_FULL is set. Skips the test if there is none. */
Devices devices_under_test(void **state);

/* "cpu (avx2)", "opencl:0" */
const char *device_label(const Device *device);

/* An OpenCL device that takes what `gen` makes for a GPU, within its own limits. */
Device *scheduled_as_gpu(Context *ctx, const Device *device, int workers);

/* The same device, called with a workspace and on a CPU by a team. */
Device *lending(Context *ctx, const Device *device);

/* Generates, compiles and loads the entries, all in one file. `flags` are for the compiler. */
const Loaded *load_entries(Context *ctx, const Device *device, EntryPoints entries);
const Loaded *load_entries_with(Context *ctx, const Device *device, EntryPoints entries,
                                Names flags);

/* The same as `gen` writes them, for a device that it does not know. */
const Loaded *load_as_shipped(Context *ctx, const Device *device, EntryPoints entries, Names flags);

#endif
