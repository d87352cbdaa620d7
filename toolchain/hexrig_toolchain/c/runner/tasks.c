// Runs a parallel loop's tasks one at a time, in the trial's order.
#include "trial.h"

// A loop inside another runs very often, and much the same each time.
enum { TIMES_WATCHED = 3, KNOWN_LOOPS = 1024, MEASURED_CALLS = 4 };

typedef struct {
    void *function;
    size_t stack_depth;
    int times_watched;
    bool raced;
} loop;

stack_span task_stack;
uint32_t task_clock;

static loop *loop_of(void *function) {
    static loop loops[KNOWN_LOOPS];
    loop *found = loops;
    while (found < loops + KNOWN_LOOPS - 1 && found->function && found->function != function) found++;
    if (!loops->function) REPORT("parallel", 1);
    if (found->function != function) *found = (loop){function};
    return found;
}

size_t *stack_depth_of(void *function) {
    return &loop_of(function)->stack_depth;
}

// A race is seen only between groups. Backwards, a group is a run of neighbours. Dealt, neighbours are in different
// groups. So each order separates the tasks that the other keeps together.
static void tasks_of_group(int group, int groups, int size, int *first, int *step, int *count) {
    *count = size / groups + (group < size % groups);
    int earlier = group * (size / groups) + (group < size % groups ? group : size % groups);
    *first = trial.order == ORDER_DEALT ? group : trial.order == ORDER_BACKWARDS ? size - 1 - earlier : earlier;
    *step = trial.order == ORDER_DEALT ? groups : trial.order == ORDER_BACKWARDS ? -1 : 1;
}

__attribute__((noinline)) static int run_loop(void *context, halide_task_t task, int min, int size, uint8_t *closure,
                                              loop *self, void *captured) {
    int groups = size < 3 ? size : 3, status = 0;
    bool watched = size > 1 && trial.order != ORDER_FORWARDS && !self->raced && self->times_watched < TIMES_WATCHED;
    self->times_watched += watched;
    watcher *w = watched ? watcher_open(size, &groups, captured) : NULL;
    if (watched && !w) report_no_room();
    if (settle_accesses) settle_accesses();
    running_loop running = {task_stack.loop, self->function, task_clock + 1};
    task_stack.loop = &running;
    for (int group = 0; group < groups && !status; group++) {
        int index, step, count;
        tasks_of_group(group, groups, size, &index, &step, &count);
        for (; count && !status; count--, index += step) {
            task_stack.top = __builtin_frame_address(0);
            running.task_began = ++task_clock;
            status = call_on_poison(task, context, min + index, closure, task_stack.floor, &self->stack_depth);
            if (settle_accesses) settle_accesses();
        }
        if (w) watcher_look(w);
    }
    if (w) self->raced = watcher_close(w, self->function);
    return status;
}

// Small Funcs live on the stack, so the frames of whoever starts a loop are watched too.
void watch_stack_above(uint8_t *frame) {
    // A thread that the pipeline's own C has started is on a stack that nothing is known of.
    bool known = task_stack.floor < frame && frame < task_stack.top;
    if (!known) task_stack.floor = frame;
    watch(frame, known ? task_stack.top - frame : 0);
}

__attribute__((noinline)) int trial_loop(void *context, halide_task_t task, int min, int size, uint8_t *closure,
                                         void *function, void *captured) {
    stack_span outer = task_stack;
    uint8_t *frame = __builtin_frame_address(0);
    watch_stack_above(frame);
    int status = run_loop(context, task, min, size, closure, loop_of(function), captured);
    unwatch(frame);
    task_stack = outer;
    return status;
}

int trial_par_for(void *context, halide_task_t task, int min, int size, uint8_t *closure) {
    return trial_loop(context, task, min, size, closure, task, closure);
}

static int call_pipeline(void *pipeline, int unused, uint8_t *arguments) {
    return ((int (*)(void **))pipeline)((void **)arguments);
}

__attribute__((noinline)) int trial_call(int (*pipeline)(void **), void **arguments, uint8_t *stack_floor) {
    static size_t deepest;
    static int calls;
    // Offloaded stages all come through here, so the depth is measured anew for the first few.
    size_t depth = calls++ < MEASURED_CALLS ? 0 : deepest;
    task_stack = (stack_span){stack_floor, __builtin_frame_address(0)};
    int status = call_on_poison(call_pipeline, pipeline, 0, (uint8_t *)arguments, stack_floor, &depth);
    deepest = depth > deepest ? depth : deepest;
    return status;
}
