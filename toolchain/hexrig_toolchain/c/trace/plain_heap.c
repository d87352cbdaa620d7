// For a pipeline that is loaded without Halide's runtime, and needs nothing of it but memory.
#include <stdlib.h>

void *halide_malloc(void *context, size_t size) {
    enum { ALIGNMENT = 128 };
    return aligned_alloc(ALIGNMENT, (size / ALIGNMENT + 2) * ALIGNMENT);
}

void halide_free(void *context, void *block) {
    free(block);
}
