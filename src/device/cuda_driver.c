/* Finds the CUDA driver's functions. */
#include "device/cuda_driver.h"

#include <dlfcn.h>
#include <string.h>

CudaDriver cuda;

/* Where the API has changed, cuda.h maps the plain name to one with a suffix. These are the
 * versions whose signatures CudaDriver has; every driver since CUDA 11.4 exports them. */
static const struct {
    const char *name;
    size_t offset;
} symbols[] = {
    {"cuInit", offsetof(CudaDriver, init)},
    {"cuDriverGetVersion", offsetof(CudaDriver, version)},
    {"cuGetErrorString", offsetof(CudaDriver, error_text)},
    {"cuDeviceGetCount", offsetof(CudaDriver, device_count)},
    {"cuDeviceGet", offsetof(CudaDriver, device_get)},
    {"cuDeviceGetName", offsetof(CudaDriver, device_name)},
    {"cuDeviceGetAttribute", offsetof(CudaDriver, device_attribute)},
    {"cuDeviceTotalMem_v2", offsetof(CudaDriver, device_memory)},
    {"cuDevicePrimaryCtxRetain", offsetof(CudaDriver, context_retain)},
    {"cuCtxSetCurrent", offsetof(CudaDriver, context_enter)},
    {"cuCtxSynchronize", offsetof(CudaDriver, context_wait)},
    {"cuMemAlloc_v2", offsetof(CudaDriver, allocate)},
    {"cuMemFree_v2", offsetof(CudaDriver, release)},
    {"cuMemcpyHtoD_v2", offsetof(CudaDriver, upload)},
    {"cuMemcpyDtoH_v2", offsetof(CudaDriver, download)},
    {"cuMemsetD8_v2", offsetof(CudaDriver, fill)},
    {"cuStreamCreate", offsetof(CudaDriver, stream_create)},
    {"cuEventCreate", offsetof(CudaDriver, event_create)},
    {"cuEventRecord", offsetof(CudaDriver, event_record)},
    {"cuEventSynchronize", offsetof(CudaDriver, event_wait)},
    {"cuEventElapsedTime", offsetof(CudaDriver, event_elapsed)},
    {"cuStreamBeginCapture_v2", offsetof(CudaDriver, capture_begin)},
    {"cuStreamEndCapture", offsetof(CudaDriver, capture_end)},
    {"cuGraphInstantiateWithFlags", offsetof(CudaDriver, graph_instantiate)},
    {"cuGraphLaunch", offsetof(CudaDriver, graph_launch)},
    {"cuGraphDestroy", offsetof(CudaDriver, graph_destroy)},
    {"cuGraphExecDestroy", offsetof(CudaDriver, runnable_destroy)},
};

_Static_assert(COUNT_OF(symbols) * sizeof(void *) == sizeof(CudaDriver), "a function has no name");

static const char *status_text(Context *ctx, CudaStatus status)
{
    const char *text = NULL;
    cuda.error_text(status, &text);
    return format_text(ctx, "%s (error %d)", text ? text : "unknown failure", status);
}

void cuda_require(Context *ctx, CudaStatus status, const char *action)
{
    if (status != CUDA_STATUS_OK)
        fail(ctx, NOWHERE, "CUDA cannot %s: %s", action, status_text(ctx, status));
}

bool cuda_start(Context *ctx, Names *problems)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    if (!library)
        return false;
    for (int i = 0; i < COUNT_OF(symbols); i++) {
        void *address = dlsym(library, symbols[i].name);
        if (!address) {
            PUSH(ctx, *problems,
                 format_text(ctx, "the CUDA driver is too old: it lacks %s", symbols[i].name));
            return false;
        }
        memcpy((char *)&cuda + symbols[i].offset, &address, sizeof address);
    }
    CudaStatus status = cuda.init(0);
    if (status != CUDA_STATUS_OK && status != CUDA_STATUS_NO_DEVICE &&
        status != CUDA_STATUS_STUB_LIBRARY)
        PUSH(ctx, *problems,
             format_text(ctx, "the CUDA driver cannot start: %s", status_text(ctx, status)));
    return status == CUDA_STATUS_OK;
}
