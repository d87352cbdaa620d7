// QEMU's exact counts of what the calling thread has executed. No hardware has them.
#pragma once
#include <stdint.h>

typedef struct {
    int64_t packets, instructions, hvx_instructions;
} counts;

void counters_begin(void);  // once, on the thread that will count
// Calls function(argument) with poisoned registers, and gives what that call alone executed.
int counted_call(int (*function)(void **), void **argument, counts *cost);
// A halide_do_par_for that runs the tasks one after another, with poisoned registers.
int serial_par_for(void *context, int (*task)(void *, int, uint8_t *), int min, int size, uint8_t *closure);

// What other threads have executed. A thread adds its share whenever it is about to wait.
extern counts other_threads_cost;
void counters_skip(uint32_t published[3]);  // what came before now is not this thread's
void publish_thread_cost(uint32_t published[3]);
