/* Runs a list of tensor operations on rows of tokens. It knows no model: accelerate/capture.py
 * makes the list by watching the forward pass. */
#include "linear.h"

enum { LINEAR, QUANTISE, ADD, MULTIPLY, RELU, GELU, GELU_TANH, SWISH, LAYER_NORM, RMS_NORM, STORE, ROTATE, ATTEND, ATTEND_STORED, ATTEND_SOURCE,
       SCALE, ROUTE, ZERO, GATHER, SCATTER };

enum {
    BLOCK_ROWS = 96,          /* that one thread takes through the whole list, within its cache */
    CACHED_WEIGHTS = 1 << 20  /* so few that each thread may as well read them all */
};

/* `out`, `a`, `b` and `c` are registers: each starts at so many floats times the rows of a block. */
typedef struct {
    int64_t operation, out, a, b, c, width, heads, groups, offset, behind, ahead, biased, pairs; /* see replay.py */
    Matrix matrix; /* or a norm's γ and β */
    double number; /* a norm's ε, the scale of attention's scores, or whether a token's shares add up to 1 */
    double cap;
} Instruction;

/* For each sequence, the address of each token's record of keys and values. */
typedef struct {
    float *const *records;
    int64_t capacity;
} Table;

typedef struct {
    const Instruction *instructions;
    int64_t count, floats, in_width, out, out_width, weights; /* `floats` are all registers' for a row */
    const float *x;
    float *y;
    const int64_t *sequence, *position; /* of each row */
    const int64_t *lengths;             /* of each source */
    Table own, source;
    const float *bias; /* by head, then by the key's position less the query's */
    int64_t bias_stride;
    const float *turns; /* by position and table: the pairs' cosines, then their sines */
    int64_t most_keys, rows, sequences, sequences_per_source, longest, threads;
} Run;

INLINE void normalise(const Instruction *step, const float *x, float *y, int64_t width) {
    const float *gamma = step->matrix.weights, *beta = step->matrix.bias;
    Floats total = {0}, squares = {0};
    if (step->operation == LAYER_NORM)
        for (int64_t k = 0; k < width; k += LANES) total += load_some(x + k, width - k, 0);
    float mean = sum(total) / width;
    for (int64_t k = 0; k < width; k += LANES) {
        Floats centred = load_some(x + k, width - k, mean) - mean;
        squares += centred * centred;
    }
    float scale = 1 / sqrtf(sum(squares) / width + (float)step->number);
    for (int64_t k = 0; k < width; k += LANES) {
        Floats scaled = (load_some(x + k, width - k, 0) - mean) * scale * load_some(gamma + k, width - k, 0);
        store_some(y + k, width - k, beta ? scaled + load_some(beta + k, width - k, 0) : scaled);
    }
}

/* Columns i and i + pairs of one head are a point, which turns. Later columns stay. */
INLINE void rotate(const float *restrict x, float *restrict y, const float *turn, int64_t pairs, int64_t width) {
    for (int64_t i = 0; i < pairs; i++) {
        y[i] = x[i] * turn[i] - x[pairs + i] * turn[pairs + i];
        y[pairs + i] = x[i] * turn[pairs + i] + x[pairs + i] * turn[i];
    }
    memcpy(y + 2 * pairs, x + 2 * pairs, 4 * (width - 2 * pairs));
}

INLINE Floats sigmoid(Floats x) { return 1 / (1 + exponential(-larger(every(-80), x))); }

/* The normal distribution function, within 2e-7 (Abramowitz and Stegun, 26.2.17). */
INLINE Floats normal_below(Floats x) {
    Floats t = 1 / (1 + 0.2316419f * larger(x, -x));
    Floats series = t * (0.319381530f + t * (-0.356563782f + t * (1.781477937f + t * (-1.821255978f + t * 1.330274429f))));
    Floats tail = 0.398942280f * exponential(-0.5f * x * x) * series;
    return choose(x < 0, tail, 1 - tail);
}

/* tanh z = (1 − e^−2z) / (1 + e^−2z). Near 0 that loses its digits, and the series takes over. */
INLINE Floats soft_cap(Floats x, float cap) {
    Floats z = x / cap, size = larger(z, -z), power = exponential(-2 * size), far = (1 - power) / (1 + power), zz = z * z;
    Floats near = z * (1 + zz * (-1.f / 3 + zz * (2.f / 15 + zz * (-17.f / 315 + zz * (62.f / 2835)))));
    return cap * choose(size < 0.25f, near, choose(z < 0, -far, far));
}

