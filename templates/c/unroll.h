/* Marks a short loop whose arrays belong in registers. */
#if defined(__clang__)
#define KILN_UNROLL _Pragma("unroll")
#elif defined(__GNUC__) && __GNUC__ >= 8
#define KILN_UNROLL _Pragma("GCC unroll 128")
#else
#define KILN_UNROLL
#endif
