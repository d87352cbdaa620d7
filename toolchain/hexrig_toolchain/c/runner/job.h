// The job file: a header, then one record for each argument. hexrig/protocol/job_file.py writes it.
// Fields are 64 bits wide, so that 32-bit and 64-bit processors agree on the layout.
#pragma once
#include "HalideRuntime.h"

enum { ACTION_DESCRIBE, ACTION_QUERY, ACTION_RUN };
enum { MAX_DIMENSIONS = 32, FENCE_BYTES = 4096, REPORT_BYTES = 1 << 20 };

typedef struct {
    int64_t kind;  // a halide_argument_kind_t
    int64_t type_code, type_bits, dimensions;
    int64_t value;        // a scalar's bytes
    int64_t offset;       // in the arena, with a fence on each side
    int64_t bytes;        // of all items; a multiple of 8
    int64_t item_bytes;   // from one item to the next; 0 where every call shares the buffer
    int64_t spare_cells;  // between rows and items, which no call may write
    halide_dimension_t dim[MAX_DIMENSIONS];
} job_argument;

typedef struct {
    int64_t action;
    int64_t arena_bytes;  // the arena starts with the report
    int64_t argument_count;
    int64_t items;  // calls in one pass
    int64_t timed;  // warm up, then pass again and again
    int64_t min_passes, max_passes, budget_nanoseconds;
    int64_t first_poison, second_poison;
    int64_t threads, priority;                    // 0 leaves the default
    int64_t power_mode, mips, bandwidth, latency;  // -1 where not asked for
    int64_t clock_scaling;
    int64_t deadline_seconds;
    int64_t trace_bytes;  // at the end of the arena; 0 for no trace
    job_argument arguments[];
} job;
