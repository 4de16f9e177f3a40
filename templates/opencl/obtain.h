/* A buffer of its own, or a part of the caller's workspace. The offset is in elements. */
typedef struct {
    cl_mem buffer;
    cl_ulong offset;
} kiln_scratch;

static kiln_scratch kiln_obtain(kiln_chain *chain, kiln_room *loan, int64_t bytes, cl_ulong each)
{
    kiln_scratch scratch = {NULL, 0};
    scratch.buffer =
        loan ? kiln_carve_buffer(loan, bytes, &scratch.offset) : kiln_allocate(chain, bytes);
    scratch.offset /= each;
    return scratch;
}
