// The CPU's library of an exported pipeline. Only the functions of its own C file can be seen from outside.
#pragma once
#include "call.h"
#include "fastrpc/session.h"

enum { NO_DSP = halide_error_code_no_device_interface, DSP_FAILED = halide_error_code_device_run_failed };

// Memory that the DSP sees without a copy.
typedef struct shared_block {
    struct shared_block *next;
    uint8_t *start;
    size_t size;
    bool is_borrowed;  // the app's own dma-buf
} shared_block;

// Where one argument's ordinary memory is copied to. It is kept for the next call.
typedef struct {
    uint8_t *start, *host;  // the latter is NULL unless the current call uses it
    size_t size;
} staging;

// Each export's own C file has this.
typedef struct {
    uint64_t build;
    const char *skel, *uri;
    const struct halide_filter_metadata_t *metadata;
    int dimension_count;
    staging *stagings;  // one for each argument
} app_export;
extern const app_export hexrig_export;

// library.c. Each gives 0, or a code that hexrig_last_error explains.
int hexrig_call(void **arguments);
int hexrig_open(void);
void hexrig_close(void);
int hexrig_set_power(int mode);
int hexrig_set_threads(int count);

// errors.c
__attribute__((format(printf, 2, 3))) int hexrig_fail(int code, const char *format, ...);  // gives the code
const char *hexrig_last_error(void);

// sharing.c
void *hexrig_allocate(size_t size);
void hexrig_free(void *start);
int hexrig_share(void *start, size_t size, int file);
void hexrig_unshare(void *start);
bool hexrig_widen_if_shared(remote_arg *memory);  // by what a pipeline may read beyond it, as far as the block goes

// buffers.c
int hexrig_check_buffer(const halide_buffer_t *buffer, const struct halide_filter_argument_t *declared);
int hexrig_send_buffer(const halide_buffer_t *buffer, staging *copy, remote_arg *memory, uint32_t *host_offset);
void hexrig_receive_buffer(const halide_buffer_t *buffer, const staging *copy);

// process.c: what all exported libraries of a process have in common. Changing these structs needs a new NOTE_TYPE.
typedef struct member {
    struct member *next;
    void (*close_if_dead)(void);
} member;

typedef struct {
    posix_mutex blocks_mutex, opening_mutex;
    shared_block *blocks;
    member *members;  // it only grows, since no library is unloaded
} process_state;

process_state *hexrig_process(void);
void hexrig_join_process(member *self);
void hexrig_close_dead_sessions(void);  // in every library; the caller must not hold its own mutex
bool hexrig_open_beside_library(void);
extern char hexrig_folder[];
