KILN_INLINE bool kiln_has_neon(void)
{
    return true;
}
