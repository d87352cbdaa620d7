// Joins a run of scalar stores into one vector store, which takes a quarter of the room and of the time to read.
// It is only for a pipeline that runs on one thread, and to its end.
#include "events.h"

enum { LANES = 256, MOST_DIMENSIONS = 8, MOST_ELEMENTS = 4 };

typedef struct {
    trace_event event;
    int32_t coordinates[MOST_DIMENSIONS][LANES];
    uint8_t values[LANES * 8];
} batch;

// One for each element of a Tuple, whose stores take turns.
static batch batches[MOST_ELEMENTS];

static void flush(trace_log *log, batch *held) {
    trace_event event = held->event;
    if (!event.lanes) return;
    held->event.lanes = 0;
    event.coordinate_count *= event.lanes;
    trace_write_access(log, &event, held->values, held->coordinates[0], LANES);
}

static void flush_all(trace_log *log) {
    for (int i = 0; i < MOST_ELEMENTS; i++) flush(log, &batches[i]);
}

bool trace_hold(trace_log *log, const trace_event *event, const void *value, const int32_t *coordinates) {
    if (event->event != halide_trace_store || event->lanes != 1 || event->bits < 8 ||
        event->coordinate_count > MOST_DIMENSIONS || event->value_index >= MOST_ELEMENTS) {
        flush_all(log);
        return false;
    }
    batch *held = &batches[event->value_index];
    if (held->event.func != event->func || held->event.parent_id != event->parent_id) flush_all(log);
    if (!held->event.lanes) {
        held->event = *event;
        held->event.lanes = 0;
    }
    int lane = held->event.lanes++;
    for (int d = 0; d < event->coordinate_count; d++) held->coordinates[d][lane] = coordinates[d];
    for (int size = event->bits / 8, i = 0; i < size; i++) held->values[lane * size + i] = ((const uint8_t *)value)[i];
    if (held->event.lanes == LANES) flush(log, held);
    return true;
}
