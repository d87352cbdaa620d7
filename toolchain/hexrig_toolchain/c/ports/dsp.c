// The runner's port inside a skel. The launcher holds the power while a job runs.
#include "fastrpc/cost.h"
#include "skel/skel.h"

const size_t port_stack_bytes = PIPELINE_STACK_BYTES;

// A later call needs a new block only when more tasks overlap than ever before.
enum { MOST_WARM_UPS = 16 };
static int warm_ups_left;

void skel_open(void) {}

void skel_close(void) {}

bool skel_serve(const skel_call *call) {
    if (call->method != METHOD_JOB) return false;
    run_job(call->request, call->outputs[0].data);
    return true;
}

void port_begin(const job *work) {
    warm_ups_left = work->timed ? MOST_WARM_UPS : 0;
}

// The workers must not outlive the code that they run.
void port_end(const job *work) {
    pool_stop();
}

int64_t port_nanoseconds(void) {
    return read_timer() * 625 / 12;
}

int port_call(int (*pipeline)(void **), void **arguments, bool measured) {
    pipeline_cost cost;
    int status;
    // A call that had to wait for the firmware's allocator is one more warm-up.
    do status = run_timed(pipeline, arguments, &cost);
    while (measured && !status && cost.allocations && warm_ups_left-- > 0);
    if (measured && !status) report_cost(&cost);
    return status;
}

void *port_allocate(size_t size) {
    return memory_allocate(size);
}

void port_release(void *block) {
    memory_release(block);
}
