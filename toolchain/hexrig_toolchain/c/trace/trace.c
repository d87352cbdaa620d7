// What a traced pipeline calls for each event. Halide's runtime has nothing of the kind for Hexagon.
// The packets are Halide 21's, without the faults that its own writer has with vectors.
#include "trace.h"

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

// Writes all but the coordinates and the values, and gives their place.
static int32_t *start_packet(trace_log *log, packet_header *header, const char *func, const char *tag) {
    size_t func_size = strlen(func) + 1, tag_size = strlen(tag) + 1;
    size_t func_at = sizeof *header + 4 * header->coordinate_count + header->lanes * ((header->bits + 7) / 8);
    header->size = (func_at + func_size + tag_size + 3) & ~3;
    header->id = __atomic_add_fetch(&log->last_id, 1, __ATOMIC_RELAXED);
    uint8_t *packet = trace_claim(log, header->size);
    if (!packet) return NULL;
    *(packet_header *)packet = *header;
    *(uint32_t *)(packet + header->size - 4) = 0;
    memcpy(packet + func_at, func, func_size);
    memcpy(packet + func_at + func_size, tag, tag_size);
    return (int32_t *)(packet + sizeof *header);
}

// In memory, each vector of coordinates is padded to a power of two.
static int padded_lanes(int lanes) {
    int padded = 1;
    while (padded < lanes) padded *= 2;
    return padded;
}

// A Func that is produced inside a vector loop has a (min, extent) for each lane. They go out as one box.
static void write_event(trace_log *log, packet_header *header, const char *func, const char *tag, const int32_t *box) {
    int lanes = header->lanes ? header->lanes : 1, padded = padded_lanes(lanes);
    if (lanes > 1) header->coordinate_count /= lanes;
    header->lanes = 0;
    int32_t *to = start_packet(log, header, func, tag);
    for (int i = 0; to && i < header->coordinate_count; i += 2) {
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
static void write_access(trace_log *log, packet_header *header, const char *func, const uint8_t *values,
                         const int32_t *coordinates) {
    int lanes = header->lanes, dimensions = header->coordinate_count / lanes, value_bytes = (header->bits + 7) / 8;
    if (log->needed > log->capacity) {
        // All that is left to do is to estimate the size, quickly.
        trace_claim(log, sizeof *header + 4 * header->coordinate_count + lanes * value_bytes + TYPICAL_NAME_BYTES);
        return;
    }
    int padded = padded_lanes(lanes), room = MOST_PAYLOAD_BYTES - (int)strlen(func) - 5;
    for (int first = 0, part = padded; first < lanes; first += part) {
        while (part > 1 && (part > lanes - first || part * (4 * dimensions + value_bytes) > room)) part /= 2;
        header->lanes = part;
        header->coordinate_count = part * dimensions;
        int32_t *to = start_packet(log, header, func, "");
        if (!to) continue;
        for (int d = 0; d < dimensions; d++) {
            for (int lane = first; lane < first + part; lane++) *to++ = coordinates[d * padded + lane];
        }
        if (header->bits > 1) {
            memcpy(to, values + first * value_bytes, part * value_bytes);
        } else {
            for (int i = 0, lane = first; i < part; i++, lane++) ((uint8_t *)to)[i] = values[lane / 8] >> lane % 8 & 1;
        }
    }
}

__attribute__((visibility("default"))) int halide_trace_helper(void *context, const char *func, void *values,
                                                               int32_t *coordinates, int code, int bits, int lanes,
                                                               int event, int parent_id, int value_index,
                                                               int coordinate_count, const char *tag) {
    trace_log *log = current_trace;
    if (!log) return 0;
    trace_catch_up(log);
    packet_header header = {0, 0, code, bits, lanes, event, parent_id, value_index, coordinate_count};
    if (event == halide_trace_load || event == halide_trace_store) {
        write_access(log, &header, func, values, coordinates);
    } else {
        write_event(log, &header, func, tag ? tag : "", coordinates);
    }
    return header.id;
}
