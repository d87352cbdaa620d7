// What the CPU side takes from the C library. There are no headers for Android's; these fit it and glibc.
#pragma once
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "system/linux.h"

#define EXPORTED __attribute__((visibility("default")))

// All zeros is a valid mutex or condition in both libraries, and neither needs more room than this.
typedef struct {
    uint64_t opaque[8];
} posix_mutex, posix_condition;

typedef struct {
    long seconds, nanoseconds;
} posix_time;

typedef struct {
    const char *file;
    void *base, *symbol_name, *symbol;
} posix_location;

enum { BIND_NOW = 2 };

void *dlopen(const char *name, int flags);
void *dlsym(void *library, const char *name);
char *dlerror(void);
int dladdr(const void *address, posix_location *location);
int pthread_create(unsigned long *thread, const void *attributes, void *(*entry)(void *), void *argument);
int pthread_join(unsigned long thread, void **result);
int pthread_mutex_lock(posix_mutex *mutex);
int pthread_mutex_unlock(posix_mutex *mutex);
int pthread_cond_wait(posix_condition *condition, posix_mutex *mutex);
int pthread_cond_signal(posix_condition *condition);
int clock_gettime(int clock, posix_time *time);
int getpagesize(void);
int mincore(void *page, size_t size, uint8_t *resident);
int usleep(unsigned microseconds);
int snprintf(char *to, size_t capacity, const char *format, ...);
void *realloc(void *block, size_t size);

static inline int64_t monotonic_nanoseconds(void) {
    posix_time now;
    clock_gettime(1, &now);
    return now.seconds * 1000000000ll + now.nanoseconds;
}
