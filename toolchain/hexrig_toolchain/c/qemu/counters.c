#include "counters.h"

#include "system/linux.h"

int poisoned_call(int (*function)(void **), void **argument);
int empty_function(void **argument);

// The registers have 32 bits. A timer looks at them more often than they can wrap.
#ifndef TICK_MICROSECONDS
#define TICK_MICROSECONDS 1000000
#endif

typedef struct {
    int64_t value[3], ticks;
} reading;

counts other_threads_cost;
static volatile reading total;
static volatile uint32_t last[3];
static reading call_overhead, tick_overhead;

// The assembler rejects the names of c20 to c22, so each read is given as its encoding.
__attribute__((always_inline)) static inline void read_registers(uint32_t now[3]) {
    __asm__ volatile(".word 0x6a14c000\n .word 0x6a15c001\n .word 0x6a16c002\n"
                     "%0 = r0\n %1 = r1\n %2 = r2"
                     : "=r"(now[0]), "=r"(now[1]), "=r"(now[2])
                     :
                     : "r0", "r1", "r2", "memory");
}

// It has no branch, so it always costs the same, and QEMU delivers no signal in the middle of it.
__attribute__((always_inline)) static inline void accumulate(void) {
    uint32_t now[3];
    read_registers(now);
#pragma clang loop unroll(full)
    for (int i = 0; i < 3; i++) {
        total.value[i] += now[i] - last[i];
        last[i] = now[i];
    }
}

static void tick(int number, void *information, void *context) {
    accumulate();
    total.ticks++;
}

__attribute__((noinline)) static int measure(int (*function)(void **), void **argument, reading *cost) {
    accumulate();
    reading before = total;
    int status = poisoned_call(function, argument);
    accumulate();
    reading after = total;
    cost->ticks = after.ticks - before.ticks;
    for (int i = 0; i < 3; i++) cost->value[i] = after.value[i] - before.value[i];
    return status;
}

static int raise_signal(void **number) {
    return syscall(SYS_TKILL, syscall(SYS_GETTID), number);
}

void counters_begin(void) {
    reading quiet, ticked;
    linux_handle_signal(SIGNAL_VTALRM, tick);
    measure(empty_function, NULL, &call_overhead);
    // The empty function's one packet, its return, is part of any call.
    call_overhead.value[0]--;
    call_overhead.value[1]--;
    measure(raise_signal, (void **)0, &quiet);
    measure(raise_signal, (void **)SIGNAL_VTALRM, &ticked);
    for (int i = 0; i < 3; i++) tick_overhead.value[i] = ticked.value[i] - quiet.value[i];
    linux_start_timer(TIMER_VIRTUAL, TICK_MICROSECONDS);
}

int counted_call(int (*function)(void **), void **argument, counts *cost) {
    reading raw;
    int status = measure(function, argument, &raw);
    for (int i = 0; i < 3; i++) raw.value[i] -= call_overhead.value[i] + raw.ticks * tick_overhead.value[i];
    *cost = (counts){raw.value[0], raw.value[1], raw.value[2]};
    return status;
}

void publish_thread_cost(uint32_t published[3]) {
    uint32_t now[3];
    read_registers(now);
    int64_t *totals[] = {&other_threads_cost.packets, &other_threads_cost.instructions,
                         &other_threads_cost.hvx_instructions};
    for (int i = 0; i < 3; i++) {
        __atomic_fetch_add(totals[i], now[i] - published[i], __ATOMIC_RELAXED);
        published[i] = now[i];
    }
}

void counters_skip(uint32_t published[3]) {
    read_registers(published);
}
