// One process on the cDSP, with one of hexrig's skels open in it. Any thread may call any of these.
#pragma once
#include <stdbool.h>

#include "posix.h"
#include "protocol.h"

typedef struct {
    const remote_arg *items;
    int count;
} buffers;
#define NO_BUFFERS ((buffers){NULL, 0})

// Where one of these gives false or NULL, hexrig_session_problem says why.
bool session_load_library(void);
bool session_open(const char *uri);  // in place of one that has failed, too
bool session_is_open(void);
void session_close(void);  // it gives back the power first
// For each call; 0 is none. `if_stuck`, where given, runs when the device has no way to end a call that is overdue.
void session_set_deadline(int milliseconds, void (*if_stuck)(void));
int session_capability(int attribute);  // -1 where the device does not say
void *session_allocate(size_t size);    // zeroed memory that the DSP sees without a copy
void session_free(void *block);
bool session_share(void *start, size_t size, int file);  // the same for a mapped dma-buf; -1 withdraws it

// The offload runner reaches these in libhalide_hexagon_host.so. Any other library keeps its session to itself, so
// that several can be in one process.
#ifndef SESSION_API
#define SESSION_API
#endif
// A failed call ends the session.
SESSION_API bool hexrig_session_call(int method, remote_arg request, buffers inputs, buffers outputs, skel_reply *reply);
SESSION_API bool hexrig_session_is_busy(void);
SESSION_API const char *hexrig_session_problem(void);
SESSION_API void hexrig_session_keep_cpu_awake(bool on);  // so that a call's return does not wait for the CPU to wake

#define BYTES_OF(value) ((remote_arg){{(void *)&(value), sizeof(value)}})
#define NO_REQUEST ((remote_arg){{NULL, 0}})

static inline bool session_ask(int method, remote_arg request, skel_reply *reply) {
    return hexrig_session_call(method, request, NO_BUFFERS, NO_BUFFERS, reply);
}

// explain.c
const char *explain_open_error(uint32_t code, bool is_unsigned);
const char *explain_call_error(uint32_t code);
