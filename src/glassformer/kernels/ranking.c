/* From a vocabulary's logits to the few best continuations. */
#include "vectors.h"

/* In place. */
AVX2 void log_softmax(float *logits, int64_t rows, int64_t size, int64_t threads) {
#pragma omp parallel for schedule(static) num_threads(threads) if (8 * rows * size > LEAST_SHARED)
    for (int64_t row = 0; row < rows; row++) {
        float *x = logits + row * size, top = peak(x, size), log_total = logf(sum_of_powers(x, size, top, NULL));
        for (int64_t i = 0; i < size; i++) x[i] = x[i] - top - log_total;
    }
}

/* In each group of `rows` rows, the `count` largest of score + its row's offset, largest first. */
AVX2 void top(const float *scores, const float *offsets, float *values, int64_t *places, int64_t groups, int64_t rows,
              int64_t size, int64_t count, int64_t threads) {
#pragma omp parallel for schedule(static) num_threads(threads) if (2 * groups * rows * size > LEAST_SHARED)
    for (int64_t group = 0; group < groups; group++) {
        float *best = values + group * count;
        int64_t *where = places + group * count;
        for (int64_t i = 0; i < count; i++) best[i] = -INFINITY, where[i] = i;
        for (int64_t row = 0; row < rows; row++) {
            const float *x = scores + (group * rows + row) * size;
            float offset = offsets[group * rows + row];
            for (int64_t i = 0; i < size; i += 8) {
                __m256 v = load_some(x + i, size - i, -INFINITY) + offset;
                for (int lanes = _mm256_movemask_ps(_mm256_cmp_ps(v, _mm256_set1_ps(best[count - 1]), _CMP_GT_OQ)); lanes; lanes &= lanes - 1) {
                    int64_t column = i + __builtin_ctz(lanes), rank = count - 1;
                    float value = x[column] + offset;
                    if (value <= best[rank]) continue;
                    for (; rank && best[rank - 1] < value; rank--) best[rank] = best[rank - 1], where[rank] = where[rank - 1];
                    best[rank] = value, where[rank] = row * size + column;
                }
            }
        }
    }
}
