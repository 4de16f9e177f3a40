#if defined(__FAST_RELAXED_MATH__) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error "Build this without -cl-fast-relaxed-math: it relies on exact rounding, NaN and infinity."
#endif

/* The embedded profile lets mad() give any value. */
#ifdef __EMBEDDED_PROFILE__
#undef mad
#define mad(a, b, c) ((a) * (b) + (c))
#endif

#define KILN_UNROLL _Pragma("unroll")

/* A product is fused with a sum only where the code says so. */
#pragma OPENCL FP_CONTRACT OFF

/* CPU drivers warn of how they pass vectors wider than their registers, which changes nothing. */
#if defined(__x86_64__) && defined(__has_warning)
#if __has_warning("-Wpsabi")
#pragma clang diagnostic ignored "-Wpsabi"
#endif
#endif

/* The host file passes the device's limits, so that a kernel too large for it spoils no other. */
#ifdef KILN_MAX_WORKERS
#define KILN_FITS(workers, bytes) (workers <= KILN_MAX_WORKERS && bytes <= KILN_LOCAL_BYTES)
#else
#define KILN_FITS(workers, bytes) 1
#endif

/* It builds one rung at a time. */
#ifndef KILN_RUNG
#define KILN_RUNG KILN_GPU
#endif
#define KILN_ON(rungs) (KILN_RUNG & (rungs))

/* It defines this where the device's half keeps subnormals and rounds as vstore_half_rte does. */
#ifdef KILN_HAS_HALF
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#endif

/* The host file defines this for a driver that limits the turns of a work-item's loops. Past the
 * limit each loop takes one turn, so a last loop of `cut[1]` turns, which is 3, shows that it was
 * reached. */
#ifdef KILN_CUTS_LOOPS
#define KILN_CUT_PARAMETER , volatile __global uint *kiln_cut
#define KILN_NOTE_CUT() kiln_note_cut(kiln_cut)
static void kiln_note_cut(volatile __global uint *cut)
{
    uint x = 1;
    for (uint turn = 0; turn < cut[1]; turn++)
        x = x * x + 1;
    if (x != 26)
        cut[0] = 1;
}
#else
#define KILN_CUT_PARAMETER
#define KILN_NOTE_CUT()
#endif
