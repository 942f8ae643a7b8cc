/* The kernels against plain loops, for an emulator that has no Python. Structs go as words, as from Python. */
#include <stdio.h>

#include "linear.h"

int runs(const char *), multiply(const void *), replay(const void *);
int pack_int8(const Matrix *, const float *, int64_t, int64_t);
void log_softmax(float *, int64_t, int64_t, int64_t), attention_forward(const void *);
void top(float *, const float *, float *, int64_t *, int64_t, int64_t, int64_t, int64_t, int64_t);

#define FOR(i, count) for (int64_t i = 0; i < (count); i++)
#define NEAR(a, b, within) \
    if (!(fabs((a) - (b)) <= (within))) exit(fprintf(stderr, "line %d: %g, not %g\n", __LINE__, (double)(a), (double)(b)))
#define AT(pointer) (int64_t)(pointer)

static float *drawn(int64_t count) {
    float *x = malloc(4 * count);
    FOR(i, count) x[i] = 2 * drand48() - 1;
    return x;
}

static int64_t word(double x) { return ((union { double x; int64_t word; }){x}).word; }

static double dot(const float *a, const float *b, int64_t count) {
    double total = 0;
    FOR(i, count) total += (double)a[i] * b[i];
    return total;
}

static void products(int64_t rows, int64_t inner, int64_t outputs) {
    float *x = drawn(rows * inner), *w = drawn(outputs * inner), *b = drawn(outputs + PANEL), *y = drawn(3 * rows * outputs);
    int64_t padded = outputs + PANEL, size = rows * outputs;
    float *u = drawn(inner), length = sqrt(dot(u, u, inner));
    FOR(i, inner) u[i] /= length;
    Matrix bytes = {calloc(padded, inner), b, calloc(padded, 4), calloc(padded, 4), u, calloc(padded, 4), inner, outputs};
    pack_int8(&bytes, w, 0, outputs);
    linear(&(Matrix){w, b, 0, 0, 0, 0, inner, outputs}, x, y, rows, 0, 3);
    linear(&bytes, x, y + size, rows, 0, 3);
    multiply((int64_t[]){AT(x), 0, inner, 1, AT(w), 0, inner, 1, AT(b), 0, 0, 1, AT(y + 2 * size), 1, rows, inner, outputs, 3, 0, word(1), word(1)});
    FOR(i, size) {
        double expected = dot(x + i / outputs * inner, w + i % outputs * inner, inner) + b[i % outputs];
        NEAR(y[i], expected, 1e-4);
        NEAR(y[size + i], expected, 0.022 * sqrt(inner)); /* six standard deviations of the rounding */
        NEAR(y[2 * size + i], expected, 0.02);
    }
}

static void ranking(int64_t size) {
    float *x = drawn(size), first = x[0], value, zero = 0;
    double total = 0;
    int64_t best = 0, place;
    FOR(i, size) total += exp(x[i]), best = x[i] > x[best] ? i : best;
    log_softmax(x, 1, size, 1);
    top(x, &zero, &value, &place, 1, 1, size, 1, 1);
    NEAR(x[0], first - log(total), 1e-5);
    NEAR(place, best, 0);
}

/* One head, whose queries, keys and values are all x: in training's kernel, and then in a replay with a norm and GELU. */
static void attention(int64_t tokens, int64_t width) {
    float *x = drawn(tokens * width), *y = drawn(tokens * width), *z = drawn(tokens * width), *gamma = drawn(width), *M = calloc(tokens, 4);
#define HEADS(x) AT(x), 0, 0, width
    attention_forward((int64_t[]){HEADS(x), HEADS(x), HEADS(x), AT(M), 0, 0, 0, HEADS(y), [32] = AT(drawn(tokens * (tokens + 16))), 1, 1, tokens, tokens, width, 1, word(0.5)});
    int64_t sequence[tokens], position[tokens];
    FOR(t, tokens) sequence[t] = 0, position[t] = t;
    int64_t code[][25] = {{12, width, 0, 0, 0, width, 1, 1, 0, 999, 999, [14] = 1, [23] = word(0.5)}, {8, 0, width, 0, 0, width, 1, [14] = 1, AT(gamma)}, {5, width, 0, 0, 0, width, 1, [14] = 1}};
    replay((int64_t[]){AT(code), 3, 2 * width, width, width, width, 1 << 21, [10] = -1, AT(x), AT(z), 0, AT(sequence), AT(position), AT(&tokens), [21] = tokens, tokens, 1, 1, tokens, 3, 0});
    FOR(t, tokens) {
        double total = 0, mean = 0, variance = 0, mixed[width];
        FOR(s, tokens) total += exp(0.5 * dot(x + t * width, x + s * width, width));
        FOR(d, width) {
            mixed[d] = 0;
            FOR(s, tokens) mixed[d] += exp(0.5 * dot(x + t * width, x + s * width, width)) / total * x[s * width + d];
            NEAR(y[t * width + d], mixed[d], 1e-5);
            mean += mixed[d] / width;
        }
        FOR(d, width) variance += pow(mixed[d] - mean, 2) / width;
        FOR(d, width) {
            double normed = (mixed[d] - mean) / sqrt(variance) * gamma[d];
            NEAR(z[t * width + d], normed * (1 + erf(normed / sqrt(2))) / 2, 1e-4);
        }
    }
}

static void halves(void) {
    uint16_t kept[LANES];
    float *x = drawn(LANES);
    store_halves(kept, LANES, load(x));
    FOR(i, LANES) NEAR(load_halves(kept, LANES)[i], x[i], 3e-4);
}

int main(void) {
    if (!runs("neon")) return puts("no dot products"), 0;
    FOR(i, 12) products(1 + 3 * i, 8 + 104 * i, 4 + 7 * i), ranking(1 + 37 * i), attention(1 + 2 * i, 8 + 8 * (i % 5));
    halves();
    puts("all agree");
}
