#if defined(__CUDA_ARCH__) && !defined(KILN_ARCH)
#define KILN_ARCH __CUDA_ARCH__
#elif !defined(KILN_ARCH)
#define KILN_ARCH 0
#endif
