/* Shuffles and votes. Each is a record that a lane brings to meet(), and a Collective. */
#ifndef KILN_SIM_WARP_H
#define KILN_SIM_WARP_H

#include <string.h>

#include "block.h"

namespace kiln_sim
{

struct Shuffle {
    int source;
    uint64_t given, taken;
};

static inline void exchange(void *const records[warpSize])
{
    for (int lane = 0; lane < warpSize; lane++) {
        Shuffle *shuffle = static_cast<Shuffle *>(records[lane]);
        if (!shuffle)
            continue;
        if (!records[shuffle->source])
            refuse("in a shuffle, lane %d reads lane %d, which takes no part", lane,
                   shuffle->source);
        shuffle->taken = static_cast<Shuffle *>(records[shuffle->source])->given;
    }
}

static inline int own_lane()
{
    return block.current % warpSize;
}

/* The first lane of this one's group of `width`. */
static inline int first_lane(int width)
{
    if (width < 1 || width > warpSize || (width & (width - 1)))
        refuse("a shuffle's width is %d, which is not a power of two up to 32", width);
    return own_lane() & -width;
}

template <typename T> static inline T shuffle(unsigned mask, T value, int source)
{
    static_assert(sizeof(T) <= sizeof(uint64_t), "a shuffle moves at most 8 bytes");
    Shuffle record = {source, 0, 0};
    memcpy(&record.given, &value, sizeof value);
    meet(mask, exchange, &record);
    memcpy(&value, &record.taken, sizeof value);
    return value;
}

struct Vote {
    bool choice;
    unsigned ayes;
};

static inline void count_votes(void *const records[warpSize])
{
    unsigned ayes = 0;
    for (int lane = 0; lane < warpSize; lane++)
        if (records[lane] && static_cast<Vote *>(records[lane])->choice)
            ayes |= lane_bit(lane);
    for (int lane = 0; lane < warpSize; lane++)
        if (records[lane])
            static_cast<Vote *>(records[lane])->ayes = ayes;
}

static inline void just_meet(void *const[warpSize])
{
}

} // namespace kiln_sim

template <typename T>
static inline T __shfl_sync(unsigned mask, T value, int lane, int width = warpSize)
{
    return kiln_sim::shuffle(mask, value, kiln_sim::first_lane(width) + (lane & (width - 1)));
}

/* In these two, a lane whose source lies past its group keeps its own value. */
template <typename T>
static inline T __shfl_xor_sync(unsigned mask, T value, int bits, int width = warpSize)
{
    const int lane = kiln_sim::own_lane(), source = lane ^ (bits & (warpSize - 1));
    return kiln_sim::shuffle(mask, value,
                             source < kiln_sim::first_lane(width) + width ? source : lane);
}

template <typename T>
static inline T __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = warpSize)
{
    const int lane = kiln_sim::own_lane(), source = lane + static_cast<int>(delta % warpSize);
    return kiln_sim::shuffle(mask, value,
                             source < kiln_sim::first_lane(width) + width ? source : lane);
}

static inline unsigned __ballot_sync(unsigned mask, int choice)
{
    kiln_sim::Vote vote = {choice != 0, 0};
    kiln_sim::meet(mask, kiln_sim::count_votes, &vote);
    return vote.ayes;
}

static inline int __any_sync(unsigned mask, int choice)
{
    return __ballot_sync(mask, choice) != 0;
}

static inline int __all_sync(unsigned mask, int choice)
{
    return __ballot_sync(mask, !choice) == 0;
}

static inline void __syncwarp(unsigned mask = ~0U)
{
    kiln_sim::meet(mask, kiln_sim::just_meet, nullptr);
}

#endif
