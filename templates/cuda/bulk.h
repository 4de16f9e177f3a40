/* The bulk copy engine's instructions, from sm_90 on. kiln's simulator has its own. */
#if KILN_ARCH >= 900 && !defined(KILN_SIMULATOR)
#define KILN_SHARED(pointer) "r"((uint32_t)__cvta_generic_to_shared(pointer))

__device__ __forceinline__ void kiln_mbarrier_init(uint64_t *barrier, uint32_t threads)
{
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::KILN_SHARED(barrier), "r"(threads)
                 : "memory");
}

__device__ __forceinline__ void kiln_mbarrier_expect(uint64_t *barrier, uint32_t bytes)
{
    asm volatile("mbarrier.expect_tx.relaxed.cta.shared::cta.b64 [%0], %1;" ::KILN_SHARED(barrier),
                 "r"(bytes)
                 : "memory");
}

__device__ __forceinline__ void kiln_mbarrier_arrive(uint64_t *barrier)
{
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::KILN_SHARED(barrier) : "memory");
}

__device__ __forceinline__ bool kiln_mbarrier_try_wait(uint64_t *barrier, uint32_t parity)
{
    uint32_t is_over;
    asm volatile("{ .reg .pred over; mbarrier.try_wait.parity.shared::cta.b64 over, [%1], %2; "
                 "selp.b32 %0, 1, 0, over; }"
                 : "=r"(is_over)
                 : KILN_SHARED(barrier), "r"(parity)
                 : "memory");
    return is_over;
}

/* The block's own form came with CUDA 12.8. Some GPUs need a system call for the cluster's. */
#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1208
#define KILN_BULK_TARGET "shared::cta"
#else
#define KILN_BULK_TARGET "shared::cluster"
#endif

__device__ __forceinline__ void kiln_bulk_copy(void *to, const void *from, uint32_t bytes,
                                               uint64_t *barrier)
{
    asm volatile("cp.async.bulk." KILN_BULK_TARGET ".global.mbarrier::complete_tx::bytes "
                 "[%0], [%1], %2, [%3];" ::KILN_SHARED(to),
                 "l"(__cvta_generic_to_global(from)), "r"(bytes), KILN_SHARED(barrier)
                 : "memory");
}

/* Orders this thread's own accesses to shared memory before the engine's. */
__device__ __forceinline__ void kiln_fence_proxy()
{
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}
#endif
