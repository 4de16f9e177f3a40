/* The names under which kernels and devices are recorded. */
#ifndef KILN_TUNE_IDENTITY_H
#define KILN_TUNE_IDENTITY_H

#include "device/device.h"
#include "lang/lang.h"
#include "tune/measurement.h"

/* "vjp(rms_norm)". The C name plays no part, so renaming an export keeps its records. */
const char *identify_kernel(Context *ctx, const Request *request);

#define CATALOGUE_FILE "catalogue"

bool is_in_catalogue(const Kernel *kernel);

/* The file that defines the kernel, relative to the directory of the database at `records`, so that
 * it is the same in every clone. CATALOGUE_FILE for an op, and empty if there is no file. */
const char *identify_file(Context *ctx, const Kernel *kernel, const char *records);

/* "N=4096,T=bf16,b=[C,1,1]", the same however the request spells and orders them. */
const char *identify_bindings(Context *ctx, const Request *request, const Kernel *kernel);

/* With cold caches it counts as another device of the same key, so its records stay apart. */
DeviceRecord identify_device(Context *ctx, const Device *device, bool is_cold);

/* The machine that a problem's variants were made for. */
Machine problem_machine(Context *ctx, const Problem *problem);

/* What Filter.device should be for a --device: the key of the local device with that id, or else
 * the text itself. */
const char *device_filter(Context *ctx, const char *wanted);

/* "gelu T=f32" (with " in FILE:EXPORT" for a user's kernel), "c avx2" and "N=1024" (with
 * ", 4 threads" if there are several, and ", cold"). */
const char *problem_kernel_text(Context *ctx, const Problem *problem);
const char *problem_target_text(Context *ctx, const Problem *problem);
const char *problem_size_text(Context *ctx, const Problem *problem);

bool same_device(const DeviceRecord *a, const DeviceRecord *b);

#endif
