/* For a helper of the portable section, which is not compiled where a better one is. */
#ifdef KILN_GNU
#define KILN_STATIC static __attribute__((unused))
#else
#define KILN_STATIC static
#endif
