/* Matrix products for training, in 16-bit integers, which x86 multiplies twice as fast as floats.
 *
 * Each row of A and column of B is cut into runs of DEPTH values, and each run is scaled to a length
 * of 2^15. By Cauchy–Schwarz no sum of products can then overflow 32 bits, and about 12 bits of a
 * typical value are kept: more than bfloat16 or float16 keep. The runs' results are added as floats.
 * AMX multiplies bfloat16 instead, which needs no scale.
 */
#include "vectors.h"

enum {
    DEPTH = 256,
    LINES = PANEL,      /* rows of A or columns of B that are packed side by side */
    BLOCK = 64 / LINES, /* panels of A that stay in the cache while those of B pass */
    PAIRS = DEPTH / 2 * LINES
};
static const float LENGTH = 32766;

typedef struct {
    _Alignas(64) int32_t pairs[PAIRS]; /* two neighbours of a line in each */
    float scales[LINES];
} Panel;

/* Value k of line i is at[i * across + k * along]. One of the two strides is 1. */
typedef struct {
    const float *at;
    int64_t next, across, along; /* `next` leads to the next matrix of a batch */
} Operand;

/* c = alpha · a b + beta · addend, for each of `count` matrices. `addend` may be c, or null.
 * If c is known to be symmetric, and its panels are whole, the upper half is copied from the lower. */
typedef struct {
    Operand a, b, addend;
    float *c;
    int64_t count, rows, inner, columns, threads, symmetric;
    double alpha, beta;
} Product;

INLINE Ints rounded(Floats v) { return AMX ? ((Ints)v + 0x8000) >> 16 : nearest(v); }

INLINE Floats scales_of(Floats squares) {
    if (AMX) return every(1);
    UNROLLED for (int i = 0; i < LANES; i++) squares[i] = sqrtf(squares[i] + 1e-32f);
    return squares / LENGTH;
}

/* For lines that lie side by side. The result is pairs[k / 2][line]. */
INLINE void pack_across(Panel *panel, const float *x, int64_t along, int64_t lines, int64_t depth) {
    Floats squares[2] = {0}, factors[2];
    for (int64_t k = 0; k < depth; k++)
        UNROLLED for (int half = 0; half < 2; half++) {
            Floats v = load_some(x + k * along + LANES * half, lines - LANES * half, 0);
            squares[half] += v * v;
            __builtin_prefetch(x + k * along + LINES + LANES * half);
        }
    UNROLLED for (int half = 0; half < 2; half++) {
        store(panel->scales + LANES * half, scales_of(squares[half]));
        factors[half] = 1 / load(panel->scales + LANES * half);
    }
    for (int64_t k = 0; k < depth; k += 2)
        UNROLLED for (int half = 0; half < 2; half++) {
            const float *from = x + k * along + LANES * half;
            Ints low = rounded(load_some(from, lines - LANES * half, 0) * factors[half]), high = {0};
            if (k + 1 < depth) high = rounded(load_some(from + along, lines - LANES * half, 0) * factors[half]);
            store(panel->pairs + k / 2 * LINES + LANES * half, (Floats)((low & 0xFFFF) | high << 16));
        }
    if (AMX) memset(panel->pairs + PARTS(depth, 2) * LINES, 0, 4 * LINES * (WHOLE(PARTS(depth, 2)) - PARTS(depth, 2)));
}

/* For lines whose own values lie together. The result is pairs[line][k / 2]. */
INLINE void pack_along(Panel *panel, const float *x, int64_t across, int64_t lines, int64_t depth) {
    for (int64_t first = 0; first < LINES; first += 4) {
        Floats squares[4] = {0};
        const float *line[4];
        UNROLLED for (int i = 0; i < 4; i++) line[i] = x + MIN(first + i, lines - 1) * across;
        for (int64_t k = 0; k < depth; k += LANES)
            UNROLLED for (int i = 0; i < 4; i++) {
                Floats v = load_some(line[i] + k, depth - k, 0);
                squares[i] += v * v;
                __builtin_prefetch(line[i] + 4 * across + k);
            }
        Floats scales = scales_of(sums(squares)), factors = 1 / scales;
        memcpy(panel->scales + first, &scales, 16);
        for (int64_t k = 0; k < depth; k += 2 * LANES)
            UNROLLED for (int i = 0; i < 4; i++) {
                Ints low = rounded(load_some(line[i] + k, depth - k, 0) * factors[i]);
                Ints high = rounded(load_some(line[i] + k + LANES, depth - k - LANES, 0) * factors[i]);
                store(panel->pairs + (first + i) * (DEPTH / 2) + k / 2, (Floats)narrowed(low, high));
            }
    }
}

