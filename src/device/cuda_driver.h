/* The part of the CUDA driver API that kiln uses. The driver is opened at run time and its types
 * are restated here, so that building kiln needs nothing of CUDA. */
#ifndef KILN_DEVICE_CUDA_DRIVER_H
#define KILN_DEVICE_CUDA_DRIVER_H

#include "base/context.h"

typedef int CudaStatus;
typedef int CudaDevice;
typedef unsigned long long CudaAddress;
typedef void *CudaHandle; /* a context, stream, event or graph */

enum {
    CUDA_STATUS_OK = 0,
    CUDA_STATUS_STUB_LIBRARY = 34,
    CUDA_STATUS_NO_DEVICE = 100,

    CUDA_MAX_BLOCK_THREADS = 1,
    CUDA_BLOCK_SHARED_BYTES = 8,
    CUDA_MULTIPROCESSORS = 16,
    CUDA_MEMORY_BUS_BITS = 37,
    CUDA_L2_BYTES = 38,
    CUDA_CAPABILITY_MAJOR = 75,
    CUDA_CAPABILITY_MINOR = 76,

    CUDA_CAPTURE_GLOBAL = 0,
};

typedef struct CudaDriver {
    CudaStatus (*init)(unsigned flags);
    CudaStatus (*version)(int *version);
    CudaStatus (*error_text)(CudaStatus status, const char **text);

    CudaStatus (*device_count)(int *count);
    CudaStatus (*device_get)(CudaDevice *device, int ordinal);
    CudaStatus (*device_name)(char *name, int size, CudaDevice device);
    CudaStatus (*device_attribute)(int *value, int attribute, CudaDevice device);
    CudaStatus (*device_memory)(size_t *bytes, CudaDevice device);
    CudaStatus (*context_retain)(CudaHandle *context, CudaDevice device);
    CudaStatus (*context_enter)(CudaHandle context);
    CudaStatus (*context_wait)(void);

    CudaStatus (*allocate)(CudaAddress *address, size_t bytes);
    CudaStatus (*release)(CudaAddress address);
    CudaStatus (*upload)(CudaAddress target, const void *source, size_t bytes);
    CudaStatus (*download)(void *target, CudaAddress source, size_t bytes);
    CudaStatus (*fill)(CudaAddress target, unsigned char value, size_t bytes);

    CudaStatus (*stream_create)(CudaHandle *stream, unsigned flags);
    CudaStatus (*event_create)(CudaHandle *event, unsigned flags);
    CudaStatus (*event_record)(CudaHandle event, CudaHandle stream);
    CudaStatus (*event_wait)(CudaHandle event);
    CudaStatus (*event_elapsed)(float *milliseconds, CudaHandle start, CudaHandle end);

    CudaStatus (*capture_begin)(CudaHandle stream, int mode);
    CudaStatus (*capture_end)(CudaHandle stream, CudaHandle *graph);
    CudaStatus (*graph_instantiate)(CudaHandle *runnable, CudaHandle graph,
                                    unsigned long long flags);
    CudaStatus (*graph_launch)(CudaHandle runnable, CudaHandle stream);
    CudaStatus (*graph_destroy)(CudaHandle graph);
    CudaStatus (*runnable_destroy)(CudaHandle runnable);
} CudaDriver;

/* Filled in by cuda_start(). */
extern CudaDriver cuda;

/* Opens and initialises the driver. False if there is none or it has no device; if it is there but
 * unusable, `problems` also gains the reason. */
bool cuda_start(Context *ctx, Names *problems);

/* Fails with "CUDA cannot <action>: <the driver's words>" unless the status is success. */
void cuda_require(Context *ctx, CudaStatus status, const char *action);

#endif
