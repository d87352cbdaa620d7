// The job file: a header, then one record for each argument. hexrig/protocol/job_file.py writes it.
// Fields are 64 bits wide, so that 32-bit and 64-bit processors agree on the layout.
#pragma once
#include "HalideRuntime.h"

enum { ACTION_DESCRIBE, ACTION_QUERY, ACTION_RUN };
enum { MAX_DIMENSIONS = 32, REPORT_BYTES = 1 << 20 };

enum { ORDER_NONE, ORDER_FORWARDS, ORDER_BACKWARDS, ORDER_DEALT };

// Bytes that repeat through memory, from each address that is a multiple of their size.
typedef struct {
    uint64_t words[4];
} pattern;

// See trial.h.
typedef struct {
    int64_t order;   // of a parallel loop's tasks
    pattern poison;  // in scratch
} trial_plan;

typedef struct {
    int64_t kind;  // a halide_argument_kind_t
    int64_t type_code, type_bits, dimensions;
    int64_t value;        // a scalar's bytes
    int64_t offset;       // in the arena, with a fence on each side
    int64_t bytes;        // of all items; a multiple of 8
    int64_t item_bytes;   // from one item to the next; 0 where every call shares the buffer
    halide_dimension_t dim[MAX_DIMENSIONS];
} job_argument;

typedef struct {
    int64_t action;
    int64_t arena_bytes;  // the arena starts with the report
    int64_t argument_count;
    int64_t items;  // calls in one pass
    int64_t timed;  // warm up, then pass again and again
    int64_t min_passes, max_passes, budget_nanoseconds;
    int64_t threads, priority;                    // 0 leaves the default
    int64_t power_mode, mips, bandwidth, latency;  // -1 where not asked for
    int64_t clock_scaling;
    int64_t deadline_seconds;
    int64_t trace_bytes;  // at the end of the arena; 0 for no trace
    pattern output_poison, fence_poison;
    int64_t fence_bytes;  // before each buffer, and after its last page
    trial_plan trial;
    job_argument arguments[];
} job;
