#if defined(KILN_GNU)
#define KILN_NOINLINE static __attribute__((noinline))
#elif defined(_MSC_VER)
#define KILN_NOINLINE static __declspec(noinline)
#else
#define KILN_NOINLINE static
#endif
