/* The screen's innermost loop with AVX2, whose 16 registers hold the sums of only a few claims at once. */

#include "screen.h"

#if defined(__x86_64__)

#include <immintrin.h>

#define BYTE_PRODUCTS __attribute__((target("avx2")))

#define LANES 8

typedef int32_t Sums __attribute__((vector_size(4 * LANES)));

/* In each lane, the sum of the products of its four pairs of bytes. */
BYTE_PRODUCTS INLINE Sums group_products(__m256i unsigned_bytes, __m256i signed_bytes) {
    __m256i sums_of_two = _mm256_maddubs_epi16(unsigned_bytes, signed_bytes);
    return (Sums)_mm256_madd_epi16(sums_of_two, _mm256_set1_epi16(1));
}

/* A bit for each of the claims from `first` on that this rival may beat. */
BYTE_PRODUCTS INLINE uint64_t in_doubt(Sums sums, Rounding rival, const Claims *claims, int first) {
    __m256 bound = _mm256_cvtepi32_ps((__m256i)sums) * rival.step;
    bound += _mm256_loadu_ps(claims->lengths + first) * rival.error;
    bound += _mm256_loadu_ps(claims->errors + first) * (rival.length + rival.error);
    uint64_t reached = _mm256_movemask_ps(_mm256_cmp_ps(bound, _mm256_loadu_ps(claims->logits + first), _CMP_GE_OQ));
    return reached << first;
}

BYTE_PRODUCTS INLINE int are_all_settled(const Claims *claims, int first) {
    __m256 is_open = _mm256_cmp_ps(_mm256_loadu_ps(claims->logits + first), _mm256_set1_ps(INFINITY), _CMP_NEQ_UQ);
    return _mm256_movemask_ps(is_open) == 0;
}

BYTE_PRODUCTS void find_doubts_with_avx2(
    uint64_t doubts[RIVALS],
    const uint8_t *levels[RIVALS],
    const Rounding roundings[RIVALS],
    const int8_t *packed,
    const Claims *claims,
    index_t width
) {
    memset(doubts, 0, RIVALS * sizeof *doubts);
    for (int first = 0; first < CLAIMS; first += LANES) {
        if (are_all_settled(claims, first)) {
            continue;
        }

        Sums sums[RIVALS];
        for (int r = 0; r < RIVALS; r++) {
            sums[r] = (Sums)_mm256_loadu_si256((const __m256i *)(claims->offsets + first));
        }
        for (index_t i = 0; i < width; i += GROUP) {
            __m256i writes = _mm256_load_si256((const __m256i *)(packed + i * CLAIMS + first * GROUP));
            for (int r = 0; r < RIVALS; r++) {
                int32_t group;
                memcpy(&group, levels[r] + i, GROUP);
                sums[r] += group_products(_mm256_set1_epi32(group), writes);
            }
        }

        for (int r = 0; r < RIVALS; r++) {
            doubts[r] |= in_doubt(sums[r], roundings[r], claims, first);
        }
    }
}

#endif
