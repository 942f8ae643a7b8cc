/* Searches for many sources' outputs at once, with no Python between steps.
 *
 * A source waits, is encoded, takes a step at each turn, and is finished. When one ends, the next takes
 * its place. While there are many rows, each thread takes a share of them through a turn by itself, so
 * none waits for another, or for the caller while that is busy in Python. With few, the caller takes them
 * all, and its team of threads reads the weights once. */
#include "beam.h"

#include <pthread.h>
#include <sys/mman.h>
#include <time.h>

enum {
    CHUNK_BYTES = 2 << 20, /* of records: one huge page */
    ENCODED_ROWS = 256,    /* at once. Fewer than a quarter as many wait for company, since the encoder's weights must be read */
    MOST_THREADS = 256
};

/* See search.py. */
typedef struct {
    Program source_embedder, encoder, memory, embedder, decoder, head;
    Matrix output;
    int64_t record_bytes, most_tokens, most_rows, few_rows, threads, steady;
} Setup;

typedef struct {
    Source *first, *last;
} Queue;

typedef struct {
    Setup setup;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    Queue waiting, ready, finished;
    Source *handed_out;
    int64_t rows, waiting_rows, tokens, busy, is_closed, has_failed; /* `rows` and `tokens` are the begun sources' */
    void *free_records, *chunks;                                     /* each starts with the address of the next */
    int64_t helpers;
    pthread_t threads[MOST_THREADS];
} Search;

static void push(Queue *queue, Source *source) {
    source->next = NULL;
    if (!queue->first) queue->first = queue->last = source;
    else queue->last = queue->last->next = source;
}

/* By falling priority. The way starts at the one that came last, so sources that come in order take one pass. */
static void insert(Queue *queue, Source *source) {
    Source **place = queue->last && queue->last->priority >= source->priority ? &queue->last->next : &queue->first;
    while (*place && (*place)->priority >= source->priority) place = &(*place)->next;
    source->next = *place, *place = queue->last = source;
}

static Source *pop(Queue *queue) {
    Source *source = queue->first;
    queue->first = source->next;
    if (source == queue->last) queue->last = NULL;
    return source;
}

static void free_source(Source *source) {
    if (source) free(source->nodes), free(source->outputs), free(source);
}

/* Straight from the system, since malloc would keep them afterwards. Huge pages are quicker to read. */
static void *pages(int64_t bytes, int are_huge) {
    void *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) return NULL;
#ifdef MADV_HUGEPAGE
    if (are_huge) madvise(start, bytes, MADV_HUGEPAGE);
#endif
    return start;
}

/* ---- Memory for keys and values. The lock is held. ---- */

static int64_t chunk_bytes(const Search *search) { return CHUNK_BYTES * PARTS(16 * search->setup.record_bytes, CHUNK_BYTES); }

static void give_back(Search *search, void *record) {
    if (record) *(void **)record = search->free_records, search->free_records = record;
}

static void *new_record(Search *search) {
    int64_t size = search->setup.record_bytes, bytes = chunk_bytes(search);
    void *record = search->free_records;
    if (record) return search->free_records = *(void **)record, record;
    if (!(record = pages(bytes, search->tokens * size > CHUNK_BYTES / 4))) return search->has_failed = 1, NULL;
    *(void **)record = search->chunks, search->chunks = record;
    for (int64_t at = (bytes - 64) / size; at--;) give_back(search, (char *)record + 64 + at * size);
    return new_record(search);
}

static void begin(Search *search, Source *source) {
    const Rules *rules = source->rules;
    int64_t nodes = source->limit * rules->beam;
    search->rows += rules->beam, search->waiting_rows -= rules->beam, search->tokens += source->length;
    source->output_bytes = sizeof(Output) + 8 * source->limit, source->outputs = malloc(rules->wanted * source->output_bytes);
    source->nodes = calloc(1, nodes * sizeof(Node) + 8 * source->length + 4 * rules->beam);
    if (!source->nodes || !source->outputs) return (void)(search->has_failed = 1);
    source->records = (void **)(source->nodes + nodes), source->totals = (float *)(source->records + source->length);
    source->nodes[0].token = rules->start, source->width = 1;
    for (int64_t at = 0; at < source->length; at++) source->records[at] = new_record(search);
}

