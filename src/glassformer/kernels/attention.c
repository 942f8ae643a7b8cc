/* softmax(cap(scale · Q Kᵀ) + bias) V, for the replay: one query at a time, or tiles of many. */
#include "replay.h"

enum { MANY_QUERIES = 8 }; /* of one sequence, from which it pays to pack its keys and values */

/* tanh z = (1 − e^−2z) / (1 + e^−2z). Near 0 that loses its digits, and the series takes over. */
INLINE Floats soft_cap(Floats x, float cap) {
    Floats z = x / cap, size = larger(z, -z), power = exponential(-2 * size), far = (1 - power) / (1 + power), zz = z * z;
    Floats near = z * (1 + zz * (-1.f / 3 + zz * (2.f / 15 + zz * (-17.f / 315 + zz * (62.f / 2835)))));
    return cap * choose(size < 0.25f, near, choose(z < 0, -far, far));
}

/* Neighbouring queries of one sequence. Key s of group g is at rows[s] + k_at + g · width, and its value likewise at v_at. */
typedef struct {
    const Instruction *step;
    const float *q, *bias;
    float *out, *scratch;
    const void *const *rows;
    int64_t k_at, v_at, known, position, count, sharing, bias_stride;
} Queries;

INLINE Floats load_kept(const void *record, int64_t at, int64_t left, const int halves) {
    return halves ? load_halves((const uint16_t *)record + at, left) : load_some((const float *)record + at, left, 0);
}

/* The keys that the query so many rows on can see. */
INLINE Range seen_by(const Queries *at, int64_t row) {
    return (Range){MAX(0, at->position + row - at->step->behind), MIN(at->known, at->position + row + at->step->ahead + 1)};
}

/* From the products of a query with the keys that it sees, to e^(score − the largest). Returns 1 / their sum. */
INLINE float weigh(const Queries *at, int64_t row, int64_t head, float *scores) {
    Range seen = seen_by(at, row);
    int64_t keys = seen.end - seen.first;
    float scale = at->step->number, cap = at->step->cap;
    const float *bias = at->bias ? at->bias + head * at->bias_stride + seen.first - at->position - row : NULL;
    Floats top = every(-1e38f);
    for (int64_t s = 0; s < keys; s += LANES) {
        Floats score = load(scores + s) * scale;
        if (cap) score = soft_cap(score, cap);
        if (bias) score += load_some(bias + s, keys - s, 0);
        if (keys - s < LANES) score = choose(first_lanes(keys - s), score, every(-INFINITY));
        store(scores + s, score), top = larger(top, score);
    }
    float total = sum_of_powers(scores, WHOLE(keys), largest(top), scores);
    return total == 0 ? 0 : 1 / total;
}

/* It takes all heads through four keys at a time, since those lie together. */
INLINE void attend_one(const Queries *at, Range heads, int from_afar, const int64_t width, const int halves) {
    Range seen = seen_by(at, 0);
    const void *const *rows = at->rows + seen.first;
    int64_t keys = seen.end - seen.first, padded = WHOLE(keys), first_group = heads.first / at->sharing, size = halves ? 2 : 4;
#define EACH_HEAD for (int64_t h = heads.first, g = first_group; h < heads.end; g += ++h == (g + 1) * at->sharing)
    for (int64_t s = 0; s < keys; s += 4) {
        const char *row[4], *next[4];
        UNROLLED for (int i = 0; i < 4; i++) row[i] = rows[MIN(s + i, keys - 1)], next[i] = rows[MIN(s + 4 + i, keys - 1)];
        EACH_HEAD {
            Floats dots[4] = {0};
            for (int64_t d = 0; d < width; d += LANES)
                UNROLLED for (int i = 0; i < 4; i++) {
                    dots[i] += load_some(at->q + h * width + d, width - d, 0) * load_kept(row[i], at->k_at + g * width + d, width - d, halves);
                    if (d * size % 64 || !from_afar) continue;
                    __builtin_prefetch(row[i] + size * (at->v_at + g * width + d), 0, 2);
                    __builtin_prefetch(next[i] + size * (at->k_at + g * width + d));
                }
            Floats scores = sums(dots);
            memcpy(at->scratch + h * padded + s, &scores, 16);
        }
    }
    float shares[heads.end];
    EACH_HEAD shares[h] = weigh(at, 0, h, at->scratch + h * padded);
    EACH_HEAD for (int64_t d = 0; d < width; d += 4 * LANES) {
        Floats mixed[4] = {0};
        for (int64_t s = 0; s < keys; s++)
            UNROLLED for (int i = 0; i < 4; i++) if (d + LANES * i < width)
                mixed[i] += at->scratch[h * padded + s] * load_kept(rows[s], at->v_at + g * width + d + LANES * i, width - d - LANES * i, halves);
        UNROLLED for (int i = 0; i < 4; i++) store_some(at->out + h * width + d + LANES * i, width - d - LANES * i, mixed[i] * shares[h]);
    }
}

