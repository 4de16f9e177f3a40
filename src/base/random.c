/* Seeded pseudo-random numbers: a counter, hashed. */
#include "base/random.h"

#include "base/map.h"

uint64_t random_next(Random *random)
{
    /* A large step keeps the streams of neighbouring seeds apart. */
    uint64_t count = random->state += HASH_SEED;
    return hash_word(hash_word(hash_word(HASH_SEED, count), count), HASH_SEED);
}

int64_t random_below(Random *random, int64_t limit)
{
    return (int64_t)(random_next(random) % (uint64_t)limit);
}

double random_unit(Random *random)
{
    return (double)(random_next(random) >> 11) * 0x1p-53;
}
