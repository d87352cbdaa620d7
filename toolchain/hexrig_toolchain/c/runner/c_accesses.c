// Finds a byte that the user's C changes in one task, and changes or reads in another, with nothing to order the two.
// They are ordered if the first task then releases a lock or an atomic, and the second has acquired one.
// That C is built with clang's sanitizers for this, which call these functions at each access and for each atomic.
#define DEFINES_WATCHED_CALLS
#include "records.h"

#include <stdlib.h>

#include "watched_calls.h"

enum { BYTES, RELEASES };  // the spaces of records: by address, and by the clock's reading at a release
enum { RECENT_ACCESSES = 64 };

// Without it, only the C's own variables are followed, and the memory that it allocates.
extern __attribute__((weak, visibility("hidden"))) const char hexrig_follows_every_store;

// A task repeats the same few accesses very often, so their records are written only when it is done with them.
// A store is announced before it is made, so whether it changed anything shows only later.
typedef struct {
    const uint8_t *start;
    uint64_t before, changes;
    uint32_t size, stored, acquired;  // the clock at the last store, or 0, and `last_acquired` at the first
} access;

static access recent[RECENT_ACCESSES];
static uint64_t used;  // a bit for each of those
static uint32_t last_acquired, last_stored, last_reported;
static bool has_blocks;

#define INLINE __attribute__((always_inline)) static inline

INLINE bool is_followed(const uint8_t *address) {
    if (!task_stack.loop) return false;
    if (is_users_variable(address)) return true;
    if (!&hexrig_follows_every_store && !has_blocks) return false;
    return watched_since(address) < task_stack.loop->task_began;
}

INLINE uint64_t value_at(const uint8_t *start, size_t size) {
    uint64_t value = 0;
    for (size_t i = 0; i < size; i++) value |= (uint64_t)start[i] << 8 * i;
    return value;
}

static void check_order(const uint8_t *address, const record *byte, uint32_t acquired, bool is_read) {
    const running_loop *loop = loop_between(byte->changed);
    // A task may read back what it has stored, though an earlier one had stored the same.
    if (!loop || (is_read && byte->touched >= loop->task_began)) return;
    const record *release = record_at(RELEASES, byte->changed, false);
    if (acquired >= loop->task_began && release && release->changed) return;
    // Otherwise the earlier task had other memory at this address.
    if (watched_since(address) <= byte->changed) report_loop("race_in_c", loop, NULL);
}

static void note_store(const uint8_t *address, bool changes, uint32_t when, uint32_t acquired) {
    record *byte = record_at(BYTES, (uintptr_t)address, true);
    if (!byte) return;
    byte->touched = task_clock;
    if (!changes) return;
    check_order(address, byte, acquired, false);
    if (when > byte->changed) byte->changed = when;
}

static void settle(access *a) {
    // Halide may have freed the block since.
    if (a->stored && is_followed(a->start)) {
        uint64_t changes = a->changes | (value_at(a->start, a->size) ^ a->before);
        for (size_t i = 0; i < a->size; i++) note_store(a->start + i, changes >> 8 * i & 255, a->stored, a->acquired);
    }
    a->start = NULL, a->stored = 0;
}

void settle_accesses(void) {
    for (; used; used &= used - 1) settle(&recent[__builtin_ctzll(used)]);
}

static void check_read(const uint8_t *start, size_t size) {
    for (const uint8_t *address = start; address < start + size; address++) {
        const record *byte = record_at(BYTES, (uintptr_t)address, false);
        if (byte && byte->changed) check_order(address, byte, last_acquired, true);
    }
}

__attribute__((noinline)) static void remember(access *a, const uint8_t *start, size_t size, bool is_store) {
    settle(a);
    used |= 1ull << (a - recent);
    *a = (access){start, value_at(start, size), 0, size, is_store ? task_clock : 0, last_acquired};
    for (size_t i = 0; is_store && i < size; i++) note_store(start + i, false, 0, 0);
    if (!is_store) check_read(start, size);
}

INLINE void follow(const uint8_t *start, size_t size, bool is_store) {
    if (is_store ? !is_followed(start) : !last_stored || !task_stack.loop || !is_users_variable(start)) return;
    access *a = &recent[((uintptr_t)start / size + size) % RECENT_ACCESSES];
    if (is_store) last_stored = task_clock;
    if (a->start != start || a->size != size || (is_store && !a->stored)) return remember(a, start, size, is_store);
    if (is_store) a->stored = task_clock, a->changes |= value_at(start, size) ^ a->before;
}

INLINE void follow_all(const uint8_t *start, size_t size, bool is_store) {
    for (; size >= 8; size -= 8, start += 8) follow(start, 8, is_store);
    while (size--) follow(start++, 1, is_store);
}

#define ACCESSES_OF(size, how)                                                \
    void __asan_store##size(const uint8_t *start) { how(start, size, true); } \
    void __asan_load##size(const uint8_t *start) { how(start, size, false); }
ACCESSES_OF(1, follow) ACCESSES_OF(2, follow) ACCESSES_OF(4, follow) ACCESSES_OF(8, follow) ACCESSES_OF(16, follow_all)

void __asan_storeN(const uint8_t *start, size_t size) {
    if (is_followed(start)) follow_all(start, size, true);
}

