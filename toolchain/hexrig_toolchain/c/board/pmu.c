// The performance counters. Packets are QEMU's count. No stall or cache is simulated, so each other event is made up:
// it comes as many times in 1,024 packets as its number, by which a test can tell which event a counter was given.
#include "firmware.h"

enum { REGISTERS = PMU_EVENTS_4 + 1, COMMITTED_PACKETS = 3 };

static uint32_t registers[REGISTERS];
static bool enabled;

void qurt_pmu_set(int number, uint32_t value) {
    if (box->model.has_counters && (unsigned)number < REGISTERS) registers[number] = value;
}

uint32_t qurt_pmu_get(int number) {
    return (unsigned)number < REGISTERS ? registers[number] : 0;
}

void qurt_pmu_enable(int on) {
    enabled = on;
}

void count_events(int64_t packets) {
    for (int i = 0; i < 8 && enabled; i++) {
        uint32_t low = registers[i < 4 ? PMU_EVENTS_0 : PMU_EVENTS_4] >> i % 4 * 8 & 255;
        uint32_t event = low | (registers[PMU_CONFIGURATION] >> 2 * i & 3) << 8;
        uint32_t *counter = &registers[i < 4 ? PMU_COUNTER_0 + i : PMU_COUNTER_4 + i - 4];
        *counter += event == COMMITTED_PACKETS ? packets : packets * event >> 10;
    }
}
