#include "firmware.h"

// The guard is wide, since one frame of a pipeline can be. An unsigned process gets no more threads than this.
enum { GUARD_BYTES = 4 << 20, MAX_THREADS = 128, QURT_ERROR = 4, CALL_PRIORITY = 192 };
enum { MOST_URGENT_UNSIGNED = 64, LEAST_URGENT = 254, JOINABLE = 1 };

int start_thread(long flags, void *stack_top, void (*entry)(void *), void *argument, uint32_t *alive);
void *system_pages(size_t size);

int workers_alive;
static thread threads[MAX_THREADS];
static qurt_mutex mutex;

thread *this_thread(void) {
    uint8_t *frame = __builtin_frame_address(0);
    for (thread *t = threads; t < threads + MAX_THREADS; t++) {
        if (t->guard <= frame && frame < t->end) return t;
    }
    return NULL;
}

// A guard, the stack, and one page on which a signal is handled.
static thread *new_thread(size_t stack_bytes, void (*entry)(void *), void *argument, int priority) {
    size_t size = GUARD_BYTES + (stack_bytes + PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES + PAGE_BYTES;
    qurt_mutex_lock(&mutex);
    thread *t = threads;
    while (t < threads + MAX_THREADS && t->end) t++;
    uint8_t *guard = t < threads + MAX_THREADS ? system_pages(size) : NULL;
    if (guard) {
        uint8_t *bottom = guard + GUARD_BYTES;
        syscall(SYS_MPROTECT, guard, GUARD_BYTES, PROTECT_NONE);
        *t = (thread){guard, bottom, bottom + stack_bytes, guard + size, entry, argument, .priority = priority};
    }
    qurt_mutex_unlock(&mutex);
    return guard ? t : NULL;
}

static void thread_main(void *argument) {
    thread *self = argument;
    syscall(SYS_SIGALTSTACK, (long[]){(long)(self->end - PAGE_BYTES), 0, PAGE_BYTES}, 0);
    self->entry(self->argument);
}

// Not through qurt_thread_create, which would count the time between calls as a pipeline's.
thread *start_call_thread(void (*entry)(void *), void *argument) {
    const long as_a_thread = 0x50f00;
    thread *t = new_thread(box->stack_bytes, entry, argument, CALL_PRIORITY);
    if (!t) end_process("there is no room for another thread\n");
    t->takes_calls = true;
    t->id = start_thread(as_a_thread, t->top, thread_main, t, NULL);
    return t;
}

static bool is_allowed(int priority) {
    return MOST_URGENT_UNSIGNED <= priority && priority <= LEAST_URGENT;
}

int checked_thread_create(uint32_t *id, qurt_thread_attributes *attributes, void (*entry)(void *), void *argument) {
    if (!attributes->stack || !is_allowed(attributes->priority)) return QURT_ERROR;
    // Joining a detached thread does not wait for it, and Halide then frees its stack.
    if (attributes->detach_state > JOINABLE) end_process("a thread was detached, or its attributes were cut short\n");
    thread *t = new_thread(attributes->stack_bytes, entry, argument, attributes->priority);
    if (!t) return QURT_ERROR;
    __atomic_add_fetch(&workers_alive, 1, __ATOMIC_SEQ_CST);
    record_event(EVENT_THREAD, t->priority, 0, 0);
    *id = (uintptr_t)t;
    return qurt_thread_create(&t->id, &(qurt_thread_attributes){.stack = t->bottom, .stack_bytes = t->top - t->bottom},
                              thread_main, t);
}

int checked_thread_join(uint32_t id, int *status) {
    thread *t = (thread *)id;
    int result = qurt_thread_join(t->id, status);
    __atomic_sub_fetch(&workers_alive, 1, __ATOMIC_SEQ_CST);
    qurt_mutex_lock(&mutex);
    uint8_t *guard = t->guard, *end = t->end;
    t->end = NULL;
    syscall(SYS_MUNMAP, guard, end - guard);
    qurt_mutex_unlock(&mutex);
    return result;
}

uint32_t qurt_thread_get_id(void) {
    return (uintptr_t)this_thread();
}

int qurt_thread_get_priority(uint32_t id) {
    return ((thread *)id)->priority;
}

int qurt_thread_set_priority(uint32_t id, uint16_t priority) {
    thread *t = (thread *)id;
    if (!is_allowed(priority)) return QURT_ERROR;
    t->priority = priority;
    return 0;
}
