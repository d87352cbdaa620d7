// How many threads a pipeline gets, and how they start.
#include "skel.h"

int __real_qurt_thread_create(uint32_t *id, qurt_thread_attributes *attributes, void (*entry)(void *), void *argument);

// An unsigned process is reported to get nothing more urgent than the first.
enum { UNSIGNED_PRIORITY = 64, HALIDES_PRIORITY = 100, FASTRPCS_PRIORITY = 192, LEAST_URGENT = 254 };
enum { HALIDES_THREADS = 4 };

thread_request skel_threads;

// More threads than HVX units would only wait for one.
void threads_init(void) {
    int units = qurt_hvx_get_units ? qurt_hvx_get_units() >> 8 & 255 : 0;
    skel_threads = (thread_request){units ? units : HALIDES_THREADS, HALIDES_PRIORITY};
}

void threads_set(const thread_request *request) {
    if (request->count > 0) skel_threads.count = request->count;
    if (request->priority > 0) skel_threads.priority = request->priority < LEAST_URGENT ? request->priority : LEAST_URGENT;
}

int threads_swap_priority(int priority) {
    uint32_t self = qurt_thread_get_id();
    int before = qurt_thread_get_priority ? qurt_thread_get_priority(self) : FASTRPCS_PRIORITY;
    if (qurt_thread_set_priority(self, priority) && priority < UNSIGNED_PRIORITY) {
        qurt_thread_set_priority(self, UNSIGNED_PRIORITY);
    }
    return before;
}

// Halide's record ends before the field that says whether a thread is detached, so QuRT would read whatever follows it.
// Halide also ignores a failure: it would time too few threads, or wait for ever for one.
int __wrap_qurt_thread_create(uint32_t *id, qurt_thread_attributes *given, void (*entry)(void *), void *argument) {
    qurt_thread_attributes whole = {};
    memcpy(&whole, given, offsetof(qurt_thread_attributes, detach_state));
    int status = __real_qurt_thread_create(id, &whole, entry, argument);
    if (status && whole.priority < UNSIGNED_PRIORITY) {
        whole.priority = UNSIGNED_PRIORITY;
        status = __real_qurt_thread_create(id, &whole, entry, argument);
    }
    if (!status) return 0;
    if (HAP_debug) HAP_debug("The DSP cannot start another thread. Ask for fewer threads.", LEVEL_ERROR, "hexrig", 0);
    abort();
}

// For one thread, in place of a pool whose locks cost more than a small task.
int serial_for(void *context, int (*task)(void *, int, uint8_t *), int min, int size, uint8_t *closure) {
    int status = 0;
    for (int index = min; index < min + size && !status; index++) status = task(context, index, closure);
    return status;
}
