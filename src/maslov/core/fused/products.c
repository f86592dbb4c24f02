/* y = x W^T for a batch of rows, on one core. products.py says why this is not left to BLAS.

   x is transposed, so that a vector holds one input of 16 rows. A weight is then read where it lies, and multiplies a
   whole vector. The sums come out transposed, and are turned back.

   All else keeps the work in cache. The rows of x are cut into slabs, those into panels, and those into vectors. The
   outputs are cut into blocks, and those into tiles. The inputs come DEPTH at a time, and each later run adds to y. */

#include "common.h"

#if defined(__x86_64__)

#include <immintrin.h>

#define WIDE __attribute__((target("avx512f")))

#define LANES 16                /* floats in a vector, which is also a cache line */
#define VECTORS 4               /* in a panel */
#define PANEL (LANES * VECTORS) /* rows of x */
#define DEPTH 768               /* inputs */
#define SLAB 256                /* rows of x; at that depth they fit in a cache of 1 MB */
#define TILE 6                  /* outputs; their sums for one panel fill 24 of the 32 vector registers */
#define BLOCK 48                /* outputs, whose weights stay in cache while every panel meets them */

/* A few last rows join the slab before them, which spares a pass over all the weights. */
#define TALLEST_SLAB (SLAB + LANES)

typedef struct {
    float *values;
    index_t rows;
    index_t columns;
    index_t stride;
} Matrix;

int has_avx512(void) {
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

/* Start to bring a line into cache. It never faults, so the address may lie outside any array. */
INLINE void prefetch(const float *address) {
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
    int vectors,       /* how many of the panel's vectors hold rows */
    index_t next_block /* the distance to the same weights in the next block, which are fetched meanwhile */
) {
    __m512 tile_sums[TILE][VECTORS] = {0};
    for (index_t line = 0; line < depth; line += LANES) {
        for (int t = 0; t < TILE; t++) {
            prefetch(weights[t] + line + next_block);
        }
        for (index_t input = line; input < smaller(line + LANES, depth); input++) {
            const __m512 *x = (const __m512 *)(panel + input * PANEL);
            for (int t = 0; t < TILE; t++) {
                __m512 weight = _mm512_set1_ps(weights[t][input]);
                for (int v = 0; v < vectors; v++) {
                    tile_sums[t][v] = _mm512_fmadd_ps(weight, x[v], tile_sums[t][v]);
                }
            }
        }
    }
    for (int t = 0; t < TILE; t++) {
        for (int v = 0; v < vectors; v++) {
            *(__m512 *)(sums + t * PANEL + v * LANES) += tile_sums[t][v];
        }
    }
}

/* Write to y, or add to it, one panel's products with a block of outputs. */
WIDE static void multiply_block(Matrix y, const float *panel, Matrix weights, int adds_to_y) {
    _Alignas(CACHE_LINE) float sums[BLOCK * PANEL] = {0};
    Matrix transposed = {sums, y.columns, y.rows, PANEL};
    if (adds_to_y) {
        transpose(transposed, y);
    }

    /* y is written at the end, so fetch it now. A row that is not aligned touches one line more. */
    for (index_t row = 0; row < y.rows; row++) {
        for (index_t column = 0; column <= BLOCK; column += LANES) {
            prefetch(row_of(y, row) + column);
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
WIDE static void multiply_slab(Matrix y, Matrix x, Matrix weights, int adds_to_y, float *panels) {
    index_t depth = x.columns;
    for (index_t row = 0; row < x.rows; row += PANEL) {
        Matrix rows = part_of(x, row, PANEL, 0, depth);
        transpose((Matrix){panels + row * depth, depth, rows.rows, PANEL}, rows);
    }
    for (index_t output = 0; output < weights.rows; output += BLOCK) {
        Matrix block = part_of(weights, output, BLOCK, 0, depth);
        for (index_t row = 0; row < x.rows; row += PANEL) {
            multiply_block(part_of(y, row, PANEL, output, BLOCK), panels + row * depth, block, adds_to_y);
        }
    }
}

/* The floats that `multiply` needs for its panels, with a line to spare for aligning them. */
int room_for_panels(index_t rows, index_t inputs) {
    index_t panels = (smaller(rows, TALLEST_SLAB) + PANEL - 1) / PANEL;
    return panels * PANEL * smaller(inputs, DEPTH) + LANES;
}

WIDE void multiply(
    float *y, /* [rows, outputs] */
    index_t y_stride,
    float *x,       /* [rows, inputs] */
    float *weights, /* [outputs, inputs] */
    index_t rows,
    index_t outputs,
    index_t inputs,
    float *room /* zeros, since the spare lanes of a last vector are multiplied too */
) {
    Matrix all_y = {y, rows, outputs, y_stride};
    Matrix all_x = {x, rows, inputs, inputs};
    Matrix all_weights = {weights, outputs, inputs, inputs};
    float *panels = cache_aligned(room);
    for (index_t input = 0; input < inputs; input += DEPTH) {
        Matrix weights_of_these_inputs = part_of(all_weights, 0, outputs, input, DEPTH);
        for (index_t row = 0, height; row < rows; row += height) {
            height = rows - row > TALLEST_SLAB ? SLAB : rows - row;
            Matrix slab = part_of(all_x, row, height, input, DEPTH);
            Matrix results = part_of(all_y, row, height, 0, outputs);
            multiply_slab(results, slab, weights_of_these_inputs, input > 0, panels);
        }
    }
}

#else

int has_avx512(void) {
    return 0;
}

#endif
