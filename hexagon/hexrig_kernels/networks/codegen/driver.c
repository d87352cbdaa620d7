// Runs a network: calls each layer's pipeline on views of the inputs, the weights, one arena and the outputs.
// plan.h, which is written for each network, lists the calls.

#include <stddef.h>
#include <stdint.h>

#include "HalideRuntime.h"

struct argument {
    uint32_t space;
    uint32_t offset;  // for a scalar, its bits
    uint32_t size;
    struct halide_type_t type;
    int32_t dimensions;
    const halide_dimension_t *shape;
};

struct call {
    int (*pipeline)(void **);
    int (*previous)(void **);  // the part that is linked before it
    int count;
    const struct argument *arguments;
};

// A block of the arena, with the call that is the last to use it.
struct life {
    uint32_t last_call, offset, size;
};

#include "plan.h"

// Code for each call of a long network would only fill the cache.
enum { CALLS = sizeof calls / sizeof *calls, UNROLLED_CALLS = CALLS <= 16 ? CALLS : 1 };

#if OFFLOAD

#include "HalideRuntimeHexagonHost.h"

// All memory is then shared with the DSP, and a view's host and device address are the same, so nothing is copied.

static int open_space(halide_buffer_t *buffer, uint8_t **start) {
    int status = halide_copy_to_device(NULL, buffer, halide_hexagon_device_interface());
    *start = halide_hexagon_get_device_handle(NULL, buffer);
    return status;
}

static int open_view(halide_buffer_t *view, uint32_t size) {
    return halide_hexagon_wrap_device_handle(NULL, view, view->host, size);
}

static void close_view(halide_buffer_t *view) {
    halide_hexagon_detach_device_handle(NULL, view);
}

static int open_arena(halide_buffer_t *arena) {
    return halide_device_malloc(NULL, arena, halide_hexagon_device_interface());
}

static void close_spaces(halide_buffer_t *const *buffers) {
    halide_device_free(NULL, buffers[ARENA]);
    for (int space = OUTPUT; space < SPACES; space++) {
        buffers[space]->flags |= buffers[space]->device ? halide_buffer_flag_device_dirty : 0;
    }
}

#else

static int open_space(halide_buffer_t *buffer, uint8_t **start) {
    *start = buffer->host;
    return halide_error_code_success;
}

static int open_view(halide_buffer_t *view, uint32_t size) {
    return halide_error_code_success;
}

static void close_view(halide_buffer_t *view) {
}

static int open_arena(halide_buffer_t *arena) {
    // On a CPU, halide_malloc aligns for that CPU's vectors only.
    arena->padding = halide_malloc(NULL, ARENA_BYTES + ALIGNMENT);
    arena->host = (uint8_t *)(((uintptr_t)arena->padding + ALIGNMENT - 1) & -(uintptr_t)ALIGNMENT);
    return arena->padding ? halide_error_code_success : halide_error_out_of_memory(NULL);
}

static void close_spaces(halide_buffer_t *const *buffers) {
    halide_free(NULL, buffers[ARENA]->padding);
}

#endif

// The weights that stream through L2 push everything else out, so a call would wait for each line of its code.
// A part ends with its entry. If a linker has ordered the parts in some other way, nothing is fetched.
static void fetch_code(const struct call *call) {
#ifdef __hexagon__
    enum { LINE = 128, MOST_LINES = 255 };
    uintptr_t start = (uintptr_t)call->previous, lines = ((uintptr_t)call->pipeline - start) / LINE + 2;
    if (lines <= MOST_LINES) {
        __builtin_HEXAGON_Y4_l2fetch((void *)start, LINE << 16 | LINE << 8 | lines);
    }
#endif
}

// Inlined and unrolled, a call's table becomes a few stores, which matters to a network of some thousand packets.
__attribute__((always_inline)) static inline int run_call(const struct call *call, uint8_t *const *spaces) {
    halide_buffer_t views[MOST_ARGUMENTS];
    void *values[MOST_ARGUMENTS];
    int status = halide_error_code_success;
#pragma clang loop unroll(enable)
    for (int i = 0; i < call->count; i++) {
        const struct argument *argument = &call->arguments[i];
        values[i] = (void *)&argument->offset;
        if (argument->space != SCALAR) {
            views[i] = (halide_buffer_t){.host = spaces[argument->space] + argument->offset,
                                         .type = argument->type,
                                         .dimensions = argument->dimensions,
                                         .dim = (halide_dimension_t *)argument->shape};
            values[i] = &views[i];
            status = status ? status : open_view(&views[i], argument->size);
        }
    }
    status = status ? status : call->pipeline(values);
    for (int i = 0; i < call->count; i++) {
        if (call->arguments[i].space != SCALAR) {
            close_view(&views[i]);
        }
    }
    return status;
}

// Only hexrig's runner has this, and sets it only in the runs that poison scratch.
__attribute__((weak, visibility("hidden"))) extern void (*hexrig_poison)(void *start, size_t size);

// Blocks share the arena, so each is poisoned again after its last use. No layer can then lean on what another left.
__attribute__((noinline, cold)) static int run_over_poison(uint8_t *const *spaces) {
    int status = halide_error_code_success;
    const struct life *life = lives;
#pragma clang loop unroll(disable)
    for (size_t i = 0; i < CALLS && !status; i++) {
        const struct call *volatile call = &calls[i];
        status = run_call(call, spaces);
        for (; life->last_call == i; life++) {
            hexrig_poison(spaces[ARENA] + life->offset, life->size);
        }
    }
    return status;
}

int NETWORK(PARAMETERS) {
    halide_dimension_t bytes = {0, ARENA_BYTES, 1, 0};
    halide_buffer_t arena = {.type = {halide_type_uint, 8, 1}, .dimensions = 1, .dim = &bytes};
    halide_buffer_t *const buffers[SPACES] = {NULL, &arena, BUFFERS};
    if (!buffers[SPACES - 1]->host && !buffers[SPACES - 1]->device) {
        return halide_error_code_success;  // a bounds query, and all shapes are fixed
    }
    uint8_t *spaces[SPACES];
    int status = open_arena(&arena);
    if (status) {
        return status;
    }
    for (int space = ARENA; space < SPACES && !status; space++) {
        status = open_space(buffers[space], &spaces[space]);
    }
    if (__builtin_expect(&hexrig_poison && hexrig_poison, 0)) {
        // A copy, so that the usual path can keep these in registers.
        uint8_t *copied[SPACES];
        __builtin_memcpy(copied, spaces, sizeof spaces);
        status = status ? status : run_over_poison(copied);
        close_spaces(buffers);
        return status;
    }
#pragma clang loop unroll_count(UNROLLED_CALLS)
    for (size_t i = 0; i < CALLS && !status; i++) {
        if (UNROLLED_CALLS == 1) {
            fetch_code(&calls[i]);
            fetch_code(&calls[i + 1 < CALLS ? i + 1 : i]);
        }
        status = run_call(&calls[i], spaces);
    }
    close_spaces(buffers);
    return status;
}