static void finish(Search *search, Source *source) {
    search->rows -= source->rules->beam, search->tokens -= source->length;
    for (int64_t at = 0; at < source->length; at++) give_back(search, source->records[at]);
    for (int64_t at = 0; at < source->written * source->rules->beam; at++) give_back(search, source->nodes[at].record);
    free(source->nodes), source->nodes = NULL;
    push(&search->finished, source);
}

/* ---- One turn, without the lock. Each returns 0 if memory ran out. ---- */

/* x holds the result. */
static int run_program(Run *run, const Program *program, float *x, int reads_ids) {
    run->program = *program, run->x = reads_ids ? NULL : x, run->y = x;
    return replay(run);
}

static int encode(const Setup *setup, Source **sources, int64_t count, int64_t threads) {
    int64_t rows = 0, longest = 0;
    for (int64_t i = 0; i < count; i++) rows += sources[i]->length, longest = MAX(longest, sources[i]->length);
    int64_t *ids = malloc(8 * (3 * rows + count + count * longest) + 4 * rows * setup->encoder.in_width);
    if (!ids) return 0;
    int64_t *sequence = ids + rows, *position = sequence + rows, *lengths = position + rows;
    void **records = (void **)(lengths + count);
    float *x = (float *)(records + count * longest);
    for (int64_t i = 0, row = 0; i < count; i++) {
        lengths[i] = sources[i]->length;
        for (int64_t at = 0; at < lengths[i]; at++, row++)
            ids[row] = sources[i]->ids[at], sequence[row] = i, position[row] = at, records[i * longest + at] = sources[i]->records[at];
    }
    Run run = {.ids = ids, .sequence = sequence, .position = position, .lengths = lengths, .own = {records, longest}, .most_keys = longest, .rows = rows,
               .sequences = count, .sequences_per_source = 1, .longest = longest, .threads = threads, .steady = setup->steady};
    int is_done = run_program(&run, &setup->source_embedder, x, 1) && run_program(&run, &setup->encoder, x, 0) && run_program(&run, &setup->memory, x, 0);
    free(ids);
    return is_done;
}

typedef struct {
    Source **sources;
    int64_t count, vocabulary, *first_rows;
    float *logits;
} Choice;

static void choose_for_each(const void *job, Worker worker) {
    const Choice *choice = job;
    EACH_OF_MINE(i, choice->count, worker) choose_tokens(choice->sources[i], choice->logits + choice->first_rows[i] * choice->vocabulary, choice->vocabulary);
}

/* A thread's own memory, which it keeps from turn to turn. */
typedef struct {
    void *memory;
    int64_t bytes;
} Buffer;

static void free_buffer(Buffer buffer) {
    if (buffer.memory) munmap(buffer.memory, buffer.bytes);
}

