/* For an int to which several threads may write the same value. */
#if defined(__GNUC__) || defined(__clang__)
#define KILN_LOAD(place) __atomic_load_n(&(place), __ATOMIC_RELAXED)
#define KILN_STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELAXED)
#define KILN_REPLACE(place, old, value) ((void)__sync_bool_compare_and_swap(&(place), old, value))
#else
#define KILN_LOAD(place) (*(volatile int *)&(place))
#define KILN_STORE(place, value) (*(volatile int *)&(place) = (value))
#define KILN_REPLACE(place, old, value) KILN_STORE(place, value)
#endif
