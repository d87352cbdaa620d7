// The function that FastRPC calls, with the methods that both skels have.
#include "skel.h"

static volatile bool stopped;
static int open_handles;

int run_timed(int (*pipeline)(void **), void **arguments, pipeline_cost *cost) {
    if (stopped) return STATUS_STOPPED;
    // The calling thread takes tasks too.
    int priority = threads_swap_priority(skel_threads.priority);
    uint32_t allocations = firmware_allocations;
    counters_before(cost->events);
    uint64_t ticks = read_timer(), cycles = HAP_perf_get_pcycles();
    int status = pipeline(arguments);
    cost->cycles = HAP_perf_get_pcycles() - cycles;
    cost->ticks = read_timer() - ticks;
    counters_after(cost->events);
    if ((cost->allocations = firmware_allocations - allocations)) memory_prepare_for(skel_threads.count);
    threads_swap_priority(priority);
    return status;
}

// Handles to one skel share its variables, so the first sets them up and the last clears them away.
static int open_handle(remote_arg *arguments) {
    if (!open_handles++) {
        power_init();
        memory_init();
        threads_init();
        skel_open();
        skel_threads_changed();
    }
    arguments[2].handle = 1;
    return 0;
}

static int close_handle(void) {
    if (--open_handles) return 0;
    skel_close();
    counters_stop();
    memory_give_back();
    return power_release();
}

static bool serve(const skel_call *call) {
    skel_reply *reply = call->reply;
    switch (call->method) {
    case METHOD_PING: break;
    case METHOD_VOTE: reply->status = power_cast_vote(call->request); break;
    case METHOD_HVX: reply->status = power_hvx(*(const int32_t *)call->request); break;
    case METHOD_READ_POWER: power_read(reply->values); break;
    case METHOD_SURVEY: reply->status = power_survey(call->outputs[0].data); break;
    case METHOD_COUNTERS: counters_start(); break;
    case METHOD_RELEASE:
        reply->values[0] = counters_stop();
        reply->status = power_release();
        break;
    case METHOD_THREADS:
        threads_set(call->request);
        skel_threads_changed();
        reply->values[0] = skel_threads.count;
        break;
    case METHOD_STOP: stopped = true; break;
    default: return skel_serve(call);
    }
    return true;
}

EXPORTED int hexrig_skel_invoke(uint64_t handle, uint32_t word, remote_arg *arguments) {
    int method = REMOTE_METHOD(word), inputs = REMOTE_INPUTS(word), outputs = REMOTE_OUTPUTS(word);
    if (method == METHOD_OPEN) return open_handle(arguments);
    if (method == METHOD_CLOSE) return close_handle();
    if (!inputs || !outputs || arguments[inputs].size != sizeof(skel_reply)) return ERROR_ON_DSP + ERROR_BAD_PARAMETER;
    const remote_arg *in = arguments, *out = arguments + inputs;
    skel_call call = {method, in->data, out->data, in + 1, out + 1, outputs - 1};
    *call.reply = (skel_reply){0};
    return serve(&call) ? 0 : ERROR_ON_DSP + ERROR_UNSUPPORTED;
}
