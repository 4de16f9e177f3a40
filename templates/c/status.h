#ifndef KILN_OK
#define KILN_OK 0
#define KILN_BAD_ARGUMENT 1 /* a negative or overflowing size, or a failed requirement */
#define KILN_NO_MEMORY 2
#define KILN_CHECK_FAILED 3
#define KILN_DEVICE_ERROR 4
#endif
