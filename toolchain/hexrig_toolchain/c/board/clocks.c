// The record, and the DSP's counters. A cycle here is one packet of any thread.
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

// The registers have 32 bits, so the CPU has this run once a second during a long call.
void fold_counters(int number, void *information, void *context) {
    uint32_t now[3];
    counters_skip(now);
    thread *self = this_thread();
    if (self->counting && now[1] - self->registers[1] > 1 << 30) fold(self, now);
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
    self->cycles += cost.packets;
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
        counters_skip(self->registers);
    } else {
        fold(self, now);
        __atomic_sub_fetch(&open_runs, 1, __ATOMIC_SEQ_CST);
        if (self->overhead[0]) record_run(self);
    }
    return self->cycles;
}

void calibrate_cycles(thread *self) {
    HAP_perf_get_pcycles();
    HAP_perf_get_pcycles();
    memcpy(self->overhead, self->counted, sizeof self->overhead);
}

// A made-up 1 GHz, so that the emulator's own speed can reach no result.
uint64_t HAP_perf_get_time_us(void) {
    return this_thread()->cycles / 1000;
}
