/* f16 as storage. */
#ifndef KILN_SIM_CUDA_FP16_H
#define KILN_SIM_CUDA_FP16_H

#include "narrow.h"
#include "vectors.h"

struct __half {
    unsigned short bits;
};

struct alignas(4) __half2 {
    __half x, y;
};

KILN_SIM_DEFINE(__half, __ushort_as_half, (unsigned short bits), __half{bits})
KILN_SIM_DEFINE(unsigned short, __half_as_ushort, (__half x), x.bits)
KILN_SIM_DEFINE(float, __half2float, (__half x), kiln_sim::Narrow<10>::decode(x.bits))
KILN_SIM_DEFINE(__half, __float2half_rn, (float x), __half{kiln_sim::Narrow<10>::encode(x)})
KILN_SIM_DEFINE(float2, __half22float2, (__half2 v),
                make_float2(__half2float(v.x), __half2float(v.y)))
KILN_SIM_DEFINE(__half2, __floats2half2_rn, (float x, float y),
                (__half2{__float2half_rn(x), __float2half_rn(y)}))

#endif
