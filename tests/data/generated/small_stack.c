/* Calls kernels whose tasks keep arrays on the stack, from a thread that has 64 KiB. */
#include <pthread.h>

#include "expect.h"
#include "stacks.c"

enum { SIDE = 300, LONG = 8000 };

static float a[SIDE * LONG], b[SIDE * LONG], y[SIDE * LONG];

static void *make_calls(void *unused)
{
    EXPECT(rows(a, y, 3, LONG) == KILN_OK);
    EXPECT(product(a, b, y, SIDE, SIDE, SIDE) == KILN_OK);
    EXPECT(attend(a, b, b, 1, y, 2, SIDE, SIDE) == KILN_OK);
    return unused;
}

int main(void)
{
    pthread_attr_t small;
    pthread_t thread;
    pthread_attr_init(&small);
    EXPECT(!pthread_attr_setstacksize(&small, 64 << 10));
    EXPECT(!pthread_create(&thread, &small, make_calls, NULL));
    return pthread_join(thread, NULL);
}