static void pack(Panel *panel, Operand x, int64_t line, int64_t lines, int64_t k, int64_t inner) {
    const float *from = x.at + line * x.across + k * x.along;
    int64_t depth = MIN(DEPTH, inner - k);
    if (x.along == 1) pack_along(panel, from, x.across, lines - line, depth);
    else if (lines - line >= LINES) pack_across(panel, from, x.along, LINES, depth);
    else pack_across(panel, from, x.along, lines - line, depth);
}

/* As pairs[line][k / 2] if `by_line`, and else as pairs[k / 2][line], however x lies. */
INLINE void pack_as(const int by_line, Panel *panel, Operand x, int64_t line, int64_t lines, int64_t k, int64_t inner) {
    Panel turned;
    if (by_line == (x.along == 1)) return pack(panel, x, line, lines, k, inner);
    pack(&turned, x, line, lines, k, inner);
    memcpy(panel->scales, turned.scales, sizeof turned.scales);
    for (int64_t pair = 0; 2 * pair < MIN(DEPTH, inner - k); pair += LANES)
        for (int first = 0; first < LINES; first += LANES) {
#define PLACE(by_line) (by_line ? (first + i) * (DEPTH / 2) + pair : (pair + i) * LINES + first)
            Floats v[LANES];
            UNROLLED for (int i = 0; i < LANES; i++) v[i] = load(turned.pairs + PLACE(!by_line));
            transpose(v);
            UNROLLED for (int i = 0; i < LANES; i++) store(panel->pairs + PLACE(by_line), v[i]);
        }
}

/* `height` rows of c, from `row` of panel a on, by up to LINES columns. */
INLINE void tile(const int height, const int by_line, const Panel *a, int row, const Panel *b, int64_t pairs, float alpha,
                 float beta, const float *addend, int64_t addend_step, float *c, int64_t c_step, int64_t rows, int64_t columns) {
    Ints total[TILE_ROWS][2] = {0};
    const int32_t *left = a->pairs + row * (by_line ? DEPTH / 2 : 1), *right = b->pairs;
    UNROLLED for (int r = 0; r < height; r++)
        UNROLLED for (int i = 0; i < LINES; i += 16) __builtin_prefetch(c + (row + r) * c_step + LINES + i, 1);
#pragma GCC unroll 2
    for (; pairs--; left += by_line ? 1 : LINES, right += LINES) {
        Ints column[2] = {(Ints)load(right), (Ints)load(right + LANES)};
        UNROLLED for (int r = 0; r < height; r++)
            UNROLLED for (int half = 0; half < 2; half++)
                total[r][half] = add_pairs(total[r][half], repeated(left + r * (by_line ? DEPTH / 2 : 1)), column[half]);
    }
    UNROLLED for (int r = 0; r < height; r++)
        UNROLLED for (int half = 0; half < 2; half++) {
            if (row + r >= rows) return;
            Floats v = as_floats(total[r][half]) * (alpha * a->scales[row + r]) * load(b->scales + LANES * half);
            if (addend) v += beta * load_some(addend + (row + r) * addend_step + LANES * half, columns - LANES * half, 0);
            store_some(c + (row + r) * c_step + LANES * half, columns - LANES * half, v);
        }
}

