// What hexrig's CPU side and its skels say to each other. Both sides lay these structs out alike.
// In every call the first input buffer is the request, and the first output buffer is a skel_reply.
#pragma once
#include <stdbool.h>

#include "remote.h"

#define SKEL_URI(file) "file:///" file "?hexrig_skel_invoke&_modver=1.0&_dom=cdsp"

// The stack of the thread that takes a call. FastRPC's default of 16 KiB is too small for most pipelines.
enum { PIPELINE_STACK_BYTES = 1 << 20, CALL_STACK_BYTES = PIPELINE_STACK_BYTES + (32 << 10) };

enum {
    METHOD_OPEN,
    METHOD_CLOSE,
    // Every skel has these.
    METHOD_PING,
    METHOD_VOTE,        // power_vote
    METHOD_HVX,         // int32: on or off; they nest
    METHOD_READ_POWER,  // -> the clock in Hz or 0; whether it scales, or -1
    METHOD_SURVEY,      // room for SURVEYED_MODES words -> the clock that each mode gives, slowest first, or 0
    METHOD_COUNTERS,    // the performance counters count from now on
    METHOD_RELEASE,     // HVX off and no vote, however often they were asked for -> whether the counts are good
    METHOD_THREADS,     // thread_request -> how many threads there are
    METHOD_STOP,        // no pipeline starts after this
    // A skel with a pipeline in it.
    METHOD_JOB,  // the job; the arena in and out
    // The skel for offload.
    METHOD_LOAD,            // a name; the code -> a module
    METHOD_SYMBOL,          // uint32: a module; a name -> a function
    METHOD_RUN,             // run_request; inputs, then each mirrored output; outputs
    METHOD_UNLOAD,          // uint32: a module
    METHOD_LOG,             // room for messages -> the bytes used
    METHOD_READ_PROFILER,   // -> the current Func, the active threads
    METHOD_WRITE_PROFILER,  // int32: the current Func
    METHOD_TRACE,           // room for trace packets -> the bytes used, the bytes lost
    // The skel of an exported pipeline.
    METHOD_CALL,  // see app/call.h
};

enum { PMU_COUNTERS = 8, SURVEYED_MODES = 8 };

typedef struct {
    int64_t cycles, ticks;          // the latter at 19.2 MHz
    int64_t allocations;            // blocks that the firmware had to give during the call
    uint32_t events[PMU_COUNTERS];  // zeros without METHOD_COUNTERS
} pipeline_cost;

// FastRPC drops the outputs of a call that fails, so a method's own failure travels in `status`.
typedef struct {
    int32_t status;
    uint32_t log_bytes;  // waiting for METHOD_LOG
    uint32_t values[2];
    pipeline_cost cost;
} skel_reply;

enum { STATUS_STOPPED = -1000, STATUS_NO_HVX = -1001 };

// Up to MODE_NOMINAL_PLUS these are the values of halide_hexagon_power_mode_t.
enum {
    MODE_EXPLICIT = -1,
    MODE_LOW,
    MODE_NOMINAL,
    MODE_TURBO,
    MODE_NO_VOTE,
    MODE_LOW_PLUS,
    MODE_LOW_2,
    MODE_NOMINAL_PLUS,
    MODE_TURBO_PLUS,
    MODE_MAX,
    MODE_AS_NEW,  // what FastRPC votes for a new process: NOMINAL, with clock scaling
    MODE_COUNT,
};

typedef struct {
    int32_t mode;  // MODE_EXPLICIT is for the fields from set_mips on
    int32_t clock_scaling;
    uint32_t set_mips, mips_per_thread, mips_total;
    uint32_t set_bandwidth, megabytes_per_second, bus_percent;
    int32_t set_latency, latency;
} power_vote;

static inline bool asks_for_nothing(const power_vote *vote) {
    return !(vote->set_mips && (vote->mips_per_thread || vote->mips_total)) &&
           !(vote->set_bandwidth && vote->megabytes_per_second) &&
           !(vote->set_latency && vote->latency >= 0 && vote->latency < 65535);
}

typedef struct {
    int32_t count, priority;  // 0 leaves one as it is
} thread_request;

typedef struct {
    uint32_t function, inputs, scalar_count;
    uint32_t token_scalar;  // from 1: the one that must point to the profiler's sampling token; 0 for none
    // FastRPC does not copy an output in, but a pipeline may read it. So one that is not shared is also an input.
    uint8_t mirrored[REMOTE_MAX_BUFFERS + 1];
    uint64_t scalars[];
} run_request;
