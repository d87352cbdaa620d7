// Buffers that the DSP sees without a copy.
#include "host.h"

typedef struct block {
    struct block *next;
    char *start;
    size_t size;
} block;

static posix_mutex mutex;
static block *blocks;

// A crop points inside its block.
static block **find(const void *address) {
    block **link = &blocks;
    while (*link && (uintptr_t)address - (uintptr_t)(*link)->start >= (*link)->size) link = &(*link)->next;
    return link;
}

bool is_shared(const void *start) {
    pthread_mutex_lock(&mutex);
    bool found = *find(start);
    pthread_mutex_unlock(&mutex);
    return found;
}

EXPORTED void halide_hexagon_host_malloc_init(void) {}

EXPORTED void halide_hexagon_host_malloc_deinit(void) {}

EXPORTED void *halide_hexagon_host_malloc(size_t size) {
    block *made = malloc(sizeof *made);
    char *start = made ? session_allocate(size) : NULL;
    if (!start) {
        print_problem();
        free(made);
        return NULL;
    }
    pthread_mutex_lock(&mutex);
    *made = (block){blocks, start, size};
    blocks = made;
    pthread_mutex_unlock(&mutex);
    return start;
}

EXPORTED void halide_hexagon_host_free(void *start) {
    pthread_mutex_lock(&mutex);
    block **link = find(start), *freed = *link;
    if (freed) *link = freed->next;
    pthread_mutex_unlock(&mutex);
    if (freed) session_free(freed->start);
    free(freed);
}
