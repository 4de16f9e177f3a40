/* The rungs of a ladder of schedules. A device builds only the kernels of its own first rung, and
 * steps down to the next while any of them proves too large for it. */
#define KILN_GPU 0x001
#define KILN_AMD 0x002
#define KILN_INTEL 0x004
#define KILN_ADRENO 0x008
#define KILN_MALI 0x010
#define KILN_ANY_GPU 0x01F
#define KILN_64_ITEMS 0x020
#define KILN_32_ITEMS 0x040
#define KILN_CPU 0x080
#define KILN_SMALL_CPU 0x100
#define KILN_1_ITEM 0x200
