// QuRT's threads, on the Linux threads that qemu-hexagon provides.
#include "system/linux.h"
#include "counters.h"
#include "system/qurt.h"

enum { FUTEX_WAIT = 0, FUTEX_WAKE = 1 };

typedef struct thread {
    void (*entry)(void *);
    void *argument;
    uint32_t alive;  // the kernel clears it when the thread has ended
    uint32_t published[3];
    // Where threads take turns.
    struct thread *next;             // in a ring
    long bell;                       // an eventfd
    uint32_t *word, value, running;  // it waits while `word` holds `value`
} thread;

static int busy_threads;
static thread caller;  // whichever thread calls the pipeline. It has a ring only where threads take turns.

int start_thread(long flags, void *stack_top, void (*entry)(thread *), thread *self, uint32_t *alive);

// ugp is the thread pointer. It is null on the first thread.
static thread *current_thread(void) {
    thread *self;
    __asm__ volatile("%0 = ugp" : "=r"(self));
    return self;
}

static void become_idle(thread *self) {
    publish_thread_cost(self->published);
    __atomic_sub_fetch(&busy_threads, 1, __ATOMIC_SEQ_CST);
}

static void wait_while(uint32_t *word, uint32_t value) {
    thread *self = current_thread();
    if (self) become_idle(self);
    syscall(SYS_FUTEX, word, FUTEX_WAIT, value, 0);
    if (self) __atomic_add_fetch(&busy_threads, 1, __ATOMIC_SEQ_CST);
}

// async() needs threads, and what they execute depends on who gets where first. So for a count they take turns.
// Each waits with one blocking read, since a loop would make its own count vary.
void qurt_take_turns(void) {
    caller = (thread){.next = &caller, .bell = syscall(SYS_EVENTFD, 0, 0)};
}

static void await_bell(thread *self) {
    enum { BLOCK, UNBLOCK, SET };
    uint64_t rung, mask;
    // A signal would restart the read, which is one more packet.
    syscall(SYS_SIGPROCMASK, BLOCK, (uint64_t[]){1ull << (SIGNAL_VTALRM - 1)}, &mask, 8);
    syscall(SYS_READ, self->bell, &rung, sizeof rung);
    syscall(SYS_SIGPROCMASK, SET, &mask, 0, 8);
}

// To the next thread that can go on. Where none can, the pipeline is stuck, and so it stays until the deadline.
static void ring_next_bell(thread *self) {
    thread *next = self->next;
    while (next != self && next->word && *next->word == next->value) next = next->next;
    if (self != &caller) publish_thread_cost(self->published);
    if (next != self) syscall(SYS_WRITE, next->bell, &(uint64_t){1}, 8);
}

static void give_way_while(uint32_t *word, uint32_t value) {
    thread *self = current_thread() ?: &caller;
    if (*word != value) return;
    self->word = word, self->value = value;
    ring_next_bell(self);
    await_bell(self);
    self->word = NULL;
}

static void run_in_turn(thread *self) {
    await_bell(self);
    self->entry(self->argument);
    thread *before = self;
    while (before->next != self) before = before->next;
    before->next = self->next;
    self->running = false;
    syscall(SYS_CLOSE, self->bell);
    ring_next_bell(self);
}

void qurt_sleep(uint64_t microseconds) {
    thread *self = current_thread();
    if (self) become_idle(self);
    syscall(SYS_NANOSLEEP, (long[]){microseconds / 1000000, microseconds % 1000000 * 1000}, 0);
    if (self) __atomic_add_fetch(&busy_threads, 1, __ATOMIC_SEQ_CST);
}

void qurt_wait_until_idle(void) {
    while (__atomic_load_n(&busy_threads, __ATOMIC_SEQ_CST)) syscall(SYS_SCHED_YIELD);
}

static void thread_main(thread *self) {
    // A new thread inherits its parent's counts, and must leave the counting timer to the first thread.
    counters_skip(self->published);
    syscall(SYS_SIGPROCMASK, 0, (uint64_t[]){1ull << (SIGNAL_VTALRM - 1)}, 0, 8);
    __asm__ volatile("ugp = %0" : : "r"(self));
    if (caller.next) {
        run_in_turn(self);
    } else {
        self->entry(self->argument);
        become_idle(self);
    }
    syscall(SYS_EXIT, 0);
}

int qurt_thread_create(uint32_t *id, qurt_thread_attributes *attributes, void (*entry)(void *), void *argument) {
    const long as_a_thread = 0x50f00, clear_id_at_exit = 0x200000;
    thread *self = malloc(sizeof *self);
    if (!self) return -1;
    *self = (thread){entry, argument, 1};
    *id = (uint32_t)self;
    if (caller.next) {
        if ((self->bell = syscall(SYS_EVENTFD, 0, 0)) < 0) abort();
        self->running = true;
        self->next = caller.next;
        caller.next = self;
    } else {
        __atomic_add_fetch(&busy_threads, 1, __ATOMIC_SEQ_CST);
    }
    void *top = (char *)attributes->stack + attributes->stack_bytes;
    if (start_thread(as_a_thread | clear_id_at_exit, top, thread_main, self, &self->alive) < 0) abort();
    return 0;
}

int qurt_thread_join(uint32_t id, int *status) {
    thread *other = (thread *)id;
    if (caller.next) give_way_while(&other->running, true);
    while (__atomic_load_n(&other->alive, __ATOMIC_SEQ_CST)) wait_while(&other->alive, 1);
    free(other);
    *status = 0;
    return 0;
}

enum { UNLOCKED, LOCKED, CONTENDED };

void qurt_mutex_init(qurt_mutex *mutex) {
    mutex->word = UNLOCKED;
}

void qurt_mutex_destroy(qurt_mutex *mutex) {}

void qurt_mutex_lock(qurt_mutex *mutex) {
    if (__atomic_exchange_n(&mutex->word, LOCKED, __ATOMIC_SEQ_CST) == UNLOCKED) return;
    while (__atomic_exchange_n(&mutex->word, CONTENDED, __ATOMIC_SEQ_CST) != UNLOCKED) wait_while(&mutex->word, CONTENDED);
}

void qurt_mutex_unlock(qurt_mutex *mutex) {
    if (__atomic_exchange_n(&mutex->word, UNLOCKED, __ATOMIC_SEQ_CST) == CONTENDED) {
        syscall(SYS_FUTEX, &mutex->word, FUTEX_WAKE, 1);
    }
}

void qurt_cond_init(qurt_cond *cond) {
    cond->word = 0;
}

void qurt_cond_destroy(qurt_cond *cond) {}

void qurt_cond_signal(qurt_cond *cond) {
    __atomic_add_fetch(&cond->word, 1, __ATOMIC_SEQ_CST);
    syscall(SYS_FUTEX, &cond->word, FUTEX_WAKE, 1);
}

void qurt_cond_wait(qurt_cond *cond, qurt_mutex *mutex) {
    uint32_t signals = __atomic_load_n(&cond->word, __ATOMIC_SEQ_CST);
    qurt_mutex_unlock(mutex);
    (caller.next ? give_way_while : wait_while)(&cond->word, signals);
    qurt_mutex_lock(mutex);
}
