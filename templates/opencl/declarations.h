/* The kernels, built for one device. Any number of threads may share it. */
typedef struct @SET@_cl_program @SET@_cl_program;

/* A failed build still gives a program, with a log, to release. With no memory it is NULL. */
int @SET@_cl_create(cl_context context, cl_device_id device, @SET@_cl_program **program);
void @SET@_cl_release(@SET@_cl_program *program);

/* `save` gives the bytes that keep a built program for a later run, or 0 if the driver cannot. It
 * writes them if there is that much room. `restore` is `create` from those, with no compiling. It
 * gives KILN_BAD_ARGUMENT if they are damaged, or for other kernels, another device or driver. */
size_t @SET@_cl_save(const @SET@_cl_program *program, void *saved, size_t room);
int @SET@_cl_restore(cl_context context, cl_device_id device, const void *saved, size_t bytes,
    @SET@_cl_program **program);

/* What the compiler said, and which kernels this device cannot run. Never NULL. */
const char *@SET@_cl_log(const @SET@_cl_program *program);

/* Each function below enqueues its work to start after the events of `wait_list`. If it returns
 * KILN_OK and `done` is not NULL, `*done` is a new event for the end of that work. A tensor is a
 * buffer and an offset in elements. */
