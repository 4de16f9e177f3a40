/* To use your own threads, define KILN_PARALLEL_FOR(count, task, context). It must call
 * task(context, first, last) on ranges that cover [0, count) once, and wait for them all. */
#if !defined(KILN_PARALLEL_FOR) && defined(_OPENMP)
#include <omp.h>

static void kiln_openmp_for(int64_t count, kiln_task *task, void *context)
{
    /* Several shares a thread even out programs of unequal length. */
    const int threads = omp_get_max_threads();
    const int shares = threads == 1 ? 1 : count < 8 * threads ? (int)count : 8 * threads;
    const int64_t each = count / shares, extra = count % shares;
    int share;
#pragma omp parallel for schedule(dynamic) if (shares > 1)
    for (share = 0; share < shares; share++) {
        const int64_t first = share * each + (share < extra ? share : extra);
        task(context, first, first + each + (share < extra));
    }
}
#endif

KILN_INLINE void kiln_run(int64_t count, kiln_task *task, void *context)
{
    if (count == 1) {
        task(context, 0, 1);
    } else if (count > 1) {
#if defined(KILN_PARALLEL_FOR)
        KILN_PARALLEL_FOR(count, task, context);
#elif defined(_OPENMP)
        kiln_openmp_for(count, task, context);
#else
        task(context, 0, count);
#endif
    }
}
