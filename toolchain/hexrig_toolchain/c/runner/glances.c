// Finds a variable of the user's C that two tasks change, though each puts it back before it ends.
// That C is built with clang's coverage callbacks for this, so that the variables can be looked at in mid-task.
#include <stdlib.h>

#include "trial.h"

// A task is looked at on each of its first steps, and then whenever their number has grown by a quarter.
enum { TASKS_OF_A_LOOP = 6, FIRST_STEPS = 32, MOST_WORDS = 1 << 13 };

typedef struct {
    uint64_t before;       // the running task started
    uint64_t own, others;  // the bits of the bytes that it has changed, and that earlier tasks have
} shadow;

static shadow *shadows;
static size_t steps, next_glance;
static int tasks;
static bool is_running, has_raced;

static shadow *visit(const uint8_t *start, const uint8_t *stop, shadow *known, bool is_new_task) {
    const uint64_t *word = (const uint64_t *)((uintptr_t)start & -8);
    size_t step = (stop - start) / 8 / MOST_WORDS + 1;
    for (; stop - start > 0 && (const uint8_t *)word < stop; word += step, known++) {
        if (is_new_task) *known = (shadow){*word, 0, known->others | known->own};
        known->own |= bytes_set(*word ^ known->before);
        has_raced |= (known->own & known->others) != 0;
    }
    return known;
}

static void glance(bool is_new_task) {
    shadow *next = visit(__start_hexrig_users_bss, __stop_hexrig_users_bss, shadows, is_new_task);
    visit(__start_hexrig_users_data, __stop_hexrig_users_data, next, is_new_task);
}

// A task of an inner loop is a part of the outer loop's task.
bool glances_begin(bool is_first_task) {
    size_t bytes = 2 * (MOST_WORDS + 2) * sizeof(shadow);
    if (is_running || has_raced || !(shadows = shadows ?: malloc(bytes))) return false;
    if (is_first_task) tasks = 0, memset(shadows, 0, bytes);
    if (tasks++ >= TASKS_OF_A_LOOP) return false;
    glance(true);
    steps = next_glance = 0;
    return is_running = true;
}

void glances_end(void *function) {
    is_running = false;
    if (has_raced) REPORT("race", (uintptr_t)function, (uintptr_t)trial_loop);
}

void __sanitizer_cov_trace_pc(void) {
    if (!is_running || steps++ < next_glance) return;
    next_glance = steps < FIRST_STEPS ? steps : steps + steps / 4;
    glance(false);
}

#define BEFORE_ACCESSES_OF(bytes)                                                                  \
    __attribute__((alias("__sanitizer_cov_trace_pc"))) void __sanitizer_cov_load##bytes(void); \
    __attribute__((alias("__sanitizer_cov_trace_pc"))) void __sanitizer_cov_store##bytes(void);
BEFORE_ACCESSES_OF(1) BEFORE_ACCESSES_OF(2) BEFORE_ACCESSES_OF(4) BEFORE_ACCESSES_OF(8) BEFORE_ACCESSES_OF(16)
