// The ARM side of a `hexagon` run: main.c moves the files, and the skel beside this program does the job.
#include "powered.h"

uint8_t *port_arena(size_t size) {
    release_power_on_signals();
    uint8_t *arena = session_open(SKEL_URI("libhexrig_skel.so")) ? session_allocate(size) : NULL;
    if (!arena) fail_with_session_problem();
    return arena;
}

void port_execute(const job *work, uint8_t *arena) {
    remote_arg request = {{(void *)work, sizeof(job) + work->argument_count * sizeof(job_argument)}};
    // As both an input and an output, so that FastRPC keeps the caches right in both directions.
    buffers shared = {&(remote_arg){{arena, work->arena_bytes}}, 1};
    skel_reply reply;
    take_power(work);
    bool answered = hexrig_session_call(METHOD_JOB, request, shared, shared, &reply);
    release_power();
    if (!answered) fail_with_session_problem();
    session_close();
}
