// An extern stage that copies a row. The macro WAY names the function by way of which each byte goes.
#include <stdlib.h>

#include "HalideRuntime.h"

static struct halide_mutex mutex;
static volatile int calls, scratch, taken;

static int through(volatile int *cell, int value) {
    return *cell = value, *cell;
}

int under_a_mutex(int value) {
    halide_mutex_lock(&mutex);
    value = through(&scratch, value);
    halide_mutex_unlock(&mutex);
    return value;
}

int under_a_spin_lock(int value) {
    while (__atomic_exchange_n(&taken, 1, __ATOMIC_ACQUIRE)) {}
    value = through(&scratch, value);
    __atomic_store_n(&taken, 0, __ATOMIC_RELEASE);
    return value;
}

int counted(int value) {
    __atomic_fetch_add(&calls, 1, __ATOMIC_RELAXED);
    return value;
}

#ifdef __hexagon__
int counted_in_assembly(int value) {
    __asm__ volatile("1: r0 = memw_locked(%0)\n r0 = add(r0, #1)\n memw_locked(%0, p0) = r0\n if (!p0) jump 1b"
                     :
                     : "r"(&calls)
                     : "r0", "p0", "memory");
    return value;
}
#endif

int after_an_equal_store(int value) {
    return value * through(&scratch, 1);
}

int in_a_block_of_its_own(int value) {
    int *block = malloc(sizeof *block);
    value = through(block, value + through(&scratch, 0));
    free(block);
    return value;
}

int beside_an_atomic(int value) {
    return through(&scratch, counted(value));
}

int beside_a_mutex(int value) {
    static volatile int unlocked;
    return under_a_mutex(through(&unlocked, value));
}

int past_a_maximum_that_has_stopped_rising(int value) {
    if (scratch < value / 128) scratch = value / 128;
    return value;
}

int in_one_block(int value) {
    static int *block;
    int *expected = NULL;
    if (!__atomic_load_n(&block, __ATOMIC_RELAXED)) {
        __atomic_compare_exchange_n(&block, &expected, malloc(sizeof *block), 0, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
    }
    return through(__atomic_load_n(&block, __ATOMIC_RELAXED), value);
}

int copy_row(halide_buffer_t *from, halide_buffer_t *to) {
    for (int d = 0; d < 2 && !from->host; d++) from->dim[d] = to->dim[d];
    if (!from->host || !to->host) return 0;
    const uint8_t *row = from->host + (to->dim[1].min - from->dim[1].min) * from->dim[1].stride;
    for (int x = 0; x < to->dim[0].extent; x++) to->host[x] = WAY(row[x]);
    return 0;
}
