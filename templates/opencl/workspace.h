/* What is left of the caller's workspace. */
typedef struct {
    cl_mem buffer;
    cl_ulong used;
} kiln_room;

static bool kiln_accept(kiln_room *room, cl_mem workspace, int64_t bytes)
{
    size_t size = 0;
    room->buffer = workspace;
    room->used = 0;
    if (workspace && clGetMemObjectInfo(workspace, CL_MEM_SIZE, sizeof size, &size, NULL))
        return false;
    return bytes >= 0 && (cl_ulong)bytes <= size;
}

/* Takes the next part, at a multiple of 64 bytes. It is released as any buffer is. */
KILN_INLINE cl_mem kiln_carve_buffer(kiln_room *room, int64_t bytes, cl_ulong *offset)
{
    *offset = room->used;
    room->used += ((cl_ulong)bytes + 63) / 64 * 64;
    clRetainMemObject(room->buffer);
    return room->buffer;
}
