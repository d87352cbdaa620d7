// A skel that breaks one of the hardware's rules in each method.
#include "skel/skel.h"

int not_in_the_firmware(void);

static int power_hvx_on(void *context) {
    hap_request request = {SET_HVX};
    request.hvx_on = true;
    return HAP_power_set(context, &request);
}

static int vote_latency(void *context, int latency) {
    return HAP_power_set(context, &(hap_request){SET_DCVS_V2, .dcvs = {.set_latency = true, .latency = latency}});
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
    qurt_thread_attributes detached = {.priority = 100, .stack = &context, .detach_state = 2};
    hap_request by_mips = {SET_MIPS_AND_BANDWIDTH, .mips = {.set_latency = true, .latency = 100}};
    switch (REMOTE_METHOD(word)) {
    case 2: return use_hvx();
    case 3: return power_hvx_on(&context) || use_hvx();
    case 4: return qurt_hvx_lock(1);
    case 5: return power_hvx_on(NULL);
    case 6: return use_stack();
    case 7: return HAP_request_VTCM(257 << 10, 1) || !HAP_request_VTCM(256 << 10, 1);
    case 10: return sleep_with(0x5aa5c33c, 60) ^ 0x5aa5c33c;
    case 11: return cost_of_sleep(60) - cost_of_sleep(0);
    case 12: return !HAP_request_VTCM(65 << 10, 1) || HAP_request_VTCM(1, 1);  // the first takes a page of 256 KiB
    case 13: return qurt_thread_create(&(uint32_t){0}, &detached, NULL, NULL);
    case 14: return vote_latency(&context, -1);
    case 15: return vote_latency(&context, 100) ?: HAP_power_set(&context, &by_mips);
    case 16:
        power_hvx_on(&context);
        __asm__ volatile("l2fetch(%0, %1)" : : "r"(0x100), "r"(0x808001));
        return 0;
#ifdef PLAIN_MALLOC
    case 17: return (int)malloc(1);
#endif
#ifdef UNKNOWN_IMPORT
    case 8: return not_in_the_firmware();
#endif
    }
    return 0;
}
