/* y = x W^T for a batch of rows, on one core. products.py says why this is not left to BLAS.

   The rows of x are cut into panels, and each is transposed, so that a vector holds one input of 16 rows. A weight is
   then read where it lies, and multiplies a whole vector. The sums come out transposed, and are turned back. */

#include "common.h"

#if defined(__x86_64__)

#include <immintrin.h>

#define WIDE __attribute__((target("avx512f")))

#define LANES 16
#define VECTORS 4
#define PANEL (LANES * VECTORS) /* rows of x */
#define SLAB 256                /* rows of x; with DEPTH inputs each, they fit in a cache of 1 MB */
#define DEPTH 768
#define TILE 6   /* outputs; their sums for one panel fill 24 of the 32 vector registers */
#define BLOCK 48 /* outputs, whose weights stay in cache while every panel meets them */

typedef struct {
    float *values;
    index_t rows;
    index_t columns;
    index_t stride;
} Matrix;

int can_multiply(void) {
    return __builtin_cpu_supports("avx512f");
}

INLINE float *row_of(Matrix matrix, index_t row) {
    return matrix.values + row * matrix.stride;
}

/* So many rows and columns from these on, or as many as there are. */
INLINE Matrix part_of(Matrix whole, index_t row, index_t rows, index_t column, index_t columns) {
    rows = smaller(rows, whole.rows - row);
    columns = smaller(columns, whole.columns - column);
    return (Matrix){row_of(whole, row) + column, rows, columns, whole.stride};
}

/* Start to bring a line into cache. One past the end of an array does no harm. */
INLINE void fetch(const float *address) {
    _mm_prefetch(address, _MM_HINT_T1);
}

/* Interleaving the first half of the vectors with the second, four times over, transposes them. */
WIDE INLINE void transpose_square(__m512 square[LANES]) {
    const __m512i low_lanes = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    const __m512i high_lanes = _mm512_add_epi32(low_lanes, _mm512_set1_epi32(LANES / 2));
    for (int round = 0; round < 4; round++) {
        __m512 mixed[LANES];
        for (int i = 0; i < LANES / 2; i++) {
            mixed[2 * i] = _mm512_permutex2var_ps(square[i], low_lanes, square[i + LANES / 2]);
            mixed[2 * i + 1] = _mm512_permutex2var_ps(square[i], high_lanes, square[i + LANES / 2]);
        }
        for (int i = 0; i < LANES; i++) {
            square[i] = mixed[i];
        }
    }
}

/* The masks keep this inside both matrices. */
WIDE static void transpose(Matrix to, Matrix from) {
    for (index_t column = 0; column < from.columns; column += LANES) {
        for (index_t row = 0; row < from.rows; row += LANES) {
            int height = smaller(LANES, from.rows - row);
            int width = smaller(LANES, from.columns - column);
            __m512 square[LANES];
            for (int i = 0; i < LANES; i++) {
                const float *values = row_of(from, row + smaller(i, height - 1)) + column;
                square[i] = _mm512_maskz_loadu_ps((1 << width) - 1, values);
            }
            transpose_square(square);
            for (int i = 0; i < width; i++) {
                _mm512_mask_storeu_ps(row_of(to, column + i) + row, (1 << height) - 1, square[i]);
            }
        }
    }
}

/* Add one panel's products with a tile of outputs to their sums. */
WIDE INLINE void add_tile(
    float *sums,                /* [TILE, PANEL] */
    const float *weights[TILE], /* each [depth] */
    const float *panel,         /* [depth, PANEL] */
    index_t depth,
    int vectors,       /* how many of the panel's are in use */
    index_t next_block /* how far on its weights lie, which are fetched meanwhile */
) {
    __m512 own[TILE][VECTORS] = {0};
    for (index_t line = 0; line < depth; line += LANES) {
        for (int t = 0; t < TILE; t++) {
            fetch(weights[t] + line + next_block);
        }
        for (index_t input = line; input < smaller(line + LANES, depth); input++) {
            const __m512 *x = (const __m512 *)(panel + input * PANEL);
            for (int t = 0; t < TILE; t++) {
                __m512 weight = _mm512_set1_ps(weights[t][input]);
                for (int v = 0; v < vectors; v++) {
                    own[t][v] = _mm512_fmadd_ps(weight, x[v], own[t][v]);
                }
            }
        }
    }
    for (int t = 0; t < TILE; t++) {
        for (int v = 0; v < vectors; v++) {
            *(__m512 *)(sums + t * PANEL + v * LANES) += own[t][v];
        }
    }
}

