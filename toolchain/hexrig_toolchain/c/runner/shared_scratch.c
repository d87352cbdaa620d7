// For `offload`: poisons the buffers that Halide's runtime allocates for the CPU and the DSP to share.
#include "trial.h"

int strcmp(const char *a, const char *b);

static void *(*allocate)(size_t size);
static void (*release)(void *block);

static void *allocate_shared(size_t size) {
    return poison_and_watch(allocate(size + POISONED_PAGE_BYTES), size);
}

static void release_shared(void *block) {
    unwatch(block);
    release(block);
}

static void *find_symbol(void *library, const char *name) {
    void *found = halide_default_get_library_symbol(library, name);
    if (!found || !trial.order) return found;
    if (!strcmp(name, "halide_hexagon_host_malloc")) return allocate = found, allocate_shared;
    if (!strcmp(name, "halide_hexagon_host_free")) return release = found, release_shared;
    return found;
}

__attribute__((constructor)) static void stand_between(void) {
    halide_set_custom_get_library_symbol(find_symbol);
}
