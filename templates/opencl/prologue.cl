/* A product is fused with a sum only where the code says so. */
#pragma OPENCL FP_CONTRACT OFF

/* CPU drivers warn of how they pass vectors wider than their registers, which changes nothing. */
#if defined(__x86_64__) && defined(__has_warning)
#if __has_warning("-Wpsabi")
#pragma clang diagnostic ignored "-Wpsabi"
#endif
#endif

/* The host file passes the device's limits, so that a kernel too large for it spoils no other. */
#ifdef KILN_MAX_WORKERS
#define KILN_FITS(workers, bytes) (workers <= KILN_MAX_WORKERS && bytes <= KILN_LOCAL_BYTES)
#else
#define KILN_FITS(workers, bytes) 1
#endif

/* A kernel made for a CPU's vectors would only waste a GPU's time to compile. */
#ifndef KILN_IS_CPU
#define KILN_IS_CPU 0
#endif
