// What hexrig's two skels share. One holds a pipeline and the runner; the other loads Halide's offloaded code.
#pragma once
#include <stdbool.h>
#include <string.h>

#include "fastrpc/protocol.h"
#include "system/qurt.h"
#include "hap.h"

#define EXPORTED __attribute__((visibility("default")))

typedef struct {
    int method;
    const void *request;
    skel_reply *reply;
    const remote_arg *inputs, *outputs;  // those after the request and the reply
    int output_count;
} skel_call;

// entry.c. It gives the calling thread the workers' priority for as long as the pipeline runs.
int run_timed(int (*pipeline)(void **), void **arguments, pipeline_cost *cost);

// threads.c
extern thread_request skel_threads;
void threads_init(void);
void threads_set(const thread_request *request);
int threads_swap_priority(int priority);  // of the calling thread; gives the one that it had
int serial_for(void *context, int (*task)(void *, int, uint8_t *), int min, int size, uint8_t *closure);

// pool.c. It ends the workers, which the next parallel loop starts again. No pipeline may be running.
void pool_stop(void);

// memory.c. Blocks are aligned to 128 bytes. VTCM is kept only while HVX is on, since other processes need it too.
extern uint32_t firmware_allocations;
void memory_init(void);
void *memory_allocate(size_t size);
void memory_release(void *block);
void memory_prepare_for(int threads);  // after a call that took blocks from the firmware
void memory_give_back(void);
void *__real_HAP_request_VTCM(unsigned size, unsigned single_page);
int __real_HAP_release_VTCM(void *block);
void *vtcm_request(unsigned size, unsigned single_page);
int vtcm_release(void *block);
void vtcm_give_back(void);

// counters.c
__attribute__((visibility("hidden"))) uint64_t read_timer(void);  // at 19.2 MHz, whatever the clock
void counters_start(void);
bool counters_stop(void);  // whether they counted hexrig's events throughout
void counters_before(uint32_t events[PMU_COUNTERS]);
void counters_after(uint32_t events[PMU_COUNTERS]);

// power.c. Each gives 0 or the firmware's error.
void power_init(void);
int power_cast_vote(const power_vote *vote);
int power_survey(uint32_t clocks[SURVEYED_MODES]);  // it leaves the last vote standing
int power_hvx(bool on);
int power_release(void);
void power_read(uint32_t values[2]);

// imports.c
bool replace_imports(void *module, const void *file);

// offload_trace.c. No pipeline may be running.
void skel_hand_over_trace(const skel_call *call);

// Each skel has its own.
void skel_open(void);
void skel_close(void);  // no thread may outlive the skel's code
bool skel_serve(const skel_call *call);  // false for a method that it does not have
void skel_threads_changed(void);
