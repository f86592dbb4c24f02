/* Is a token the argmax under a write? Products of bytes rule out nearly every rival. screen.py gives the method. */

#include "screen.h"

#define SLACK 1e-4f /* of the lengths in a product; more than the float32 arithmetic of a bound loses */

/* Round x - origin to whole levels, from -top_level to top_level. `levels` is [width]. */
INLINE Rounding round_vector(
    int8_t *restrict levels, const float *x, const float *origin, index_t width, int top_level
) {
    float largest = 1e-30f; /* so that a vector of zeros has a step too */
#pragma omp simd reduction(max : largest)
    for (index_t i = 0; i < width; i++) {
        float size = fabsf(x[i] - origin[i]);
        largest = size > largest ? size : largest;
    }

    /* The lengths are summed in steps, where no square can underflow. */
    float step = largest / top_level;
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
        roundings[token] = round_vector((int8_t *)own, rows + token * width, mean, width, TOP_LEVEL);
        for (index_t i = 0; i < width; i++) {
            own[i] += OFFSET;
        }
    }
}

#if defined(__x86_64__)

int has_vnni(void) {
    return __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vnni");
}

int can_screen(void) {
    return __builtin_cpu_supports("avx2");
}

/* (a - b) . write, in float32. Taking the difference first loses no digits to what the rows share. */
INLINE float lead(const float *a, const float *b, const float *write, index_t width) {
    float total = 0;
#pragma omp simd reduction(+ : total)
    for (index_t i = 0; i < width; i++) {
        total += (a[i] - b[i]) * write[i];
    }
    return total;
}

/* Round a write into one lane of `packed`, which is [width / GROUP, CLAIMS, GROUP]. */
INLINE void pack(
    Claims *claims,
    int8_t *packed,
    int lane,
    const float *write,
    const float *row, /* the claimed token's */
    float row_length, /* once centred */
    const float *mean,
    index_t width,
    int top_level
) {
    int8_t levels[width];
    float zeros[width];
    memset(zeros, 0, sizeof zeros);
    Rounding rounding = round_vector(levels, write, zeros, width, top_level);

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

/* Clear `unbeaten` for each claim that a token from `start` to `stop` beats. A tie goes to the lowest id. */
VECTORISED void screen(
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
    index_t with_vnni,
    int8_t *room /* CLAIMS * width + CACHE_LINE bytes */
) {
    FindDoubts *find_doubts = with_vnni ? find_doubts_with_vnni : find_doubts_with_avx2;
    int top_level = with_vnni ? TOP_LEVEL : TOP_LEVEL_WITH_AVX2;
    int8_t *packed = cache_aligned(room);
    for (index_t first = 0; first < count; first += CLAIMS) {
        Claims claims = {0};
        for (int lane = 0; lane < CLAIMS; lane++) {
            index_t claim = first + lane;
            claims.logits[lane] = INFINITY;
            if (claim < count) {
                const float *write = writes + claim * width;
                index_t token = tokens[claim];
                const float *row = rows + token * width;
                pack(&claims, packed, lane, write, row, roundings[token].length, mean, width, top_level);
            }
        }

        for (index_t tile = start; tile < stop; tile += RIVALS) {
            index_t rivals[RIVALS];
            const uint8_t *their_levels[RIVALS];
            Rounding their_roundings[RIVALS];
            for (int r = 0; r < RIVALS; r++) {
                rivals[r] = smaller(tile + r, stop - 1); /* the last tile repeats its last token */
                their_levels[r] = levels + rivals[r] * width;
                their_roundings[r] = roundings[rivals[r]];
            }

            uint64_t doubts[RIVALS];
            find_doubts(doubts, their_levels, their_roundings, packed, &claims, width);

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
