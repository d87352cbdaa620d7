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

// VTCM is 256 KiB, 2 MiB into the tightly coupled memory, and has no mapping until one is added.
enum { VTCM_PAGES = 64, PAGE_BYTES = 4096 };
static const uintptr_t VTCM = 0xd8200000;
static uint8_t pages_held[VTCM_PAGES];  // by the block that starts at each page

void *HAP_request_VTCM(unsigned size, unsigned single_page) {
    enum { ENTRY = 1, PAGE_OF_256_KIB = 8, ANY_ACCESS = 15, WRITE_BACK = 7, VALID_AND_GLOBAL = 3 };
    static bool mapped;
    if (!mapped) {
        add_translation_extended(ENTRY, (void *)VTCM, VTCM, PAGE_OF_256_KIB, ANY_ACCESS, WRITE_BACK, 0, 0, VALID_AND_GLOBAL);
        mapped = true;
    }
    unsigned needed = size / PAGE_BYTES + (size % PAGE_BYTES || !size);
    for (unsigned start = 0, page = 0; page < VTCM_PAGES;) {
        if (pages_held[page]) {
            start = page += pages_held[page];
        } else if (++page - start == needed) {
            pages_held[start] = needed;
            return (void *)(VTCM + start * PAGE_BYTES);
        }
    }
    return NULL;
}

int HAP_release_VTCM(void *block) {
    pages_held[((uintptr_t)block - VTCM) / PAGE_BYTES] = 0;
    return 0;
}
