/* Matrix products and attention for the few rows of a decoding step, on x86-64 with AVX2.
 *
 * Each output row depends on its own input row alone, in the same order of operations whatever
 * the batch, so a sentence's numbers do not change with its neighbours.
 */
#include <immintrin.h>
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define AVX2 __attribute__((target("avx2,fma")))
#define INLINE static inline __attribute__((always_inline)) AVX2
#define UNROLLED _Pragma("GCC unroll 8")
#define MIN(a, b) ((a) < (b) ? (a) : (b))

enum {
    BLOCK_BYTES = 192 << 10, /* of input rows: they stay in the L2 cache while the weights pass */
    LEAST_SHARED = 100000,   /* multiplications below which waking a thread costs more than it saves */
    PANEL = 16               /* outputs that lie side by side in packed int8 weights */
};

int supported(void) { return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"); }

/* The sum of each of four vectors. */
INLINE __m128 sums(const __m256 v[4]) {
    __m256 pairs = _mm256_hadd_ps(_mm256_hadd_ps(v[0], v[1]), _mm256_hadd_ps(v[2], v[3]));
    return _mm_add_ps(_mm256_castps256_ps128(pairs), _mm256_extractf128_ps(pairs, 1));
}

INLINE float largest(__m256 v) {
    __m128 half = _mm_max_ps(_mm256_castps256_ps128(v), _mm256_extractf128_ps(v, 1));
    half = _mm_max_ps(half, _mm_movehl_ps(half, half));
    return _mm_cvtss_f32(_mm_max_ss(half, _mm_movehdup_ps(half)));
}

/* ---- y = x Wᵀ + b in float32, on the weights as torch stores them ---- */

INLINE void float_tile(const int rows, const float *x, const float *w, __m128 bias, float *y,
                       int64_t inner, int64_t outputs) {
    __m256 total[3][4] = {0};
    for (int64_t k = 0; k < inner; k += 8) {
        __m256 input[3];
        UNROLLED for (int r = 0; r < rows; r++) input[r] = _mm256_loadu_ps(x + r * inner + k);
        __builtin_prefetch(w + 4 * inner + 4 * k); /* the next four rows of weights */
        __builtin_prefetch(w + 4 * inner + 4 * k + 16);
        UNROLLED for (int c = 0; c < 4; c++) {
            __m256 weight = _mm256_loadu_ps(w + c * inner + k);
            __asm__("" : "+x"(weight)); /* load it once, not once for each row */
            UNROLLED for (int r = 0; r < rows; r++)
                total[r][c] = _mm256_fmadd_ps(input[r], weight, total[r][c]);
        }
    }
    UNROLLED for (int r = 0; r < rows; r++)
        _mm_storeu_ps(y + r * outputs, _mm_add_ps(sums(total[r]), bias));
}

/* `inner` is a multiple of 8, and `outputs` at least 4. */
AVX2 void linear_float(const float *x, const float *w, const float *bias, float *y, int64_t rows,
                       int64_t inner, int64_t outputs, int64_t threads) {
    int64_t block = 3 * (1 + BLOCK_BYTES / (12 * inner)), tiles = outputs / 4;
#pragma omp parallel num_threads(threads) if (rows * inner * outputs > LEAST_SHARED)
    for (int64_t first = 0; first < rows; first += block) {
        int64_t end = MIN(first + block, rows);
#pragma omp for schedule(static) nowait
        for (int64_t tile = 0; tile < tiles; tile++) {
            /* The last tile runs again, moved right, if a few outputs are left over. */
            int passes = tile == tiles - 1 && outputs % 4 ? 2 : 1;
            for (int64_t n = 4 * tile; passes--; n = outputs - 4) {
                __m128 b = bias ? _mm_loadu_ps(bias + n) : _mm_setzero_ps();
                for (int64_t m = first; m < end; m += 3) {
#define TILE(count) float_tile(count, x + m * inner, w + n * inner, b, y + m * outputs + n, inner, outputs)
                    if (end - m >= 3) TILE(3);
                    else if (end - m == 2) TILE(2);
                    else TILE(1);
#undef TILE
                }
            }
        }
    }
}

/* ---- The same in integers, with a scale for each row of x and of W ----
 *
 * AVX2 multiplies unsigned bytes by signed ones, and adds each pair in 16 bits. So x is moved up
 * by 128, which `w_start` takes off again, and W keeps within ±63, so that no pair overflows. */

/* Returns the row's scale. */
INLINE float quantise(const float *x, uint8_t *out, int64_t inner) {
    __m256 top = _mm256_set1_ps(1e-30f);
    for (int64_t k = 0; k < inner; k += 8)
        top = _mm256_max_ps(top, _mm256_andnot_ps(_mm256_set1_ps(-0.0f), _mm256_loadu_ps(x + k)));
    float scale = largest(top) / 127;
    for (int64_t k = 0; k < inner; k += 8) {
        __m256i whole = _mm256_cvtps_epi32(_mm256_div_ps(_mm256_loadu_ps(x + k), _mm256_set1_ps(scale)));
        __m128i words = _mm_packs_epi32(_mm256_castsi256_si128(whole), _mm256_extracti128_si256(whole, 1));
        _mm_storel_epi64((__m128i *)(out + k), _mm_add_epi8(_mm_packs_epi16(words, words), _mm_set1_epi8(-128)));
    }
    return scale;
}

INLINE void int8_tile(const int rows, const uint8_t *x, const float *x_scale, const int8_t *w,
                      const int32_t *w_start, const float *w_scale, const float *bias, float *y,
                      int64_t inner, int64_t outputs, int64_t width) {
    __m256i total[4][2];
    UNROLLED for (int r = 0; r < rows; r++)
        UNROLLED for (int c = 0; c < 2; c++) total[r][c] = _mm256_loadu_si256((void *)(w_start + 8 * c));
#pragma GCC unroll 2
    for (int64_t k = 0; k < inner; k += 4, w += 4 * PANEL) {
        __m256i weight[2] = {_mm256_loadu_si256((void *)w), _mm256_loadu_si256((void *)(w + 32))};
        __builtin_prefetch(w + 2048);
        UNROLLED for (int r = 0; r < rows; r++) {
            int32_t four;
            memcpy(&four, x + r * inner + k, 4);
            UNROLLED for (int c = 0; c < 2; c++) {
                __m256i pairs = _mm256_maddubs_epi16(_mm256_set1_epi32(four), weight[c]);
                total[r][c] = _mm256_add_epi32(total[r][c], _mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
                __asm__("" : "+x"(total[r][c])); /* or the compiler reorders, and runs out of registers */
            }
        }
    }
    UNROLLED for (int r = 0; r < rows; r++) {
        float spare[PANEL], *out = width == PANEL ? y + r * outputs : spare;
        UNROLLED for (int c = 0; c < 2; c++) {
            __m256 scale = _mm256_mul_ps(_mm256_set1_ps(x_scale[r]), _mm256_loadu_ps(w_scale + 8 * c));
            _mm256_storeu_ps(out + 8 * c, _mm256_fmadd_ps(_mm256_cvtepi32_ps(total[r][c]), scale, _mm256_loadu_ps(bias + 8 * c)));
        }
        if (width < PANEL) memcpy(y + r * outputs, spare, 4 * width);
    }
}

/* `w` is [panel][inner / 4][PANEL][4]. It and the three vectors are padded to whole panels.
 * Returns 0 if memory ran out. */
AVX2 int linear_int8(const float *x, const int8_t *w, const int32_t *w_start, const float *w_scale,
                     const float *bias, float *y, int64_t rows, int64_t inner, int64_t outputs,
                     int64_t threads) {
    float *x_scale = malloc(rows * (4 + inner) + 1);
    if (!x_scale) return 0;
    uint8_t *whole = (uint8_t *)(x_scale + rows);
    int64_t block = 4 * (1 + BLOCK_BYTES / (4 * inner));
#pragma omp parallel num_threads(threads) if (rows * inner * outputs > LEAST_SHARED)
    {
#pragma omp for schedule(static)
        for (int64_t m = 0; m < rows; m++) x_scale[m] = quantise(x + m * inner, whole + m * inner, inner);
        for (int64_t first = 0; first < rows; first += block) {
            int64_t end = MIN(first + block, rows);
#pragma omp for schedule(static) nowait
            for (int64_t n = 0; n < outputs; n += PANEL)
                for (int64_t m = first; m < end; m += 4) {
#define TILE(count) int8_tile(count, whole + m * inner, x_scale + m, w + n * inner, w_start + n, \
                              w_scale + n, bias + n, y + m * outputs + n, inner, outputs, MIN(PANEL, outputs - n))
                    if (end - m >= 4) TILE(4);
                    else if (end - m == 3) TILE(3);
                    else if (end - m == 2) TILE(2);
                    else TILE(1);
#undef TILE
                }
        }
    }
    free(x_scale);
    return 1;
}

/* ---- γ · x / √(mean(x²) + ε), for which torch has no single kernel on a CPU ---- */

/* `width` is a multiple of 8. */
AVX2 void rms_norm(const float *x, const float *gamma, float *y, int64_t rows, int64_t width, float eps) {
    for (; rows--; x += width, y += width) {
        __m256 squares[4] = {0};
        for (int64_t k = 0; k < width; k += 8)
            squares[0] = _mm256_fmadd_ps(_mm256_loadu_ps(x + k), _mm256_loadu_ps(x + k), squares[0]);
        float scale = 1 / sqrtf(_mm_cvtss_f32(sums(squares)) / width + eps);
        for (int64_t k = 0; k < width; k++) y[k] = x[k] * scale * gamma[k];
    }
}

/* ---- softmax(scale · q Kᵀ + mask) V, one query at a time ---- */

/* e^x for x ≤ 0, as 2^n · e^r with a short series for the small rest r. It is 0 below −87. */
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

INLINE void attend_one(const float *q, const float *k, const float *v, const float *mask, float *out,
                       int64_t keys, int64_t k_step, int64_t v_step, int64_t width, float scale) {
    while (mask && keys && mask[keys - 1] == -INFINITY) keys--; /* no work on padding */
    float weights[keys + 8];
    for (int64_t s = 0; s < keys; s += 4) {
        __m256 dots[4] = {0};
        for (int64_t d = 0; d < width; d += 8)
            UNROLLED for (int i = 0; i < 4; i++)
                dots[i] = _mm256_fmadd_ps(_mm256_loadu_ps(q + d), _mm256_loadu_ps(k + MIN(s + i, keys - 1) * k_step + d), dots[i]);
        _mm_storeu_ps(weights + s, _mm_mul_ps(sums(dots), _mm_set1_ps(scale)));
    }
    if (mask)
        for (int64_t s = 0; s < keys; s++) weights[s] += mask[s];
    _mm256_storeu_ps(weights + keys, _mm256_set1_ps(-INFINITY));

    __m256 top = _mm256_set1_ps(-1e38f), total[4] = {0};
    for (int64_t s = 0; s < keys; s += 8) top = _mm256_max_ps(top, _mm256_loadu_ps(weights + s));
    top = _mm256_set1_ps(largest(top));
    for (int64_t s = 0; s < keys; s += 8) {
        __m256 power = exponential(_mm256_sub_ps(_mm256_loadu_ps(weights + s), top));
        _mm256_storeu_ps(weights + s, power);
        total[0] = _mm256_add_ps(total[0], power);
    }
    float sum = _mm_cvtss_f32(sums(total));
    __m256 share = _mm256_set1_ps(sum == 0 ? 0 : 1 / sum); /* a query that sees no key gets zeros */

    for (int64_t d = 0; d < width; d += 32) {
        __m256 mixed[4] = {0};
        for (int64_t s = 0; s < keys; s++)
            UNROLLED for (int i = 0; i < 4; i++)
                mixed[i] = _mm256_fmadd_ps(_mm256_set1_ps(weights[s]), _mm256_loadu_ps(v + s * v_step + d + 8 * i), mixed[i]);
        UNROLLED for (int i = 0; i < 4; i++) _mm256_storeu_ps(out + d + 8 * i, _mm256_mul_ps(mixed[i], share));
    }
}

/* Sizes, and for each tensor its strides over batch, head and token, in floats. */
typedef struct {
    int64_t batch, heads, queries, keys, width, threads;
    int64_t q[3], k[3], v[3], mask[3];
} Layout;

/* `width` is a multiple of 32. `out` is (batch, queries, heads, width), ready to be concatenated. */
AVX2 void attention(const float *q, const float *k, const float *v, const float *mask, float *out,
                    const Layout *layout, float scale) {
    Layout at;
    memcpy(&at, layout, sizeof at);
    int64_t work = at.batch * at.heads * at.queries * at.keys * at.width;
#pragma omp parallel for collapse(2) schedule(static) num_threads(at.threads) if (8 * work > LEAST_SHARED)
    for (int64_t b = 0; b < at.batch; b++)
        for (int64_t h = 0; h < at.heads; h++)
            for (int64_t t = 0; t < at.queries; t++)
                attend_one(q + b * at.q[0] + h * at.q[1] + t * at.q[2], k + b * at.k[0] + h * at.k[1],
                           v + b * at.v[0] + h * at.v[1],
                           mask ? mask + b * at.mask[0] + h * at.mask[1] + t * at.mask[2] : NULL,
                           out + ((b * at.queries + t) * at.heads + h) * at.width, at.keys, at.k[2],
                           at.v[2], at.width, scale);
}
