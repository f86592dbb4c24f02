/* What the fused loops share. Arrays are contiguous unless a stride is given, and strides count elements. */

#include <math.h>
#include <stdint.h>
#include <string.h>

typedef int64_t index_t;

#ifdef __FAST_MATH__
#error "fast maths would reorder the sums that round, and lose NaNs"
#endif

/* The loops are plain C, which the compiler turns into vector instructions. On x86 it makes a version for each
   width of vector, and the system picks one as the library is loaded. Without that, NumPy would be as fast. */
#if defined(__aarch64__)
#define VECTORISED
#elif defined(__x86_64__) && defined(__GLIBC__) && (!defined(__clang__) || __clang_major__ >= 19)
#define VECTORISED __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#error "the loops need 64-bit ARM, or else x86-64 with glibc and either gcc or clang 19"
#endif

#define INLINE static inline __attribute__((always_inline))

/* 1.5 * 2^23. Adding it rounds a small float to an integer, which then lies in the sum's lowest bits. */
#define ROUNDER 12582912.0f

#define CACHE_LINE 64 /* bytes */

/* The first address from this one at which a cache line starts, so that no vector straddles two. */
INLINE void *cache_aligned(void *room) {
    return (char *)room + -(uintptr_t)room % CACHE_LINE;
}

INLINE index_t smaller(index_t a, index_t b) {
    return a < b ? a : b;
}

/* Compilers vectorise a maximum of integers, but not of floats. With all but its sign bit flipped if it is negative,
   a float's bits are an integer in the same order. Flipping them again gives the float back. */
INLINE int32_t flipped(int32_t bits) {
    return bits < 0 ? bits ^ INT32_MAX : bits;
}

INLINE float largest_of(const float *x, index_t count) {
    int32_t largest = INT32_MIN;
    for (index_t i = 0; i < count; i++) {
        int32_t bits;
        memcpy(&bits, x + i, sizeof bits);
        largest = flipped(bits) > largest ? flipped(bits) : largest;
    }
    largest = flipped(largest);
    float value;
    memcpy(&value, &largest, sizeof value);
    return value;
}

/* e^x, within two units in the last place. Unlike expf, it can be vectorised.
   It is 0 below e^-87, stays at e^88 above that, and passes a NaN on. */
INLINE float exponential(float x) {
    float bounded = x < -87.0f ? -87.0f : x;
    bounded = bounded > 88.0f ? 88.0f : bounded;

    /* e^x = 2^n e^r, where n is the integer nearest to x / log 2. */
    float shifted = bounded * 1.44269504f + ROUNDER;
    float n = shifted - ROUNDER;
    float r = bounded - n * 0.693359375f; /* log 2 in two parts, of which the first multiplies exactly */
    r += n * 2.12194440e-4f;

    /* Taylor's series of e^r, by Horner's rule. */
    float series = 1.0f / 5040;
    series = series * r + 1.0f / 720;
    series = series * r + 1.0f / 120;
    series = series * r + 1.0f / 24;
    series = series * r + 1.0f / 6;
    series = series * r + 1.0f / 2;
    series = series * r + 1;
    series = series * r + 1;

    uint32_t bits;
    float power_of_two;
    memcpy(&bits, &shifted, sizeof bits);
    bits = (bits + 127) << 23;
    memcpy(&power_of_two, &bits, sizeof bits);
    return x < -87.0f ? 0.0f : series * power_of_two;
}
