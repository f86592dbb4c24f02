/* Is a token the argmax under a write? Products of bytes rule out nearly every rival. screen.py gives the method. */

#include "common.h"

#define LARGEST_LEVEL 127
#define OFFSET 128 /* the instruction wants one side unsigned, so the rows' levels are stored with this added */
#define GROUP 4    /* it multiplies this many pairs of bytes, and adds them into one lane */
#define SLACK 1e-4f /* of the lengths in a product; more than the float32 arithmetic of a bound loses */

/* A vector is step * levels + error. These are its step, and the lengths of the vector and of the error. */
typedef struct {
    float step;
    float length;
    float error;
} Rounding;

/* Round x - origin to whole levels. `levels` is [width]. */
INLINE Rounding round_vector(int8_t *restrict levels, const float *x, const float *origin, index_t width) {
    float largest = 1e-30f; /* so that a vector of zeros has a step too */
#pragma omp simd reduction(max : largest)
    for (index_t i = 0; i < width; i++) {
        float size = fabsf(x[i] - origin[i]);
        largest = size > largest ? size : largest;
    }

    /* The lengths are summed in steps, where no square can underflow. */
    float step = largest / LARGEST_LEVEL;
    float squares = 0;
    float squared_errors = 0;
#pragma omp simd reduction(+ : squares, squared_errors)
    for (index_t i = 0; i < width; i++) {
        float in_steps = (x[i] - origin[i]) / step;
        float level = (in_steps + ROUNDER) - ROUNDER;
        levels[i] = (int32_t)level;
        squares += in_steps * in_steps;
        squared_errors += (in_steps - level) * (in_steps - level);
    }

    float length = step * sqrtf(squares);
    return (Rounding){step, length, step * sqrtf(squared_errors) + SLACK * length};
}

VECTORISED void round_rows(
    uint8_t *restrict levels,     /* [vocabulary, width] */
    Rounding *restrict roundings, /* [vocabulary] */
    const float *rows,            /* [vocabulary, width] */
    const float *mean,            /* [width] */
    index_t vocabulary,
    index_t width
) {
    for (index_t token = 0; token < vocabulary; token++) {
        uint8_t *own = levels + token * width;
        roundings[token] = round_vector((int8_t *)own, rows + token * width, mean, width);
        for (index_t i = 0; i < width; i++) {
            own[i] += OFFSET;
        }
    }
}

#if defined(__x86_64__)

#include <immintrin.h>

#define BYTE_PRODUCTS __attribute__((target("avx512f,avx512bw,avx512vnni")))

/* A tile of sums fills 24 of the 32 vector registers. Each lane belongs to one claim. */
#define LANES 16
#define VECTORS 4
#define CLAIMS (LANES * VECTORS)
#define RIVALS 6

typedef int32_t Sums __attribute__((vector_size(4 * LANES)));

int can_screen(void) {
    return __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vnni");
}

/* Some claims, as the vector instructions read them. Lengths and logits are in each write's own steps. */
typedef struct {
    int32_t offsets[CLAIMS]; /* what undoes the rows' OFFSET */
    float lengths[CLAIMS];
    float errors[CLAIMS];
    float logits[CLAIMS]; /* at most the claimed token's centred logit; infinite for a claim that is settled */
} Claims;

/* (a - b) . write, in float32. Taking the difference first loses no digits to what the rows share. */
BYTE_PRODUCTS INLINE float lead(const float *a, const float *b, const float *write, index_t width) {
    float total = 0;
#pragma omp simd reduction(+ : total)
    for (index_t i = 0; i < width; i++) {
        total += (a[i] - b[i]) * write[i];
    }
    return total;
}

/* Round a write into one lane of `packed`, which is [width / GROUP, CLAIMS, GROUP]. */
BYTE_PRODUCTS INLINE void pack(
    Claims *claims,
    int8_t *packed,
    int lane,
    const float *write,
    const float *row, /* the claimed token's */
    float row_length, /* once centred */
    const float *mean,
    index_t width
) {
    int8_t levels[width];
    float zeros[width];
    memset(zeros, 0, sizeof zeros);
    Rounding rounding = round_vector(levels, write, zeros, width);

    int32_t total = 0;
    for (index_t i = 0; i < width; i++) {
        total += levels[i];
    }
    for (index_t i = 0; i < width; i += GROUP) {
        memcpy(packed + i * CLAIMS + lane * GROUP, levels + i, GROUP);
    }
    claims->offsets[lane] = -OFFSET * total;
    claims->lengths[lane] = rounding.length / rounding.step;
    claims->errors[lane] = rounding.error / rounding.step;
    float logit = lead(row, mean, write, width) / rounding.step;
    claims->logits[lane] = logit - SLACK * row_length * claims->lengths[lane];
}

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

/* Clear `unbeaten` for each claim that a token from `start` to `stop` beats. A tie goes to the lowest id. */
BYTE_PRODUCTS void screen(
    uint8_t *unbeaten,     /* [count], all 1 */
    const float *writes,   /* [count, width] */
    const index_t *tokens, /* [count], the claimed ones */
    index_t count,
    const float *rows, /* [vocabulary, width] */
    const float *mean, /* [width] */
    const uint8_t *levels,
    const Rounding *roundings,
    index_t width, /* a multiple of GROUP */
    index_t start,
    index_t stop,
    int8_t *room /* CLAIMS * width + CACHE_LINE bytes */
) {
    int8_t *packed = cache_aligned(room);
    for (index_t first = 0; first < count; first += CLAIMS) {
        Claims claims = {0};
        for (int lane = 0; lane < CLAIMS; lane++) {
            index_t claim = first + lane;
            claims.logits[lane] = INFINITY;
            if (claim < count) {
                const float *write = writes + claim * width;
                index_t token = tokens[claim];
                pack(&claims, packed, lane, write, rows + token * width, roundings[token].length, mean, width);
            }
        }

        for (index_t tile = start; tile < stop; tile += RIVALS) {
            index_t rivals[RIVALS];
            const uint8_t *their_levels[RIVALS];
            for (int r = 0; r < RIVALS; r++) {
                rivals[r] = smaller(tile + r, stop - 1); /* the last tile repeats its last token */
                their_levels[r] = levels + rivals[r] * width;
            }

            Sums sums[RIVALS][VECTORS];
            uint64_t doubts[RIVALS];
            multiply_tile(sums, their_levels, packed, &claims, width);
            for (int r = 0; r < RIVALS; r++) {
                doubts[r] = in_doubt(sums[r], roundings[rivals[r]], &claims);
            }

            for (int r = 0; r < RIVALS; r++) {
                for (; doubts[r]; doubts[r] &= doubts[r] - 1) {
                    int lane = __builtin_ctzll(doubts[r]);
                    index_t claim = first + lane;
                    if (claim >= count) {
                        break;
                    }
                    const float *own_row = rows + tokens[claim] * width;
                    float ahead = lead(rows + rivals[r] * width, own_row, writes + claim * width, width);
                    if (ahead > 0 || (ahead == 0 && rivals[r] < tokens[claim])) {
                        unbeaten[claim] = 0;
                        claims.logits[lane] = INFINITY;
                    }
                }
            }
        }
    }
}

#else

int can_screen(void) {
    return 0;
}

#endif
