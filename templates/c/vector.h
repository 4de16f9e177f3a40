/* With NEON on 32-bit Arm under clang, and with AltiVec alone, vectors flush subnormals to zero. */
#if (defined(__clang__) || (defined(__GNUC__) && __GNUC__ >= 9)) && !defined(__CUDACC__) && \
    !(defined(__clang__) && defined(__arm__) && defined(__ARM_NEON)) && \
    !(defined(__ALTIVEC__) && !defined(__VSX__))
#define KILN_VECTOR 1
#endif
