// The runner's port for a CPU program whose `.hexagon()` stages go to the DSP. Its buffers are never copied.
#include "fastrpc/cost.h"
#include "fastrpc/powered.h"
#include "HalideRuntimeHexagonHost.h"
#include "offload/host.h"

void *halide_hexagon_host_malloc(size_t size);

enum { SPARE_BYTES = 128 };  // generated code may read one vector past the end

const size_t port_stack_bytes = 2 << 20;
static const job *running;

uint8_t *port_arena(size_t size) {
    release_power_on_signals();
    uint8_t *arena = hexrig_offload_start() ? halide_hexagon_host_malloc(size) : NULL;
    if (!arena) fail_with_session_problem();
    return arena;
}

void port_begin(const job *work) {
    running = work;
    take_power(work);
}

void port_end(const job *work) {
    release_power();
}

int64_t port_nanoseconds(void) {
    return monotonic_nanoseconds();
}

static halide_buffer_t *buffer_at(void **arguments, int index) {
    return running->arguments[index].kind == halide_argument_kind_input_scalar ? NULL : arguments[index];
}

static void share(halide_buffer_t *buffer) {
    uint64_t cells = 1;
    for (int d = 0; d < buffer->dimensions; d++) cells += (int64_t)(buffer->dim[d].extent - 1) * buffer->dim[d].stride;
    halide_hexagon_wrap_device_handle(NULL, buffer, buffer->host, cells * ((buffer->type.bits + 7) / 8) + SPARE_BYTES);
}

static void take_back(halide_buffer_t *buffer) {
    halide_copy_to_host(NULL, buffer);
    halide_hexagon_detach_device_handle(NULL, buffer);
    buffer->flags = 0;
}

int port_call(int (*pipeline)(void **), void **arguments, bool measured) {
    if (!running) return pipeline(arguments);
    halide_buffer_t *buffer;
    for (int i = 0; i < running->argument_count; i++) {
        if ((buffer = buffer_at(arguments, i))) share(buffer);
    }
    offload_totals before, after;
    hexrig_offload_totals(&before);
    int64_t start = monotonic_nanoseconds();
    int status = pipeline(arguments);
    int64_t elapsed = monotonic_nanoseconds() - start;
    hexrig_offload_totals(&after);
    for (int i = 0; i < running->argument_count; i++) {
        if ((buffer = buffer_at(arguments, i))) take_back(buffer);
    }
    if (measured && !status) {
        pipeline_cost cost = {0};
        add_cost(&cost, &after.cost, 1);
        add_cost(&cost, &before.cost, -1);
        report_cost(&cost);
        REPORT("offload", after.calls - before.calls, after.bytes_copied - before.bytes_copied, elapsed);
    }
    return status;
}

void *port_allocate(size_t size) {
    return halide_default_malloc(NULL, size);
}

void port_release(void *block) {
    halide_default_free(NULL, block);
}
