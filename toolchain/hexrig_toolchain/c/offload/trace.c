// Joins what the DSP has traced to the CPU's trace.
#include "trace/trace.h"

#include "runner/runner.h"
#include "host.h"

void *halide_hexagon_host_malloc(size_t size);

static posix_mutex mutex;
static int64_t calls_seen = -1;  // the first fetch is what makes the DSP start tracing

static void fetch(trace_log *log) {
    // Not straight into the log, since other threads may be adding to it.
    static remote_arg room;
    if (!room.data) room = (remote_arg){{halide_hexagon_host_malloc(log->capacity), log->capacity}};
    skel_reply reply;
    if (!room.data || !hexrig_session_call(METHOD_TRACE, NO_REQUEST, NO_BUFFERS, (buffers){&room, 1}, &reply) ||
        reply.status) {
        return report_text("failure", "The DSP did not hand over its trace.");
    }
    uint8_t *to = trace_claim(log, reply.values[0]);
    if (to) memcpy(to, room.data, reply.values[0]);
    if (reply.values[1]) {
        // Nothing may follow a gap, so the log ends here.
        uint64_t left = log->needed < log->capacity ? log->capacity - log->needed : 0;
        trace_claim(log, reply.values[1] > left ? reply.values[1] : left + 1);
    }
}

void trace_catch_up(trace_log *log) {
    offload_totals totals;
    pthread_mutex_lock(&mutex);
    hexrig_offload_totals(&totals);
    if (totals.calls != calls_seen) fetch(log);
    calls_seen = totals.calls;
    pthread_mutex_unlock(&mutex);
}