/* The softmax of x Wᵀ for the chosen experts, and −1 for the others. */
static void route(const Instruction *step, const float *x, float *shares) {
    const float *w = step->matrix.weights;
    int64_t inner = step->matrix.inner, experts = step->matrix.outputs;
    float scores[experts], chosen = 0;
    for (int64_t e = 0; e < experts; e++) {
        Floats products = {0};
        for (int64_t k = 0; k < inner; k += LANES) products += load_some(x + k, inner - k, 0) * load_some(w + e * inner + k, inner - k, 0);
        scores[e] = sum(products), shares[e] = -1;
    }
    float top = peak(scores, experts), all = sum_of_powers(scores, experts, top, NULL);
    for (int64_t choice = 0; choice < step->groups; choice++) {
        int64_t best = -1;
        for (int64_t e = 0; e < experts; e++)
            if (shares[e] < 0 && (best < 0 || scores[e] > scores[best])) best = e;
        chosen += shares[best] = expf(scores[best] - top);
    }
    for (int64_t e = 0; e < experts; e++)
        if (!(shares[e] < 0)) shares[e] /= step->number ? chosen : all;
}

/* Some heads of one token. Key s of group g is at rows[s] + k_at + g · width, and its value likewise at v_at. */
typedef struct {
    const float *q, *const *rows, *bias;
    float *out, *weights;
    int64_t k_at, v_at, keys, sharing, bias_stride;
    Range heads;
    float scale, cap;
} Query;

/* softmax(cap(scale · q Kᵀ) + bias) V. It takes all heads through four keys at a time, since those lie together. */
INLINE void attend(const Query *at, const int64_t width, const int from_afar) {
    int64_t keys = at->keys, padded = WHOLE(keys), first_group = at->heads.first / at->sharing;
    for (int64_t s = 0; s < keys; s += 4) {
        const float *row[4], *next[4];
        UNROLLED for (int i = 0; i < 4; i++) row[i] = at->rows[MIN(s + i, keys - 1)], next[i] = at->rows[MIN(s + 4 + i, keys - 1)];
        for (int64_t h = at->heads.first, g = first_group; h < at->heads.end; g += ++h == (g + 1) * at->sharing) {
            Floats dots[4] = {0};
            for (int64_t d = 0; d < width; d += LANES)
                UNROLLED for (int i = 0; i < 4; i++) {
                    dots[i] += load_some(at->q + h * width + d, width - d, 0) * load_some(row[i] + at->k_at + g * width + d, width - d, 0);
                    if (!from_afar || d % 16) continue;
                    __builtin_prefetch(row[i] + at->v_at + g * width + d, 0, 2);
                    __builtin_prefetch(next[i] + at->k_at + g * width + d);
                }
            Floats scores = sums(dots) * at->scale;
            memcpy(at->weights + h * padded + s, &scores, 16);
        }
    }
    for (int64_t h = at->heads.first; h < at->heads.end; h++) {
        float *weights = at->weights + h * padded;
        if (at->cap)
            for (int64_t s = 0; s < keys; s += LANES) store(weights + s, soft_cap(load(weights + s), at->cap));
        if (at->bias)
            for (int64_t s = 0; s < keys; s += LANES)
                store(weights + s, load(weights + s) + load_some(at->bias + h * at->bias_stride + s, keys - s, 0));
        store(weights + padded - LANES, choose(first_lanes(keys - padded + LANES), load(weights + padded - LANES), every(-INFINITY)));
        softmax(weights, padded);
    }
    for (int64_t h = at->heads.first, g = first_group; h < at->heads.end; g += ++h == (g + 1) * at->sharing)
        for (int64_t d = 0; d < width; d += 4 * LANES) {
            Floats mixed[4] = {0};
            for (int64_t s = 0; s < keys; s++)
                UNROLLED for (int i = 0; i < 4; i++)
                    if (d + LANES * i < width)
                        mixed[i] += at->weights[h * padded + s] * load_some(at->rows[s] + at->v_at + g * width + d + LANES * i, width - d - LANES * i, 0);
            UNROLLED for (int i = 0; i < 4; i++) store_some(at->out + h * width + d + LANES * i, width - d - LANES * i, mixed[i]);
        }
}

/* Rows `first` and on of the run, with their registers. */
typedef struct {
    const Run *run;
    float *registers;
    int64_t first, rows;
    Worker worker;
    float *weights;     /* this thread's own buffer, for one query's */
    const float **keys; /* and for the places of its keys */
} Block;

INLINE float *reg(const Block *block, int64_t start) { return block->registers + start * block->rows; }

