/* From a vocabulary's logits to the few best continuations. */
#include "vectors.h"

typedef struct {
    float *scores;
    const float *offsets;
    float *values;
    int64_t *places, groups, rows, size, count;
} Ranking;

static void normalise_rows(const void *job, Worker worker) {
    const Ranking *r = job;
    int64_t size = r->size;
    EACH_OF_MINE(row, r->rows, worker) {
        float *x = r->scores + row * size, top = peak(x, size), log_total = logf(sum_of_powers(x, size, top, NULL));
        for (int64_t i = 0; i < size; i++) x[i] = x[i] - top - log_total;
    }
}

/* In place. */
void log_softmax(float *logits, int64_t rows, int64_t size, int64_t threads) {
    in_parallel(normalise_rows, &(Ranking){logits, .rows = rows, .size = size}, 8 * rows * size > LEAST_SHARED ? threads : 1);
}

/* Adds a row's x + offset to the `count` best so far, which are in order. A place is `start` + its column. */
void rank_row(const float *x, int64_t size, float offset, int64_t start, float *best, int64_t *where, int64_t count) {
    Floats least = every(best[count - 1]);
    for (int64_t i = 0; i < size; i += LANES) {
        if (!any_above(load_some(x + i, size - i, -INFINITY) + offset, least)) continue;
        for (int64_t column = i; column < MIN(i + LANES, size); column++) {
            int64_t rank = count - 1;
            float value = x[column] + offset;
            if (!(value > best[rank])) continue;
            for (; rank && best[rank - 1] < value; rank--) best[rank] = best[rank - 1], where[rank] = where[rank - 1];
            best[rank] = value, where[rank] = start + column;
        }
        least = every(best[count - 1]);
    }
}

static void rank_groups(const void *job, Worker worker) {
    const Ranking *r = job;
    int64_t size = r->size, count = r->count;
    EACH_OF_MINE(group, r->groups, worker) {
        float *best = r->values + group * count;
        int64_t *where = r->places + group * count;
        for (int64_t i = 0; i < count; i++) best[i] = -INFINITY, where[i] = i;
        for (int64_t row = 0, at = group * r->rows; row < r->rows; row++, at++)
            rank_row(r->scores + at * size, size, r->offsets[at], row * size, best, where, count);
    }
}

/* In each group of `rows` rows, the `count` largest of score + its row's offset, largest first. */
void top(float *scores, const float *offsets, float *values, int64_t *places, int64_t groups, int64_t rows, int64_t size,
         int64_t count, int64_t threads) {
    Ranking job = {scores, offsets, values, places, groups, rows, size, count};
    in_parallel(rank_groups, &job, 2 * groups * rows * size > LEAST_SHARED ? threads : 1);
}