/* Write to y, or add to it, one panel's products with a block of outputs. */
WIDE static void multiply_block(Matrix y, const float *panel, Matrix weights, int adds) {
    _Alignas(CACHE_LINE) float sums[BLOCK * PANEL] = {0};
    Matrix transposed = {sums, y.columns, y.rows, PANEL};
    if (adds) {
        transpose(transposed, y);
    }
    for (index_t row = 0; row < y.rows; row++) {
        for (index_t column = 0; column <= BLOCK; column += LANES) {
            fetch(row_of(y, row) + column);
        }
    }

    index_t depth = weights.columns;
    index_t next_block = BLOCK * weights.stride;
    for (index_t first = 0; first < weights.rows; first += TILE) {
        const float *tile[TILE];
        for (int t = 0; t < TILE; t++) {
            tile[t] = row_of(weights, smaller(first + t, weights.rows - 1)); /* the last tile repeats its last row */
        }
        /* The sums stay in registers only if the number of vectors is a constant. */
        if (y.rows > 3 * LANES) {
            add_tile(sums + first * PANEL, tile, panel, depth, 4, next_block);
        } else if (y.rows > 2 * LANES) {
            add_tile(sums + first * PANEL, tile, panel, depth, 3, next_block);
        } else if (y.rows > LANES) {
            add_tile(sums + first * PANEL, tile, panel, depth, 2, next_block);
        } else {
            add_tile(sums + first * PANEL, tile, panel, depth, 1, next_block);
        }
    }
    transpose(y, transposed);
}

/* The same for as much of x as stays in cache, while all the weights stream past it. */
WIDE static void multiply_slab(Matrix y, Matrix x, Matrix weights, int adds, float *panels) {
    index_t depth = x.columns;
    for (index_t row = 0; row < x.rows; row += PANEL) {
        Matrix rows = part_of(x, row, PANEL, 0, depth);
        transpose((Matrix){panels + row * depth, depth, rows.rows, PANEL}, rows);
    }
    for (index_t output = 0; output < weights.rows; output += BLOCK) {
        Matrix block = part_of(weights, output, BLOCK, 0, depth);
        for (index_t row = 0; row < x.rows; row += PANEL) {
            multiply_block(part_of(y, row, PANEL, output, BLOCK), panels + row * depth, block, adds);
        }
    }
}

WIDE void multiply(
    float *y, /* [rows, outputs] */
    index_t y_stride,
    float *x,       /* [rows, inputs] */
    float *weights, /* [outputs, inputs] */
    index_t rows,
    index_t outputs,
    index_t inputs,
    float *room /* zeros: enough for a slab in whole panels, and LANES more */
) {
    Matrix all_y = {y, rows, outputs, y_stride};
    Matrix all_x = {x, rows, inputs, inputs};
    Matrix all_weights = {weights, outputs, inputs, inputs};
    for (index_t input = 0; input < inputs; input += DEPTH) {
        Matrix their_weights = part_of(all_weights, 0, outputs, input, DEPTH);
        for (index_t row = 0, height; row < rows; row += height) {
            height = rows - row > SLAB + LANES ? SLAB : rows - row; /* a few last rows join the slab before them */
            Matrix slab = part_of(all_x, row, height, input, DEPTH);
            multiply_slab(part_of(all_y, row, height, 0, outputs), slab, their_weights, input > 0, cache_aligned(room));
        }
    }
}

#else

int can_multiply(void) {
    return 0;
}

#endif
