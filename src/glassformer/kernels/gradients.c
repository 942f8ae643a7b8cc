/* The other costly parts of a training step: the loss, dropout, and attention with its gradient. */
#include "vectors.h"

typedef struct {
    float *logits, *losses, smoothing;
    const int64_t *labels;
    int64_t rows, size;
} Loss;

static void loss_of_rows(const void *job, Worker worker) {
    const Loss *loss = job;
    int64_t size = loss->size;
    EACH_OF_MINE(row, loss->rows, worker) {
        float *x = loss->logits + row * size, of_label = x[loss->labels[row]];
        Floats all = {0};
        for (int64_t i = 0; i < size; i += LANES) all += load_some(x + i, size - i, 0);
        float top = peak(x, size), total = sum_of_powers(x, size, top, x), log_total = top + logf(total);
        float share = 1 / total, floor = loss->smoothing / size;
        for (int64_t i = 0; i < size; i++) x[i] = x[i] * share - floor;
        x[loss->labels[row]] -= 1 - loss->smoothing;
        loss->losses[2 * row] = log_total - of_label, loss->losses[2 * row + 1] = log_total - sum(all) / size;
    }
}

/* Replaces each row of logits by the gradient of its label-smoothed loss: softmax − target.
 * `losses` gets two numbers a row: −log P of the label, and the mean of −log P over all tokens. */
void cross_entropy(float *logits, const int64_t *labels, float *losses, int64_t rows, int64_t size, float smoothing, int64_t threads) {
    in_parallel(loss_of_rows, &(Loss){logits, losses, smoothing, labels, rows, size}, threads);
}

typedef struct {
    const float *x;
    float *y, rate;
    int64_t count;
    uint64_t seed;
} Dropout;

static void drop(const void *job, Worker worker) {
    Dropout d = *(const Dropout *)job;
    int32_t dropped = d.rate * (1 << 24);
    float scale = 1 / (1 - d.rate);
    EACH_OF_MINE(i, d.count, worker) {
        uint32_t hash = (uint32_t)i * 0x9E3779B1u + (uint32_t)d.seed;
        hash = (hash ^ hash >> 16) * 0x85EBCA6Bu + (uint32_t)(d.seed >> 32);
        hash = (hash ^ hash >> 13) * 0xC2B2AE35u;
        d.y[i] = d.x[i] * ((int32_t)(hash >> 8) < dropped ? 0 : scale);
    }
}

/* Whether a value stays follows from a hash of the seed and its place, so no mask is stored. */
void dropout(const float *x, float *y, int64_t count, uint64_t seed, float rate, int64_t threads) {
    in_parallel(drop, &(Dropout){x, y, rate, count, seed}, count > LEAST_SHARED / 4 ? threads : 1);
}

/* ---- Attention on sentences, whose matrices are too small for a library's products ---- */

typedef struct {
    float *at;
    int64_t batch, head, token; /* strides */
} Heads;

/* `weights` has room for (batch, heads, queries, keys rounded up to whole vectors). `width` is a multiple of 8. */
typedef struct {
    Heads q, k, v, M, out, d_q, d_k, d_v; /* going backward, `out` is its gradient */
    float *weights;
    int64_t batch, heads, queries, keys, width, threads;
    double scale;
} Attention;

INLINE float *head_of(Heads x, int64_t b, int64_t h) { return x.at + b * x.batch + h * x.head; }

INLINE void small_tile(const float *a, int64_t a_row, int64_t a_step, const float *b, int64_t b_step, float *c, int64_t c_step,
                       int64_t rows, int64_t inner, const int64_t columns) {
    Floats total[4][2] = {0};
    for (int64_t k = 0; k < inner; k++)
        UNROLLED for (int r = 0; r < 4; r++)
            UNROLLED for (int i = 0; i < PARTS(columns, LANES); i++)
                total[r][i] += a[MIN(r, rows - 1) * a_row + k * a_step] * load_some(b + k * b_step + LANES * i, columns - LANES * i, 0);
    UNROLLED for (int r = 0; r < 4; r++)
        UNROLLED for (int i = 0; i < PARTS(columns, LANES); i++)
            if (r < rows) store_some(c + r * c_step + LANES * i, columns - LANES * i, total[r][i]);
}

