// An extern stage that copies a row. With SHARED, all rows go by way of one variable, which is cleared afterwards.
#include <assert.h>
#include <math.h>

#include "HalideRuntime.h"

static volatile int cells[16];

int copy_row(halide_buffer_t *from, halide_buffer_t *to) {
    for (int d = 0; d < 2 && !from->host; d++) from->dim[d] = to->dim[d];
    if (!from->host || !to->host) return 0;
    int row = to->dim[1].min;
    assert(row < 16);
    volatile int *cell = &cells[SHARED ? 0 : row];
    for (int x = 0; x < to->dim[0].extent; x++) {
        *cell += from->host[(row - from->dim[1].min) * from->dim[1].stride + x];
        to->host[x] = sqrtf(*cell * *cell);
        *cell = 0;
    }
    return 0;
}
