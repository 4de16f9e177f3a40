/* What both kiln and generated code can tell of a device, so that the one can record a winner and
 * the other can find it. */
#ifndef KILN_EMIT_DEVICE_KEY_H
#define KILN_EMIT_DEVICE_KEY_H

#include "ir/target.h"

/* A key is its family, a slash, and what sets the device apart in it. But a CPU's family may be
 * narrower than its key says, as "GenuineIntel/6/xeon" is for "GenuineIntel/6/143". */
typedef struct DeviceKey {
    const char *key;
    const char *family;
} DeviceKey;

/* This CPU: "AuthenticAMD/23/49" (vendor, family and model) or "arm/0x41/0xd0c" (implementer and
 * part), or "unknown/0" where neither can be read. */
DeviceKey device_key_of_host(Context *ctx);

/* The same for any CPU, by its key. */
DeviceKey device_key_of_cpu(Context *ctx, const char *key);

/* "sm_90/NVIDIA H100 PCIe" */
DeviceKey device_key_of_cuda(Context *ctx, const char *name, int major, int minor);

/* "gpu/Intel(R) Corporation/Intel(R) Arc(TM) A770 Graphics", from CL_DEVICE_NAME and
 * CL_DEVICE_VENDOR exactly as the driver gives them. Whatever lacks CL_DEVICE_TYPE_CPU is a gpu. */
DeviceKey device_key_of_opencl(Context *ctx, const char *name, const char *vendor, bool is_cpu);

/* Of a key or its family. Any but an OpenCL GPU's gives GPU_OTHER. */
GpuFamily gpu_family_of(const char *key);

#endif
