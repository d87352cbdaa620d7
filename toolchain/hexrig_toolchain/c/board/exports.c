// All that the firmware lets a library import. The loader refuses any other name.
#include "firmware.h"

int atoi(const char *text);
void *fopen(const char *name, const char *mode);

#define AS(name, function) {name, (void *)function}
#define SAME(function) AS(#function, function)

static const struct {
    const char *name;
    void *address;
} EXPORTS[] = {
    SAME(HAP_debug), SAME(HAP_mem_set_grow_size), SAME(HAP_perf_get_pcycles), SAME(HAP_perf_get_time_us),
    SAME(HAP_power_get), SAME(HAP_power_set), SAME(HAP_release_VTCM), SAME(HAP_request_VTCM),
    SAME(dlclose), SAME(dlerror), SAME(dlopenbuf), SAME(dlsym),
    SAME(qurt_cond_destroy), SAME(qurt_cond_init), SAME(qurt_cond_signal), SAME(qurt_cond_wait),
    SAME(qurt_hvx_get_units), SAME(qurt_hvx_lock), SAME(qurt_hvx_unlock),
    SAME(qurt_pmu_enable), SAME(qurt_pmu_get), SAME(qurt_pmu_set), SAME(qurt_sleep),
    SAME(qurt_mutex_destroy), SAME(qurt_mutex_init), SAME(qurt_mutex_lock), SAME(qurt_mutex_unlock),
    AS("qurt_thread_create", checked_thread_create), AS("qurt_thread_join", checked_thread_join),
    SAME(qurt_thread_get_id), SAME(qurt_thread_get_priority), SAME(qurt_thread_set_priority),
    // No shell from v68 on has these three under their plain names.
    AS("__wrap_malloc", counted_malloc), AS("__wrap_free", free), AS("__wrap_memalign", counted_memalign),
    SAME(abort), SAME(atoi), SAME(fopen), SAME(getenv),
    SAME(memcmp), SAME(memcpy), SAME(memmove), SAME(memset), SAME(strcmp), SAME(strlen),
};

int strcmp(const char *a, const char *b) {
    while (*a && *a == *b) a++, b++;
    return (uint8_t)*a - (uint8_t)*b;
}

void *firmware_symbol(const char *name) {
    for (size_t i = 0; i < sizeof EXPORTS / sizeof *EXPORTS; i++) {
        if (!strcmp(EXPORTS[i].name, name)) return EXPORTS[i].address;
    }
    return NULL;
}
