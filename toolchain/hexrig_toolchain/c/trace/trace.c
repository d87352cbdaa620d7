// What a traced pipeline calls for each event. Halide's runtime has nothing of the kind for Hexagon.
// The packets are Halide 21's, without the faults that its own writer has with vectors.
#include "events.h"

typedef struct {
    uint32_t size;
    int32_t id;
    uint8_t code, bits;
    uint16_t lanes;
    int32_t event, parent_id, value_index, coordinate_count;
} packet_header;

// Halide's own tools read no more than this after a header.
enum { MOST_PAYLOAD_BYTES = 4096 };
enum { TYPICAL_NAME_BYTES = 16 };

__attribute__((weak)) void trace_catch_up(trace_log *log) {}

__attribute__((weak)) bool trace_hold(trace_log *log, const trace_event *event, const void *value,
                                      const int32_t *coordinates) {
    return false;
}

// QEMU is slow at each turn of a loop and at two stores in a packet. So these are unrolled, and their stores stay apart.
enum { UNROLLED = 32 };

static inline void copy_words(volatile int32_t *to, const int32_t *from, int count) {
    for (; count >= UNROLLED; count -= UNROLLED) {
#pragma unroll
        for (int i = 0; i < UNROLLED; i++) *to++ = *from++;
    }
    while (count--) *to++ = *from++;
}

static inline void write_ramp(volatile int32_t *to, uint32_t value, uint32_t step, int count) {
    for (; count >= UNROLLED; count -= UNROLLED) {
#pragma unroll
        for (int i = 0; i < UNROLLED; i++, value += step) *to++ = value;
    }
    for (; count--; value += step) *to++ = value;
}

static inline void copy_bytes(void *to, const void *from, int count) {
    int words = ((uintptr_t)to | (uintptr_t)from) % 4 ? 0 : count / 4;
    copy_words(to, from, words);
    for (int i = 4 * words; i < count; i++) ((volatile uint8_t *)to)[i] = ((const uint8_t *)from)[i];
}

// Writes all but the coordinates and the values, and gives their place.
static inline int32_t *start_packet(trace_log *log, trace_event *event, size_t func_size, const char *tag) {
    size_t tag_size = tag ? strlen(tag) + 1 : 1;
    size_t func_at = sizeof(packet_header) + 4 * event->coordinate_count + event->lanes * ((event->bits + 7) / 8);
    uint32_t size = (func_at + func_size + tag_size + 3) & ~3;
    event->id = __atomic_add_fetch(&log->last_id, 1, __ATOMIC_RELAXED);
    uint8_t *packet = trace_claim(log, size);
    if (!packet) return NULL;
    *(packet_header *)packet = (packet_header){
        size, event->id, event->code, event->bits, event->lanes,
        event->event, event->parent_id, event->value_index, event->coordinate_count,
    };
    *(uint32_t *)(packet + size - 4) = 0;
    copy_bytes(packet + func_at, event->func, func_size);
    packet[func_at + func_size] = 0;
    if (tag) memcpy(packet + func_at + func_size, tag, tag_size);
    return (int32_t *)(packet + sizeof(packet_header));
}

// In memory, each vector of coordinates is padded to a power of two.
static int padded_lanes(int lanes) {
    return lanes > 1 ? 2 << (31 - __builtin_clz(lanes - 1)) : 1;
}

// A Func that is produced inside a vector loop has a (min, extent) for each lane. They go out as one box.
static void write_event(trace_log *log, trace_event *event, const char *tag, const int32_t *box) {
    int lanes = event->lanes ? event->lanes : 1, padded = padded_lanes(lanes);
    if (lanes > 1) event->coordinate_count /= lanes;
    event->lanes = 0;
    int32_t *to = start_packet(log, event, strlen(event->func) + 1, tag);
    for (int i = 0; to && i < event->coordinate_count; i += 2) {
        const int32_t *mins = box + i * padded, *extents = mins + padded;
        int32_t min = mins[0], end = mins[0] + extents[0];
        for (int lane = 1; lane < lanes; lane++) {
            if (mins[lane] < min) min = mins[lane];
            if (mins[lane] + extents[lane] > end) end = mins[lane] + extents[lane];
        }
        to[i] = min;
        to[i + 1] = end - min;
    }
}

// A vector goes out in parts that Halide's tools can read, each a power of two. In memory, a bool is one bit.
void trace_write_access(trace_log *log, trace_event *event, const uint8_t *values, const int32_t *coordinates,
                        int stride) {
    bool are_ramps = event->coordinate_count < 0;
    if (are_ramps) event->coordinate_count = -event->coordinate_count;
    int lanes = event->lanes, dimensions = event->coordinate_count / lanes, value_bytes = (event->bits + 7) / 8;
    if (log->needed > log->capacity) {
        // All that is left to do is to estimate the size, quickly.
        trace_claim(log, sizeof(packet_header) + 4 * event->coordinate_count + lanes * value_bytes + TYPICAL_NAME_BYTES);
        return;
    }
    int func_size = strlen(event->func) + 1, room = MOST_PAYLOAD_BYTES - func_size - 4;
    for (int first = 0, part = stride; first < lanes; first += part) {
        while (part > 1 && (part > lanes - first || part * (4 * dimensions + value_bytes) > room)) part /= 2;
        event->lanes = part;
        event->coordinate_count = part * dimensions;
        int32_t *to = start_packet(log, event, func_size, NULL);
        if (!to) continue;
        for (int d = 0; d < dimensions; d++, to += part) {
            if (are_ramps) {
                uint32_t start = coordinates[2 * d], step = coordinates[2 * d + 1];
                write_ramp(to, start + first * step, step, part);
            } else {
                copy_words(to, coordinates + d * stride + first, part);
            }
        }
        if (event->bits > 1) {
            copy_bytes(to, values + first * value_bytes, part * value_bytes);
        } else {
            for (int i = 0, lane = first; i < part; i++, lane++) ((uint8_t *)to)[i] = values[lane / 8] >> lane % 8 & 1;
        }
    }
}

__attribute__((visibility("default"))) int halide_trace_helper(void *context, const char *func, void *values,
                                                               int32_t *coordinates, int code, int bits, int lanes,
                                                               int kind, int parent_id, int value_index,
                                                               int coordinate_count, const char *tag) {
    trace_log *log = current_trace;
    if (!log) return 0;
    trace_event event = {func, 0, code, bits, lanes, kind, parent_id, value_index, coordinate_count};
    if (trace_hold(log, &event, values, coordinates)) return 0;
    trace_catch_up(log);
    if (kind == halide_trace_load || kind == halide_trace_store) {
        trace_write_access(log, &event, values, coordinates, padded_lanes(lanes));
    } else {
        write_event(log, &event, tag, coordinates);
    }
    return event.id;
}
