/* A stand-in for the CUDA driver, with one device whose memory is the host's. It is built against
 * the Toolkit's cuda.h, so its symbols, signatures and constants are the real ones. It computes
 * nothing, and refuses calls that come in the wrong order. */
#include <cuda.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MEMORY_BYTES = 1 << 20, ALIGNMENT = 256 };

/* The test reads these. */
int fake_allocations, fake_graph_launches, fake_graphs;

static bool is_started, is_capturing;
static _Thread_local CUcontext current;
static char handle;

static CUresult when(bool is_allowed)
{
    if (!current)
        return CUDA_ERROR_INVALID_CONTEXT;
    return is_allowed ? CUDA_SUCCESS : CUDA_ERROR_ILLEGAL_STATE;
}

CUresult cuInit(unsigned flags)
{
    const char *status = getenv("FAKE_CUDA_STATUS");
    if (status && strcmp(status, "crash") == 0)
        abort();
    is_started = !flags && !status;
    return status ? (CUresult)atoi(status) : CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version)
{
    *version = 12040;
    return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult status, const char **text)
{
    *text = status == CUDA_ERROR_OUT_OF_MEMORY ? "out of memory" : "not today";
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
    *count = 1;
    return is_started ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    *device = 77;
    return is_started && ordinal == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device)
{
    snprintf(name, (size_t)size, "Fake GPU %d", device);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
    static const int values[CU_DEVICE_ATTRIBUTE_MAX] = {
        [CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK] = 1024,
        [CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK] = 49152,
        [CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT] = 11,
        [CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH] = 384,
        [CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE] = 5000,
        [CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR] = 8,
        [CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR] = 9,
    };
    *value = values[attribute];
    return *value ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device)
{
    *bytes = MEMORY_BYTES;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
    *context = (CUcontext)&handle;
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context)
{
    current = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void)
{
    return when(!is_capturing);
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes)
{
    void *memory;
    if (bytes > MEMORY_BYTES || posix_memalign(&memory, ALIGNMENT, bytes) != 0)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *address = (CUdeviceptr)memory;
    fake_allocations++;
    return when(bytes && !is_capturing);
}

CUresult cuMemFree(CUdeviceptr address)
{
    free((void *)address);
    fake_allocations--;
    return when(!is_capturing);
}

CUresult cuMemcpyHtoD(CUdeviceptr target, const void *source, size_t bytes)
{
    memcpy((void *)target, source, bytes);
    return when(!is_capturing);
}

CUresult cuMemcpyDtoH(void *target, CUdeviceptr source, size_t bytes)
{
    memcpy(target, (void *)source, bytes);
    return when(!is_capturing);
}

CUresult cuMemsetD8(CUdeviceptr target, unsigned char value, size_t bytes)
{
    memset((void *)target, value, bytes);
    return when(!is_capturing);
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags)
{
    *stream = (CUstream)&handle;
    return when(flags == CU_STREAM_DEFAULT);
}

CUresult cuEventCreate(CUevent *event, unsigned flags)
{
    *event = (CUevent)&handle;
    return when(flags == CU_EVENT_DEFAULT);
}

CUresult cuEventRecord(CUevent event, CUstream stream)
{
    return when(event && stream);
}

CUresult cuEventSynchronize(CUevent event)
{
    return when(event && !is_capturing);
}

/* Recent headers give this name to a later version, which older drivers lack. */
#undef cuEventElapsedTime
CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end)
{
    *milliseconds = 2;
    return when(start && end);
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode)
{
    bool was_capturing = is_capturing;
    is_capturing = true;
    return when(stream && mode == CU_STREAM_CAPTURE_MODE_GLOBAL && !was_capturing);
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph)
{
    bool was_capturing = is_capturing;
    is_capturing = false;
    *graph = (CUgraph)&handle;
    fake_graphs++;
    return when(stream && was_capturing);
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *runnable, CUgraph graph, unsigned long long flags)
{
    *runnable = (CUgraphExec)&handle;
    fake_graphs++;
    return when(graph && !flags);
}

CUresult cuGraphLaunch(CUgraphExec runnable, CUstream stream)
{
    fake_graph_launches++;
    return when(runnable && stream && !is_capturing);
}

CUresult cuGraphDestroy(CUgraph graph)
{
    fake_graphs--;
    return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec runnable)
{
    fake_graphs--;
    return CUDA_SUCCESS;
}
