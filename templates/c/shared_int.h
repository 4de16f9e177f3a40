/* For an int to which several threads may write the same value. */
#ifdef __GNUC__
#define KILN_LOAD(place) __atomic_load_n(&(place), __ATOMIC_RELAXED)
#define KILN_STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELAXED)
#else
#define KILN_LOAD(place) (*(volatile int *)&(place))
#define KILN_STORE(place, value) (*(volatile int *)&(place) = (value))
#endif