static int step(const Setup *setup, Source **sources, int64_t count, int64_t threads, Buffer *buffer) {
    int64_t rows = 0, longest = 0, written = 0, vocabulary = setup->output.outputs, width = setup->decoder.in_width, first_rows[count];
    for (int64_t i = 0; i < count; i++)
        first_rows[i] = rows, rows += sources[i]->width, longest = MAX(longest, sources[i]->length), written = MAX(written, sources[i]->written + 1);
    int64_t floats = 16 * PARTS(rows * (width + vocabulary), 16), bytes = 4 * floats + 8 * rows * (4 + longest + written);
    if (bytes > buffer->bytes) {
        free_buffer(*buffer), *buffer = (Buffer){pages(2 * bytes, bytes > CHUNK_BYTES), 2 * bytes};
        if (!buffer->memory) return 0;
    }
    float *x = buffer->memory, *logits = x + rows * width;
    int64_t *ids = (int64_t *)(x + floats), *sequence = ids + rows, *position = sequence + rows, *lengths = position + rows;
    void **own = (void **)(lengths + rows), **of_source = own + rows * written;
    for (int64_t i = 0, row = 0; i < count; i++)
        for (int64_t its = 0; its < sources[i]->width; its++, row++) {
            const Source *source = sources[i];
            int64_t beam = source->rules->beam;
            ids[row] = source->nodes[source->written * beam + its].token, sequence[row] = row, position[row] = source->written, lengths[row] = source->length;
            memcpy(of_source + row * longest, source->records, 8 * source->length);
            for (int64_t at = source->written, parent = its; at >= 0; parent = source->nodes[at-- * beam + parent].parent)
                own[row * written + at] = source->nodes[at * beam + parent].record;
        }
    Run run = {.ids = ids, .sequence = sequence, .position = position, .lengths = lengths, .own = {own, written}, .source = {of_source, longest},
               .most_keys = MAX(longest, written), .rows = rows, .sequences = rows, .sequences_per_source = 1, .longest = 1, .threads = threads, .steady = setup->steady};
    if (!(run_program(&run, &setup->embedder, x, 1) && run_program(&run, &setup->decoder, x, 0) && run_program(&run, &setup->head, x, 0) &&
          linear(&setup->output, x, logits, rows, setup->steady, threads))) return 0;
    in_parallel(choose_for_each, &(Choice){sources, count, vocabulary, first_rows, logits}, count > 1 && rows * vocabulary > LEAST_SHARED ? threads : 1);
    return 1;
}

/* ---- Taking turns. The lock is held, but for the work itself. ---- */

/* How many of the waiting sources to begin, in so many free rows. */
static int64_t newcomers(const Search *search, int64_t free_rows, int is_idle) {
    int64_t count = 0, tokens = 0;
    const Source *source = search->waiting.first;
    for (; source && free_rows > 0 && (!(search->tokens + tokens) || search->tokens + tokens + source->length <= search->setup.most_tokens); source = source->next)
        count++, tokens += source->length, free_rows -= source->rules->beam;
    return !source || is_idle || 4 * tokens >= ENCODED_ROWS ? count : 0;
}

/* Returns 0 if there is nothing for this thread to do. */
static int take_turn(Search *search, int is_caller, Buffer *buffer) {
    const Setup *setup = &search->setup;
    int64_t load = search->rows + search->waiting_rows;
    /* With no room for more tokens, it is the begun sources that count. */
    if (search->waiting.first && search->rows) load = MIN(load, search->rows * setup->most_tokens / search->tokens + 1);
    int is_few = load < setup->few_rows || !search->helpers;
    if (is_few && (!is_caller || search->busy)) return 0;
    int64_t threads = is_few ? setup->threads : 1, free_rows = MIN(setup->most_rows, is_few ? load : PARTS(load, setup->threads)), count = 0;
    Source *sources[free_rows + 1];
    while (search->ready.first && free_rows > 0) free_rows -= (sources[count++] = pop(&search->ready))->rules->beam;
    int64_t begun = count;
    for (int64_t left = newcomers(search, free_rows, !count); left; left--) begin(search, sources[count++] = pop(&search->waiting));
    if (!count) return 0;
    for (int64_t i = 0; i < count && !search->has_failed; i++)
        for (int64_t row = 0; row < sources[i]->width; row++) sources[i]->nodes[sources[i]->written * sources[i]->rules->beam + row].record = new_record(search);

    int is_done = !search->has_failed;
    search->busy++, pthread_mutex_unlock(&search->lock);
    for (int64_t end = begun, rows = 0; end < count && is_done;)
        if ((rows += sources[end++]->length) >= threads * ENCODED_ROWS || end == count)
            is_done = encode(setup, sources + begun, end - begun, threads), begun = end, rows = 0;
    is_done = is_done && step(setup, sources, count, threads, buffer);
    pthread_mutex_lock(&search->lock), search->busy--;

    search->has_failed |= !is_done;
    for (int64_t i = 0; i < count; i++) sources[i]->is_done ? finish(search, sources[i]) : push(&search->ready, sources[i]);
    pthread_cond_broadcast(&search->changed);
    return 1;
}

