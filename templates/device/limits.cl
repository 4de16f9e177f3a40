/* The kernels that measure an OpenCL device. The host defines VECTOR, LOADS, CHAINS and STEPS.
 *
 * The memory holds zeros, so the conditional stores never happen; but the compiler cannot know
 * that. */

/* Neighbouring work-items read neighbouring vectors. */
__kernel void read_all(__global VECTOR *memory)
{
    size_t first = get_group_id(0) * get_local_size(0) * LOADS + get_local_id(0);
    VECTOR sum = 0;
    for (int k = 0; k < LOADS; k++)
        sum += memory[first + k * get_local_size(0)];
    if (any(sum != 0))
        memory[0] = sum;
}

__kernel void copy_half(__global VECTOR *memory)
{
    memory[get_global_size(0) + get_global_id(0)] = memory[get_global_id(0)];
}

__kernel void multiply_and_add(__global VECTOR *memory)
{
    VECTOR factor = memory[CHAINS];
    VECTOR sums[CHAINS];
#pragma unroll
    for (int k = 0; k < CHAINS; k++)
        sums[k] = memory[k];
    for (int step = 0; step < STEPS; step++) {
#pragma unroll
        for (int k = 0; k < CHAINS; k++)
            sums[k] += sums[k] * factor;
    }
#pragma unroll
    for (int k = 0; k < CHAINS; k++)
        if (any(sums[k] != 0))
            memory[k] = sums[k];
}
