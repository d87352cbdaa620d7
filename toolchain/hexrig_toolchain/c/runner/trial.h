// A trial calls the pipeline in a way that a right one cannot notice: its scratch holds poison, and its tasks run one
// at a time, in an unusual order, while the memory that they share is watched. docs/guards.md has the method.
// Only takeover.c needs Halide's runtime, so the simulated firmware uses the rest for offloaded code.
#pragma once
#include "runner.h"

// Its order is ORDER_NONE outside a trial. Hidden, so that testing it takes one load.
extern __attribute__((visibility("hidden"))) trial_plan trial;

static inline uint64_t pattern_at(const pattern *p, const volatile void *address) {
    return p->words[(uintptr_t)address / 8 % 4];
}

// scratch.c
enum { POISONED_PAGE_BYTES = 2048 };
void fill(void *start, size_t size, const pattern *p);  // whole words only
void *poisoned_allocate(size_t size);                   // with poison in it and round it
bool poisoned_release(void *block);                     // false where the pipeline wrote round it
// For a block, or NULL, from another allocator. The poison goes on to the end of a page. It gives the block.
void *poison_and_watch(void *block, size_t size);
void report_stray_heap(void);
// Calls a task over a stack that holds poison down to `floor`. `depth` remembers how much it uses, and starts as 0.
int call_on_poison(halide_task_t task, void *context, int index, uint8_t *closure, uint8_t *floor, size_t *depth);

// watch.c
typedef struct watcher watcher;
bool watch(void *start, size_t size);           // false without memory
size_t unwatch(void *start);                    // gives the size
void excuse(const void *word);                  // a word that threads change without their turn
watcher *watcher_open(int tasks, int *groups);  // NULL without memory. It says how many looks it can afford.
void watcher_look(watcher *w);                  // after each group of tasks
bool watcher_close(watcher *w);                 // whether two groups changed the same byte

// tasks.c
typedef struct {
    uint8_t *floor, *top;  // `top` is where the running task's frames start
} stack_span;
extern stack_span task_stack;
size_t *stack_depth_of(void *function);
void watch_stack_above(uint8_t *frame);  // until unwatch(frame)
int trial_call(int (*pipeline)(void **), void **arguments, uint8_t *stack_floor);
int trial_par_for(void *context, halide_task_t task, int min, int size, uint8_t *closure);
// `function` is the loop's own code, where `task` only leads to it.
int trial_loop(void *context, halide_task_t task, int min, int size, uint8_t *closure, void *function);

// forks.c
typedef struct {
    halide_do_parallel_tasks_t run;
    void (*take_turn)(void), (*end_turn)(void);
} thread_pool;
extern thread_pool trial_pool;
int trial_fork(void *context, int count, struct halide_parallel_task_t *tasks, void *parent);

// takeover.c
int take_over_and_call(int (*pipeline)(void **), void **arguments, uint8_t *stack_floor);
