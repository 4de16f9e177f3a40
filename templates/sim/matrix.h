/* ldmatrix and mma, with each lane's elements where the PTX specification puts them. A lane's group
 * is its number over four, and its place in the group is the rest. */
#ifndef KILN_SIM_MATRIX_H
#define KILN_SIM_MATRIX_H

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

/* Lanes 8m to 8m + 7 point at the rows of matrix m. A lane gets two neighbours from the row of its
 * group; or, transposed, from the column. */
template <bool IS_TRANSPOSED> static inline void load_matrices(void *const records[warpSize])
{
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
    MatrixLoad record = {static_cast<const uint16_t *>(row), words};
    meet(~0U, load_matrices<IS_TRANSPOSED>, &record);
}

struct MatrixProduct {
    float *c;
    const uint32_t *a, *b;
};

/* PTX leaves the rounding open. This takes the less accurate choice, which is to cut the sum off. */
static inline float toward_zero(double sum)
{
    const float nearest = static_cast<float>(sum);
    return __builtin_isfinite(nearest) && fabs(nearest) > fabs(sum) ? nextafterf(nearest, 0)
                                                                    : nearest;
}

template <int DEPTH, int FRACTION_BITS> static inline void multiply(void *const records[warpSize])
{
    auto element = [](const uint32_t *words, int i) {
        return Narrow<FRACTION_BITS>::decode(static_cast<uint16_t>(words[i / 2] >> i % 2 * 16));
    };
    double a[16][DEPTH], b[8][DEPTH];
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
            double sum = c[i];
            for (int k = 0; k < DEPTH; k++)
                sum += a[lane / 4 + (i >= 2 ? 8 : 0)][k] * b[lane % 4 * 2 + i % 2][k];
            c[i] = toward_zero(sum);
        }
    }
}

template <int DEPTH, int FRACTION_BITS>
static inline void mma(float *c, const uint32_t *a, const uint32_t *b)
{
    MatrixProduct record = {c, a, b};
    meet(~0U, multiply<DEPTH, FRACTION_BITS>, &record);
}

} // namespace kiln_sim

/* As templates/cuda/matrix.h has them. */
#define kiln_ldmatrix kiln_sim::ldmatrix<false>
#define kiln_ldmatrix_trans kiln_sim::ldmatrix<true>
#define kiln_mma_k8_f16 kiln_sim::mma<8, 10>
#define kiln_mma_k16_f16 kiln_sim::mma<16, 10>
#define kiln_mma_k16_bf16 kiln_sim::mma<16, 7>

#endif
