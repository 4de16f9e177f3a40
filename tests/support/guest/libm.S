/* The functions of libm that generated code calls, for the bare PC. Each is one instruction. */
    .macro function name, instruction:vararg
    .globl \name
\name:
    \instruction
    ret
    .endm

    .macro rounding name, mode
    function \name, vroundsd $\mode, %xmm0, %xmm0, %xmm0
    function \name\()f, vroundss $\mode, %xmm0, %xmm0, %xmm0
    .endm

    .text
    function sqrt, vsqrtsd %xmm0, %xmm0, %xmm0
    function sqrtf, vsqrtss %xmm0, %xmm0, %xmm0
    function fma, vfmadd213sd %xmm2, %xmm1, %xmm0
    function fmaf, vfmadd213ss %xmm2, %xmm1, %xmm0
    rounding rint, 0
    rounding nearbyint, 0
    rounding floor, 1
    rounding ceil, 2
    rounding trunc, 3

    .section .note.GNU-stack, "", @progbits
