// What the closer builds of hexrig/runs/races.py share: they note which task last touched each byte or cell.
#pragma once
#include "trial.h"

// Readings of `task_clock`, which are 0 for never.
typedef struct {
    uint32_t changed, touched;
} record;

// Each `space` is an array of records of its own. With `make`, a missing record is made. Otherwise it gives NULL.
record *record_at(uintptr_t space, uint64_t index, bool make);

// The running loop in an earlier task of which the clock showed `then`, if there is one.
static inline const running_loop *loop_between(uint32_t then) {
    for (const running_loop *each = task_stack.loop; each; each = each->outer) {
        if (each->began <= then) return then < each->task_began ? each : NULL;
    }
    return NULL;
}

// Reports a loop under this key, once for each subject, which may be NULL.
void report_loop(const char *key, const running_loop *loop, const char *subject);
