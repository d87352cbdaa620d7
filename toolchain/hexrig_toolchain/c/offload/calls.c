// Running a function, power, and the profiler.
#include "host.h"

typedef struct {
    void *data;
    int size;
} halide_span;

// Halide allocates a smaller buffer as ordinary memory.
enum { SHARED_FROM_BYTES = 4096 };

static offload_totals totals;
static bool profiling;

static void add(int64_t *total, int64_t amount) {
    __atomic_fetch_add(total, amount, __ATOMIC_RELAXED);
}

EXPORTED void hexrig_offload_totals(offload_totals *to) {
    *to = totals;
}

// With `profile`, Halide 21 hands the DSP the address of a token on the CPU's stack, and the DSP writes there.
// Nothing marks that scalar, but no number is likely to be an address that this process has mapped.
static bool is_sampling_token(uint64_t value) {
    uint8_t resident;
    uint64_t page = value & -(uint64_t)getpagesize();
    return value >> 32 && value % 4 == 0 && !mincore((void *)page, 1, &resident);
}

static int run(uint32_t module, uint32_t symbol, run_request *request, buffers inputs, buffers outputs) {
    if (!enter_dsp()) return -1;
    skel_reply reply;
    remote_arg bytes = {{request, sizeof *request + request->scalar_count * sizeof *request->scalars}};
    request->function = function_on_dsp(module, symbol);
    bool answered = request->function && call_dsp(METHOD_RUN, bytes, inputs, outputs, &reply);
    leave_dsp();
    if (!answered) return -1;
    add(&totals.calls, 1);
    add_cost(&totals.cost, &reply.cost, 1);
    return reply.status;
}

static bool pack_scalars(run_request *request, const halide_span *scalars) {
    for (uint32_t i = 0; i < request->scalar_count; i++) {
        if (scalars[i].size > 8) return false;
        memcpy(&request->scalars[i], scalars[i].data, scalars[i].size);
        if (profiling && is_sampling_token(request->scalars[i])) request->token_scalar = i + 1;
    }
    return true;
}

// The tasks of a parallel loop on the CPU each send the whole of a small output, and write their own part of it.
// So a call works on copies, from before and after, and only what it changed is written back.
static uint8_t *copies_of(halide_span output) {
    uint8_t *copies = output.size < SHARED_FROM_BYTES ? malloc(2 * output.size) : NULL;
    return copies ? memcpy(copies, output.data, output.size) : NULL;
}

static void write_back(halide_span output, const uint8_t *before) {
    const uint8_t *after = before + output.size;
    for (int i = 0; i < output.size; i++) {
        if (after[i] != before[i]) ((volatile uint8_t *)output.data)[i] = after[i];
    }
}

EXPORTED int halide_hexagon_remote_run(uint32_t module, uint32_t symbol, const halide_span *inputs, int input_count,
                                       const halide_span *outputs, int output_count, const halide_span *scalars,
                                       int scalar_count) {
    if (input_count + output_count >= REMOTE_MAX_BUFFERS) {
        log_line("One call to the DSP takes at most 254 buffers.");
        return -1;
    }
    uint64_t room[sizeof(run_request) / 8 + scalar_count];
    run_request *request = memset(room, 0, sizeof room);
    request->inputs = input_count;
    request->scalar_count = scalar_count;
    if (!pack_scalars(request, scalars)) return -1;

    remote_arg in[input_count + output_count + 1], out[output_count + 1];
    uint8_t *copies[output_count + 1];
    int sent = 0;
    for (; sent < input_count; sent++) {
        in[sent] = (remote_arg){{inputs[sent].data, inputs[sent].size}};
        if (!is_shared(inputs[sent].data)) add(&totals.bytes_copied, inputs[sent].size);
    }
    for (int i = 0; i < output_count; i++) {
        size_t size = outputs[i].size;
        request->mirrored[i] = !is_shared(outputs[i].data);
        copies[i] = request->mirrored[i] ? copies_of(outputs[i]) : NULL;
        out[i] = (remote_arg){{copies[i] ? copies[i] + size : outputs[i].data, size}};
        if (!request->mirrored[i]) continue;
        in[sent++] = (remote_arg){{copies[i] ?: outputs[i].data, size}};
        add(&totals.bytes_copied, 2 * size);
    }
    int status = run(module, symbol, request, (buffers){in, sent}, (buffers){out, output_count});
    for (int i = 0; i < output_count; i++) {
        if (copies[i] && !status) write_back(outputs[i], copies[i]);
        free(copies[i]);
    }
    return status;
}

EXPORTED int halide_hexagon_remote_power_hvx_on(void) {
    int32_t on = 1;
    return set_on_dsp(METHOD_HVX, BYTES_OF(on));
}

EXPORTED int halide_hexagon_remote_power_hvx_off(void) {
    int32_t on = 0;
    return set_on_dsp(METHOD_HVX, BYTES_OF(on));
}

EXPORTED int halide_hexagon_remote_set_performance_mode(int mode) {
    power_vote vote = {mode < 0 || mode > MODE_NOMINAL_PLUS ? MODE_NO_VOTE : mode, settings.clock_scaling};
    return set_on_dsp(METHOD_VOTE, BYTES_OF(vote));
}

EXPORTED int halide_hexagon_remote_set_performance(int set_mips, unsigned per_thread, unsigned total, int set_bandwidth,
                                                   unsigned megabytes, unsigned percent, int set_latency, int latency) {
    power_vote vote = {MODE_EXPLICIT, settings.clock_scaling, set_mips, per_thread, total,
                       set_bandwidth, megabytes, percent, set_latency, latency};
    return set_on_dsp(METHOD_VOTE, BYTES_OF(vote));
}

EXPORTED int halide_hexagon_remote_set_thread_priority(int priority) {
    thread_request request = {0, priority};
    return set_on_dsp(METHOD_THREADS, BYTES_OF(request));
}

// The profiler's own thread calls this during a run. It never starts the DSP.
EXPORTED void halide_hexagon_remote_poll_profiler_state(int *func, int *threads) {
    skel_reply reply;
    bool answered = session_ask(METHOD_READ_PROFILER, NO_REQUEST, &reply);
    *func = answered ? reply.values[0] : 0;
    *threads = answered ? reply.values[1] : 0;
}

EXPORTED int halide_hexagon_remote_profiler_set_current_func(int32_t func) {
    profiling = true;
    return set_on_dsp(METHOD_WRITE_PROFILER, BYTES_OF(func));
}
