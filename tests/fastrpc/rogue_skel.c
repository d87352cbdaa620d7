// A skel that breaks one of the hardware's rules in each method.
#include "skel/skel.h"

int not_in_the_firmware(void);

static int power_hvx_on(void *context) {
    hap_request request = {SET_HVX};
    request.hvx_on = true;
    return HAP_power_set(context, &request);
}

static int use_hvx(void) {
    __asm__ volatile("v0 = vxor(v0, v0)");
    return 0;
}

__attribute__((noinline)) static int use_stack(void) {
    char frame[20 << 10];
    __asm__ volatile("memb(%0) = #0" : : "r"(frame) : "memory");
    return 0;
}

// Sleeps until the device's own signal for long calls arrives, if it may. Returns what that left of the predicates.
__attribute__((noinline)) static uint32_t sleep_with(uint32_t predicates, long seconds) {
    long pause[2] = {seconds, 0};
    __asm__ volatile("p3:0 = %0\n r0 = %1\n r1 = #0\n r6 = #101\n trap0(#1)\n %0 = p3:0"
                     : "+r"(predicates)
                     : "r"(pause)
                     : "r0", "r1", "r6", "p0", "p1", "p2", "p3", "memory");
    return predicates;
}

__attribute__((noinline)) static int cost_of_sleep(long seconds) {
    uint64_t before = HAP_perf_get_pcycles();
    sleep_with(0, seconds);
    return HAP_perf_get_pcycles() - before;
}

EXPORTED int entry(uint64_t handle, uint32_t word, remote_arg *arguments) {
    static int context;
    switch (REMOTE_METHOD(word)) {
    case 2: return use_hvx();
    case 3: return power_hvx_on(&context) || use_hvx();
    case 4: return qurt_hvx_lock(1);
    case 5: return power_hvx_on(NULL);
    case 6: return use_stack();
    case 7: return !HAP_request_VTCM(256 << 10, 1) || HAP_request_VTCM(257 << 10, 1);
    case 10: return sleep_with(0x5aa5c33c, 60) ^ 0x5aa5c33c;
    case 11: return cost_of_sleep(60) - cost_of_sleep(0);
#ifdef UNKNOWN_IMPORT
    case 8: return not_in_the_firmware();
#endif
    }
    return 0;
}
