// The function that FastRPC calls, with the methods that both skels have.
#include "skel.h"

thread_request skel_threads;
static volatile bool stopped;

int run_timed(int (*pipeline)(void **), void **arguments, skel_reply *cost) {
    if (stopped) return STATUS_STOPPED;
    // The calling thread takes tasks too, so it gets the workers' priority.
    if (skel_threads.priority) qurt_thread_set_priority(qurt_thread_get_id(), skel_threads.priority);
    uint64_t microseconds = HAP_perf_get_time_us(), cycles = HAP_perf_get_pcycles();
    int status = pipeline(arguments);
    cost->cycles = HAP_perf_get_pcycles() - cycles;
    cost->microseconds = HAP_perf_get_time_us() - microseconds;
    return status;
}

// For one thread, in place of a pool whose locks cost more than a small task.
int serial_for(void *context, int (*task)(void *, int, uint8_t *), int min, int size, uint8_t *closure) {
    int status = 0;
    for (int index = min; index < min + size && !status; index++) status = task(context, index, closure);
    return status;
}

static void set_threads(const thread_request *request) {
    if (request->count > 0) skel_threads.count = request->count;
    if (request->priority > 0) skel_threads.priority = request->priority < 255 ? request->priority : 255;
    skel_threads_changed();
}

static bool serve(const skel_call *call) {
    skel_reply *reply = call->reply;
    switch (call->method) {
    case METHOD_PING: break;
    case METHOD_VOTE: reply->status = power_cast_vote(call->request); break;
    case METHOD_HVX: reply->status = power_hvx(*(const int32_t *)call->request); break;
    case METHOD_READ_POWER: power_read(reply->values); break;
    case METHOD_RELEASE: reply->status = power_release(); break;
    case METHOD_THREADS: set_threads(call->request); break;
    case METHOD_STOP: stopped = true; break;
    default: return skel_serve(call);
    }
    return true;
}

EXPORTED int hexrig_skel_invoke(uint64_t handle, uint32_t word, remote_arg *arguments) {
    int method = REMOTE_METHOD(word), inputs = REMOTE_INPUTS(word), outputs = REMOTE_OUTPUTS(word);
    if (method == METHOD_OPEN) {
        power_init();
        skel_open();
        arguments[2].handle = 1;
        return 0;
    }
    if (method == METHOD_CLOSE) return power_release();
    if (!inputs || !outputs || arguments[inputs].size != sizeof(skel_reply)) return ERROR_ON_DSP + ERROR_BAD_PARAMETER;
    const remote_arg *in = arguments, *out = arguments + inputs;
    skel_call call = {method, in->data, out->data, in + 1, out + 1, outputs - 1};
    *call.reply = (skel_reply){0};
    return serve(&call) ? 0 : ERROR_ON_DSP + ERROR_UNSUPPORTED;
}
