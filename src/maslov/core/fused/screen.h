/* What screen.c shares with its innermost loop, which screen_vnni.c and screen_avx2.c each have for one processor. */

#include "common.h"

#define TOP_LEVEL 127
#define OFFSET 128 /* the instructions want one side unsigned, so the rows' levels are stored with this added */
#define GROUP 4    /* they multiply this many pairs of bytes, and add them into one lane, which belongs to one claim */

/* AVX2 first adds two products in 16 bits. A write with coarser levels keeps that exact: 2 * 255 * 64 < 2^15. */
#define TOP_LEVEL_WITH_AVX2 64

/* A tile sets so many rivals against so many claims. */
#define RIVALS 6
#define CLAIMS 64

/* A vector is step * levels + error. These are its step, and the lengths of the vector and of the error. */
typedef struct {
    float step;
    float length;
    float error;
} Rounding;

/* Some claims, as the vector instructions read them. Lengths and logits are in each write's own steps. */
typedef struct {
    int32_t offsets[CLAIMS]; /* what undoes the rows' OFFSET */
    float lengths[CLAIMS];
    float errors[CLAIMS];
    float logits[CLAIMS]; /* at most the claimed token's centred logit; infinite for a claim that is settled */
} Claims;

/* For each rival of a tile, set a bit for each claim that it may beat, going by the bound on its logit. */
typedef void FindDoubts(
    uint64_t doubts[RIVALS],
    const uint8_t *levels[RIVALS], /* each [width] */
    const Rounding roundings[RIVALS],
    const int8_t *packed, /* the writes' levels, [width / GROUP, CLAIMS, GROUP] */
    const Claims *claims,
    index_t width
);

FindDoubts find_doubts_with_vnni;
FindDoubts find_doubts_with_avx2;