/* total = a · panel, for TILE_ROWS rows of a, of which those beyond `rows` repeat the last. */
INLINE void tile(const float *a, int64_t stride, int64_t rows, const float *panel, int64_t depth, Floats total[TILE_ROWS][2]) {
    const float *row[TILE_ROWS];
    UNROLLED for (int r = 0; r < TILE_ROWS; r++) row[r] = a + MIN(r, rows - 1) * stride, total[r][0] = total[r][1] = every(0);
    for (int64_t k = 0; k < depth; k++)
        UNROLLED for (int r = 0; r < TILE_ROWS; r++)
            UNROLLED for (int c = 0; c < 2; c++) total[r][c] += load(panel + k * PANEL + LANES * c) * row[r][k];
}

/* One group's Kᵀ as panels of PANEL keys, and its V as panels of PANEL columns. */
static void pack(const Queries *at, int64_t group, Range all, int64_t width, float *k, float *v) {
    int64_t keys = all.end - all.first, halves = at->step->halves;
    for (int64_t s = 0; s < PANEL * PARTS(keys, PANEL); s += LANES)
        for (int64_t d = 0; d < width; d += LANES) {
            Floats square[LANES];
            UNROLLED for (int i = 0; i < LANES; i++)
                square[i] = load_kept(at->rows[all.first + MIN(s + i, keys - 1)], at->k_at + group * width + d, width - d, halves);
            transpose(square);
            UNROLLED for (int i = 0; i < LANES; i++) store(k + (s / PANEL * WHOLE(width) + d + i) * PANEL + s % PANEL, square[i]);
        }
    for (int64_t s = 0; s < keys; s++)
        for (int64_t d = 0; d < PANEL * PARTS(width, PANEL); d += LANES) {
            Floats part = d < width ? load_kept(at->rows[all.first + s], at->v_at + group * width + d, width - d, halves) : every(0);
            store(v + (d / PANEL * keys + s) * PANEL + d % PANEL, part);
        }
}

INLINE int64_t packed_floats(int64_t keys, int64_t width) { return PARTS(keys, PANEL) * PARTS(width, PANEL) * PANEL * PANEL; }
INLINE int64_t score_floats(int64_t keys) { return PANEL * PARTS(keys, PANEL) + 16 + LANES; }

