// The threads of a Halide runtime that is linked into the skel.
#include "HalideRuntime.h"
#include "skel.h"

void halide_set_default_thread_priority(int priority);

void skel_threads_changed(void) {
    halide_set_default_thread_priority(skel_threads.priority);
    halide_set_num_threads(skel_threads.count);
    halide_set_custom_do_par_for(skel_threads.count == 1 ? serial_for : halide_default_do_par_for);
}
