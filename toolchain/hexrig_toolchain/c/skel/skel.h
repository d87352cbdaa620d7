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

// entry.c
extern thread_request skel_threads;
int serial_for(void *context, int (*task)(void *, int, uint8_t *), int min, int size, uint8_t *closure);
int run_timed(int (*pipeline)(void **), void **arguments, skel_reply *cost);

// power.c. Each gives 0 or the firmware's error.
void power_init(void);
int power_cast_vote(const power_vote *vote);
int power_hvx(bool on);
int power_release(void);
void power_read(uint32_t values[2]);

// offload_trace.c. No pipeline may be running.
void skel_hand_over_trace(const skel_call *call);

// Each skel has its own.
void skel_open(void);
bool skel_serve(const skel_call *call);  // false for a method that it does not have
void skel_threads_changed(void);
