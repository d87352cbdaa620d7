// Poison for the heap and the stack.
#include "trial.h"

// A margin is as wide as its block, up to a limit, so that a read of one row too many still finds poison.
enum { ALIGNMENT = 128, LEAST_MARGIN = 256, MOST_MARGIN = 16 << 10 };
// The frames that lay the poison cannot hold it, so the task's own start further down.
enum { OWN_FRAMES_BYTES = 512, SPACER_BYTES = 512 };

trial_plan trial;

// A word at a time: under an emulator it would otherwise outlast the pipeline.
void fill(void *start, size_t size, const pattern *p) {
    volatile uint64_t *word = start, *end = word + size / 8;
    uint64_t a = pattern_at(p, word), b = pattern_at(p, word + 1), c = pattern_at(p, word + 2), d = pattern_at(p, word + 3);
#pragma clang loop unroll_count(8)
    for (size_t left = size / sizeof *p; left; left--, word += 4) word[0] = a, word[1] = b, word[2] = c, word[3] = d;
    for (; word < end; word++) *word = pattern_at(p, word);
}

void (*hexrig_poison)(void *start, size_t size);

void poison(void *start, size_t size) {
    fill(start, size, &trial.poison);
}

static bool holds_poison(const volatile uint64_t *word) {
    return *word == pattern_at(&trial.poison, word);
}

static size_t aligned(size_t size) {
    return (size + ALIGNMENT - 1) & -(size_t)ALIGNMENT;
}

static size_t margin_of(size_t size) {
    return LEAST_MARGIN + aligned(size < MOST_MARGIN ? size : MOST_MARGIN);
}

void *poison_and_watch(void *block, size_t size) {
    if (!block) return NULL;
    fill(block, (size + POISONED_PAGE_BYTES - 1) & -(size_t)POISONED_PAGE_BYTES, &trial.poison);
    watch(block, size);
    return block;
}

void report_stray_heap(void) {
    static bool reported;
    if (!reported) REPORT("stray_heap", 1);
    reported = true;
}

void *poisoned_allocate(size_t size) {
    size_t margin = margin_of(size), whole = margin + aligned(size) + margin;
    uint8_t *start = whole > size ? port_allocate(whole) : NULL;
    if (!start) return NULL;
    fill(start, whole, &trial.poison);
    if (watch(start + margin, size)) return start + margin;
    port_release(start);
    return NULL;
}

bool poisoned_release(void *block) {
    size_t size = unwatch(block);
    const uint64_t *words = block;
    bool intact = holds_poison(words - 1) && holds_poison(words + (size + 7) / 8);
    port_release((uint8_t *)block - margin_of(size));
    return intact;
}

__attribute__((noinline)) static int call_lower_down(halide_task_t task, void *context, int index, uint8_t *closure) {
    uint8_t spacer[SPACER_BYTES];
    int status = task(context, index, closure);
    __asm__ volatile("" : : "r"(spacer) : "memory");
    return status;
}

__attribute__((noinline)) int call_on_poison(halide_task_t task, void *context, int index, uint8_t *closure,
                                             uint8_t *floor, size_t *depth) {
    uint64_t *top = (uint64_t *)(((uintptr_t)__builtin_frame_address(0) - OWN_FRAMES_BYTES) & -8);
    size_t room = (uint8_t *)top > floor ? ((uint8_t *)top - floor) & -8 : 0;
    size_t size = *depth && *depth < room ? *depth : room;
    volatile uint64_t *word = top - size / 8;
    fill((void *)word, size, &trial.poison);
    int status = call_lower_down(task, context, index, closure);
    if (!*depth) *depth = (top - first_other(word, top, &trial.poison)) * 8 + SPACER_BYTES;
    return status;
}
