/* y = x Wᵀ + b in 8-bit integers, with a scale for each row of x and of W.
 *
 * A trained model's inputs mostly point one way, so an error in a weight would be multiplied by the
 * same large number at every token. Each row's share of that direction u therefore stays a float:
 * x·w = (x·u)(w·u) + the product of what is left of both, and only the rest is rounded.
 *
 * Each output row depends on its own input row alone, so a sentence does not change with its
 * neighbours. x86 multiplies unsigned bytes by signed ones, so x is moved up by ZERO_POINT, which
 * `starts` takes off again. */
#include "linear.h"

enum { ROWS = LARGEST_WEIGHT < 127 && LANES == 8 ? 4 : TILE_ROWS }; /* plain AVX2 needs spare registers */

enum { MIXED = 64 };

const int64_t int8_layout[] = {PANEL, LARGEST_WEIGHT, ZERO_POINT};

/* The Hadamard transform of MIXED values of x − share · u. It keeps dot products, and spreads an outlier
 * over its neighbours, so that the outlier does not leave them only a few integers. */
INLINE void mix(const float *x, float share, const float *u, Floats *out) {
    Floats v[MIXED / LANES];
    UNROLLED for (int i = 0; i < MIXED / LANES; i++) {
        v[i] = (load(x + LANES * i) - share * load(u + LANES * i)) / 8; /* √MIXED */
#define SIGN(lane, span) (lane & span ? -1 : 1)
#define STEP(span) v[i] = v[i] * (Floats){EACH_LANE(SIGN, span)} + SHUFFLED(v[i], v[i], SWAPPED, span);
        EACH_SPAN(STEP)
    }
    UNROLLED for (int span = 1; span < MIXED / LANES; span *= 2)
        UNROLLED for (int i = 0; i < MIXED / LANES; i++) if (!(i & span)) {
            Floats a = v[i], b = v[i | span];
            v[i] = a + b, v[i | span] = a - b;
        }
    UNROLLED for (int i = 0; i < MIXED / LANES; i++) out[i] = v[i];
}

INLINE float dot(const float *x, const float *u, int64_t inner) {
    Floats totals[4] = {0};
    int64_t k = 0;
    for (; k + 4 * LANES <= inner; k += 4 * LANES)
        UNROLLED for (int i = 0; i < 4; i++) totals[i] += load(x + k + LANES * i) * load(u + k + LANES * i);
    for (; k < inner; k += LANES) totals[0] += load_some(x + k, inner - k, 0) * load_some(u + k, inner - k, 0);
    return sum(totals[0] + totals[1] + totals[2] + totals[3]);
}

typedef struct {
    float scale, share;
} Rounded;

/* It may write up to 8 bytes beyond `inner`. */
INLINE Rounded to_bytes(const Matrix *matrix, const float *x, uint8_t *out, int most, int zero) {
    int64_t inner = matrix->inner, mixed = inner - inner % MIXED;
    const float *u = matrix->direction, share = dot(x, u, inner);
    Floats top = every(1e-30f), rest[PARTS(inner, LANES)];
    for (int64_t k = 0; k < mixed; k += MIXED) mix(x + k, share, u + k, rest + k / LANES);
    for (int64_t k = mixed; k < inner; k += LANES) rest[k / LANES] = load_some(x + k, inner - k, 0) - share * load_some(u + k, inner - k, 0);
    Floats other = top; /* two, so that neither waits for itself */
    for (int64_t i = 0, last = PARTS(inner, LANES) - 1; i <= last; i += 2)
        top = larger(top, (Floats)((Ints)rest[i] & INT32_MAX)), other = larger(other, (Floats)((Ints)rest[MIN(i + 1, last)] & INT32_MAX));
    float scale = largest(larger(top, other)) / most, factor = 1 / scale;
    for (int64_t k = 0; k < inner; k += LANES) store_bytes(out + k, (nearest(rest[k / LANES] * factor) + zero) & 255);
    return (Rounded){scale, share};
}

void quantise(const Matrix *matrix, const float *x, uint8_t *out) {
    Rounded row = to_bytes(matrix, x, out, 127, ZERO_POINT);
    memcpy(out + matrix->inner, &row, sizeof row);
}

/* Fills a matrix that has only its direction from the float weights of its outputs `first` to `end`. Returns 0 if memory ran out. */
int pack_int8(const Matrix *matrix, const float *w, int64_t first, int64_t end) {
    int64_t inner = matrix->inner;
    int8_t *row = malloc(inner + SCALE_BYTES);
    if (!row) return 0;
    for (int64_t n = first; n < end; n++, w += inner) {
        int8_t *to = (int8_t *)matrix->weights + n / PANEL * PANEL * inner + n % PANEL * 4;
        int32_t total = 0;
        Rounded rounded = to_bytes(matrix, w, (uint8_t *)row, LARGEST_WEIGHT, 0);
        ((float *)matrix->scales)[n] = rounded.scale, ((float *)matrix->shares)[n] = rounded.share;
        for (int64_t k = 0; k < inner; k += 4) memcpy(to + k * PANEL, row + k, 4);
        for (int64_t k = 0; k < inner; k++) total += row[k];
        ((int32_t *)matrix->starts)[n] = -ZERO_POINT * total;
    }
    free(row);
    return 1;
}

