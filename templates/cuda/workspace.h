KILN_INLINE bool kiln_accept(char **rest, void *workspace, int64_t bytes)
{
    *rest = (char *)workspace;
    return bytes == 0 || (bytes > 0 && workspace);
}
