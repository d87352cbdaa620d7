// Finds a cell of a traced Func that two tasks both read and then store, whether or not its value changes.
#include "records.h"

enum { MOST_REALIZATIONS = 64 };

typedef struct {
    bool is_live, is_produced;
    uint32_t began;
    int dimensions;
    struct {
        int32_t min, extent;
    } box[MAX_DIMENSIONS];
} realization;

// An event's id is its realization's place here, from 1.
static realization realizations[MOST_REALIZATIONS];

static int begin(const int32_t *box, int count) {
    for (realization *r = realizations; r < realizations + MOST_REALIZATIONS; r++) {
        if (r->is_live) continue;
        r->is_live = true, r->began = task_clock, r->dimensions = count / 2;
        memcpy(r->box, box, count * sizeof *box);
        return r - realizations + 1;
    }
    return 0;
}

// A record's `touched` is its last load, and `changed` is the last store by a task that had loaded it.
static void note(const realization *r, const char *func, uint64_t index, bool is_store) {
    record *cell = record_at((uintptr_t)r, index, !is_store);
    if (!cell) return;
    if (!is_store) {
        cell->touched = task_clock;
    } else if (cell->touched >= task_stack.loop->task_began) {
        const running_loop *loop = loop_between(cell->changed);
        if (loop && r->began < loop->began) report_loop("updated_cell", loop, func);
        cell->changed = task_clock;
    }
}

// In memory, each vector of coordinates is padded to a power of two. A negative count means ramps: see trace/events.h.
static void note_lanes(const realization *r, const char *func, const int32_t *coordinates, int count, int lanes,
                       bool is_store) {
    int stride = lanes > 1 ? 2 << (31 - __builtin_clz(lanes - 1)) : 1;
    for (int lane = 0; lane < lanes; lane++) {
        uint64_t index = 0;
        bool is_inside = true;
        for (int d = r->dimensions - 1; d >= 0; d--) {
            uint32_t at = count < 0 ? coordinates[2 * d] + lane * (uint32_t)coordinates[2 * d + 1] : coordinates[d * stride + lane];
            at -= r->box[d].min;
            is_inside &= at < (uint32_t)r->box[d].extent;
            index = index * (uint32_t)r->box[d].extent + at;
        }
        if (is_inside) note(r, func, index, is_store);
    }
}

// Weak, since a pipeline that is being traced for the user has its own.
__attribute__((weak)) int halide_trace_helper(void *context, const char *func, void *values, int32_t *coordinates,
                                              int code, int bits, int lanes, int kind, int id, int value_index, int count,
                                              const char *tag) {
    if (kind == halide_trace_begin_realization) return lanes > 1 ? 0 : begin(coordinates, count);
    if (!id) return 0;
    realization *r = &realizations[id - 1];
    if (kind == halide_trace_load || kind == halide_trace_store) {
        if (task_stack.loop && r->is_produced) note_lanes(r, func, coordinates, count, lanes, kind == halide_trace_store);
    } else if (kind == halide_trace_produce || kind == halide_trace_end_produce) {
        r->is_produced = kind == halide_trace_produce;
    } else if (kind == halide_trace_end_realization) {
        r->is_live = false;
    }
    return id;
}
