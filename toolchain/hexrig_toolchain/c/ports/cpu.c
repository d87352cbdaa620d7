// The port for a CPU under Linux or Android.
#include "system/linux.h"
#include "runner/runner.h"

const size_t port_stack_bytes = 2 << 20;

void port_begin(const job *work) {
#ifndef __ANDROID__
    // Otherwise glibc may return memory after each call, and the samples would time the kernel's page faults.
    enum { TRIM_THRESHOLD = -1, MOST_MAPPINGS = -4 };
    int mallopt(int, int);
    mallopt(TRIM_THRESHOLD, INT32_MAX);
    mallopt(MOST_MAPPINGS, 0);
#endif
    report_heap_start();
}

void port_end(const job *work) {}

int64_t port_nanoseconds(void) {
    enum { MONOTONIC = 1 };
    struct {
        long seconds, nanoseconds;
    } now;
    // Through the C library, which reads the clock without entering the kernel.
    int clock_gettime(int, void *);
    clock_gettime(MONOTONIC, &now);
    return now.seconds * 1000000000ll + now.nanoseconds;
}

int port_call(int (*pipeline)(void **), void **arguments, bool measured) {
    int64_t start = port_nanoseconds();
    int status = pipeline(arguments);
    int64_t elapsed = port_nanoseconds() - start;
    if (measured) REPORT("nanoseconds", elapsed);
    return status;
}

void *port_allocate(size_t size) {
    return halide_default_malloc(NULL, size);
}

void port_release(void *block) {
    halide_default_free(NULL, block);
}
