/* __dp4a has no form for operands of mixed signs. kiln's simulator has its own. */
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 610
#error "These kernels need sm_61. For an older GPU, generate them with its --arch."
#elif !defined(KILN_SIMULATOR)
__device__ __forceinline__ int32_t kiln_dp4a_u8_i8(int32_t a, int32_t b, int32_t total)
{
    asm("dp4a.u32.s32 %0, %1, %2, %0;" : "+r"(total) : "r"(a), "r"(b));
    return total;
}
#endif
