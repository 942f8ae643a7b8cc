/* The search for one source's output, as in inference/beam.py, sampling.py and stepper.py. */
#include "replay.h"

typedef struct {
    const int64_t *ids;
    int64_t count;
} Tokens;

/* See search.py. */
typedef struct {
    int64_t start, first, beam, scored, wanted, stops_when_full, looks_ahead, no_repeat, least, end_at_limit, renormalize;
    Tokens ends, banned, banned_first;
    const double *divisors; /* by length */
} Rules;

/* A token of one row. Rows share their common past. */
typedef struct {
    int32_t token, parent;
    void *record; /* its keys and values, once the decoder has read it */
} Node;

/* Followed by room for `limit` ids. */
typedef struct {
    double score;
    int64_t length, ids[];
} Output;

typedef struct Source {
    int64_t key, found, output_bytes; /* Python reads these four */
    char *outputs;                    /* the best first */
    struct Source *next;
    int64_t priority; /* while it waits */
    const Rules *rules;
    int64_t length, limit, stops_loops, written, width, is_done; /* `width` rows go on */
    Node *nodes;                                                 /* by step and row */
    float *totals;                                               /* each row's log P */
    void **records;                                              /* of the source's tokens */
    int64_t ids[];
} Source;

int is_repetitive(const int64_t *ids, int64_t count);
void rank_row(const float *x, int64_t size, float offset, int64_t start, float *best, int64_t *where, int64_t count);
void choose_tokens(Source *source, float *logits, int64_t vocabulary);
