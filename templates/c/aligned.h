#ifdef _MSC_VER
#define KILN_ALIGNED __declspec(align(64))
#else
#define KILN_ALIGNED __attribute__((aligned(64)))
#endif
