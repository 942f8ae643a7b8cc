/* y = x Wᵀ + b in float32, on the weights as torch stores them. */
#include "linear.h"

enum {
    DOT_ROWS = TILE_ROWS > 6 ? 6 : 3,
    MANY_ROWS = 25, /* from which it pays to pack the weights as they pass */
    DEPTH = 8192 / PANEL /* of a packed panel, which stays in the L1 cache */
};

INLINE void add_dots(const int rows, Floats total[][4], const float *x, const float *w, int64_t inner, int64_t left) {
    Floats input[DOT_ROWS];
    UNROLLED for (int r = 0; r < rows; r++) input[r] = load_some(x + r * inner, left, 0);
    UNROLLED for (int c = 0; c < 4; c++) {
        Floats weight = load_some(w + c * inner, left, 0);
#ifdef __x86_64__
        __asm__("" : "+v"(weight)); /* load it once, not once for each row */
#endif
        UNROLLED for (int r = 0; r < rows; r++) total[r][c] += input[r] * weight;
    }
}

INLINE void dot_tile(const int rows, const float *x, const float *w, Floats bias, float *y, int64_t inner, int64_t outputs) {
    Floats total[DOT_ROWS][4] = {0};
    int64_t k = 0;
    for (; k + LANES <= inner; k += LANES) {
        UNROLLED for (int i = 0; i < 4 * LANES; i += 16) __builtin_prefetch(w + 4 * (inner + k) + i); /* the next four rows */
        add_dots(rows, total, x + k, w + k, inner, LANES);
    }
    if (LANES > 8 && k < inner) add_dots(rows, total, x + k, w + k, inner, 8);
    UNROLLED for (int r = 0; r < rows; r++) {
        Floats found = sums(total[r]) + bias;
        memcpy(y + r * outputs, &found, 16);
    }
}

static void by_dot_products(const Matrix *matrix, const float *x, float *y, int64_t rows, Worker worker) {
    const float *w = matrix->weights;
    int64_t inner = matrix->inner, outputs = matrix->outputs;
    EACH_OF_MINE(tile, PARTS(outputs, 4), worker) {
        int64_t n = MIN(4 * tile, outputs - 4); /* the last tile may overlap the one before */
        Floats b = matrix->bias ? load_some(matrix->bias + n, 4, 0) : every(0);
#define TILE(count) dot_tile(MIN(count, DOT_ROWS), x + m * inner, w + n * inner, b, y + m * outputs + n, inner, outputs)
        for (int64_t m = 0; m < rows; m += DOT_ROWS) WITH_ROWS(MIN(DOT_ROWS, rows - m), TILE)
#undef TILE
    }
}

/* y = start + x · panel. Meanwhile it fetches from `ahead` on, `pace` floats at each step. */
INLINE void packed_tile(const int rows, const float *x, int64_t inner, const float *panel, int64_t depth, const float *start,
                        int64_t start_step, float *y, int64_t outputs, int64_t width, const float *ahead, int64_t pace) {
    Floats total[TILE_ROWS][2] = {0};
    UNROLLED for (int r = 0; r < rows; r++)
        UNROLLED for (int i = 0; i < PANEL; i += 16) __builtin_prefetch(y + r * outputs + i, 1);
    for (int64_t k = 0; k < depth; k += 2, ahead += 2 * pace) {
        __builtin_prefetch(ahead, 0, 2);
        UNROLLED for (int i = 0; i < 2; i++)
            UNROLLED for (int r = 0; r < rows; r++)
                UNROLLED for (int c = 0; c < 2; c++) total[r][c] += load(panel + (k + i) * PANEL + LANES * c) * x[r * inner + k + i];
    }
    UNROLLED for (int r = 0; r < rows; r++)
        UNROLLED for (int c = 0; c < 2; c++) {
            if (start) total[r][c] += load_some(start + r * start_step + LANES * c, width - LANES * c, 0);
            store_some(y + r * outputs + LANES * c, width - LANES * c, total[r][c]);
        }
}

static void pack(float *panel, const float *w, int64_t inner, int64_t depth, int64_t width) {
    for (int half = 0; half < PANEL; half += LANES)
        for (int64_t k = 0; k < depth; k += LANES) {
            Floats v[LANES];
            UNROLLED for (int i = 0; i < LANES; i++) v[i] = load_some(w + MIN(half + i, width - 1) * inner + k, depth - k, 0);
            transpose(v);
            UNROLLED for (int i = 0; i < LANES; i++) store(panel + (k + i) * PANEL + half, v[i]);
        }
}

static void by_panels(const Matrix *matrix, const float *x, float *y, int64_t rows, Worker worker) {
    int64_t inner = matrix->inner, outputs = matrix->outputs, pace = PARTS(PANEL, PARTS(rows, TILE_ROWS));
    _Alignas(64) float panel[DEPTH * PANEL];
    EACH_OF_MINE(index, PARTS(outputs, PANEL), worker) {
        int64_t n = PANEL * index, width = MIN(PANEL, outputs - n);
        const float *w = (const float *)matrix->weights + n * inner, *ahead = w + PANEL * inner;
        for (int64_t k = 0; k < inner; k += DEPTH) {
            int64_t depth = MIN(DEPTH, inner - k);
            pack(panel, w + k, inner, depth, width);
            for (int64_t m = 0; m < rows; m += TILE_ROWS, ahead += depth * pace) {
                float *out = y + m * outputs + n;
                const float *start = k ? out : matrix->bias ? matrix->bias + n : NULL;
#define TILE(count) packed_tile(count, x + m * inner + k, inner, panel, depth, start, k ? outputs : 0, out, outputs, width, ahead, pace)
                WITH_ROWS(rows - m, TILE)
#undef TILE
            }
        }
    }
}

/* The two ways add in different orders. With `steady`, a row gives the same bits beside any others. */
void linear_float(const Matrix *matrix, const float *x, float *y, int64_t rows, int steady, Worker worker) {
    int64_t inner = matrix->inner, fitting = MIN(192, MAX(64, 2 * BLOCK_BYTES / (4 * inner)));
    int64_t block = TILE_ROWS * PARTS(PARTS(rows, PARTS(rows, fitting)), TILE_ROWS);
    for (int64_t m = 0; m < rows; m += block)
        (steady || rows >= MANY_ROWS ? by_panels : by_dot_products)(matrix, x + m * inner, y + m * matrix->outputs, MIN(block, rows - m), worker);
}

typedef struct {
    Matrix matrix;
    const float *x;
    uint8_t *bytes;
    float *y;
    int64_t rows, steady;
} Map;

static void map(const void *job, Worker worker) {
    const Map *m = job;
    int64_t inner = m->matrix.inner;
    if (m->bytes) {
        EACH_OF_MINE(row, m->rows, worker) quantise(&m->matrix, m->x + row * inner, m->bytes + row * (inner + SCALE_BYTES));
        wait_for_all(worker);
        linear_int8(&m->matrix, m->bytes, m->y, m->rows, worker);
    } else linear_float(&m->matrix, m->x, m->y, m->rows, m->steady, worker);
}

/* One map of either kind, from floats to floats. Returns 0 if memory ran out. */
int linear(const Matrix *matrix, const float *x, float *y, int64_t rows, int64_t steady, int64_t threads) {
    Map job = {*matrix, x, NULL, y, rows, steady};
    if (matrix->scales && posix_memalign((void **)&job.bytes, 64, rows * (matrix->inner + SCALE_BYTES))) return 0;
    in_parallel(map, &job, rows * matrix->inner * matrix->outputs > LEAST_SHARED ? threads : 1);
    free(job.bytes);
    return 1;
}
