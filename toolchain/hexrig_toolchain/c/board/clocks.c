// The record, and the DSP's cycle counter and timer. Those two are made up, so that the emulator's own speed can reach
// no result: a thread runs one packet in each cycle of the voted clock, and threads share a call's work evenly.
#include "firmware.h"

record *events;
static int open_runs;
static qurt_mutex mutex;
static counts workers_billed;

// Atomic, since each process of a program has a DSP of its own, and all write to one record.
static int64_t add(int64_t *total, int64_t amount) {
    return __atomic_fetch_add(total, amount, __ATOMIC_SEQ_CST);
}

void record_event(int kind, int64_t first, int64_t second, int64_t third) {
    uint64_t index = add(&events->count, 1);
    if (index >= EVENTS) index = EVENTS / 2 + index % (EVENTS / 2);
    events->events[index] = (__typeof__(*events->events)){kind, {first, second, third}};
}

static void fold(thread *self, const uint32_t now[3]) {
    for (int i = 0; i < 3; i++) {
        self->counted[i] += now[i] - self->registers[i];
        self->registers[i] = now[i];
    }
}

__attribute__((noinline)) static void fold_if_needed(void) {
    uint32_t now[3], after[3];
    counters_skip(now);
    thread *self = this_thread();
    uint32_t *registers = self->counting ? self->registers : (uint32_t[3]){};
    if (self->counting && now[1] - registers[1] > 1 << 30) fold(self, now);
    counters_skip(after);
    // The signal is no part of the call.
#pragma clang loop unroll(full)
    for (int i = 0; i < 3; i++) registers[i] += after[i] - now[i] + self->signal_overhead[i];
}

// The registers have 32 bits, so the CPU has this run once a second during a long call.
void fold_counters(int number, void *information, void *context) {
    // QEMU 7.2 does not restore the predicate registers after a signal.
    uint32_t predicates;
    __asm__ volatile("%0 = p3:0" : "=r"(predicates) : : "memory");
    fold_if_needed();
    __asm__ volatile("p3:0 = %0" : : "r"(predicates) : "p0", "p1", "p2", "p3", "memory");
}

static int64_t cycles_for(int64_t packets) {
    int threads = 1 + workers_alive, units = box->model.hvx_units;
    return packets / (threads < units ? threads : units);
}

static int64_t picoseconds_for(int64_t packets) {
    return cycles_for(packets) * 1000000 / (clock_hz() / 1000) * 1000;
}

static void record_run(thread *self) {
    // A worker publishes its cost when it next waits. While another pipeline runs, that one collects it.
    if (!__atomic_load_n(&open_runs, __ATOMIC_SEQ_CST)) qurt_wait_until_idle();
    qurt_mutex_lock(&mutex);
    counts workers = other_threads_cost;
    counts cost = {self->counted[0] + workers.packets - workers_billed.packets,
                   self->counted[1] + workers.instructions - workers_billed.instructions,
                   self->counted[2] + workers.hvx_instructions - workers_billed.hvx_instructions};
    workers_billed = workers;
    qurt_mutex_unlock(&mutex);
    self->cycles += cycles_for(cost.packets);
    self->picoseconds += picoseconds_for(cost.packets);
    count_events(cost.packets);
    restore_prefetches();
    events->allocations = allocations - self->allocations_before;
    events->priority = self->priority;
    events->clock_hz = clock_hz();
    events->cpu_is_kept_awake = box->cpu_is_kept_awake;
    add(&events->runs, 1);
    add(&events->packets, cost.packets);
    add(&events->instructions, cost.instructions);
    add(&events->hvx_instructions, cost.hvx_instructions);
    record_event(EVENT_RUN, cost.packets, cost.instructions, cost.hvx_instructions);
}

__attribute__((noinline)) uint64_t HAP_perf_get_pcycles(void) {
    uint32_t now[3];
    counters_skip(now);
    thread *self = this_thread();
    if (!self->takes_calls) return now[0];
    if ((self->counting = !self->counting)) {
        __atomic_add_fetch(&open_runs, 1, __ATOMIC_SEQ_CST);
        for (int i = 0; i < 3; i++) self->counted[i] = -self->overhead[i];
        self->allocations_before = allocations;
        counters_skip(self->registers);
    } else {
        fold(self, now);
        __atomic_sub_fetch(&open_runs, 1, __ATOMIC_SEQ_CST);
        if (self->overhead[0]) record_run(self);
    }
    return self->cycles * box->model.tells_its_clock;
}

__attribute__((noinline)) static void count_signal(long id, long number) {
    HAP_perf_get_pcycles();
    syscall(SYS_TKILL, id, number);
    HAP_perf_get_pcycles();
}

void calibrate_cycles(thread *self) {
    long id = syscall(SYS_GETTID);
    int64_t quiet[3];
    count_signal(id, 0);
    memcpy(quiet, self->counted, sizeof quiet);
    count_signal(id, SIGNAL_VTALRM);
    for (int i = 0; i < 3; i++) self->signal_overhead[i] = self->counted[i] - quiet[i];
    HAP_perf_get_pcycles();
    HAP_perf_get_pcycles();
    memcpy(self->overhead, self->counted, sizeof self->overhead);
}

uint64_t simulated_timer(void) {
    uint32_t now[3], after[3];
    counters_skip(now);
    thread *self = this_thread();
    int64_t packets = self->counted[0] + (now[0] - self->registers[0]);
    packets += other_threads_cost.packets - workers_billed.packets;
    volatile uint64_t ticks = (self->picoseconds + (self->counting ? picoseconds_for(packets) : 0)) * 192 / 10000000;
    // On hardware this is one instruction, so the arithmetic is no part of the call.
    counters_skip(after);
    for (int i = 0; i < 3; i++) self->registers[i] += after[i] - now[i];
    return ticks;
}

uint64_t HAP_perf_get_time_us(void) {
    return simulated_timer() * 10 / 192;
}
