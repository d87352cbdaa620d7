// The few C library functions that Halide's runtime needs under qemu-hexagon. compiler_rt has the mem* ones.
#include "system/linux.h"
#include "system/qurt.h"
#include "runner/runner.h"

// The heap keeps only a list of its live blocks, in address order. So it remembers nothing from one call of the
// pipeline to the next, and each costs the same packets.
typedef struct block {
    struct block *previous, *next;
    uintptr_t end;
} block;

enum { HEAP_BYTES = 1 << 30, MIN_ALIGNMENT = 16 };
// Where QEMU 7.2 would put it. 10.0 would put it straight after the stack and the buffers, and hide wild accesses.
static const uintptr_t HEAP_START = 0xbfff0000;
static block *first;
static qurt_mutex heap_mutex;

void *memalign(size_t alignment, size_t size) {
    void *found = NULL;
    qurt_mutex_lock(&heap_mutex);
    if (!first && (first = linux_pages_near(HEAP_START, HEAP_BYTES))) first->end = (uintptr_t)(first + 1);
    for (block *before = first; before && size < HEAP_BYTES; before = before->next) {
        uintptr_t start = (before->end + sizeof(block) + alignment - 1) & -alignment;
        uintptr_t limit = before->next ? (uintptr_t)before->next : (uintptr_t)first + HEAP_BYTES;
        if (start > limit || limit - start < size) continue;
        block *made = (block *)start - 1;
        *made = (block){before, before->next, start + size};
        if (before->next) before->next->previous = made;
        before->next = made;
        found = (void *)start;
        break;
    }
    qurt_mutex_unlock(&heap_mutex);
    return found;
}

void *malloc(size_t size) {
    return memalign(MIN_ALIGNMENT, size);
}

void free(void *pointer) {
    if (!pointer) return;
    block *freed = (block *)pointer - 1;
    qurt_mutex_lock(&heap_mutex);
    freed->previous->next = freed->next;
    if (freed->next) freed->next->previous = freed->previous;
    qurt_mutex_unlock(&heap_mutex);
}

char *getenv(const char *name) {
    return NULL;
}

int atoi(const char *text) {
    int value = 0;
    while (*text >= '0' && *text <= '9') value = value * 10 + *text++ - '0';
    return value;
}

void *fopen(const char *name, const char *mode) {
    return NULL;
}

size_t strlen(const char *text) {
    size_t size = 0;
    while (text[size]) size++;
    return size;
}

_Noreturn void abort(void) {
    for (;;) syscall(SYS_TKILL, syscall(SYS_GETTID), SIGNAL_ABRT);
}
