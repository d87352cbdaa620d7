// libhalide_hexagon_host.so: what Halide's runtime calls for `.hexagon()` stages.
#pragma once
#include "fastrpc/session.h"

// What a program can ask of the library beyond Halide's own calls.
typedef struct {
    int64_t calls, bytes_copied;
    pipeline_cost cost;
} offload_totals;
EXPORTED void hexrig_offload_totals(offload_totals *totals);
EXPORTED bool hexrig_offload_start(void);  // now, instead of on first use

static inline void add_cost(pipeline_cost *total, const pipeline_cost *cost, int sign) {
    __atomic_fetch_add(&total->cycles, sign * cost->cycles, __ATOMIC_RELAXED);
    __atomic_fetch_add(&total->ticks, sign * cost->ticks, __ATOMIC_RELAXED);
    __atomic_fetch_add(&total->allocations, sign * cost->allocations, __ATOMIC_RELAXED);
    for (int i = 0; i < PMU_COUNTERS; i++) __atomic_fetch_add(&total->events[i], sign * cost->events[i], __ATOMIC_RELAXED);
}

// The optional file `hexrig_offload.settings` beside the library.
typedef struct {
    int32_t deadline_milliseconds, clock_scaling;
    thread_request threads;
    int32_t exits_if_stuck;
} offload_settings;

// dsp.c. The DSP is started on first use, and again after a crash, with its modules and its power as they were.
extern offload_settings settings;
bool enter_dsp(void);
void leave_dsp(void);
bool call_dsp(int method, remote_arg request, buffers inputs, buffers outputs, skel_reply *reply);
int set_on_dsp(int method, remote_arg request);  // a vote, HVX's power or the threads

// modules.c
bool reload_modules(void);
uint32_t function_on_dsp(uint32_t module, uint32_t symbol);  // 0 for none

// log.c
void log_line(const char *text);  // the reason for a failure
void fetch_log(uint32_t size, bool failed);
void print_problem(void);  // for a failure after which Halide reads no log

// memory.c
bool is_shared(const void *start);