static void attend_all(const Block *block, const Instruction *step) {
    const Run *run = block->run;
    int64_t d_head = step->width / step->heads, kv_width = step->groups * d_head, sharing = step->heads / step->groups;
    Range items = share_of(block->rows * step->heads, block->worker);
    for (int64_t item = items.first; item < items.end;) {
        int64_t m = item / step->heads, sequence = run->sequence[block->first + m], position = run->position[block->first + m];
        int64_t source = sequence / run->sequences_per_source, k_at = step->offset, v_at = k_at + kv_width;
        int64_t known = step->operation == ATTEND_STORED ? position + 1 : run->lengths[source];
        int64_t first = MAX(0, position - step->behind), end = MIN(known, position + step->ahead + 1);
        const float *const *rows = block->keys;
        if (step->operation == ATTEND_STORED) rows = (const float *const *)run->own.records + sequence * run->own.capacity;
        else if (step->operation == ATTEND_SOURCE) rows = (const float *const *)run->source.records + source * run->source.capacity;
        else {
            for (int64_t s = first; s < end; s++) block->keys[s] = block->registers + (m - position + s) * kv_width;
            k_at = step->b * block->rows, v_at = step->c * block->rows;
        }
        Range heads = {item - m * step->heads, MIN(step->heads, items.end - m * step->heads)};
        Query query = {reg(block, step->a) + m * step->width, rows + first, step->biased ? run->bias + first - position : NULL,
                       reg(block, step->out) + m * step->width, block->weights, k_at, v_at, end - first, sharing, run->bias_stride, heads, step->number, step->cap};
        /* Keys that the row before has just read are in the cache. */
        int from_afar = run->longest == 1 && (step->operation == ATTEND_STORED || sequence % run->sequences_per_source == 0);
#define WITH_WIDTH(width) (from_afar ? attend(&query, width, 1) : attend(&query, width, 0))
        d_head == 32 ? WITH_WIDTH(32) : d_head == 64 ? WITH_WIDTH(64) : WITH_WIDTH(d_head);
        item += heads.end - heads.first;
    }
}

/* Of an expert, from GATHER's or SCATTER's second operand. */
INLINE float share_at(const Block *block, const Instruction *step, int64_t row) {
    return reg(block, step->b)[row * step->groups + step->offset];
}

/* Each thread moves the chosen rows within its own part of the block. */
static void move_rows(const Block *block, const Instruction *step) {
    Range own = share_of(block->rows, block->worker);
    int64_t width = step->width;
    for (int64_t m = 0, n = 0; m < own.end; m++) {
        float share = share_at(block, step, m);
        if (share < 0) continue;
        if (m >= own.first && step->operation == GATHER) memcpy(reg(block, step->out) + n * width, reg(block, step->a) + m * width, 4 * width);
        else if (m >= own.first)
            for (int64_t k = 0; k < width; k++) reg(block, step->c)[m * width + k] += share * reg(block, step->a)[n * width + k];
        n++;
    }
}

/* On the first `rows` rows of each register. */
static void perform(const Block *block, const Instruction *step, int64_t rows) {
    const Run *run = block->run;
    const float *a = reg(block, step->a), *b = reg(block, step->b);
    float *out = reg(block, step->out);
    int64_t width = step->width, d_head = width / step->heads;
    Range own = share_of(rows, block->worker);
#define EACH_ROW for (int64_t m = own.first; m < own.end; m++)
#define EACH_HEAD EACH_ROW for (int64_t at = m * width; at < (m + 1) * width; at += d_head)
#define EACH_VECTOR(result)                                                                     \
    for (int64_t i = own.first * width, left = own.end * width - i; left > 0; i += LANES, left -= LANES) { \
        Floats x = load_some(a + i, left, 0);                                                   \
        store_some(out + i, left, result);                                                      \
    }
    switch (step->operation) {
    case LINEAR:
        if (step->matrix.scales) linear_int8(&step->matrix, (const uint8_t *)a, out, rows, block->worker);
        else linear_float(&step->matrix, a, out, rows, block->worker);
        break;
    case QUANTISE: EACH_ROW quantise(&step->matrix, a + m * width, (uint8_t *)out + m * (width + SCALE_BYTES)); break;
    case ADD: EACH_VECTOR(x + load_some(b + i, left, 0)) break;
    case MULTIPLY: EACH_VECTOR(x * load_some(b + i, left, 0)) break;
    case RELU: EACH_VECTOR(larger(every(0), x)) break;
    case GELU: EACH_VECTOR(x * normal_below(x)) break;
    case GELU_TANH: EACH_VECTOR(x * sigmoid(1.595769122f * (x + 0.044715f * x * x * x))) break; /* 1 + tanh z = 2 σ(2z) */
    case SWISH: EACH_VECTOR(x * sigmoid(x)) break;
    case LAYER_NORM:
    case RMS_NORM: EACH_HEAD normalise(step, a + at, out + at, d_head); break;
    case ROTATE: EACH_HEAD rotate(a + at, out + at, run->turns + (run->position[block->first + m] * step->groups + step->offset) * 2 * step->pairs, step->pairs, d_head); break;
    case SCALE: EACH_ROW for (int64_t k = 0; k < width; k++) out[m * width + k] = a[m * width + k] * ((const float *)step->matrix.weights)[k]; break;
    case ROUTE: EACH_ROW route(step, a + m * step->matrix.inner, out + m * width); break;
    case ZERO: EACH_ROW memset(out + m * width, 0, 4 * width); break;
    case GATHER:
    case SCATTER: move_rows(block, step); break;
    case STORE:
        EACH_ROW {
            int64_t row = block->first + m;
            float *record = run->own.records[run->sequence[row] * run->own.capacity + run->position[row]] + step->offset;
            memcpy(record, a + m * width, 4 * width);
            memcpy(record + width, b + m * width, 4 * width);
        }
        break;
    default: attend_all(block, step);
    }
}

