/* The CUDA simulator: stands in for the Toolkit's header, so that a .cu file builds unchanged as
 * C++17 and runs on the CPU. It has what kiln's CUDA uses and little more. docs/devices.md gives
 * the compiler's flags and says what is refused.
 *
 * These headers use the C library alone, because the C++ one would double the time of a build. */
#ifndef KILN_SIM_CUDA_RUNTIME_H
#define KILN_SIM_CUDA_RUNTIME_H

#define KILN_SIMULATOR 1

/* The architecture whose tensor cores and copies the file should use. */
#ifndef KILN_ARCH
#define KILN_ARCH 900
#endif

#define __global__
#define __device__
#define __host__
#define __constant__
#define __forceinline__ inline
#define __align__(bytes) __attribute__((aligned(bytes)))

#include "intrinsics.h"
#include "matrix.h"
#include "memory.h"
#include "runtime.h"
#include "warp.h"

#endif
