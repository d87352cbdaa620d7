// The simulated firmware: what a DSP's operating system gives a skel, on qemu-hexagon.
#pragma once
#include <string.h>

#include "qemu/counters.h"
#include "system/qurt.h"
#include "skel/hap.h"
#include "wire.h"

enum { PAGE_BYTES = 64 << 10, SYS_MUNMAP = 215, SYS_MPROTECT = 226 };
enum { PROTECT_NONE = 0, PROTECT_CODE = 5 };

// firmware.c
extern mailbox *box;
void log_text(const char *text);
void log_hex(uint32_t number);
_Noreturn void end_process(const char *last_words);

// loader.c
typedef struct module module;
module *load_module(const char *name, const void *file, size_t size, bool global);
void log_crash_place(uintptr_t address);

// rewriting.c
void redirect_timer(uint32_t *code, size_t size);
void check_prefetches(uint32_t *code, size_t size);
void restore_prefetches(void);

// exports.c
void *firmware_symbol(const char *name);

// threads.c. Each thread gets exactly the stack that was asked for, above pages that fault.
typedef struct thread {
    uint8_t *guard, *bottom, *top, *end;
    void (*entry)(void *);
    void *argument;
    uint32_t id;
    int priority;
    // A thread that takes calls counts between each two readings of the cycle counter.
    bool takes_calls, counting;
    uint32_t registers[3], signal_overhead[3];
    int64_t counted[3], overhead[3], cycles, picoseconds;
    uint32_t allocations_before;
} thread;

extern int workers_alive;
thread *this_thread(void);
thread *start_call_thread(void (*entry)(void *), void *argument);
int checked_thread_create(uint32_t *id, qurt_thread_attributes *attributes, void (*entry)(void *), void *argument);
int checked_thread_join(uint32_t id, int *status);

// clocks.c
extern record *events;
void record_event(int kind, int64_t first, int64_t second, int64_t third);
uint64_t simulated_timer(void);
void calibrate_cycles(thread *self);
void fold_counters(int number, void *information, void *context);

// power.c
extern volatile uint32_t hvx_switches;  // odd while HVX is on
uint32_t clock_hz(void);
void drop_votes(void);

// memory.c
extern uint32_t allocations;  // that libraries have asked for
void *counted_malloc(size_t size);
void *counted_memalign(size_t alignment, size_t size);
void hide_shared_memory(void);
void map_arguments(const slot *call, remote_arg *arguments);
void unmap_files(const slot *call, const remote_arg *arguments);

// pmu.c
void count_events(int64_t packets);
