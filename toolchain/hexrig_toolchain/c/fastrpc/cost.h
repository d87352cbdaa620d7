// How the ports that reach a DSP report what one call cost there.
#pragma once
#include "protocol.h"
#include "runner/runner.h"

static inline void report_cost(const pipeline_cost *cost) {
    // The report has no room for the events of every sample.
    static int room = 200;
    const uint32_t *e = cost->events;
    REPORT("dsp", cost->ticks, cost->cycles);
    if (e[0] && room-- > 0) REPORT("events", e[0], e[1], e[2], e[3], e[4], e[5], e[6], e[7]);
    if (cost->allocations) REPORT("allocated", 1);
}
