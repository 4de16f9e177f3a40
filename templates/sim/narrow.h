/* Conversions to and from floats of 16 bits, by plain arithmetic. They share nothing with the bit
 * tricks of generated code, which they serve to check. */
#ifndef KILN_SIM_NARROW_H
#define KILN_SIM_NARROW_H

#include "intrinsics.h"

namespace kiln_sim
{

static inline double power_of_two(int exponent)
{
    return bits_as<double>(static_cast<uint64_t>(exponent + 1023) << 52);
}

template <int FRACTION_BITS> struct Narrow {
    static constexpr int SIGN = 0x8000;
    static constexpr int ONE = 1 << FRACTION_BITS;
    static constexpr int INFINITE = SIGN - ONE;
    static constexpr int LEAST_EXPONENT = 2 - (1 << (14 - FRACTION_BITS)); /* of a normal number */

    /* To nearest even. Like the hardware, it has one NaN. */
    static unsigned short encode(float x)
    {
        if (x != x)
            return SIGN - 1;
        const int sign = __builtin_signbit(x) ? SIGN : 0;
        int exponent = static_cast<int>(bits_as<unsigned>(x) >> 23 & 0xff) - 127;
        exponent = exponent < LEAST_EXPONENT ? LEAST_EXPONENT : exponent;
        const double steps = rint(fabs(x) * power_of_two(FRACTION_BITS - exponent));
        const double bits = (exponent - LEAST_EXPONENT) * ONE + steps;
        return static_cast<unsigned short>(sign |
                                           (bits < INFINITE ? static_cast<int>(bits) : INFINITE));
    }

    static float decode(unsigned short bits)
    {
        const int magnitude = bits & (SIGN - 1);
        const int binade = magnitude < ONE ? 0 : magnitude / ONE - 1;
        float x = magnitude == INFINITE ? INFINITY : NAN;
        if (magnitude < INFINITE)
            x = static_cast<float>((magnitude - binade * ONE) *
                                   power_of_two(binade + LEAST_EXPONENT - FRACTION_BITS));
        return bits & SIGN ? -x : x;
    }
};

} // namespace kiln_sim

#endif
