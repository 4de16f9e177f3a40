/* KILN_PARALLEL_FOR's threads. This only picks among variants tuned for different counts. */
#if !defined(KILN_THREAD_COUNT) && defined(_OPENMP)
#include <omp.h>
#define KILN_THREAD_COUNT omp_get_max_threads()
#elif !defined(KILN_THREAD_COUNT)
#define KILN_THREAD_COUNT 1
#endif
