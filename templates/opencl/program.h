#include <stdio.h>
#include <stdlib.h>

/* A kernel's arguments are shared state from when they are set until it is enqueued. */
#ifdef _WIN32
#include <windows.h>
typedef SRWLOCK kiln_lock;
#define KILN_LOCK_CREATE(lock) (InitializeSRWLock(lock), 0)
#define KILN_LOCK_DESTROY(lock) ((void)(lock))
#define KILN_LOCK AcquireSRWLockExclusive
#define KILN_UNLOCK ReleaseSRWLockExclusive
#else
#include <pthread.h>
typedef pthread_mutex_t kiln_lock;
#define KILN_LOCK_CREATE(lock) pthread_mutex_init(lock, NULL)
#define KILN_LOCK_DESTROY pthread_mutex_destroy
#define KILN_LOCK pthread_mutex_lock
#define KILN_UNLOCK pthread_mutex_unlock
#endif

enum {
@NUMBERS@    KILN_KERNEL_COUNT
};

static const struct {
    const char *name, *entry;
    unsigned rungs;
    size_t workers, subgroup; /* in a work-group; and that shuffle together, if any do */
    size_t local_bytes;
    bool needs_f64;
} kiln_kernels[] = {
@KERNELS@};

enum { KILN_MOST_STEPS = 4 }; /* down the ladder */

struct @SET@_cl_program {
    cl_context context;
    cl_device_id id;
    cl_program built[KILN_MOST_STEPS];    /* NULL for a step that needed nothing */
    cl_kernel kernels[KILN_KERNEL_COUNT]; /* NULL where the device does not run one */
    bool is_refused[KILN_KERNEL_COUNT];
@TABLE_FIELD@    kiln_lock lock;
    char *log;
    bool is_ready, is_cpu, cuts_loops;
    int device;        /* among those that were tuned */
    uint64_t identity; /* of the source, the device and its driver */
};
typedef @SET@_cl_program kiln_program;

static int kiln_status(cl_int error)
{
    if (error == CL_SUCCESS)
        return KILN_OK;
    const bool no_memory = error == CL_OUT_OF_HOST_MEMORY || error == CL_INVALID_BUFFER_SIZE ||
                           error == CL_MEM_OBJECT_ALLOCATION_FAILURE;
    return no_memory ? KILN_NO_MEMORY : KILN_DEVICE_ERROR;
}
