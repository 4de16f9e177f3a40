/* NAME_cuda_with is NAME_cuda with your own device memory as scratch, and never allocates.
 * NAME_cuda_workspace gives the bytes, at any alignment, or -1 for bad sizes. If it gives 0, the
 * workspace may be NULL. */