static void *help(void *given) {
    Search *search = given;
    Buffer buffer = {0};
    pthread_mutex_lock(&search->lock);
    while (!search->is_closed && !search->has_failed)
        if (!take_turn(search, 0, &buffer)) pthread_cond_wait(&search->changed, &search->lock);
    pthread_mutex_unlock(&search->lock);
    free_buffer(buffer);
    return NULL;
}

/* ---- What Python calls ---- */

typedef struct {
    Search search;
    Buffer buffer;
} Caller;

Caller *open_search(const Setup *setup) {
    Caller *caller = calloc(1, sizeof *caller);
    if (!caller) return NULL;
    memcpy(&caller->search.setup, setup, sizeof *setup);
    pthread_mutex_init(&caller->search.lock, 0), pthread_cond_init(&caller->search.changed, 0);
    return caller;
}

/* Returns 0 if memory ran out. */
int add_source(Search *search, const Rules *rules, const int64_t *ids, int64_t length, int64_t key, int64_t limit, int64_t stops_loops, int64_t is_urgent) {
    const Setup *setup = &search->setup;
    Source *source = malloc(sizeof *source + 8 * length);
    if (!source) return 0;
    /* The longest go first, so that they take their many steps in company. */
    *source = (Source){.key = key, .rules = rules, .length = length, .limit = limit, .priority = is_urgent ? INT64_MAX : length};
    memcpy(source->ids, ids, 8 * length);
    source->stops_loops = stops_loops && rules->beam == 1 && !is_repetitive(source->ids, length);
    pthread_mutex_lock(&search->lock);
    insert(&search->waiting, source), search->waiting_rows += rules->beam;
    /* Which rows meet in a turn then depends on timing, so the numbers must not. */
    while (setup->steady && search->helpers + 1 < MIN(setup->threads, MOST_THREADS) && !pthread_create(search->threads + search->helpers, 0, help, search)) search->helpers++;
    pthread_cond_broadcast(&search->changed), pthread_mutex_unlock(&search->lock);
    return 1;
}

/* Works until a source is finished, which stays until the next call. After a tenth of a second it may
 * return null, so that Python can see an interrupt. The search's own address means that memory ran out. */
void *next_finished(Caller *caller) {
    Search *search = &caller->search;
    struct timespec start, now;
    clock_gettime(CLOCK_MONOTONIC, &start), now = start;
    free_source(search->handed_out);
    pthread_mutex_lock(&search->lock);
    while (!search->finished.first && !search->has_failed && now.tv_sec - start.tv_sec + 1e-9 * (now.tv_nsec - start.tv_nsec) < 0.1) {
        if (!take_turn(search, 1, &caller->buffer)) pthread_cond_wait(&search->changed, &search->lock);
        clock_gettime(CLOCK_MONOTONIC, &now);
    }
    search->handed_out = search->finished.first ? pop(&search->finished) : NULL;
    void *found = search->has_failed ? (void *)search : search->handed_out;
    pthread_mutex_unlock(&search->lock);
    return found;
}

void close_search(Caller *caller) {
    Search *search = &caller->search;
    pthread_mutex_lock(&search->lock);
    search->is_closed = 1;
    pthread_cond_broadcast(&search->changed), pthread_mutex_unlock(&search->lock);
    while (search->helpers) pthread_join(search->threads[search->helpers - 1], 0), search->helpers--;
    Queue *queues[] = {&search->waiting, &search->ready, &search->finished};
    for (int i = 0; i < 3; i++)
        while (queues[i]->first) free_source(pop(queues[i]));
    for (void *chunk; (chunk = search->chunks); munmap(chunk, chunk_bytes(search))) search->chunks = *(void **)chunk;
    pthread_mutex_destroy(&search->lock), pthread_cond_destroy(&search->changed);
    free_source(search->handed_out), free_buffer(caller->buffer), free(caller);
}
