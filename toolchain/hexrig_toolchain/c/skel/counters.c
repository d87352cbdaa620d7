// The DSP's timer, and its performance counters. Those count for the whole DSP, not for one process.
#include "skel.h"

// In the order of PMU_METRICS in hexrig/platforms/fastrpc/counters.py. The numbers are those of nnlib's list for v66.
// HVX's own events, from 256 on, are left out because they differ between cores.
static const uint8_t EVENTS[PMU_COUNTERS] = {
    3,    // COMMITTED_PKT_ANY
    232,  // IU_NO_PKT_PVIEW_CYCLES
    233,  // DU_CACHE_MISS_PVIEW_CYCLES
    235,  // CU_BUSY_PVIEW_CYCLES
    237,  // COPROC_BUSY_PVIEW_CYCLES
    18,   // ICACHE_DEMAND_MISS
    19,   // DCACHE_DEMAND_MISS
    64,   // AXI_READ_REQUEST
};

// The first has the top two bits of each event, and the others have the low bytes of four each.
enum { SETTINGS = 3 };
static const uint8_t SETTING_REGISTERS[SETTINGS] = {PMU_CONFIGURATION, PMU_EVENTS_0, PMU_EVENTS_4};
static uint32_t found[SETTINGS], chosen[SETTINGS];
static bool counting;

// The simulated firmware looks for these very instructions, since QEMU has no such register.
__asm__(".section .text.read_timer, \"ax\", @progbits\n .p2align 4\n"
        ".globl read_timer\n .hidden read_timer\n .type read_timer, @function\n"
        "read_timer:\n r1:0 = c31:30\n jumpr r31\n .size read_timer, 8\n .text");

void counters_start(void) {
    if (counting || !qurt_pmu_set || !qurt_pmu_get || !qurt_pmu_enable) return;
    uint32_t wanted[SETTINGS] = {0};
    memcpy(wanted + 1, EVENTS, sizeof EVENTS);
    for (int i = 0; i < SETTINGS; i++) {
        found[i] = qurt_pmu_get(SETTING_REGISTERS[i]);
        qurt_pmu_set(SETTING_REGISTERS[i], wanted[i]);
        chosen[i] = qurt_pmu_get(SETTING_REGISTERS[i]);
    }
    qurt_pmu_enable(true);
    // Where the choice had no effect, the counters count another user's events.
    counting = chosen[1] == wanted[1] && chosen[2] == wanted[2];
}

// The firmware's clock scaling counts with them too, so they stay enabled and get its events back.
bool counters_stop(void) {
    bool undisturbed = counting;
    for (int i = 0; i < SETTINGS && undisturbed; i++) undisturbed = qurt_pmu_get(SETTING_REGISTERS[i]) == chosen[i];
    for (int i = 0; i < SETTINGS && undisturbed; i++) qurt_pmu_set(SETTING_REGISTERS[i], found[i]);
    counting = false;
    return undisturbed;
}

static uint32_t read_counter(int index) {
    return qurt_pmu_get(index < 4 ? PMU_COUNTER_0 + index : PMU_COUNTER_4 + index - 4);
}

// Packets are read nearest to the pipeline on both sides, so that they include few of the readings' own.
void counters_before(uint32_t events[PMU_COUNTERS]) {
    for (int i = PMU_COUNTERS - 1; i >= 0; i--) events[i] = counting ? read_counter(i) : 0;
}

void counters_after(uint32_t events[PMU_COUNTERS]) {
    for (int i = 0; i < PMU_COUNTERS && counting; i++) events[i] = read_counter(i) - events[i];
}
