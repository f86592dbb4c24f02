/* The steps of a layer that are not matrix products. */

#include "common.h"

#define GATE_TERMS 7

/* Replace each x by x (1 + tanh(x P(x^2))) / 2, which is x / (1 + exp(-2 x P(x^2))). P's lowest power comes first. */
VECTORISED void activate(float *restrict x, index_t count, const float *restrict polynomial) {
#pragma omp simd
    for (index_t i = 0; i < count; i++) {
        float square = x[i] * x[i];
        float gate = polynomial[GATE_TERMS - 1];
        for (int power = GATE_TERMS - 2; power >= 0; power--) {
            gate = gate * square + polynomial[power];
        }
        x[i] /= 1 + exponential(-2 * x[i] * gate);
    }
}

/* LayerNorm, or RMSNorm if it does not centre. */
VECTORISED void normalise(
    float *restrict normalised, /* [rows, width] */
    float *restrict scales,     /* [rows] */
    const float *restrict x,    /* [rows, width] */
    index_t rows,
    index_t width,
    const float *restrict gain, /* [width] */
    const float *restrict bias, /* [width], or NULL */
    index_t centres,
    double epsilon
) {
    for (index_t row = 0; row < rows; row++) {
        const float *in = x + row * width;
        float *out = normalised + row * width;

        double total = 0;
        if (centres) {
#pragma omp simd reduction(+ : total)
            for (index_t i = 0; i < width; i++) {
                total += in[i];
            }
        }
        float mean = total / width;

        double squares = 0;
#pragma omp simd reduction(+ : squares)
        for (index_t i = 0; i < width; i++) {
            squares += (in[i] - mean) * (in[i] - mean);
        }
        float scale = 1 / sqrt(squares / width + epsilon);

        scales[row] = scale;
        for (index_t i = 0; i < width; i++) {
            out[i] = (in[i] - mean) * scale * gain[i];
        }
        if (bias) {
            for (index_t i = 0; i < width; i++) {
                out[i] += bias[i];
            }
        }
    }
}

/* Rotary positions, in place. */
VECTORISED void rotate(
    float *x,               /* [batch, positions, heads, at least 2 * pairs] */
    const index_t *shape,   /* the first three of those */
    const index_t *strides, /* and their strides */
    const float *cosines,   /* [positions, pairs] */
    const float *sines,     /* [positions, pairs] */
    index_t pairs
) {
    for (index_t text = 0; text < shape[0]; text++) {
        for (index_t position = 0; position < shape[1]; position++) {
            const float *cosine = cosines + position * pairs;
            const float *sine = sines + position * pairs;
            for (index_t head = 0; head < shape[2]; head++) {
                float *first = x + text * strides[0] + position * strides[1] + head * strides[2];
                float *second = first + pairs;
#pragma omp simd
                for (index_t i = 0; i < pairs; i++) {
                    float turned = first[i] * cosine[i] - second[i] * sine[i];
                    second[i] = second[i] * cosine[i] + first[i] * sine[i];
                    first[i] = turned;
                }
            }
        }
    }
}

/* From scores to an attention pattern, in place. Query q sees the `window` keys that end with the key places[q]. */
VECTORISED void causal_softmax(
    float *restrict scores, /* [heads, queries, keys], for the heads of all the texts */
    index_t heads,
    index_t queries,
    index_t keys,
    const index_t *restrict places, /* [queries] */
    index_t window
) {
    for (index_t row = 0; row < heads * queries; row++) {
        float *x = scores + row * keys;
        index_t stop = places[row % queries] + 1;
        index_t start = stop - smaller(stop, window);
        for (index_t key = 0; key < start; key++) {
            x[key] = -INFINITY;
        }
        for (index_t key = stop; key < keys; key++) {
            x[key] = -INFINITY;
        }

        /* These loops run over the whole row, since a ragged end would be done one number at a time. */
        float largest = largest_of(x, keys);
        float total = 0;
#pragma omp simd reduction(+ : total)
        for (index_t key = 0; key < keys; key++) {
            x[key] = exponential(x[key] - largest);
            total += x[key];
        }

        float share = 1 / total;
        for (index_t key = 0; key < keys; key++) {
            x[key] *= share;
        }
    }
}
