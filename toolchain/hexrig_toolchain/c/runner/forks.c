// In a trial, the tasks of async() keep Halide's threads, since they wait for each other. But only one runs at a time.
#include "trial.h"

// A worker's stack may be as small as 256 KiB, and its end is unknown.
enum { WORKER_POISON_BYTES = 64 << 10 };

typedef struct {
    const struct halide_parallel_task_t *task;
    int extent;
    void *parent;
} stretch;

thread_pool trial_pool;

static int run_stretch(void *context, int min, uint8_t *closure) {
    const stretch *s = (const stretch *)closure;
    return s->task->fn(context, min, s->extent, s->task->closure, s->parent);
}

__attribute__((noinline)) static int run_in_turn(void *context, int min, int extent, uint8_t *task, void *parent) {
    uint8_t *frame = __builtin_frame_address(0);
    stretch s = {(const struct halide_parallel_task_t *)task, extent, parent};
    trial_pool.take_turn();
    task_stack = (stack_span){frame - WORKER_POISON_BYTES, frame};
    int status = call_on_poison(run_stretch, context, min, (uint8_t *)&s, task_stack.floor, stack_depth_of(s.task->fn));
    trial_pool.end_turn();
    return status;
}

__attribute__((noinline)) int trial_fork(void *context, int count, struct halide_parallel_task_t *tasks, void *parent) {
    // Inside async(), a plain parallel loop comes this way too.
    if (count == 1 && !tasks->serial && !tasks->num_semaphores && !tasks->min_threads) {
        stretch one = {tasks, 1, parent};
        return trial_loop(context, run_stretch, tasks->min, tasks->extent, (uint8_t *)&one, tasks->fn, tasks->closure);
    }
    static bool reported;
    if (!reported) REPORT("forked", 1);
    reported = true;
    struct halide_parallel_task_t wrapped[count];
    for (int i = 0; i < count; i++) {
        wrapped[i] = tasks[i];
        wrapped[i].fn = run_in_turn;
        wrapped[i].closure = (uint8_t *)&tasks[i];
        // An idle thread takes from a semaphore before it waits for its turn.
        for (int s = 0; s < tasks[i].num_semaphores; s++) excuse(tasks[i].semaphores[s].semaphore);
    }
    stack_span own = task_stack;
    uint8_t *frame = __builtin_frame_address(0);
    watch_stack_above(frame);
    trial_pool.end_turn();
    int status = trial_pool.run(context, count, wrapped, parent);
    trial_pool.take_turn();
    unwatch(frame);
    task_stack = own;
    return status;
}
