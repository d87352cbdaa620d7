// What a skel takes from the DSP's firmware besides qurt.h. Enums are one byte there, so fields have fixed widths.
#pragma once
#include <stddef.h>
#include <stdint.h>

enum { SET_MIPS_AND_BANDWIDTH = 1, SET_HVX = 2, SET_CLIENT_CLASS = 3, SET_DCVS_V2 = 7, SET_DCVS_V3 = 12 };
enum { GET_MAX_MIPS = 1, GET_MAX_BANDWIDTH = 2, GET_CLOCK_HZ = 4, GET_DCVS_ENABLED = 6 };
enum { NO_CORNER, SVS2, SVS, SVS_PLUS, NOMINAL, NOMINAL_PLUS, TURBO, TURBO_PLUS, HIGHEST_CORNER = 255 };
enum { COMPUTE_CLIENT = 4, DCVS_POWER_SAVER = 4, DCVS_PERFORMANCE = 0x10 };
enum { LEAST_LATENCY = 10, NO_LATENCY = 65535 };  // microseconds to wake up

typedef struct {
    uint8_t is_set, padding[3], target, least, most;
    uint32_t reserved[3];
} hap_corners;

typedef struct {
    uint8_t enable, option, set_latency;
    uint32_t latency;
    hap_corners core;
} hap_dcvs_v2;

typedef struct {
    uint8_t set_enable, enable, option, set_latency;
    uint32_t latency;
    hap_corners core, bus;
} hap_dcvs_v3;

typedef struct {
    uint8_t type;
    union {
        uint64_t room[31];  // newer firmware reads a longer request
        uint8_t hvx_on, client_class;
        struct {
            uint8_t set_mips;
            uint32_t per_thread, total;
            uint8_t set_bandwidth;
            uint64_t bytes_per_second;
            uint16_t bus_percent;
            uint8_t set_latency;
            int32_t latency;
        } mips;
        hap_dcvs_v2 dcvs;
        hap_dcvs_v3 dcvs_v3;
    };
} hap_request;

typedef struct {
    uint8_t type;
    union {
        uint64_t room[7], wide;
        uint32_t word;
        uint8_t flag;
    };
} hap_response;

_Static_assert(offsetof(hap_request, mips.bytes_per_second) == 24 && offsetof(hap_request, mips.latency) == 36, "");
_Static_assert(offsetof(hap_request, dcvs.latency) == 12 && offsetof(hap_request, dcvs.core.target) == 20, "");
_Static_assert(offsetof(hap_request, dcvs_v3.core.target) == 20 && offsetof(hap_request, dcvs_v3.bus) == 36, "");

int HAP_power_set(void *context, hap_request *request);
int HAP_power_get(void *context, hap_response *response);
uint64_t HAP_perf_get_time_us(void);
int HAP_mem_set_grow_size(uint64_t least, uint64_t most);
uint64_t HAP_perf_get_pcycles(void);
void *HAP_request_VTCM(unsigned size, unsigned single_page);
int HAP_release_VTCM(void *block);
enum { LEVEL_MEDIUM = 1, LEVEL_ERROR = 3 };
__attribute__((weak)) void HAP_debug(const char *message, int level, const char *file, int line);

uint32_t qurt_thread_get_id(void);
int qurt_thread_set_priority(uint32_t thread, uint16_t priority);
__attribute__((weak)) int qurt_thread_get_priority(uint32_t thread);
__attribute__((weak)) int qurt_hvx_get_units(void);  // bits 8 to 15 count those of 128 bytes

enum { PMU_COUNTER_0 = 0, PMU_CONFIGURATION = 4, PMU_EVENTS_0 = 5, PMU_COUNTER_4 = 6, PMU_EVENTS_4 = 10 };
__attribute__((weak)) void qurt_pmu_set(int register_number, uint32_t value);
__attribute__((weak)) uint32_t qurt_pmu_get(int register_number);
__attribute__((weak)) void qurt_pmu_enable(int on);

enum { RTLD_NOW = 2, RTLD_GLOBAL = 0x100 };
__attribute__((weak)) void *dlopenbuf(const char *name, const char *code, int size, int flags);
void *dlsym(void *module, const char *name);
int dlclose(void *module);
char *dlerror(void);
