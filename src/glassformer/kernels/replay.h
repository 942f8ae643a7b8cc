/* What replay.c, attention.c and search.c share. replay.py and search.py fill these in. */
#include "linear.h"

enum { LINEAR, QUANTISE, ADD, MULTIPLY, RELU, GELU, GELU_TANH, SWISH, LAYER_NORM, RMS_NORM, STORE, ROTATE, ATTEND, ATTEND_STORED, ATTEND_SOURCE,
       SCALE, ROUTE, ZERO, GATHER, SCATTER, LOOK_UP_ID, LOOK_UP_POSITION, ZERO_AT_ID, LOOK_UP_FIRST };

enum { CACHED_WEIGHTS = 1 << 20 }; /* so few that each thread may as well read them all */

/* `out`, `a`, `b` and `c` are registers: each starts at so many floats times the rows of a block. */
typedef struct {
    int64_t operation, out, a, b, c, width, heads, groups, offset, behind, ahead, biased, pairs, halves, waits; /* see replay.py */
    Matrix matrix; /* or a norm's γ and β, or a table */
    double number; /* a norm's ε, a factor, or whether a token's shares add up to 1 */
    double cap;
} Instruction;

/* For each sequence, the address of each token's record of keys and values. */
typedef struct {
    void *const *records;
    int64_t capacity;
} Table;

/* A program, with the tables that it reads. */
typedef struct {
    const Instruction *instructions;
    int64_t count, floats, in_width, out, out_width, weights; /* `floats` are all registers' for a row */
    const float *bias; /* by head, then by the key's position less the query's */
    int64_t bias_stride;
    const float *turns; /* by position and table: the pairs' cosines, then their sines */
    int64_t file;       /* unless it is −1, it holds the table that is looked up by id */
} Program;

typedef struct {
    Program program;
    const float *x;
    float *y;
    const int64_t *ids, *sequence, *position; /* of each row */
    const int64_t *lengths;                   /* of each source */
    Table own, source;
    int64_t most_keys, rows, sequences, sequences_per_source, longest, threads;
    int64_t steady; /* a row's last bits may not depend on the number of rows */
} Run;

/* Rows `first` and on of the run, with their registers. */
typedef struct {
    const Run *run;
    float *registers;
    int64_t first, rows;
    Worker worker;
    float *scratch; /* this thread's own, for attention */
} Block;

INLINE float *reg(const Block *block, int64_t start) { return block->registers + start * block->rows; }

int64_t attention_scratch(const Run *run, const Instruction *step); /* in floats */
void attention(const Block *block, const Instruction *step);
int replay(const Run *run);
