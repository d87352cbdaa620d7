// Puts a trial in the place of the parallel loops of the runtime that is linked with the pipeline.
#include "trial.h"

// A runtime without threads has no such function. Hidden, so that a skel does not import it.
__attribute__((weak, visibility("hidden"))) void set_parallel_runtime(
    halide_do_par_for_t, halide_do_task_t, halide_do_loop_task_t, halide_do_parallel_tasks_t, halide_semaphore_init_t,
    halide_semaphore_try_acquire_t, halide_semaphore_release_t) __asm__("halide_set_custom_parallel_runtime");

static struct halide_mutex turn;

static void take_turn(void) {
    halide_mutex_lock(&turn);
}

static void end_turn(void) {
    halide_mutex_unlock(&turn);
}

int take_over_and_call(int (*pipeline)(void **), void **arguments, uint8_t *stack_floor) {
    trial_pool = (thread_pool){halide_default_do_parallel_tasks, take_turn, end_turn};
    halide_set_custom_do_par_for(trial_par_for);
    if (set_parallel_runtime) {
        set_parallel_runtime(trial_par_for, halide_default_do_task, halide_default_do_loop_task, trial_fork,
                             halide_default_semaphore_init, halide_default_semaphore_try_acquire,
                             halide_default_semaphore_release);
    }
    take_turn();
    int status = trial_call(pipeline, arguments, stack_floor);
    end_turn();
    return status;
}
