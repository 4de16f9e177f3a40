/* A product is fused with a sum only where the code says so. */
#pragma OPENCL FP_CONTRACT OFF

/* The host file passes the device's limits, so that a kernel too large for it spoils no other. */
#ifdef KILN_MAX_WORKERS
#define KILN_FITS(workers, bytes) (workers <= KILN_MAX_WORKERS && bytes <= KILN_LOCAL_BYTES)
#else
#define KILN_FITS(workers, bytes) 1
#endif
