KILN_INLINE void kiln_divide(char **rest, const int64_t *bytes, int count, void **parts)
{
    for (int i = 0; i < count; i++)
        parts[i] = kiln_carve(rest, bytes[i]);
}
