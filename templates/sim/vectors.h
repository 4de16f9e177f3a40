/* CUDA's vector types, with the alignment that the hardware demands of them. */
#ifndef KILN_SIM_VECTORS_H
#define KILN_SIM_VECTORS_H

/* clang checks the alignment of a struct that is assigned only if a function takes it. */
#ifdef __clang__
#pragma clang diagnostic ignored "-Wdeprecated-copy"
#define KILN_SIM_ASSIGNMENT(Vector)                                         \
    Vector &operator=(const Vector &other)                                  \
    {                                                                       \
        __builtin_memmove(static_cast<void *>(this), &other, sizeof other); \
        return *this;                                                       \
    }
#else
#define KILN_SIM_ASSIGNMENT(Vector)
#endif

#define KILN_SIM_VECTORS(name, Element)                                              \
    struct alignas(2 * sizeof(Element)) name##2                                      \
    {                                                                                \
        Element x, y;                                                                \
        KILN_SIM_ASSIGNMENT(name##2)                                                 \
    };                                                                               \
    struct alignas(sizeof(Element) > 4 ? 16 : 4 * sizeof(Element)) name##4           \
    {                                                                                \
        Element x, y, z, w;                                                          \
        KILN_SIM_ASSIGNMENT(name##4)                                                 \
    };                                                                               \
    static inline name##2 make_##name##2(Element x, Element y)                       \
    {                                                                                \
        return {x, y};                                                               \
    }                                                                                \
    static inline name##4 make_##name##4(Element x, Element y, Element z, Element w) \
    {                                                                                \
        return {x, y, z, w};                                                         \
    }

KILN_SIM_VECTORS(char, signed char)
KILN_SIM_VECTORS(uchar, unsigned char)
KILN_SIM_VECTORS(short, short)
KILN_SIM_VECTORS(ushort, unsigned short)
KILN_SIM_VECTORS(int, int)
KILN_SIM_VECTORS(uint, unsigned)
KILN_SIM_VECTORS(longlong, long long)
KILN_SIM_VECTORS(ulonglong, unsigned long long)
KILN_SIM_VECTORS(float, float)
KILN_SIM_VECTORS(double, double)

struct uint3 {
    unsigned x, y, z;
};

struct dim3 {
    unsigned x, y, z;

    constexpr dim3(unsigned width = 1, unsigned height = 1, unsigned depth = 1)
        : x(width), y(height), z(depth)
    {
    }
};

#endif
