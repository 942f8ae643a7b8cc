/* Matrix products for training, in 16-bit integers, which AVX2 multiplies twice as fast as floats.
 *
 * Each row of A and column of B is cut into runs of DEPTH values, and each run is scaled to a length
 * of 2^15. By Cauchy–Schwarz no sum of products can then overflow 32 bits, and about 12 bits of a
 * typical value are kept: more than bfloat16 or float16 keep. The runs' results are added as floats.
 */
#include "vectors.h"

enum {
    DEPTH = 256,
    LANES = 16,              /* lines, that is rows of A or columns of B, that are packed side by side */
    BLOCK = 4,               /* panels of A that stay in the cache while those of B pass */
    PAIRS = DEPTH / 2 * LANES
};
static const float LENGTH = 32766;

typedef struct {
    int32_t pairs[PAIRS]; /* two neighbours of a line in each */
    float scales[LANES];
} Panel;

/* Value k of line i is at[i * across + k * along]. One of the two strides is 1. */
typedef struct {
    const float *at;
    int64_t next, across, along; /* `next` leads to the next matrix of a batch */
} Operand;

/* c = alpha · a b + beta · addend, for each of `count` matrices. `addend` may be c, or null. */
typedef struct {
    Operand a, b, addend;
    float *c;
    int64_t count, rows, inner, columns, threads;
    double alpha, beta;
} Product;

INLINE __m256 scales_of(__m256 squares) { return _mm256_sqrt_ps(squares + 1e-32f) / LENGTH; }

/* For lines that lie side by side. The result is pairs[k / 2][line]. */
INLINE void pack_across(Panel *panel, const float *x, int64_t along, int64_t lines, int64_t depth) {
    __m256 squares[2] = {0}, factors[2];
    for (int64_t k = 0; k < depth; k++)
        UNROLLED for (int half = 0; half < 2; half++) {
            __m256 v = load_some(x + k * along + 8 * half, lines - 8 * half, 0);
            squares[half] += v * v;
            __builtin_prefetch(x + k * along + LANES);
        }
    UNROLLED for (int half = 0; half < 2; half++) {
        _mm256_storeu_ps(panel->scales + 8 * half, scales_of(squares[half]));
        factors[half] = 1 / scales_of(squares[half]);
    }
    for (int64_t k = 0; k < depth; k += 2)
        UNROLLED for (int half = 0; half < 2; half++) {
            const float *from = x + k * along + 8 * half;
            __m256i low = _mm256_cvtps_epi32(load_some(from, lines - 8 * half, 0) * factors[half]), high = {0};
            if (k + 1 < depth) high = _mm256_cvtps_epi32(load_some(from + along, lines - 8 * half, 0) * factors[half]);
            _mm256_storeu_si256((void *)(panel->pairs + k / 2 * LANES + 8 * half),
                                _mm256_blend_epi16(low, _mm256_slli_epi32(high, 16), 0xAA));
        }
}

/* For lines whose own values lie together. The result is pairs[line][k / 2]. */
INLINE void pack_along(Panel *panel, const float *x, int64_t across, int64_t lines, int64_t depth) {
    for (int64_t first = 0; first < LANES; first += 4) {
        __m256 squares[4] = {0};
        const float *line[4];
        UNROLLED for (int i = 0; i < 4; i++) line[i] = x + MIN(first + i, lines - 1) * across;
        for (int64_t k = 0; k < depth; k += 8)
            UNROLLED for (int i = 0; i < 4; i++) {
                __m256 v = load_some(line[i] + k, depth - k, 0);
                squares[i] += v * v;
                __builtin_prefetch(line[i] + 4 * across + k);
            }
        __m256 scales = scales_of(_mm256_zextps128_ps256(sums(squares))), factors = 1 / scales;
        _mm_storeu_ps(panel->scales + first, _mm256_castps256_ps128(scales));
        for (int64_t k = 0; k < depth; k += 16)
            UNROLLED for (int i = 0; i < 4; i++) {
                __m256i low = _mm256_cvtps_epi32(load_some(line[i] + k, depth - k, 0) * factors[i]);
                __m256i high = _mm256_cvtps_epi32(load_some(line[i] + k + 8, depth - k - 8, 0) * factors[i]);
                _mm256_storeu_si256((void *)(panel->pairs + (first + i) * (DEPTH / 2) + k / 2),
                                    _mm256_permute4x64_epi64(_mm256_packs_epi32(low, high), 0xD8));
            }
    }
}

static AVX2 void pack(Panel *panel, Operand x, int64_t line, int64_t lines, int64_t k, int64_t inner) {
    const float *from = x.at + line * x.across + k * x.along;
    int64_t depth = MIN(DEPTH, inner - k);
    if (x.along == 1) pack_along(panel, from, x.across, lines - line, depth);
    else if (lines - line >= LANES) pack_across(panel, from, x.along, LANES, depth);
    else pack_across(panel, from, x.along, lines - line, depth);
}

/* B is read a vector of lines at a time, so it must be pairs[k / 2][line]. */
static AVX2 void pack_b(Panel *panel, const Product *p, int64_t column, int64_t k) {
    if (p->b.along != 1) return pack(panel, p->b, column, p->columns, k, p->inner);
    Panel by_line;
    pack(&by_line, p->b, column, p->columns, k, p->inner);
    memcpy(panel->scales, by_line.scales, sizeof by_line.scales);
    for (int64_t pair = 0; 2 * pair < MIN(DEPTH, p->inner - k); pair += 8)
        for (int first = 0; first < LANES; first += 8) {
            __m256 v[8];
            UNROLLED for (int i = 0; i < 8; i++) v[i] = _mm256_loadu_ps((void *)(by_line.pairs + (first + i) * (DEPTH / 2) + pair));
            transpose_8x8(v);
            UNROLLED for (int i = 0; i < 8; i++) _mm256_storeu_ps((void *)(panel->pairs + (pair + i) * LANES + first), v[i]);
        }
}

