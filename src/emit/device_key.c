/* Device keys. The generated code's side of each is in templates/TARGET/identify.h. */
#include "emit/device_key.h"

#include <string.h>

#include "templates/c/cpuid.h"
#include "templates/c/identify.h"

#include "templates/c/family.h"
#include "templates/opencl/rungs.h"

#include "templates/opencl/family.h"

static DeviceKey join_key(Context *ctx, const char *family, const char *name)
{
    return (DeviceKey){format_text(ctx, "%s/%s", family, name), family};
}

DeviceKey device_key_of_cpu(Context *ctx, const char *key)
{
    const char *narrow = strchr(key, '/') ? kiln_narrow_family(key) : "";
    const char *family = *narrow ? narrow : key, *end = strrchr(family, '/');
    return (DeviceKey){copy_string(ctx, key),
                       copy_text(ctx, family, end ? (size_t)(end - family) : strlen(family))};
}

DeviceKey device_key_of_host(Context *ctx)
{
    char key[64];
    kiln_identify(key, sizeof key);
    return device_key_of_cpu(ctx, key);
}

DeviceKey device_key_of_cuda(Context *ctx, const char *name, int major, int minor)
{
    return join_key(ctx, format_text(ctx, "sm_%d%d", major, minor), name);
}

DeviceKey device_key_of_opencl(Context *ctx, const char *name, const char *vendor, bool is_cpu)
{
    return join_key(ctx, format_text(ctx, "%s/%s", is_cpu ? "cpu" : "gpu", vendor), name);
}

GpuFamily gpu_family_of(const char *key)
{
    bool is_gpu = starts_with(key, "gpu/");
    return is_gpu ? (GpuFamily)__builtin_ctz(kiln_family(key + strlen("gpu/"))) : GPU_OTHER;
}
