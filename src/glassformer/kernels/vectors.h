/* What all kernels share: AVX2 helpers, and the softmax. */
#include <immintrin.h>
#include <math.h>
#include <omp.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define AVX2 __attribute__((target("avx2,fma")))
#define INLINE static inline __attribute__((always_inline)) AVX2
#define UNROLLED _Pragma("GCC unroll 8")
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define PARTS(count, size) (((count) + (size) - 1) / (size))

enum { LEAST_SHARED = 100000 }; /* multiplications below which a second thread costs more than it saves */

/* The sum of each of four vectors. */
INLINE __m128 sums(const __m256 v[4]) {
    __m256 pairs = _mm256_hadd_ps(_mm256_hadd_ps(v[0], v[1]), _mm256_hadd_ps(v[2], v[3]));
    return _mm_add_ps(_mm256_castps256_ps128(pairs), _mm256_extractf128_ps(pairs, 1));
}

INLINE float sum(__m256 v) {
    __m128 half = _mm_add_ps(_mm256_castps256_ps128(v), _mm256_extractf128_ps(v, 1));
    half = _mm_add_ps(half, _mm_movehl_ps(half, half));
    return _mm_cvtss_f32(_mm_add_ss(half, _mm_movehdup_ps(half)));
}

INLINE float largest(__m256 v) {
    __m128 half = _mm_max_ps(_mm256_castps256_ps128(v), _mm256_extractf128_ps(v, 1));
    half = _mm_max_ps(half, _mm_movehl_ps(half, half));
    return _mm_cvtss_f32(_mm_max_ss(half, _mm_movehdup_ps(half)));
}

/* total + the sums of neighbouring products of 16-bit a and b. From intrinsics, GCC copies each
 * total from register to register at every turn of a loop. */
#define ADD_PRODUCTS(total, a, b) __asm__("vpaddd %1, %0, %0" : "+x"(total) : "x"(_mm256_madd_epi16(a, b)))

/* All ones in the first `count` lanes. */
INLINE __m256i first_lanes(int64_t count) {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32(count), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

/* Eight values, or the `left` that there are and then `filler`. */
INLINE __m256 load_some(const float *x, int64_t left, float filler) {
    if (__builtin_expect(left >= 8, 1)) return _mm256_loadu_ps(x);
    __m256i lanes = first_lanes(left);
    return _mm256_blendv_ps(_mm256_set1_ps(filler), _mm256_maskload_ps(x, lanes), _mm256_castsi256_ps(lanes));
}

INLINE void store_some(float *x, int64_t left, __m256 v) {
    if (__builtin_expect(left >= 8, 1)) _mm256_storeu_ps(x, v);
    else
        for (int64_t i = 0; i < left; i++) x[i] = v[i];
}

INLINE void transpose_8x8(__m256 v[8]) {
    __m256 pairs[8], fours[8];
    UNROLLED for (int i = 0; i < 8; i += 2)
        pairs[i] = _mm256_unpacklo_ps(v[i], v[i + 1]), pairs[i + 1] = _mm256_unpackhi_ps(v[i], v[i + 1]);
    UNROLLED for (int i = 0; i < 4; i++) {
        int from = i / 2 * 4 + i % 2;
        fours[2 * i] = _mm256_shuffle_ps(pairs[from], pairs[from + 2], 0x44);
        fours[2 * i + 1] = _mm256_shuffle_ps(pairs[from], pairs[from + 2], 0xEE);
    }
    UNROLLED for (int i = 0; i < 4; i++) {
        v[i] = _mm256_permute2f128_ps(fours[i], fours[i + 4], 0x20);
        v[i + 4] = _mm256_permute2f128_ps(fours[i], fours[i + 4], 0x31);
    }
}

/* e^x for x ≤ 87, as 2^n · e^r with a short series for the small rest r. It is 0 below −87. */
INLINE __m256 exponential(__m256 x) {
    __m256 n = _mm256_round_ps(_mm256_mul_ps(x, _mm256_set1_ps(1.44269504f)), _MM_FROUND_TO_NEAREST_INT);
    __m256 r = _mm256_fnmadd_ps(n, _mm256_set1_ps(0.693359375f), x); /* ln 2, in two parts */
    r = _mm256_fmadd_ps(n, _mm256_set1_ps(2.12194440e-4f), r);
    static const float terms[] = {1.f / 720, 1.f / 120, 1.f / 24, 1.f / 6, 1.f / 2, 1, 1};
    __m256 series = _mm256_set1_ps(1.f / 5040);
    UNROLLED for (int i = 0; i < 7; i++) series = _mm256_fmadd_ps(series, r, _mm256_set1_ps(terms[i]));
    __m256i bits = _mm256_add_epi32(_mm256_castps_si256(series), _mm256_slli_epi32(_mm256_cvtps_epi32(n), 23));
    return _mm256_andnot_ps(_mm256_cmp_ps(x, _mm256_set1_ps(-87), _CMP_LT_OQ), _mm256_castsi256_ps(bits));
}

INLINE float peak(const float *x, int64_t count) {
    __m256 top = _mm256_set1_ps(-1e38f);
    for (int64_t i = 0; i < count; i += 8) top = _mm256_max_ps(top, load_some(x + i, count - i, -INFINITY));
    return largest(top);
}

/* Σ e^(x − top). Unless `powers` is null, the terms are stored there. */
INLINE float sum_of_powers(const float *x, int64_t count, float top, float *powers) {
    __m256 total = _mm256_setzero_ps();
    for (int64_t i = 0; i < count; i += 8) {
        __m256 power = exponential(load_some(x + i, count - i, -INFINITY) - top);
        if (powers) store_some(powers + i, count - i, power);
        total += power;
    }
    return sum(total);
}

/* In place, on a multiple of 8 scores. A query that sees no key gets zeros. */
INLINE void softmax(float *scores, int64_t count) {
    float total = sum_of_powers(scores, count, peak(scores, count), scores);
    float share = total == 0 ? 0 : 1 / total;
    for (int64_t i = 0; i < count; i += 8) _mm256_storeu_ps(scores + i, _mm256_loadu_ps(scores + i) * share);
}
