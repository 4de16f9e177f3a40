/* The tables that tie the program of remote.c to the kernels that it is linked with. Each ends with
 * an empty row. */
typedef struct {
    const char *name;
    int (*call)(void **arguments);
} remote_routine;

/* An OpenCL file, by the functions that build its program and give its log. */
typedef struct {
    const char *name;
    int (*create)(void *context, void *device, void **program);
    const char *(*log)(const void *program);
} remote_set;

extern const remote_routine remote_routines[];
extern const remote_set remote_sets[];
