/* One step of one source's search: from its rows' logits to its next rows, and to any outputs that end. */
#include "beam.h"

enum { LONGEST_PERIOD = 32, LEAST_LOOP = 16 }; /* as in inference/loops.py */

static int has(Tokens tokens, int64_t id) {
    for (int64_t i = 0; i < tokens.count; i++)
        if (tokens.ids[i] == id) return 1;
    return 0;
}

static void ban(Tokens tokens, float *logits) {
    for (int64_t i = 0; i < tokens.count; i++) logits[tokens.ids[i]] = -INFINITY;
}

/* How many ids, back from `end`, equal those a period before them. */
static int64_t repeated_ids(const int64_t *ids, int64_t end, int64_t period) {
    int64_t count = 0;
    while (end - count > period && ids[end - count - 1] == ids[end - count - 1 - period]) count++;
    return count;
}

int is_repetitive(const int64_t *ids, int64_t count) {
    for (int64_t period = 1; period <= LONGEST_PERIOD; period++)
        for (int64_t at = period, run = 0; at < count; at++)
            if ((run = ids[at] == ids[at - period] ? run + 1 : 0) >= 2 * period) return 1;
    return 0;
}

static int ends_in_loop(const int64_t *ids, int64_t count) {
    for (int64_t period = 1; period <= LONGEST_PERIOD; period++)
        if (repeated_ids(ids, count, period) >= MAX(3 * period, LEAST_LOOP)) return 1;
    return 0;
}

/* The start token, and what the row has written. */
static void ids_of(const Source *source, int64_t row, int64_t *ids) {
    for (int64_t step = source->written; step >= 0; step--) {
        const Node *node = source->nodes + step * source->rules->beam + row;
        ids[step] = node->token, row = node->parent;
    }
}

static float log_of_total(const float *logits, int64_t size) {
    float top = peak(logits, size);
    return top + logf(sum_of_powers(logits, size, top, NULL));
}

/* Leaves only this token, at no cost. */
static float force(int64_t token, float *logits, int64_t size) {
    for (int64_t i = 0; i < size; i++) logits[i] = -INFINITY;
    return logits[token] = 0;
}

/* Rules out what the settings forbid. Returns what to take off a logit to get its log P. */
static float constrain(const Source *source, int64_t row, float *logits, int64_t size) {
    const Rules *rules = source->rules;
    int64_t written = source->written, ids[written + 1], begun = rules->no_repeat - 1;
    if (rules->first >= 0 && !written) return force(rules->first, logits, size);
    float total = rules->scored && !rules->renormalize ? log_of_total(logits, size) : 0;
    if (rules->no_repeat) {
        ids_of(source, row, ids);
        for (int64_t at = 0; at + begun <= written; at++)
            if (!memcmp(ids + at, ids + written + 1 - begun, 8 * begun)) logits[ids[at + begun]] = -INFINITY;
    }
    if (written < rules->least) ban(rules->ends, logits);
    if (written == (rules->first >= 0)) ban(rules->banned_first, logits);
    ban(rules->banned, logits);
    return rules->scored && rules->renormalize ? log_of_total(logits, size) : total;
}

static int64_t likeliest(const float *logits, int64_t size) {
    float best = -INFINITY;
    int64_t token = 0;
    rank_row(logits, size, 0, 0, &best, &token, 1);
    return token;
}

static Output *output_at(const Source *source, int64_t rank) { return (Output *)(source->outputs + rank * source->output_bytes); }

/* Keeps it if it is among the best. A `token` of −1 adds none. */
static void add_output(Source *source, int64_t row, int64_t token, double score) {
    int64_t rank = source->found, ids[source->written + 1];
    while (rank && output_at(source, rank - 1)->score < score) rank--;
    if (rank == source->rules->wanted) return;
    source->found = MIN(source->found + 1, source->rules->wanted);
    Output *output = output_at(source, rank);
    memmove(output_at(source, rank + 1), output, (source->found - 1 - rank) * source->output_bytes);
    ids_of(source, row, ids);
    memcpy(output->ids, ids + 1, 8 * source->written);
    output->score = score, output->ids[source->written] = token, output->length = source->written + (token >= 0);
}

/* A row's log P can only fall, so its score is at most that over the largest divisor left. */
static int can_improve(const Source *source, double total) {
    const Rules *rules = source->rules;
    int64_t length = source->written + 1;
    if (source->found < rules->wanted) return 1;
    if (rules->stops_when_full) return 0;
    double divisor = rules->divisors[length];
    if (rules->looks_ahead) divisor = MAX(rules->divisors[length + 1], rules->divisors[MIN(source->limit, length + rules->looks_ahead)]);
    return total / divisor > output_at(source, rules->wanted - 1)->score;
}

static void search_greedily(Source *source, float *logits, int64_t size, int at_limit, int must_end) {
    constrain(source, 0, logits, size);
    int64_t token = likeliest(logits, size), ends = has(source->rules->ends, token);
    source->is_done = ends || at_limit;
    if (source->is_done) add_output(source, 0, must_end && !ends ? -1 : token, NAN);
    else source->nodes[source->written + 1] = (Node){token, 0, NULL};
}

static void search_by_beam(Source *source, float *logits, int64_t size, int at_limit, int must_end) {
    const Rules *rules = source->rules;
    /* So many that a full beam goes on, even if each row's ways to end are among them */
    int64_t count = (1 + MAX(1, rules->ends.count)) * rules->beam, places[count], length = source->written + 1, is_cut[source->width];
    float totals[count];
    for (int64_t rank = 0; rank < count; rank++) totals[rank] = -INFINITY;
    for (int64_t row = 0; row < source->width; row++, logits += size) {
        float total = constrain(source, row, logits, size);
        is_cut[row] = must_end && !has(rules->ends, likeliest(logits, size));
        if (must_end) total = force(rules->ends.ids[0], logits, size);
        rank_row(logits, size, source->totals[row] - total, row * size, totals, places, count);
    }
    source->width = 0;
    for (int64_t rank = 0; rank < count && isfinite(totals[rank]); rank++) {
        int64_t row = places[rank] / size, token = places[rank] % size, ends = has(rules->ends, token);
        if ((ends || at_limit) && rank < rules->beam) add_output(source, row, is_cut[row] ? -1 : token, totals[rank] / rules->divisors[length]);
        if (ends || at_limit || source->width == rules->beam) continue;
        source->nodes[length * rules->beam + source->width] = (Node){token, row, NULL};
        source->totals[source->width++] = totals[rank];
    }
    source->is_done = !source->width || !can_improve(source, source->totals[0]);
}

/* It changes the logits. */
void choose_tokens(Source *source, float *logits, int64_t vocabulary) {
    int64_t ids[source->written + 1];
    if (source->stops_loops) {
        ids_of(source, 0, ids);
        if (ends_in_loop(ids + 1, source->written)) source->limit = MIN(source->limit, source->written + 1);
    }
    int at_limit = source->written + 1 >= source->limit, must_end = at_limit && source->rules->end_at_limit && source->written;
    (source->rules->scored ? search_by_beam : search_greedily)(source, logits, vocabulary, at_limit, must_end);
    source->written++;
}
