// A Halide trace, collected in memory. That works on a DSP, which has no files, and outlives a crash.
#pragma once
#include "runner/job.h"

typedef struct {
    uint64_t capacity;
    uint64_t needed;  // by all the packets so far, kept or not
    uint64_t kept;    // set by the first packet that does not fit
    uint32_t last_id, unused;
    uint8_t packets[];
} trace_log;

// Where halide_trace_helper writes. While it is NULL, events are dropped.
extern trace_log *current_trace;

// The end of the arena, in a job that asks for a trace.
static inline trace_log *job_trace(const job *work, uint8_t *arena) {
    return work->trace_bytes ? (trace_log *)(arena + work->arena_bytes - work->trace_bytes) : NULL;
}

static inline size_t trace_size(const trace_log *log) {
    return log->needed <= log->capacity ? log->needed : log->kept;
}

// Room for one or more whole packets, or NULL once the log is full. Any thread may ask.
static inline uint8_t *trace_claim(trace_log *log, uint64_t size) {
    uint64_t start = __atomic_fetch_add(&log->needed, size, __ATOMIC_RELAXED);
    if (start + size <= log->capacity) return log->packets + start;
    if (start <= log->capacity) log->kept = start;
    return NULL;
}

// Called before each event. Offload has one that fetches what the DSP has traced meanwhile.
void trace_catch_up(trace_log *log);
