// The port for qemu-hexagon: it counts packets, and has no clock that means anything.
#include "qemu/counters.h"
#include "system/qurt.h"
#include "runner/trial.h"

int poisoned_call(int (*function)(void **), void **argument);

const size_t port_stack_bytes = 1 << 20;

void port_begin(const job *work) {
    counters_begin();
    report_heap_start();
    // Threads would make the count depend on who waits for whom.
    if (work->threads) return;
    halide_set_custom_do_par_for(serial_par_for);
    qurt_take_turns();
}

void port_end(const job *work) {}

int64_t port_nanoseconds(void) {
    return 0;
}

int port_call(int (*pipeline)(void **), void **arguments, bool measured) {
    if (!measured) return poisoned_call(pipeline, arguments);
    counts cost, before = other_threads_cost;
    int status = counted_call(pipeline, arguments, &cost);
    qurt_wait_until_idle();
    counts after = other_threads_cost;
    REPORT("counts", cost.packets + after.packets - before.packets,
           cost.instructions + after.instructions - before.instructions,
           cost.hvx_instructions + after.hvx_instructions - before.hvx_instructions);
    return status;
}

void *port_allocate(size_t size) {
    return memalign(128, size);
}

void port_release(void *block) {
    free(block);
}

// QEMU has no HVX lock, and lets gather and scatter use any memory.
int qurt_hvx_lock(int mode) {
    return 0;
}

int qurt_hvx_unlock(void) {
    return 0;
}

enum { VTCM_ALIGNMENT = 2048 };

// Apart, so that the counted call pays only for the test.
__attribute__((noinline)) static void *request_on_trial(unsigned size) {
    return poison_and_watch(memalign(VTCM_ALIGNMENT, size + POISONED_PAGE_BYTES), size);
}

__attribute__((noinline)) static int release_on_trial(void *block) {
    unwatch(block);
    free(block);
    return 0;
}

void *HAP_request_VTCM(unsigned size, unsigned single_page) {
    return (int)trial.order ? request_on_trial(size) : memalign(VTCM_ALIGNMENT, size);
}

int HAP_release_VTCM(void *block) {
    if ((int)trial.order) return release_on_trial(block);
    free(block);
    return 0;
}
