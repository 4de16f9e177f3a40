/* For a helper or a table that only some sections use, since those may not be compiled. */
#ifdef KILN_GNU
#define KILN_STATIC static __attribute__((unused))
#else
#define KILN_STATIC static
#endif
