/* Takes the parts from the caller's workspace if there is one, and then leaves `block` NULL. */
KILN_INLINE cudaError_t kiln_obtain(char **loan, const int64_t *bytes, int count, void **parts,
                                    void **block, cudaStream_t stream)
{
    *block = NULL;
    if (!loan)
        return kiln_allocate(bytes, count, parts, block, stream);
    kiln_divide(loan, bytes, count, parts);
    return cudaSuccess;
}
