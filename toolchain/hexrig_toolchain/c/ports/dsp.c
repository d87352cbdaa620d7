// The runner's port inside a skel. The launcher holds the power while a job runs.
#include "runner/runner.h"
#include "skel/skel.h"

void halide_set_default_thread_priority(int priority);

const size_t port_stack_bytes = PIPELINE_STACK_BYTES;

void skel_open(void) {}

void skel_threads_changed(void) {
    halide_set_default_thread_priority(skel_threads.priority);
    if (skel_threads.count == 1) halide_set_custom_do_par_for(serial_for);
}

bool skel_serve(const skel_call *call) {
    if (call->method != METHOD_JOB) return false;
    run_job(call->request, call->outputs[0].data);
    return true;
}

void port_begin(const job *work) {}

// The workers must not outlive the code that they run.
void port_end(const job *work) {
    halide_shutdown_thread_pool();
}

int64_t port_nanoseconds(void) {
    return HAP_perf_get_time_us() * 1000;
}

int port_call(int (*pipeline)(void **), void **arguments, bool measured) {
    skel_reply cost;
    int status = run_timed(pipeline, arguments, &cost);
    if (measured && !status) REPORT("dsp", cost.microseconds, cost.cycles);
    return status;
}

void *port_allocate(size_t size) {
    return memalign(128, size);
}

void port_release(void *block) {
    free(block);
}
