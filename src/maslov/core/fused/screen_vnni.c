/* The screen's innermost loop with AVX-512 VNNI, in which one instruction multiplies bytes and adds them up. */

#include "screen.h"

#if defined(__x86_64__)

#include <immintrin.h>

#define BYTE_PRODUCTS __attribute__((target("avx512f,avx512bw,avx512vnni")))

/* A tile of sums fills 24 of the 32 vector registers. */
#define LANES 16
#define VECTORS (CLAIMS / LANES)

typedef int32_t Sums __attribute__((vector_size(4 * LANES)));

/* The products of a few rows' levels with those of all the packed writes. */
BYTE_PRODUCTS INLINE void multiply_tile(
    Sums products[RIVALS][VECTORS], const uint8_t **rows, const int8_t *packed, const Claims *claims, index_t width
) {
    Sums sums[RIVALS][VECTORS]; /* its own copy, which can stay in registers */
    for (int r = 0; r < RIVALS; r++) {
        for (int v = 0; v < VECTORS; v++) {
            sums[r][v] = (Sums)_mm512_loadu_si512(claims->offsets + v * LANES);
        }
    }
    for (index_t i = 0; i < width; i += GROUP) {
        __m512i writes[VECTORS];
        for (int v = 0; v < VECTORS; v++) {
            writes[v] = _mm512_loadu_si512(packed + i * CLAIMS + v * LANES * GROUP);
        }
        for (int r = 0; r < RIVALS; r++) {
            int32_t group;
            memcpy(&group, rows[r] + i, GROUP);
            for (int v = 0; v < VECTORS; v++) {
                sums[r][v] = (Sums)_mm512_dpbusd_epi32((__m512i)sums[r][v], _mm512_set1_epi32(group), writes[v]);
            }
        }
    }
    for (int r = 0; r < RIVALS; r++) {
        for (int v = 0; v < VECTORS; v++) {
            products[r][v] = sums[r][v];
        }
    }
}

/* A bit for each claim that this rival may beat, going by the bound on its logit. */
BYTE_PRODUCTS INLINE uint64_t in_doubt(const Sums sums[VECTORS], Rounding rival, const Claims *claims) {
    uint64_t doubts = 0;
    for (int v = 0; v < VECTORS; v++) {
        __m512 bound = _mm512_cvtepi32_ps((__m512i)sums[v]) * rival.step;
        bound += _mm512_loadu_ps(claims->lengths + v * LANES) * rival.error;
        bound += _mm512_loadu_ps(claims->errors + v * LANES) * (rival.length + rival.error);
        uint64_t reached = _mm512_cmp_ps_mask(bound, _mm512_loadu_ps(claims->logits + v * LANES), _CMP_GE_OQ);
        doubts |= reached << (v * LANES);
    }
    return doubts;
}

BYTE_PRODUCTS void find_doubts_with_vnni(
    uint64_t doubts[RIVALS],
    const uint8_t *levels[RIVALS],
    const Rounding roundings[RIVALS],
    const int8_t *packed,
    const Claims *claims,
    index_t width
) {
    Sums sums[RIVALS][VECTORS];
    multiply_tile(sums, levels, packed, claims, width);
    for (int r = 0; r < RIVALS; r++) {
        doubts[r] = in_doubt(sums[r], roundings[r], claims);
    }
}

#endif
