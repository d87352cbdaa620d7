// One call of Halide's tracing, on its way into the log.
#pragma once
#include "trace.h"

typedef struct {
    const char *func;
    int32_t id, code, bits, lanes, event, parent_id, value_index, coordinate_count;
} trace_event;

// Writes a load or a store. Each dimension's coordinates lie `stride` after the last's, which is a power of two.
// With a negative count of them, each dimension has only a start and a step, as mends/trace_ramps.h gives them.
void trace_write_access(trace_log *log, trace_event *event, const uint8_t *values, const int32_t *coordinates,
                        int stride);

// Sees each event first, and says whether it will write that one later. Only batches.c ever does.
bool trace_hold(trace_log *log, const trace_event *event, const void *value, const int32_t *coordinates);
