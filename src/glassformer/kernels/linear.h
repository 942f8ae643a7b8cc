#include "vectors.h"

enum { SCALE_BYTES = 32 }; /* after a row of bytes: its scale, and room that keeps the next row aligned */

/* `inner` is a multiple of 8. Float weights are [outputs][inner], with at least 4 outputs and no
 * `scales`. int8 weights are [panel][inner / 4][PANEL][4], and their three vectors fill whole panels. */
typedef struct {
    const void *weights;
    const float *bias, *scales;
    const int32_t *starts;
    int64_t inner, outputs;
} Matrix;

/* One of `count` threads that share a piece of work. */
typedef struct {
    int64_t index, count;
} Worker;

typedef struct {
    int64_t first, end;
} Range;

static inline Range share_of(int64_t items, Worker worker) {
    return (Range){items * worker.index / worker.count, items * (worker.index + 1) / worker.count};
}

void quantise(const float *x, uint8_t *out, int64_t inner);
void linear_float(const Matrix *matrix, const float *x, float *y, int64_t rows, Worker worker);
void linear_int8(const Matrix *matrix, const uint8_t *x, float *y, int64_t rows, Worker worker);
