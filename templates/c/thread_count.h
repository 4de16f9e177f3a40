/* KILN_PARALLEL_FOR's threads. This picks among tuned variants, and counts the workspaces. */
#if !defined(KILN_THREAD_COUNT) && defined(_OPENMP)
#include <omp.h>
#define KILN_THREAD_COUNT omp_get_max_threads()
#elif !defined(KILN_THREAD_COUNT)
#define KILN_THREAD_COUNT 1
#endif