/* c = a b, where a has any strides, and `columns` is a multiple of 8. */
static void small_product(const float *a, int64_t a_row, int64_t a_step, const float *b, int64_t b_step, float *c, int64_t c_step,
                          int64_t rows, int64_t inner, int64_t columns) {
    for (int64_t m = 0; m < rows; m += 4) {
        int64_t n = 0;
#define TILES(width) \
    for (; n + width <= columns; n += width) small_tile(a + m * a_row, a_row, a_step, b + n, b_step, c + m * c_step + n, c_step, rows - m, inner, width)
        TILES(PANEL);
        TILES(LANES);
        if (LANES > 8) TILES(LANES / 2);
#undef TILES
    }
}

/* c = a bᵀ, of (queries, width) and (keys, width). */
static void dots(const Attention *at, const float *a, int64_t a_step, const float *b, int64_t b_step, float *c, int64_t padded) {
    _Alignas(64) float turned[WHOLE(at->width) * padded];
    for (int64_t s = 0; s < padded; s += LANES)
        for (int64_t d = 0; d < at->width; d += LANES) {
            Floats v[LANES];
            UNROLLED for (int i = 0; i < LANES; i++) v[i] = load_some(b + MIN(s + i, at->keys - 1) * b_step + d, at->width - d, 0);
            transpose(v);
            UNROLLED for (int i = 0; i < LANES; i++) store(turned + (d + i) * padded + s, v[i]);
        }
    small_product(a, a_step, 1, turned, padded, c, padded, at->queries, at->width, padded);
}

#define HEAD(name) head_of(at.name, item / at.heads, item % at.heads)

static void forward(const void *job, Worker worker) {
    Attention at;
    memcpy(&at, job, sizeof at);
    int64_t padded = WHOLE(at.keys);
    EACH_OF_MINE(item, at.batch * at.heads, worker) {
        float *weights = at.weights + item * at.queries * padded, *M = HEAD(M);
        dots(&at, HEAD(q), at.q.token, HEAD(k), at.k.token, weights, padded);
        for (int64_t t = 0; t < at.queries; t++) {
            float *row = weights + t * padded;
            for (int64_t s = 0; s < padded; s += LANES)
                store(row + s, load(row + s) * (float)at.scale + load_some(M + t * at.M.token + s, at.keys - s, -INFINITY));
            softmax(row, padded);
        }
        small_product(weights, padded, 1, HEAD(v), at.v.token, HEAD(out), at.out.token, at.queries, at.keys, at.width);
    }
}

static void backward(const void *job, Worker worker) {
    Attention at;
    memcpy(&at, job, sizeof at);
    int64_t padded = WHOLE(at.keys);
    EACH_OF_MINE(item, at.batch * at.heads, worker) {
        const float *weights = at.weights + item * at.queries * padded;
        _Alignas(64) float d_scores[at.queries * padded];
        small_product(weights, 1, padded, HEAD(out), at.out.token, HEAD(d_v), at.d_v.token, at.keys, at.queries, at.width);
        dots(&at, HEAD(out), at.out.token, HEAD(v), at.v.token, d_scores, padded);
        for (int64_t row = 0; row < at.queries * padded; row += padded) { /* back through the softmax */
            Floats weighted = {0};
            for (int64_t s = row; s < row + padded; s += LANES) weighted += load(weights + s) * load(d_scores + s);
            float mean = sum(weighted);
            for (int64_t s = row; s < row + padded; s += LANES) store(d_scores + s, load(weights + s) * (load(d_scores + s) - mean) * (float)at.scale);
        }
        small_product(d_scores, padded, 1, HEAD(k), at.k.token, HEAD(d_q), at.d_q.token, at.queries, at.keys, at.width);
        small_product(d_scores, 1, padded, HEAD(q), at.q.token, HEAD(d_k), at.d_k.token, at.keys, at.queries, at.width);
    }
}

void attention_forward(const Attention *at) { in_parallel(forward, at, at->threads); }
void attention_backward(const Attention *at) { in_parallel(backward, at, at->threads); }