/* From the sums of row x with outputs n and on, to floats. */
INLINE void finish(const Matrix *matrix, int64_t n, const uint8_t *x, Ints total, float *y) {
    Floats scale = (Floats)repeated(x + matrix->inner) * load(matrix->scales + n);
    Floats unrounded = (Floats)repeated(x + matrix->inner + 4) * load(matrix->shares + n) + load(matrix->bias + n);
    store_some(y, matrix->outputs - n, as_floats(total) * scale + unrounded);
}

/* Meanwhile it fetches from `ahead` on, `pace` bytes at each step. */
INLINE void tile(const int rows, const Matrix *matrix, int64_t n, const uint8_t *x, float *y, const int8_t *ahead, int64_t pace) {
    int64_t inner = matrix->inner, stride = inner + SCALE_BYTES, outputs = matrix->outputs;
    const int8_t *w = (const int8_t *)matrix->weights + n * inner;
    Ints total[ROWS][2];
    UNROLLED for (int r = 0; r < rows; r++) {
        UNROLLED for (int c = 0; c < 2; c++) total[r][c] = (Ints)load(matrix->starts + n + LANES * c);
        UNROLLED for (int i = 0; i < PANEL; i += 16) __builtin_prefetch(y + r * outputs + i, 1);
    }
#pragma GCC unroll 2
    for (int64_t k = 0; k < inner; k += 4, w += 4 * PANEL, ahead += pace) {
        Ints weight[2] = {(Ints)load(w), (Ints)load(w + 4 * LANES)};
        __builtin_prefetch(ahead, 0, 2);
        if (rows < ROWS && LANES > 8) __builtin_prefetch(ahead + 64, 0, 2);
        UNROLLED for (int r = 0; r < rows; r++)
            UNROLLED for (int c = 0; c < 2; c++) total[r][c] = add_fours(total[r][c], repeated(x + r * stride + k), weight[c]);
    }
    UNROLLED for (int c = 0; c < 2; c++)
        UNROLLED for (int r = 0; r < rows; r++) finish(matrix, n + LANES * c, x + r * stride, total[r][c], y + r * outputs + LANES * c);
}

#if AMX
/* The same sums as `tile` makes, for at least 16 rows. A last tile overlaps the one before. */
INLINE void by_amx(const Matrix *matrix, const uint8_t *x, float *y, int64_t rows, Worker worker) {
    int64_t inner = matrix->inner, stride = inner + SCALE_BYTES, outputs = matrix->outputs;
    int64_t block = 32 * PARTS(PARTS(rows, PARTS(rows, 256)), 32);
    amx_begin();
    for (int64_t first = 0; first < rows; first += block)
        EACH_OF_MINE(panel, PARTS(outputs, PANEL), worker) {
            int64_t n = panel * PANEL, end = MIN(first + block, rows), lines = PARTS(32, PARTS(end - first, 32));
            const char *w = (const char *)matrix->weights + n * inner, *ahead = w + PANEL * inner;
            for (int64_t m = first; m < end; m += 32, ahead += lines * inner) {
                int64_t height = end - m > 16 && end >= 32 ? 32 : 16, top = MIN(m, end - height);
                Floats total[32][2];
                amx_product(0, height, (const char *)x + top * stride, stride, w, inner, total, ahead, lines);
                for (int64_t r = m - top; r < height; r++)
                    UNROLLED for (int c = 0; c < 2; c++) {
                        Ints whole = (Ints)total[r][c] + (Ints)load(matrix->starts + n + LANES * c);
                        finish(matrix, n + LANES * c, x + (top + r) * stride, whole, y + (top + r) * outputs + n + LANES * c);
                        __builtin_prefetch(y + (top + r) * outputs + n + PANEL + LANES * c, 1);
                    }
                m -= 32 - height;
            }
        }
    amx_end();
}
#endif

void linear_int8(const Matrix *given, const uint8_t *x, float *y, int64_t rows, Worker worker) {
    const Matrix copy = *given, *matrix = &copy; /* which no store can change, so it stays in registers */
#if AMX
    if (rows >= 16 && matrix->inner % 64 == 0) return by_amx(matrix, x, y, rows, worker);
#endif
    int64_t inner = matrix->inner, fitting = MIN(128, MAX(ROWS, BLOCK_BYTES / inner));
    int64_t block = ROWS * PARTS(PARTS(rows, PARTS(rows, fitting)), ROWS);
    for (int64_t first = 0; first < rows; first += block) {
        int64_t end = MIN(first + block, rows), pace = PARTS(4 * PANEL, PARTS(end - first, ROWS));
        EACH_OF_MINE(panel, PARTS(matrix->outputs, PANEL), worker) {
            int64_t n = panel * PANEL;
            const int8_t *ahead = (const int8_t *)matrix->weights + n * inner + (end - first > ROWS ? PANEL * inner : 4096);
#define TILE(count) tile(MIN(count, ROWS), matrix, n, x + m * (inner + SCALE_BYTES), y + m * matrix->outputs + n, ahead, pace)
            for (int64_t m = first; m < end; m += ROWS, ahead += inner / 4 * pace) WITH_ROWS(MIN(ROWS, end - m), TILE)
#undef TILE
        }
    }
}
