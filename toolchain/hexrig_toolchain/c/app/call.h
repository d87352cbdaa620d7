// One call of an exported pipeline, as it travels. Both sides lay these structs out alike.
// METHOD_CALL's inputs are each buffer's memory. Its outputs are an app_answer, and then each output's memory again.
#pragma once
#include "HalideRuntime.h"

enum { MESSAGE_BYTES = 1024, OVERREAD_BYTES = 128 };  // generated code may read one vector beyond a buffer
enum { STATUS_OTHER_BUILD = -1002 };

typedef struct {
    uint64_t scalar;
    struct halide_type_t type;
    int16_t dimensions;
    int8_t kind;  // a halide_argument_kind_t
    bool has_memory;
    uint32_t host_offset, unused;  // of the first cell in that memory
} app_argument;

// After the arguments come the dimensions of each buffer in turn.
typedef struct {
    uint64_t build;  // the library and its skel must agree on it
    uint32_t argument_count, dimension_count;
    app_argument arguments[];
} app_request;

typedef struct {
    char message[MESSAGE_BYTES];
    halide_dimension_t dim[];  // as the pipeline left them, for a bounds query
} app_answer;
