// The port for Qualcomm's hexagon-sim in its standalone mode. The SDK's own compiler builds this file.
#include <hexagon_sim_timer.h>
#include <hexagon_standalone.h>
#include <stdio.h>
#include <stdlib.h>

#include "runner.h"  // the SDK compiles this file in one folder with the headers

const size_t port_stack_bytes = 256 << 10;

void port_begin(const job *work) {}

void port_end(const job *work) {}

int64_t port_nanoseconds(void) {
    return 0;
}

int port_call(int (*pipeline)(void **), void **arguments, bool measured) {
    unsigned long long start = hexagon_sim_read_pcycles();
    int status = pipeline(arguments);
    int64_t cycles = hexagon_sim_read_pcycles() - start;
    if (measured) REPORT("cycles", cycles);
    return status;
}

// The simulator's memalign can return blocks that overlap.
static void *aligned(size_t alignment, size_t size) {
    void *block = malloc(size + alignment + sizeof block);
    if (!block) return NULL;
    void **start = (void **)(((uintptr_t)block + sizeof block + alignment - 1) & -alignment);
    start[-1] = block;
    return start;
}

void *port_allocate(size_t size) {
    return aligned(128, size);
}

void port_release(void *block) {
    free(((void **)block)[-1]);
}

void *system_pages(size_t size) {
    void *pages = aligned(4096, size);
    // Only the report relies on zeros, and only in its length.
    return pages ? memset(pages, 0, 8) : NULL;
}

int64_t system_read_file(const char *name, void *to, size_t capacity) {
    FILE *file = fopen(name, "rb");
    if (!file) return -1;
    size_t size = fread(to, 1, capacity, file);
    fclose(file);
    return size;
}

bool system_write_file(const char *name, const void *from, size_t size) {
    FILE *file = fopen(name, "wb");
    if (!file) return false;
    bool whole = fwrite(from, 1, size, file) == size;
    return fclose(file) == 0 && whole;
}

// The simulator itself reports a crash.
void system_watch(int deadline_seconds) {}

int qurt_hvx_lock(int mode) {
    SIM_ACQUIRE_HVX;
    SIM_SET_HVX_DOUBLE_MODE;
    return 0;
}

int qurt_hvx_unlock(void) {
    SIM_RELEASE_HVX;
    return 0;
}

// VTCM has no mapping until one is added. The simulated core says where it is; v65's is at a known place.
#if __HEXAGON_ARCH__ > 65
#define VTCM ((uintptr_t)__rdcfg(__vtcm_base) << 16)
#else
#define VTCM ((uintptr_t)0xd8200000)
#endif
// One page: of 256 KiB up to v66, and then of 4 MiB.
enum { VTCM_PAGES = __HEXAGON_ARCH__ > 66 ? 1024 : 64, MAPPED_PAGE = __HEXAGON_ARCH__ > 66 ? 32 : 8, PAGE_BYTES = 4096 };
static uint16_t pages_held[VTCM_PAGES];  // by the block that starts at each page
static uintptr_t vtcm;

void *HAP_request_VTCM(unsigned size, unsigned single_page) {
    enum { ENTRY = 1, ANY_ACCESS = 15, WRITE_BACK = 7, VALID_AND_GLOBAL = 3 };
    if (!vtcm) {
        vtcm = VTCM;
        add_translation_extended(ENTRY, (void *)vtcm, vtcm, MAPPED_PAGE, ANY_ACCESS, WRITE_BACK, 0, 0, VALID_AND_GLOBAL);
    }
    unsigned needed = size / PAGE_BYTES + (size % PAGE_BYTES || !size);
    for (unsigned start = 0, page = 0; page < VTCM_PAGES;) {
        if (pages_held[page]) {
            start = page += pages_held[page];
        } else if (++page - start == needed) {
            pages_held[start] = needed;
            return (void *)(vtcm + start * PAGE_BYTES);
        }
    }
    return NULL;
}

int HAP_release_VTCM(void *block) {
    pages_held[((uintptr_t)block - vtcm) / PAGE_BYTES] = 0;
    return 0;
}
