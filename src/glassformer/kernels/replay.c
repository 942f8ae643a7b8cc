/* Runs a list of tensor operations on rows of tokens. It knows no model: accelerate/capture.py
 * makes the list by watching the forward pass. */
#include "replay.h"

#include <unistd.h>

enum {
    BLOCK_ROWS = 128, /* that one thread takes through the whole list, within its cache */
    LARGEST_HALF = 65504
};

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

/* The normal distribution function, within 7e-7 (Abramowitz and Stegun, 26.2.19). */
INLINE Floats normal_below(Floats x) {
    Floats t = (Floats)((Ints)x & INT32_MAX);
    Floats base = 1 + t * (0.0498673470f + t * (0.0211410061f + t * (0.0032776263f + t * (0.0000380036f + t * (0.0000488906f + t * 0.0000053830f)))));
    UNROLLED for (int i = 0; i < 4; i++) base *= base;
    Floats tail = 0.5f / base;
    return choose(x < 0, tail, 1 - tail);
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

/* Reading a mapped file would bring the row's neighbours into memory too. */
static void look_up(const float *table, int64_t file, int64_t row, float *out, int64_t width) {
    if (file < 0 || pread(file, out, 4 * width, 4 * width * row) != 4 * width) memcpy(out, table + row * width, 4 * width);
}

INLINE void keep(void *record, int64_t at, const float *x, int64_t width, int64_t halves) {
    if (!halves) memcpy((float *)record + at, x, 4 * width);
    else for (int64_t k = 0; k < width; k += LANES) {
        Floats finite = -larger(every(-LARGEST_HALF), -larger(every(-LARGEST_HALF), load_some(x + k, width - k, 0)));
        store_halves((uint16_t *)record + at + k, width - k, finite);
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
    const float *a = reg(block, step->a), *b = reg(block, step->b), *table = step->matrix.weights;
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
        else linear_float(&step->matrix, a, out, rows, run->steady, block->worker);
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
    case ROTATE: EACH_HEAD rotate(a + at, out + at, run->program.turns + (run->position[block->first + m] * step->groups + step->offset) * 2 * step->pairs, step->pairs, d_head); break;
    case SCALE: EACH_ROW for (int64_t k = 0; k < width; k++) out[m * width + k] = a[m * width + k] * (table ? table[k] : (float)step->number); break;
    case LOOK_UP_ID: EACH_ROW look_up(table, run->program.file, run->ids[block->first + m], out + m * width, width); break;
    case LOOK_UP_POSITION: EACH_ROW look_up(table, -1, run->position[block->first + m], out + m * width, width); break;
    case LOOK_UP_FIRST: EACH_ROW look_up(table, -1, 0, out + m * width, width); break;
    case ZERO_AT_ID: EACH_ROW for (int64_t k = 0; k < width; k++) out[m * width + k] = run->ids[block->first + m] == step->offset ? 0 : a[m * width + k]; break;
    case ROUTE: EACH_ROW route(step, a + m * step->matrix.inner, out + m * width); break;
    case ZERO: EACH_ROW memset(out + m * width, 0, 4 * width); break;
    case GATHER:
    case SCATTER: move_rows(block, step); break;
    case STORE:
        EACH_ROW {
            int64_t row = block->first + m;
            void *record = run->own.records[run->sequence[row] * run->own.capacity + run->position[row]];
            keep(record, step->offset, a + m * width, width, step->halves);
            keep(record, step->offset + width, b + m * width, width, step->halves);
        }
        break;
    default: attention(block, step);
    }
}

static void run_block(const Block *block) {
    const Run *run = block->run;
    const Program *program = &run->program;
    Range own = share_of(block->rows, block->worker);
    int64_t rows = own.end - own.first, row = block->first + own.first;
    if (run->x) memcpy(reg(block, 0) + own.first * program->in_width, run->x + row * program->in_width, 4 * rows * program->in_width);
    wait_for_all(block->worker);
    for (int64_t i = 0, active = block->rows; i < program->count; i++) {
        const Instruction *step = program->instructions + i;
        if (step->operation == GATHER)
            for (int64_t m = active = 0; m < block->rows; m++) active += !(share_at(block, step, m) < 0);
        if (active) perform(block, step, active);
        /* After an expert that nobody chose, too, since the next operation may reuse the shares' register. */
        if (active ? step->waits : (step->operation == SCATTER && step->offset == step->groups - 1)) wait_for_all(block->worker);
        if (step->operation == SCATTER) active = block->rows;
    }
    memcpy(run->y + row * program->out_width, reg(block, program->out) + own.first * program->out_width, 4 * rows * program->out_width);
    wait_for_all(block->worker);
}

typedef struct {
    Run run;
    float *registers;
    int64_t apart, whole, blocks, size; /* `whole`: a sequence must lie in one block */
    int64_t per_team, shared, scratch;  /* in floats: one team's registers, all teams', and a thread's own */
} Plan;

/* The first row from `row` on that may start a block. */
static int64_t boundary(const Plan *plan, int64_t row) {
    const Run *run = &plan->run;
    while (plan->whole && 0 < row && row < run->rows && run->sequence[row] == run->sequence[row - 1]) row++;
    return MIN(row, run->rows);
}

static void run_blocks(const void *job, Worker worker) {
    const Plan *plan = job;
    for (int64_t turn = 0;; turn++) {
        int64_t i = plan->apart ? take_next(worker) : turn;
        if (i >= plan->blocks) break;
        int64_t first = boundary(plan, i * plan->size), rows = boundary(plan, (i + 1) * plan->size) - first;
        Block block = {&plan->run, plan->registers + (plan->apart ? worker.index * plan->per_team : 0), first, rows,
                       plan->apart ? (Worker){0, 1, NULL} : worker, plan->registers + plan->shared + worker.index * plan->scratch};
        if (rows) run_block(&block);
    }
}

/* With many rows each thread takes blocks of its own, and never waits. With few, the threads share
 * each operation, so that the weights are read once. Returns 0 if memory ran out. */
int replay(const Run *given) {
    Plan plan = {0};
    const Run *run = memcpy(&plan.run, given, sizeof plan.run);
    const Program *program = &run->program;
    int64_t threads = run->rows * program->weights > 8 * LEAST_SHARED ? run->threads : 1;
    plan.apart = threads > 1 && run->sequences >= threads * (run->longest > 1 ? 8 : program->weights > CACHED_WEIGHTS ? 24 : 1);
    plan.whole = plan.apart;
    for (const Instruction *step = program->instructions; step < program->instructions + program->count; step++) {
        plan.whole |= step->operation == ATTEND;
        if (ATTEND <= step->operation && step->operation <= ATTEND_SOURCE) plan.scratch = MAX(plan.scratch, 16 * PARTS(attention_scratch(run, step), 16));
    }
    int64_t teams = plan.apart ? threads : 1, sharers = plan.apart ? 1 : threads;
    plan.blocks = teams * PARTS(run->rows, teams * sharers * BLOCK_ROWS), plan.size = PARTS(run->rows, plan.blocks);
    plan.per_team = 16 * PARTS(program->floats * MIN(run->rows, plan.size + plan.whole * (run->longest - 1)), 16), plan.shared = teams * plan.per_team;
    if (posix_memalign((void **)&plan.registers, 64, 4 * (plan.shared + threads * plan.scratch))) return 0;
    in_parallel(run_blocks, &plan, threads);
    free(plan.registers);
    return 1;
}
