// Brings an app's buffers to the DSP and back. Ordinary memory is copied cell by cell, and keeps its strides.
#include "app/library.h"

// A copy's first cell starts a page, which meets any alignment that a pipeline asks for.
enum { PAGE = 4096 };

// The bytes that a buffer's cells span, from its first cell. A stride may be negative.
typedef struct {
    int64_t below, size;
} span;

static int64_t magnitude(int64_t value) {
    return value < 0 ? -value : value;
}

static int cell_bytes(const halide_buffer_t *buffer) {
    return (buffer->type.bits + 7) / 8;
}

// Its size is 0 without cells, and above INT32_MAX where it is too large.
static span span_of(const halide_buffer_t *buffer) {
    int64_t below = 0, cells = 1;
    for (int d = 0; d < buffer->dimensions; d++) {
        const halide_dimension_t *dim = &buffer->dim[d];
        if (dim->extent <= 0) return (span){0, 0};
        if (cells > INT32_MAX) continue;
        int64_t reach = (int64_t)(dim->extent - 1) * dim->stride;
        below -= reach < 0 ? reach : 0;
        cells += magnitude(reach);
    }
    return cells > INT32_MAX ? (span){0, cells} : (span){below * cell_bytes(buffer), cells * cell_bytes(buffer)};
}

// The pipeline checks all else.
int hexrig_check_buffer(const halide_buffer_t *buffer, const struct halide_filter_argument_t *declared) {
    const char *name = declared->name;
    if (!buffer) return hexrig_fail(halide_error_code_buffer_argument_is_null, "The buffer '%s' is NULL.", name);
    if (buffer->dimensions != declared->dimensions || (buffer->dimensions && !buffer->dim)) {
        return hexrig_fail(halide_error_code_bad_dimensions, "The buffer '%s' has %d dimensions, and needs %d.", name,
                           buffer->dim ? buffer->dimensions : 0, declared->dimensions);
    }
    if (buffer->flags & halide_buffer_flag_device_dirty || (buffer->device && !buffer->host)) {
        return hexrig_fail(halide_error_code_device_dirty_with_no_device_support,
                           "The contents of '%s' are on another device. Copy them to the host first.", name);
    }
    if (buffer->host && span_of(buffer).size > INT32_MAX) {
        return hexrig_fail(halide_error_code_buffer_allocation_too_large, "The buffer '%s' spans 2 GiB or more.", name);
    }
    return 0;
}

static void copy_runs(uint8_t *to, const uint8_t *from, size_t run, const halide_dimension_t *dim, int count) {
    if (!count) return (void)memcpy(to, from, run);
    const halide_dimension_t outer = dim[count - 1];
    for (int64_t i = 0; i < outer.extent; i++) {
        copy_runs(to + i * outer.stride, from + i * outer.stride, run, dim, count - 1);
    }
}

// Only the cells are touched: what lies between them may be another thread's, or not mapped.
static void copy_cells(const halide_buffer_t *buffer, uint8_t *to, const uint8_t *from) {
    halide_dimension_t dim[buffer->dimensions + 1];  // with strides in bytes, rising
    int count = 0, first = 0;
    for (int d = 0; d < buffer->dimensions; d++) {
        halide_dimension_t next = buffer->dim[d];
        if (next.extent == 1 || !next.stride) continue;
        next.stride = magnitude(next.stride) * cell_bytes(buffer);
        int at = count++;
        for (; at && dim[at - 1].stride > next.stride; at--) dim[at] = dim[at - 1];
        dim[at] = next;
    }
    size_t run = cell_bytes(buffer), below = span_of(buffer).below;
    while (first < count && dim[first].stride == run) run *= dim[first++].extent;
    copy_runs(to - below, from - below, run, dim + first, count - first);
}

static bool make_room(staging *copy, size_t size) {
    if (copy->size >= size) return true;
    if (copy->start) session_free(copy->start);
    copy->start = session_allocate(size);
    copy->size = copy->start ? size : 0;
    return copy->start;
}

// An output is copied in too, since a pipeline may read it, or leave some of its cells as they are.
int hexrig_send_buffer(const halide_buffer_t *buffer, staging *copy, remote_arg *memory, uint32_t *host_offset) {
    span cells = span_of(buffer);
    *memory = (remote_arg){{buffer->host - cells.below, cells.size}};
    uint8_t *host = buffer->host;
    if (!cells.size || !hexrig_widen_if_shared(memory)) {
        size_t lead = (cells.below + OVERREAD_BYTES + PAGE - 1) / PAGE * PAGE;
        if (!make_room(copy, lead - cells.below + cells.size + OVERREAD_BYTES)) {
            return hexrig_fail(halide_error_code_out_of_memory, "%s", hexrig_session_problem());
        }
        host = copy->start + lead;
        *memory = (remote_arg){{host - cells.below - OVERREAD_BYTES, cells.size + 2 * OVERREAD_BYTES}};
        if (cells.size) copy_cells(buffer, copy->host = host, buffer->host);
    }
    *host_offset = host - (uint8_t *)memory->data;
    return 0;
}

void hexrig_receive_buffer(const halide_buffer_t *buffer, const staging *copy) {
    if (copy->host) copy_cells(buffer, buffer->host, copy->host);
}