static void attend_many(const Queries *at, Range heads) {
    Range all = {seen_by(at, 0).first, seen_by(at, at->count - 1).end};
    int64_t stride = at->step->width, width = stride / at->step->heads, keys = all.end - all.first, padded = score_floats(keys);
    float *k = at->scratch, *v = k + packed_floats(keys, width), *scores = v + packed_floats(keys, width);
    for (int64_t h = heads.first; h < heads.end; h++) {
        if (h == heads.first || h % at->sharing == 0) pack(at, h / at->sharing, all, width, k, v);
        for (int64_t m = 0; m < at->count; m += TILE_ROWS) {
            int64_t rows = MIN(TILE_ROWS, at->count - m);
            int64_t first = seen_by(at, m).first - all.first, end = seen_by(at, m + rows - 1).end - all.first;
            Floats total[TILE_ROWS][2];
            float shares[TILE_ROWS];
            for (int64_t s = first - first % PANEL; s < end; s += PANEL) {
                tile(at->q + m * stride + h * width, stride, rows, k + s * WHOLE(width), width, total);
                UNROLLED for (int r = 0; r < TILE_ROWS; r++)
                    UNROLLED for (int c = 0; c < 2; c++) store(scores + r * padded + s + LANES * c, total[r][c]);
            }
            for (int64_t r = 0; r < rows; r++) {
                Range seen = seen_by(at, m + r);
                float *row = scores + r * padded - all.first;
                shares[r] = weigh(at, m + r, h, row + seen.first);
                for (int64_t s = all.first + first; s < seen.first; s++) row[s] = 0;
                for (int64_t s = seen.end; s < all.first + end; s++) row[s] = 0;
            }
            for (int64_t d = 0; d < width; d += PANEL) {
                tile(scores + first, padded, rows, v + d * keys + first * PANEL, end - first, total);
                UNROLLED for (int r = 0; r < TILE_ROWS; r++)
                    UNROLLED for (int c = 0; c < 2; c++) if (r < rows)
                        store_some(at->out + (m + r) * stride + h * width + d + LANES * c, width - d - LANES * c, total[r][c] * shares[r]);
            }
        }
    }
}

/* It starts with the places of the keys, for those that are in registers. */
int64_t attention_scratch(const Run *run, const Instruction *step) {
    int64_t keys = run->most_keys, many = 2 * packed_floats(keys, step->width / step->heads) + TILE_ROWS * score_floats(keys);
    return 32 * PARTS(keys, 16) + MAX(step->heads * WHOLE(keys), run->longest >= MANY_QUERIES ? many : 0);
}

void attention(const Block *block, const Instruction *step) {
    const Run *run = block->run;
    const int64_t *sequences = run->sequence + block->first;
    int64_t d_head = step->width / step->heads, kv_width = step->groups * d_head;
    Range mine = share_of(block->rows * step->heads, block->worker);
    const void *before = NULL;
    for (int64_t m = 0, count; m < block->rows; m += count) {
        for (count = 1; m + count < block->rows && sequences[m + count] == sequences[m];) count++;
        if (count < MANY_QUERIES) count = 1;
        /* The threads share the rows' heads in order. These queries' count as one head after another. */
        Range heads = {PARTS(MAX(0, mine.first - m * step->heads), count), MIN(step->heads, PARTS(MAX(0, mine.end - m * step->heads), count))};
        if (heads.first >= heads.end) continue;
        int64_t position = run->position[block->first + m], source = sequences[m] / run->sequences_per_source;
        Queries at = {step, reg(block, step->a) + m * step->width, step->biased ? run->program.bias : NULL, reg(block, step->out) + m * step->width,
                      block->scratch + 32 * PARTS(run->most_keys, 16), NULL, step->offset, step->offset + kv_width,
                      step->operation == ATTEND_STORED ? position + count : run->lengths[source], position, count,
                      step->heads / step->groups, run->program.bias_stride};
        if (step->operation == ATTEND_STORED) at.rows = (const void *const *)run->own.records + sequences[m] * run->own.capacity;
        else if (step->operation == ATTEND_SOURCE) at.rows = (const void *const *)run->source.records + source * run->source.capacity;
        else {
            const void **places = (const void **)block->scratch;
            for (int64_t s = 0; s < at.known; s++) places[s] = block->registers + (m - position + s) * kv_width;
            at.rows = places, at.k_at = step->b * block->rows, at.v_at = step->c * block->rows;
        }
        /* Keys that the row before has just read are in the cache. */
        int from_afar = run->longest == 1 && (step->operation == ATTEND_STORED || at.rows[0] != before);
        before = at.rows[0];
#define WITH_WIDTH(width) (step->halves ? attend_one(&at, heads, from_afar, width, 1) : attend_one(&at, heads, from_afar, width, 0))
        if (count > 1) attend_many(&at, heads);
        else d_head == 32 ? WITH_WIDTH(32) : d_head == 64 ? WITH_WIDTH(64) : WITH_WIDTH(d_head);
    }
}
