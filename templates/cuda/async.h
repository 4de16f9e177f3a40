/* cp.async, from sm_80 on: it reads so many bytes, and fills the rest of 16 with zeros. kiln's
 * simulator has its own. */
#if KILN_ARCH >= 800 && !defined(KILN_SIMULATOR)
__device__ __forceinline__ void kiln_cp_async(void *to, const void *from, uint32_t bytes)
{
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(
                     (uint32_t)__cvta_generic_to_shared(to)),
                 "l"(__cvta_generic_to_global(from)), "r"(bytes)
                 : "memory");
}
#endif