void __asan_loadN(const uint8_t *start, size_t size) {
    if (is_users_variable(start)) follow_all(start, size, false);
}

static void note_stores(const uint8_t *to, const uint8_t *from, size_t step, size_t size) {
    if (!is_followed(to)) return;
    last_stored = task_clock;
    for (size_t i = 0; i < size; i++) note_store(to + i, to[i] != from[i * step], task_clock, last_acquired);
}

void *__asan_memmove(void *to, const void *from, size_t size) {
    __asan_loadN(from, size);
    note_stores(to, from, 1, size);
    return memmove(to, from, size);
}

void *__asan_memcpy(void *to, const void *from, size_t size) {
    return __asan_memmove(to, from, size);
}

void *__asan_memset(void *to, int value, size_t size) {
    note_stores(to, &(uint8_t){value}, 0, size);
    return memset(to, value, size);
}

static void *followed(void *block, size_t size) {
    has_blocks = true;
    if (block) watch(block, size);
    return block;
}

static void *forgotten(void *block) {
    settle_accesses();
    unwatch(block);
    return block;
}

// These and the locks below are weak, since the user's C may define a function of the same name.
void *memalign(size_t alignment, size_t size);
__attribute__((weak)) void *__asan_malloc(size_t size) { return followed(malloc(size), size); }
__attribute__((weak)) void *__asan_memalign(size_t alignment, size_t size) { return followed(memalign(alignment, size), size); }
__attribute__((weak)) void __asan_free(void *block) { free(forgotten(block)); }
#ifndef __hexagon__
void *calloc(size_t count, size_t size), *realloc(void *block, size_t size);
__attribute__((weak)) void *__asan_calloc(size_t count, size_t size) { return followed(calloc(count, size), count * size); }
__attribute__((weak)) void *__asan_realloc(void *block, size_t size) { return followed(realloc(forgotten(block), size), size); }
#endif

INLINE void synchronise(bool acquires, bool releases) {
    if (!task_stack.loop) return;
    for (const running_loop *each = task_stack.loop; each && last_reported < each->began; each = each->outer) {
        report_loop("c_synchronises", each, NULL);
    }
    last_reported = task_clock;
    if (releases && last_stored == task_clock) {
        record *release = record_at(RELEASES, task_clock++, true);
        if (release) release->changed = true;
    }
    if (acquires) last_acquired = task_clock;
}

INLINE void by_order(int order, bool loads, bool stores) {
    synchronise(loads && order != __ATOMIC_RELAXED && order != __ATOMIC_RELEASE, stores && order >= __ATOMIC_RELEASE);
}

#define CHANGE(bits, name, builtin)                                                                 \
    uint##bits##_t __tsan_atomic##bits##_##name(uint##bits##_t *at, uint##bits##_t value, int order) { \
        by_order(order, true, true);                                                                \
        return builtin(at, value, __ATOMIC_SEQ_CST);                                                \
    }
#define FETCH(bits, name) CHANGE(bits, fetch_##name, __atomic_fetch_##name)
#define ATOMICS_OF(bits)                                                                                          \
    uint##bits##_t __tsan_atomic##bits##_load(const uint##bits##_t *at, int order) {                              \
        by_order(order, true, false);                                                                             \
        return __atomic_load_n(at, __ATOMIC_SEQ_CST);                                                             \
    }                                                                                                             \
    void __tsan_atomic##bits##_store(uint##bits##_t *at, uint##bits##_t value, int order) {                       \
        by_order(order, false, true);                                                                             \
        __atomic_store_n(at, value, __ATOMIC_SEQ_CST);                                                            \
    }                                                                                                             \
    uint##bits##_t __tsan_atomic##bits##_compare_exchange_val(uint##bits##_t *at, uint##bits##_t expected,        \
                                                              uint##bits##_t value, int order, int on_failure) {  \
        by_order(order, true, true);                                                                              \
        return __sync_val_compare_and_swap(at, expected, value);                                                  \
    }                                                                                                             \
    CHANGE(bits, exchange, __atomic_exchange_n)                                                                   \
    FETCH(bits, add) FETCH(bits, sub) FETCH(bits, and) FETCH(bits, or) FETCH(bits, xor) FETCH(bits, nand)
ATOMICS_OF(8) ATOMICS_OF(16) ATOMICS_OF(32) ATOMICS_OF(64)

void __tsan_atomic_thread_fence(int order) {
    by_order(order, true, true);
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
}

void __tsan_atomic_signal_fence(int order) {}
void __tsan_init(void) {}
void __asan_handle_no_return(void) {}

// None of them takes more than two pointers.
#define CALLING(name, body)                           \
    int real_##name(void *, void *) __asm__(#name);   \
    __attribute__((weak)) int __asan_##name(void *a, void *b) { body }
#define TAKES(name) CALLING(name, int result = real_##name(a, b); synchronise(true, false); return result;)
#define GIVES(name) CALLING(name, synchronise(false, true); return real_##name(a, b);)
#define BOTH(name) CALLING(name, int result = real_##name(a, b); synchronise(true, true); return result;)
HEXRIG_LOCKS(TAKES, GIVES, BOTH)
