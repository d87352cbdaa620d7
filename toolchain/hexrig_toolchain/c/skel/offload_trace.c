// The trace of offloaded code waits on the DSP's heap until the CPU fetches it, after each call.
#include "trace/trace.h"
#include "skel.h"

// Far from the CPU's, so that ids are unique in the joined trace.
enum { FIRST_ID = 1 << 30, LEAST_BYTES = 1 << 16 };

trace_log *current_trace;

static void start_tracing(size_t capacity) {
    while (!(current_trace = malloc(sizeof(trace_log) + capacity)) && capacity > LEAST_BYTES) capacity /= 2;
    if (current_trace) *current_trace = (trace_log){.capacity = capacity, .last_id = FIRST_ID};
}

void skel_hand_over_trace(const skel_call *call) {
    remote_arg room = call->outputs[0];
    if (!current_trace) start_tracing(room.size);
    trace_log *log = current_trace;
    if ((call->reply->status = !log)) return;
    uint32_t size = trace_size(log) <= room.size ? trace_size(log) : 0;
    memcpy(room.data, log->packets, size);
    call->reply->values[0] = size;
    call->reply->values[1] = log->needed - size < UINT32_MAX ? log->needed - size : UINT32_MAX;
    log->needed = 0;
}