/* `height` rows of c, from `row` of panel a on, by up to LANES columns. */
INLINE void tile(const int height, const int by_line, const Panel *a, int row, const Panel *b, int64_t pairs, float alpha,
                 float beta, const float *addend, int64_t addend_step, float *c, int64_t c_step, int64_t rows, int64_t columns) {
    __m256i total[6][2] = {0};
    const int32_t *left = a->pairs + row * (by_line ? DEPTH / 2 : 1), *right = b->pairs;
    UNROLLED for (int r = 0; r < height; r++) __builtin_prefetch(c + (row + r) * c_step + 2 * LANES, 1);
#pragma GCC unroll 2
    for (; pairs--; left += by_line ? 1 : LANES, right += LANES) {
        __m256i column[2] = {_mm256_loadu_si256((void *)right), _mm256_loadu_si256((void *)(right + 8))};
        UNROLLED for (int r = 0; r < height; r++) {
            __m256i pair = _mm256_set1_epi32(left[r * (by_line ? DEPTH / 2 : 1)]);
            UNROLLED for (int half = 0; half < 2; half++) ADD_PRODUCTS(total[r][half], pair, column[half]);
        }
    }
    UNROLLED for (int r = 0; r < height; r++)
        UNROLLED for (int half = 0; half < 2; half++) {
            if (row + r >= rows) return;
            __m256 v = _mm256_cvtepi32_ps(total[r][half]) * (alpha * a->scales[row + r]) * _mm256_loadu_ps(b->scales + 8 * half);
            if (addend) v += beta * load_some(addend + (row + r) * addend_step + 8 * half, columns - 8 * half, 0);
            store_some(c + (row + r) * c_step + 8 * half, columns - 8 * half, v);
        }
}

static AVX2 void multiply_panels(const Product *p, const Panel *a, const Panel *b, int64_t row, int64_t column, int64_t k) {
    int64_t pairs = PARTS(MIN(DEPTH, p->inner - k), 2), rows = p->rows - row, columns = p->columns - column;
    int64_t step = k ? p->columns : p->addend.across;
    float *c = p->c + row * p->columns + column, beta = k ? 1 : p->beta;
    const float *addend = k ? c : p->addend.at ? p->addend.at + row * step + column : NULL;
#define TILE(height, by_line, first) tile(height, by_line, a, first, b, pairs, p->alpha, beta, addend, step, c, p->columns, rows, columns)
    if (p->a.along == 1) TILE(6, 1, 0), TILE(6, 1, 6), TILE(4, 1, 12);
    else TILE(6, 0, 0), TILE(6, 0, 6), TILE(4, 0, 12);
#undef TILE
}

/* One product of the batch, by `threads` threads together. `b` has room for all of B. */
static AVX2 void multiply_one(Product one, int64_t index, Panel *b, int64_t threads) {
    one.a.at += index * one.a.next, one.b.at += index * one.b.next, one.c += index * one.rows * one.columns;
    if (one.addend.at) one.addend.at += index * one.addend.next;
    const Product *p = &one;
    int64_t runs = PARTS(p->inner, DEPTH), panels = PARTS(p->columns, LANES);
    int64_t block = LANES * MIN(BLOCK, PARTS(p->rows, 2 * LANES * threads));
#pragma omp parallel num_threads(threads) if (threads > 1)
    {
#pragma omp for schedule(static)
        for (int64_t i = 0; i < runs * panels; i++) pack_b(b + i, p, i % panels * LANES, i / panels * DEPTH);
#pragma omp for schedule(dynamic) nowait
        for (int64_t first = 0; first < p->rows; first += block)
            for (int64_t run = 0; run < runs; run++) {
                _Alignas(64) Panel a[BLOCK];
                int64_t count = PARTS(MIN(block, p->rows - first), LANES);
                for (int64_t i = 0; i < count; i++) pack(a + i, p->a, first + i * LANES, p->rows, run * DEPTH, p->inner);
                for (int64_t j = 0; j < panels; j++)
                    for (int64_t i = 0; i < count; i++)
                        multiply_panels(p, a + i, b + run * panels + j, first + i * LANES, j * LANES, run * DEPTH);
            }
    }
}

/* Returns 0 if memory ran out. */
AVX2 int multiply(const Product *given) {
    Product p;
    memcpy(&p, given, sizeof p);
    if (p.count * p.rows * p.inner * p.columns < 4 * LEAST_SHARED) p.threads = 1;
    int64_t panels = PARTS(p.inner, DEPTH) * PARTS(p.columns, LANES), apart = p.count >= p.threads ? p.threads : 1;
    Panel *room = aligned_alloc(64, apart * panels * sizeof(Panel));
    if (!room) return 0;
    if (apart == 1)
        for (int64_t i = 0; i < p.count; i++) multiply_one(p, i, room, p.threads);
    else
#pragma omp parallel for schedule(dynamic) num_threads(apart)
        for (int64_t i = 0; i < p.count; i++) multiply_one(p, i, room + omp_get_thread_num() * panels, 1);
    free(room);
    return 1;
}