static void run_block(const Block *block) {
    const Run *run = block->run;
    Range own = share_of(block->rows, block->worker);
    int64_t rows = own.end - own.first, row = block->first + own.first;
    memcpy(reg(block, 0) + own.first * run->in_width, run->x + row * run->in_width, 4 * rows * run->in_width);
    wait_for_all(block->worker);
    for (int64_t i = 0, active = block->rows; i < run->count; i++) {
        const Instruction *step = run->instructions + i;
        if (step->operation == GATHER)
            for (int64_t m = active = 0; m < block->rows; m++) active += !(share_at(block, step, m) < 0);
        if (active) perform(block, step, active);
        /* After an expert that nobody chose, too, since the next operation may reuse the shares' register. */
        if (active || (step->operation == SCATTER && step->offset == step->groups - 1)) wait_for_all(block->worker);
        if (step->operation == SCATTER) active = block->rows;
    }
    memcpy(run->y + row * run->out_width, reg(block, run->out) + own.first * run->out_width, 4 * rows * run->out_width);
    wait_for_all(block->worker);
}

/* The first row from `row` on that starts a sequence. */
static int64_t boundary(const Run *run, int64_t row) {
    while (0 < row && row < run->rows && run->sequence[row] == run->sequence[row - 1]) row++;
    return MIN(row, run->rows);
}

typedef struct {
    Run run;
    float *registers;
    int64_t apart, blocks, size;
    int64_t per_team, shared, keys, weights; /* in floats: one team's registers, all teams', and a thread's own buffer */
} Plan;

static void run_blocks(const void *job, Worker worker) {
    const Plan *plan = job;
    float *weights = plan->registers + plan->shared + worker.index * (plan->weights + plan->keys);
    for (int64_t turn = 0;; turn++) {
        int64_t i = plan->apart ? take_next(worker) : turn;
        if (i >= plan->blocks) break;
        int64_t first = boundary(&plan->run, i * plan->size), rows = boundary(&plan->run, (i + 1) * plan->size) - first;
        Block block = {&plan->run, plan->registers + (plan->apart ? worker.index * plan->per_team : 0), first, rows,
                       plan->apart ? (Worker){0, 1, NULL} : worker, weights, (const float **)(weights + plan->weights)};
        if (rows) run_block(&block);
    }
}

/* With many rows each thread takes blocks of its own, and never waits. With few, the threads share
 * each operation, so that the weights are read once. Returns 0 if memory ran out. */
int replay(const Run *given) {
    Plan plan;
    const Run *run = memcpy(&plan.run, given, sizeof plan.run);
    int64_t threads = run->rows * run->weights > 8 * LEAST_SHARED ? run->threads : 1, heads = 1;
    for (int64_t i = 0; i < run->count; i++) heads = MAX(heads, run->instructions[i].heads);
    plan.apart = run->sequences >= threads * (run->longest > 1 ? 8 : run->weights > CACHED_WEIGHTS ? 24 : 1);
    int64_t teams = plan.apart ? threads : 1, keys = 16 * (1 + run->most_keys / 16);
    plan.blocks = teams * PARTS(run->rows, teams * BLOCK_ROWS), plan.size = PARTS(run->rows, plan.blocks);
    plan.per_team = 16 * PARTS(run->floats * (plan.size + run->longest - 1), 16), plan.shared = teams * plan.per_team;
    plan.weights = heads * keys, plan.keys = 2 * keys;
    if (posix_memalign((void **)&plan.registers, 64, 4 * (plan.shared + threads * (plan.weights + plan.keys)))) return 0;
    in_parallel(run_blocks, &plan, threads);
    free(plan.registers);
    return 1;
}
