/* The kernels, built for one device. Any number of threads may share it. */
typedef struct @SET@_cl_program @SET@_cl_program;

/* A failed build still gives a program, with a log, to release. With no memory it is NULL. */
int @SET@_cl_create(cl_context context, cl_device_id device, @SET@_cl_program **program);
void @SET@_cl_release(@SET@_cl_program *program);

/* What the compiler said, and which kernels this device cannot run. Never NULL. */
const char *@SET@_cl_log(const @SET@_cl_program *program);

/* Each function below enqueues its work to start after the events of `wait_list`. If it returns
 * KILN_OK and `done` is not NULL, `*done` is a new event for the end of that work. A tensor is a
 * buffer and an offset in elements. */
