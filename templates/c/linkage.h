#ifdef __cplusplus
#define KILN_BEGIN_C extern "C" {
#define KILN_END_C }
#else
#define KILN_BEGIN_C
#define KILN_END_C
#endif
