/* Calls team.kiln's C on as many threads as its argument says. Any allocation is a failure. */
#define _POSIX_C_SOURCE 200809L
#include <pthread.h>

#include "team_data.h"

#define KILN_MALLOC(bytes) (abort(), (void)(bytes), (void *)NULL)
#define KILN_FREE(block) (void)(block)
#include "team.c"

enum { M = 270, K = 9, N = 400, LONG = 150000, SHORT = 5, MOST_THREADS = 64 };

static pthread_barrier_t barrier;
static int size;
static char *workspace;
static float *a, *b, *x, *products, *small, *relaxed, *picked, untouched[SHORT];
static int32_t *places;
static kiln_check check;

static void meet(void *context)
{
    pthread_barrier_wait((pthread_barrier_t *)context);
}

static void expect_refusal(kiln_team team)
{
    EXPECT(relax_part(x, SHORT, 1, untouched, SHORT, &team) == KILN_BAD_ARGUMENT);
}

static void try_bad_teams(kiln_team good)
{
    const kiln_team from_one = {good.workspace, good.rank + 1, size, meet, &barrier};
    const kiln_team negative = {good.workspace, -1, size, meet, &barrier};
    const kiln_team empty = {good.workspace, 0, 0, meet, &barrier};
    const kiln_team homeless = {NULL, good.rank, size, meet, &barrier};
    const kiln_team loose = {good.workspace, 0, 2, NULL, NULL};
    expect_refusal(from_one);
    expect_refusal(negative);
    expect_refusal(empty);
    expect_refusal(homeless);
    expect_refusal(loose);
    EXPECT(relax_part(x, SHORT, 1, untouched, SHORT, NULL) == KILN_BAD_ARGUMENT);
    EXPECT(relax_part(x, SHORT, 1, untouched, SHORT - 1, &good) == KILN_BAD_ARGUMENT);
}

/* The calls follow one another with no barrier but their own, and the last reads the one before. */
static void *member(void *rank)
{
    const kiln_team team = {workspace + 1, (int)(intptr_t)rank, size, size > 1 ? meet : NULL,
                            &barrier};
    try_bad_teams(team);
    EXPECT(mirrored_part(a, b, products, M, K, N, &team) == KILN_OK);
    EXPECT(mirrored_part(a, b, small, 1, K, 2, &team) == KILN_OK);
    EXPECT(relax_part(x, LONG, 1, relaxed, LONG, &team) == KILN_OK);
    EXPECT(pick_part(relaxed, places, picked, LONG, &check, &team) == KILN_CHECK_FAILED);
    return NULL;
}

static int64_t larger(int64_t first, int64_t second)
{
    EXPECT(first > 0 && second > 0);
    return first > second ? first : second;
}

int main(int count, char **words)
{
    EXPECT(count == 2);
    size = (int)strtol(words[1], NULL, 10);
    EXPECT(mirrored_workspace(-1, K, N, size) == -1 && mirrored_workspace(M, K, N, 0) == -1);
    EXPECT(mirrored_workspace(INT64_C(1) << 40, 0, INT64_C(1) << 40, size) == -1);
    EXPECT(relax_workspace(LONG + 1, LONG, size) == -1);
    int64_t bytes = larger(mirrored_workspace(M, K, N, size), mirrored_workspace(1, K, 2, size));
    bytes = larger(bytes, larger(relax_workspace(LONG, LONG, size), pick_workspace(LONG, size)));
    workspace = (char *)memset(malloc((size_t)bytes + 1), 0xFF, (size_t)bytes + 1);

    a = ramp(M * K), b = ramp(K * N), x = ramp(LONG);
    products = ramp(M * N), small = ramp(2), relaxed = ramp(LONG), picked = ramp(LONG);
    places = (int32_t *)calloc(LONG, sizeof *places);
    places[LONG - 2] = LONG + 7;

    pthread_t threads[MOST_THREADS];
    pthread_barrier_init(&barrier, NULL, (unsigned)size);
    for (intptr_t rank = 0; rank < size; rank++)
        EXPECT(!pthread_create(&threads[rank], NULL, member, (void *)rank));
    for (int rank = 0; rank < size; rank++)
        pthread_join(threads[rank], NULL);

    expect_mirrored(a, b, products, M, K, N);
    expect_mirrored(a, b, small, 1, K, 2);
    expect_relaxed(x, relaxed, LONG);
    EXPECT(check.value == LONG + 7 && check.index[0] == LONG - 2);
    for (int i = 0; i < SHORT; i++)
        EXPECT(untouched[i] == 0);
    return 0;
}
