/* Passes over rows that are as long as the vocabulary, or as all the neurons. Each reads a row once. */

#include "common.h"

#define GLANCE 256 /* numbers that are tested together, where hardly any pass */
#define TERMS 2048 /* numbers that are summed as floats, before their sum joins a double */

/* A NaN counts as the largest of all, so that the caller sees it. */
INLINE int is_above(float value, float other) {
    return !(value <= other) && other == other;
}

/* Put a column among the first `count` of `best`, which are in order. The one after those is overwritten. */
INLINE void insert(index_t *best, index_t count, const float *x, index_t column) {
    index_t place = count;
    while (place > 0 && is_above(x[column], x[best[place - 1]])) {
        best[place] = best[place - 1];
        place--;
    }
    best[place] = column;
}

/* The columns of each row's k largest values, largest first. A tie goes to the lowest column. */
VECTORISED void top(
    index_t *restrict columns,    /* [rows, k] */
    const float *restrict values, /* [rows, width] */
    index_t rows,
    index_t width,
    index_t k
) {
    for (index_t row = 0; row < rows; row++) {
        const float *x = values + row * width;
        index_t *best = columns + row * k;
        for (index_t column = 0; column < k; column++) {
            insert(best, column, x, column);
        }
        for (index_t start = k; start < width; start += GLANCE) {
            index_t stop = smaller(start + GLANCE, width);
            float least = x[best[k - 1]];
            int any_above = 0;
            for (index_t column = start; column < stop; column++) {
                any_above |= !(x[column] <= least);
            }
            for (index_t column = start; any_above && column < stop; column++) {
                if (is_above(x[column], x[best[k - 1]])) {
                    insert(best, k - 1, x, column);
                }
            }
        }
    }
}

/* With d = logit - best, each row's sums of exp(d) and of d exp(d). */
VECTORISED void softmax_sums(
    double *restrict sums,        /* [2, rows], all 0 */
    const float *restrict logits, /* [rows, width] */
    index_t rows,
    index_t width,
    const float *restrict best /* [rows] */
) {
    for (index_t row = 0; row < rows; row++) {
        const float *x = logits + row * width;
        for (index_t start = 0; start < width; start += TERMS) {
            index_t stop = smaller(start + TERMS, width);
            float mass = 0;
            float weighted = 0;
#pragma omp simd reduction(+ : mass, weighted)
            for (index_t i = start; i < stop; i++) {
                float below_best = x[i] - best[row];
                float weight = exponential(below_best);
                mass += weight;
                weighted += weight * below_best;
            }
            sums[row] += mass;
            sums[rows + row] += weighted;
        }
    }
}

/* How many values of each row are above that row's mark. */
VECTORISED void count_above(
    index_t *restrict counts,     /* [rows] */
    const float *restrict values, /* [rows, width] */
    index_t rows,
    index_t width,
    const float *restrict marks /* [rows] */
) {
    for (index_t row = 0; row < rows; row++) {
        const float *x = values + row * width;
        int32_t count = 0;
        for (index_t i = 0; i < width; i++) {
            count += x[i] > marks[row];
        }
        counts[row] = count;
    }
}

/* The first `most` tokens of each row for which logit + reach * norm is at least the floor. */
VECTORISED void within_reach(
    int32_t *restrict tokens,     /* [rows, most] */
    index_t *restrict counts,     /* [rows], how many of those were filled */
    const float *restrict logits, /* [rows, width] */
    index_t rows,
    index_t width,
    const float *restrict norms,   /* [width] */
    const float *restrict reaches, /* [rows] */
    const float *restrict floors,  /* [rows] */
    index_t most
) {
    for (index_t row = 0; row < rows; row++) {
        const float *x = logits + row * width;
        index_t count = 0;
        for (index_t start = 0; start < width && count < most; start += GLANCE) {
            index_t stop = smaller(start + GLANCE, width);
            int any_passes = 0;
            for (index_t token = start; token < stop; token++) {
                any_passes |= x[token] + reaches[row] * norms[token] >= floors[row];
            }
            for (index_t token = start; any_passes && token < stop && count < most; token++) {
                if (x[token] + reaches[row] * norms[token] >= floors[row]) {
                    tokens[row * most + count] = token;
                    count++;
                }
            }
        }
        counts[row] = count;
    }
}

/* Row i of `products` becomes table[which[i]] * x[i]. */
VECTORISED void multiply_rows(
    float *restrict products, /* [rows, width], whose rows are `stride` apart */
    index_t stride,
    const float *restrict table,   /* [some, width] */
    const index_t *restrict which, /* [rows] */
    const float *restrict x,       /* [rows, width] */
    index_t rows,
    index_t width
) {
    for (index_t row = 0; row < rows; row++) {
        const float *factors = table + which[row] * width;
        for (index_t i = 0; i < width; i++) {
            products[row * stride + i] = factors[i] * x[row * width + i];
        }
    }
}

/* Each row's sums of its positive values, of their squares, of all its values, and of their squares. */
VECTORISED void participation_sums(
    double *restrict sums,        /* [4, rows], all 0 */
    const float *restrict values, /* [rows, width] */
    index_t rows,
    index_t width
) {
    for (index_t row = 0; row < rows; row++) {
        const float *x = values + row * width;
        for (index_t start = 0; start < width; start += TERMS) {
            index_t stop = smaller(start + TERMS, width);
            float positive_total = 0;
            float positive_squares = 0;
            float total = 0;
            float squares = 0;
#pragma omp simd reduction(+ : positive_total, positive_squares, total, squares)
            for (index_t i = start; i < stop; i++) {
                float positive = x[i] < 0 ? 0 : x[i];
                positive_total += positive;
                positive_squares += positive * positive;
                total += x[i];
                squares += x[i] * x[i];
            }
            sums[row] += positive_total;
            sums[rows + row] += positive_squares;
            sums[2 * rows + row] += total;
            sums[3 * rows + row] += squares;
        }
    }
}
