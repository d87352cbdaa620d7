// The pipeline's heap: measured, and fenced on both sides of each block.
#include "trial.h"

enum { HEADER_BYTES = 128, TAIL_BYTES = 256 };  // generated code may read one vector past the end
static const uint64_t FENCE = 0x7ce07e6c7ce07e6cull;
// Together, so that one address serves for all.
static volatile struct {
    size_t live, peak;
    uintptr_t highest_refused;  // of the blocks that the port gives: NULL, or in a trial all of them
} heap;

size_t heap_peak(void) {
    return heap.peak;
}

void report_heap_start(void) {
    void *first = port_allocate(HEADER_BYTES);
    REPORT("heap_start", (uintptr_t)first);
    if (first) port_release(first);
}

static uint64_t *tail_of(uint64_t *block, size_t size) {
    return block + (size + 7) / 8;
}

void poison_heap(void) {
    heap.highest_refused = UINTPTR_MAX;
}

__attribute__((noinline)) static void *allocate_for_trial(void *plain, size_t size) {
    if (!plain) return NULL;
    port_release(plain);
    return poisoned_allocate(size);
}

void *halide_malloc(void *context, size_t size) {
    uint8_t *start = port_allocate(HEADER_BYTES + size + TAIL_BYTES);
    // One test for both, so that the counted call pays no packet for trials.
    if (__builtin_expect((uintptr_t)start <= heap.highest_refused, false)) return allocate_for_trial(start, size);
    uint64_t *block = (uint64_t *)(start + HEADER_BYTES);
    block[-2] = size;
    block[-1] = *tail_of(block, size) = FENCE;
    size_t now = __atomic_add_fetch(&heap.live, size, __ATOMIC_RELAXED), peak = heap.peak;
    // Written without a branch, so that the first call costs the same packets as the second.
    heap.peak = now > peak ? now : peak;
    return block;
}

void halide_free(void *context, void *pointer) {
    uint64_t *block = pointer;
    if (!block) return;
    if (block[-1] != FENCE || *tail_of(block, block[-2]) != FENCE) {
        // A trial's block has poison in place of the fence.
        if (!trial.order || !poisoned_release(block)) report_stray_heap();
        return;
    }
    __atomic_sub_fetch(&heap.live, (size_t)block[-2], __ATOMIC_RELAXED);
    port_release((uint8_t *)block - HEADER_BYTES);
}
