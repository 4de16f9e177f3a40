/* ldmatrix and mma, with each lane's elements where the PTX specification puts them. A lane's group
 * is its number over four, and its place in the group is the rest. */
#ifndef KILN_SIM_MATRIX_H
#define KILN_SIM_MATRIX_H

#include "intrinsics.h"
#include "memory.h"
#include "narrow.h"
#include "warp.h"

namespace kiln_sim
{

template <typename Record> static inline Record &record_of(void *const records[warpSize], int lane)
{
    if (!records[lane])
        refuse("lane %d takes no part in a matrix instruction", lane);
    return *static_cast<Record *>(records[lane]);
}

struct MatrixLoad {
    const uint16_t *row;
    uint32_t *words;
};

/* A conflict only costs time, so it is refused only on request. */
static inline void require_own_banks(void *const records[warpSize])
{
#ifdef KILN_SIM_BANKS
    unsigned taken = 0;
    for (int lane = 0; lane < warpSize; lane++) {
        const uintptr_t row = reinterpret_cast<uintptr_t>(record_of<MatrixLoad>(records, lane).row);
        const unsigned banks = 1U << (lane / 8 * 8 + row / 16 % 8);
        if (taken & banks)
            refuse("lane %d of an ldmatrix meets a bank conflict", lane);
        taken |= banks;
    }
#else
    (void)records;
#endif
}

/* Lanes 8m to 8m + 7 point at the rows of matrix m. A lane gets two neighbours from the row of its
 * group; or, transposed, from the column. */
template <bool IS_TRANSPOSED> static inline void load_matrices(void *const records[warpSize])
{
    require_own_banks(records);
    for (int lane = 0; lane < warpSize; lane++) {
        for (int matrix = 0; matrix < 4; matrix++) {
            uint32_t word = 0;
            for (int i = 0; i < 2; i++) {
                const int group = lane / 4, place = lane % 4 * 2 + i;
                const int source = 8 * matrix + (IS_TRANSPOSED ? place : group);
                const uint32_t element =
                    record_of<MatrixLoad>(records, source).row[IS_TRANSPOSED ? group : place];
                word |= element << 16 * i;
            }
            record_of<MatrixLoad>(records, lane).words[matrix] = word;
        }
    }
}

template <bool IS_TRANSPOSED> static inline void ldmatrix(uint32_t *words, const void *row)
{
    require_alignment(row, 16, "a row of ldmatrix");
    note_row(row);
    MatrixLoad record = {static_cast<const uint16_t *>(row), words};
    meet(~0U, load_matrices<IS_TRANSPOSED>, &record);
}

struct MatrixProduct {
    float *c;
    const uint32_t *a, *b;
};

/* PTX leaves the rounding open. This is what Microsoft's MMA-Sim found the hardware to do: a group
 * of exact products and the accumulator are aligned to the largest of their exponents, each is
 * truncated to KEPT_BITS below that, and their exact sum is truncated to an f32. */
constexpr int GROUP = KILN_ARCH >= 900 ? 16 : 8;
constexpr int KEPT_BITS = KILN_ARCH >= 900 ? 25 : 24;

/* A number, and the power of two that its exponent field stands for. That of a product is the
 * product of its factors', since it is not normalised. */
struct Operand {
    double value, scale;
};

static inline Operand operand_of(float value, int least_exponent)
{
    const int exponent = static_cast<int>(bits_as<unsigned>(value) >> 23 & 0xff) - 127;
    return {value,
            value == 0 ? 0 : power_of_two(exponent < least_exponent ? least_exponent : exponent)};
}

static inline float toward_zero(double sum)
{
    const float nearest = static_cast<float>(sum);
    return fabs(sum) < 0x1p128 && fabs(nearest) > fabs(sum) ? nextafterf(nearest, 0) : nearest;
}

static inline float add_group(float c, const Operand *a, const Operand *b, int count)
{
    double exact = c, scale = operand_of(c, -126).scale;
    for (int k = 0; k < count; k++) {
        exact += a[k].value * b[k].value;
        scale = a[k].scale * b[k].scale > scale ? a[k].scale * b[k].scale : scale;
    }
    if (scale == 0 || !__builtin_isfinite(exact))
        return static_cast<float>(exact);
    const double per_unit = power_of_two(KEPT_BITS) / scale;
    int64_t units = static_cast<int64_t>(c * per_unit);
    for (int k = 0; k < count; k++)
        units += static_cast<int64_t>(a[k].value * b[k].value * per_unit);
    return toward_zero(static_cast<double>(units) / per_unit);
}

template <int DEPTH, int FRACTION_BITS> static inline void multiply(void *const records[warpSize])
{
    auto element = [](const uint32_t *words, int i) {
        using Format = Narrow<FRACTION_BITS>;
        return operand_of(Format::decode(static_cast<uint16_t>(words[i / 2] >> i % 2 * 16)),
                          Format::LEAST_EXPONENT);
    };
    Operand a[16][DEPTH], b[8][DEPTH];
    for (int lane = 0; lane < warpSize; lane++) {
        const MatrixProduct &own = record_of<MatrixProduct>(records, lane);
        const int group = lane / 4, place = lane % 4 * 2;
        for (int i = 0; i < DEPTH / 2; i++)
            a[group + (i & 2 ? 8 : 0)][place + i % 2 + (i >= 4 ? 8 : 0)] = element(own.a, i);
        for (int i = 0; i < DEPTH / 4; i++)
            b[group][place + i % 2 + (i >= 2 ? 8 : 0)] = element(own.b, i);
    }
    for (int lane = 0; lane < warpSize; lane++) {
        float *c = record_of<MatrixProduct>(records, lane).c;
        for (int i = 0; i < 4; i++) {
            const Operand *row = a[lane / 4 + (i >= 2 ? 8 : 0)], *column = b[lane % 4 * 2 + i % 2];
            for (int k = 0; k < DEPTH; k += GROUP)
                c[i] = add_group(c[i], row + k, column + k, DEPTH < GROUP ? DEPTH : GROUP);
        }
    }
}

template <int DEPTH, int FRACTION_BITS>
static inline void mma(float *c, const uint32_t *a, const uint32_t *b)
{
    MatrixProduct record = {c, a, b};
    meet(~0U, multiply<DEPTH, FRACTION_BITS>, &record);
}

struct ByteProduct {
    int32_t *c;
    const uint32_t *a, *b;
    bool is_a_signed, is_b_signed;
};

/* m16n8k32 or m8n8k16. A word holds four neighbours along the sum, and a lane's words are in the
 * same quarters as the pairs of the 16-bit shapes. */
template <int ROWS, int DEPTH> static inline void multiply_bytes(void *const records[warpSize])
{
    int a[ROWS][DEPTH], b[8][DEPTH];
    for (int lane = 0; lane < warpSize; lane++) {
        const ByteProduct &own = record_of<ByteProduct>(records, lane);
        const int group = lane / 4, place = lane % 4 * 4;
        for (int i = 0; i < ROWS * DEPTH / warpSize; i++)
            a[group + (i & 4 ? 8 : 0)][place + i % 4 + (i >= 8 ? 16 : 0)] =
                byte_of(own.a[i / 4], i % 4, own.is_a_signed);
        for (int i = 0; i < 8 * DEPTH / warpSize; i++)
            b[group][place + i % 4 + (i >= 4 ? 16 : 0)] =
                byte_of(own.b[i / 4], i % 4, own.is_b_signed);
    }
    for (int lane = 0; lane < warpSize; lane++) {
        int32_t *c = record_of<ByteProduct>(records, lane).c;
        for (int i = 0; i < ROWS / 4; i++) {
            const int *row = a[lane / 4 + (i >= 2 ? 8 : 0)], *column = b[lane % 4 * 2 + i % 2];
            uint32_t total = static_cast<uint32_t>(c[i]);
            for (int k = 0; k < DEPTH; k++)
                total += static_cast<uint32_t>(row[k] * column[k]);
            c[i] = static_cast<int32_t>(total);
        }
    }
}

/* `types` is as in the instruction: "u8.s8". */
template <int ROWS, int DEPTH>
static inline void mma_of_bytes(const char *types, int32_t *c, const uint32_t *a, const uint32_t *b)
{
    ByteProduct record = {c, a, b, types[0] == 's', types[3] == 's'};
    meet(~0U, multiply_bytes<ROWS, DEPTH>, &record);
}

} // namespace kiln_sim

/* As templates/cuda/matrix.h and integer_matrix.h have them. */
#define kiln_ldmatrix kiln_sim::ldmatrix<false>
#define kiln_ldmatrix_trans kiln_sim::ldmatrix<true>
#define kiln_mma_k8_f16 kiln_sim::mma<8, 10>
#define kiln_mma_k16_f16 kiln_sim::mma<16, 10>
#define kiln_mma_k16_bf16 kiln_sim::mma<16, 7>
#define KILN_MMA_K16 kiln_sim::mma_of_bytes<8, 16>
#define KILN_MMA_K32 kiln_sim::mma_of_bytes<16, 32>

#endif