static void multiply_panels(const Product *p, const Panel *a, const Panel *b, int64_t row, int64_t column, int64_t k) {
    int64_t pairs = PARTS(MIN(DEPTH, p->inner - k), 2), rows = p->rows - row, columns = p->columns - column;
    int64_t step = k ? p->columns : p->addend.across;
    float *c = p->c + row * p->columns + column, beta = k ? 1 : p->beta;
    const float *addend = k ? c : p->addend.at ? p->addend.at + row * step + column : NULL;
#if AMX
    Floats total[LINES][2];
    amx_product(1, LINES, (const char *)a->pairs, 2 * DEPTH, (const char *)b->pairs, 4 * pairs, total, NULL, 0);
    for (int r = 0; r < MIN(rows, LINES); r++)
        UNROLLED for (int half = 0; half < 2; half++) {
            Floats v = total[r][half] * (float)p->alpha;
            if (addend) v += beta * load_some(addend + r * step + LANES * half, columns - LANES * half, 0);
            store_some(c + r * p->columns + LANES * half, columns - LANES * half, v);
            __builtin_prefetch(c + r * p->columns + LINES + LANES * half, 1);
        }
#else
#define TILE(height, by_line, first) tile(height, by_line, a, first, b, pairs, p->alpha, beta, addend, step, c, p->columns, rows, columns)
    int first = 0;
    for (; first + TILE_ROWS <= LINES && first < rows; first += TILE_ROWS) p->a.along == 1 ? TILE(TILE_ROWS, 1, first) : TILE(TILE_ROWS, 0, first);
    if (LINES % TILE_ROWS && first < rows) p->a.along == 1 ? TILE(LINES % TILE_ROWS, 1, first) : TILE(LINES % TILE_ROWS, 0, first);
#undef TILE
#endif
}

static void mirror(float *c, int64_t size) {
    for (int64_t row = LINES; row < size; row += LANES)
        for (int64_t column = 0; column < row - row % LINES; column += LANES) {
            Floats v[LANES];
            UNROLLED for (int i = 0; i < LANES; i++) v[i] = load(c + (row + i) * size + column);
            transpose(v);
            UNROLLED for (int i = 0; i < LANES; i++) store(c + (column + i) * size + row, v[i]);
        }
}

/* One product of the batch, by the worker's team together. `b` has room for all of B. */
static void multiply_one(Product one, int64_t index, Panel *b, Worker worker) {
    one.a.at += index * one.a.next, one.b.at += index * one.b.next, one.c += index * one.rows * one.columns;
    if (one.addend.at) one.addend.at += index * one.addend.next;
    const Product *p = &one;
    int64_t runs = PARTS(p->inner, DEPTH), panels = PARTS(p->columns, LINES);
    int halved = p->symmetric && worker.count == 1 && p->rows == p->columns && p->rows % LINES == 0;
    EACH_OF_MINE(i, runs * panels, worker) pack_as(0, b + i, p->b, i % panels * LINES, p->columns, i / panels * DEPTH, p->inner);
    wait_for_all(worker);
    Range own = share_of(PARTS(p->rows, LINES), worker);
    for (int64_t first = own.first; first < own.end; first += BLOCK)
        for (int64_t run = 0; run < runs; run++) {
            Panel a[BLOCK];
            int64_t count = MIN(BLOCK, own.end - first);
            for (int64_t i = 0; i < count; i++) pack_as(AMX || p->a.along == 1, a + i, p->a, (first + i) * LINES, p->rows, run * DEPTH, p->inner);
            for (int64_t j = 0; j < panels; j++)
                for (int64_t i = halved ? MAX(0, j - first) : 0; i < count; i++)
                    multiply_panels(p, a + i, b + run * panels + j, (first + i) * LINES, j * LINES, run * DEPTH);
        }
    if (halved) mirror(p->c, p->rows);
}

typedef struct {
    Product product;
    Panel *buffer;
    int64_t panels, apart; /* whether each thread takes products of its own */
} Plan;

static void multiply_all(const void *job, Worker worker) {
    const Plan *plan = job;
    amx_begin();
    if (plan->apart)
        for (int64_t i; (i = take_next(worker)) < plan->product.count;)
            multiply_one(plan->product, i, plan->buffer + worker.index * plan->panels, (Worker){0, 1, NULL});
    else
        for (int64_t i = 0; i < plan->product.count; i++) {
            if (i) wait_for_all(worker);
            multiply_one(plan->product, i, plan->buffer, worker);
        }
    amx_end();
}

/* Returns 0 if memory ran out. */
int multiply(const Product *given) {
    Plan plan;
    const Product *p = memcpy(&plan.product, given, sizeof plan.product);
    int64_t threads = p->count * p->rows * p->inner * p->columns < 4 * LEAST_SHARED ? 1 : p->threads;
    plan.panels = PARTS(p->inner, DEPTH) * PARTS(p->columns, LINES), plan.apart = p->count >= threads;
    if (posix_memalign((void **)&plan.buffer, 64, (plan.apart ? threads : 1) * plan.panels * sizeof(Panel))) return 0;
    in_parallel(multiply_all, &plan, threads);
    free(plan.buffer);
    return 1;
}
