/* bf16 as storage. */
#ifndef KILN_SIM_CUDA_BF16_H
#define KILN_SIM_CUDA_BF16_H

#include "narrow.h"
#include "vectors.h"

struct __nv_bfloat16 {
    unsigned short bits;
};

struct alignas(4) __nv_bfloat162 {
    __nv_bfloat16 x, y;
};

KILN_SIM_DEFINE(__nv_bfloat16, __ushort_as_bfloat16, (unsigned short bits), __nv_bfloat16{bits})
KILN_SIM_DEFINE(unsigned short, __bfloat16_as_ushort, (__nv_bfloat16 x), x.bits)
KILN_SIM_DEFINE(float, __bfloat162float, (__nv_bfloat16 x), kiln_sim::Narrow<7>::decode(x.bits))
KILN_SIM_DEFINE(__nv_bfloat16, __float2bfloat16_rn, (float x),
                __nv_bfloat16{kiln_sim::Narrow<7>::encode(x)})
KILN_SIM_DEFINE(__nv_bfloat162, __floats2bfloat162_rn, (float x, float y),
                (__nv_bfloat162{__float2bfloat16_rn(x), __float2bfloat16_rn(y)}))

#endif
