#include "vectors.h"

enum {
    SCALE_BYTES = 64,       /* after a row of bytes: its scale, its share, and room that keeps the next row aligned */
    BLOCK_BYTES = 192 << 10 /* of input rows: they stay in the L2 cache while the weights pass */
};

/* `inner` is a multiple of 8. Float weights are [outputs][inner], with at least 4 outputs and no
 * `scales`. int8 weights are [panel][inner / 4][PANEL][4], and their four vectors by output fill whole
 * panels. `direction` has `inner` values, and its length is 1 or 0. */
typedef struct {
    const void *weights;
    const float *bias, *scales;
    const int32_t *starts;
    const float *direction, *shares;
    int64_t inner, outputs;
} Matrix;

void quantise(const Matrix *matrix, const float *x, uint8_t *out);
void linear_float(const Matrix *matrix, const float *x, float *y, int64_t rows, int steady, Worker worker);
void linear_int8(const Matrix *matrix, const uint8_t *x, float *y, int64_t rows, Worker worker);
int linear(const Matrix *matrix, const float *x, float *y, int64_t rows, int64_t steady, int64_t threads);
