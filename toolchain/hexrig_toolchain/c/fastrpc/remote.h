// The part of FastRPC's interface that hexrig uses. The vendor's libcdsprpc.so implements it, and so does board/.
#pragma once
#include <stddef.h>
#include <stdint.h>

typedef union {
    struct {
        void *data;
        size_t size;
    };
    uint64_t handle;
} remote_arg;

// One word describes a call: its method, and how many buffers and handles go in and out.
#define REMOTE_WORD(method, inputs, outputs) ((uint32_t)(method) << 24 | (inputs) << 16 | (outputs) << 8)
#define REMOTE_METHOD(word) ((word) >> 24 & 31)
#define REMOTE_INPUTS(word) ((word) >> 16 & 255)
#define REMOTE_OUTPUTS(word) ((word) >> 8 & 255)
enum { REMOTE_OPEN_WORD = 0x00020001, REMOTE_CLOSE_WORD = 0x01000010, REMOTE_MAX_BUFFERS = 255 };

enum { DOMAIN_CDSP = 3, HEAP_SYSTEM = 25, HEAP_CACHED = 1 };
enum { SESSION_THREADS = 1, SESSION_UNSIGNED = 2, SESSION_KILL = 6, SESSION_RAISE_EXCEPTION = 9 };
enum { CONTROL_LATENCY = 1, CONTROL_CAPABILITY = 2 };
enum { HAS_DOMAIN = 0, HAS_UNSIGNED = 1, HAS_HVX_UNITS = 3, HAS_VTCM_BYTES = 4, HAS_ARCHITECTURE = 6 };

// An error that the DSP raises has ERROR_ON_DSP added.
#define ERROR_ON_DSP 0x80000400u
enum {
    ERROR_NO_MEMORY = 0x2,
    ERROR_CANNOT_LOAD = 0x6,
    ERROR_BAD_STATE = 0xd,
    ERROR_BAD_PARAMETER = 0xe,
    ERROR_UNSUPPORTED = 0x14,
    ERROR_NO_SUCH = 0x27,
    ERROR_NO_SYMBOL = 0x42,
    ERROR_NO_FILE = 0x45,
    ERROR_RESET = 0x68,
    ERROR_REFUSED = 0x72,
    ERROR_UNSIGNED = 0x81,
    ERROR_NULL_CONTEXT = 0x181,
    ERROR_INTERNAL = 0x200,
};

int remote_handle64_open(const char *uri, uint64_t *handle);
int remote_handle64_invoke(uint64_t handle, uint32_t word, remote_arg *arguments);
int remote_handle64_close(uint64_t handle);
int remote_session_control(uint32_t request, void *data, uint32_t size);
int remote_handle_control(uint32_t request, void *data, uint32_t size);
int remote_handle64_control(uint64_t handle, uint32_t request, void *data, uint32_t size);
void rpcmem_init(void);  // the library has run it; a second run makes it forget every buffer
int rpcmem_to_fd(void *block);
void *rpcmem_alloc(int heap, uint32_t flags, int size);
void rpcmem_free(void *block);
void remote_register_buf(void *start, int size, int file);  // a dma-buf's whole mapping; -1 withdraws it

// A device writes its side of a failure to the system log. Only the simulated one, which has none, has this.
const char *simulated_system_log(void);
