// The part of QuRT, the DSP's operating system, that Halide's runtime uses.
#pragma once
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

typedef struct {
    uint32_t word, unused[3];
} qurt_mutex, qurt_cond;

typedef struct {
    char name[16];
    uint16_t partition_and_affinity, priority;
    uint32_t reserved, stack_bytes;
    void *stack;
    uint16_t detach_state, padding;  // Halide's own record ends before these
} qurt_thread_attributes;

void *memalign(size_t alignment, size_t size);
int qurt_thread_create(uint32_t *thread, qurt_thread_attributes *attributes, void (*entry)(void *), void *argument);
int qurt_thread_join(uint32_t thread, int *status);
void qurt_mutex_init(qurt_mutex *mutex);
void qurt_mutex_destroy(qurt_mutex *mutex);
void qurt_mutex_lock(qurt_mutex *mutex);
void qurt_mutex_unlock(qurt_mutex *mutex);
void qurt_cond_init(qurt_cond *cond);
void qurt_cond_destroy(qurt_cond *cond);
void qurt_cond_signal(qurt_cond *cond);
void qurt_cond_wait(qurt_cond *cond, qurt_mutex *mutex);
void qurt_sleep(uint64_t microseconds);
int qurt_hvx_lock(int mode);
int qurt_hvx_unlock(void);

// Only in qemu/qurt.c.
void qurt_take_turns(void);       // before any thread starts: from now on one runs at a time, until it waits
void qurt_wait_until_idle(void);  // until every other thread is waiting, and so has published its cost
