#ifdef __GNUC__
#define KILN_NOINLINE static __attribute__((noinline))
#else
#define KILN_NOINLINE static
#endif
