// What a skel takes from the DSP's firmware besides qurt.h. Enums are one byte there, so fields have fixed widths.
#pragma once
#include <stddef.h>
#include <stdint.h>

enum { SET_MIPS_AND_BANDWIDTH = 1, SET_HVX = 2, SET_CLIENT_CLASS = 3, SET_DCVS_V2 = 7 };
enum { GET_MAX_MIPS = 1, GET_MAX_BANDWIDTH = 2, GET_CLOCK_HZ = 4, GET_DCVS_ENABLED = 6 };
enum { NO_CORNER, SVS2, SVS, SVS_PLUS, NOMINAL, NOMINAL_PLUS, TURBO };
enum { COMPUTE_CLIENT = 4, DCVS_POWER_SAVER = 4, DCVS_PERFORMANCE = 0x10 };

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
        struct {
            uint8_t enable, option, set_latency;
            int32_t latency;
            uint8_t set_corners, padding[3], target_corner, min_corner, max_corner;
        } dcvs;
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
_Static_assert(offsetof(hap_request, dcvs.latency) == 12 && offsetof(hap_request, dcvs.target_corner) == 20, "");

int HAP_power_set(void *context, hap_request *request);
int HAP_power_get(void *context, hap_response *response);
uint64_t HAP_perf_get_time_us(void);
uint64_t HAP_perf_get_pcycles(void);
void *HAP_request_VTCM(unsigned size, unsigned single_page);
int HAP_release_VTCM(void *block);
__attribute__((weak)) void HAP_debug(const char *message, int level, const char *file, int line);

uint32_t qurt_thread_get_id(void);
int qurt_thread_set_priority(uint32_t thread, uint16_t priority);

enum { RTLD_NOW = 2, RTLD_GLOBAL = 0x100 };
__attribute__((weak)) void *dlopenbuf(const char *name, const char *code, int size, int flags);
void *dlsym(void *module, const char *name);
int dlclose(void *module);
char *dlerror(void);
