#ifdef KILN_GNU
#define KILN_RARELY(condition) __builtin_expect(condition, 0)
#else
#define KILN_RARELY(condition) (condition)
#endif
