// A trial calls the pipeline in a way that a right one cannot notice: its scratch holds poison, and its tasks run one
// at a time, in an unusual order, while the memory that they share is watched.
// docs/internals/checks.md has the method.
// Only takeover.c needs Halide's runtime, so the simulated firmware uses the rest for offloaded code.
#pragma once
#include "runner.h"

// Its order is ORDER_NONE outside a trial. Hidden, so that testing it takes one load.
extern __attribute__((visibility("hidden"))) trial_plan trial;

static inline uint64_t pattern_at(const pattern *p, const volatile void *address) {
    return p->words[(uintptr_t)address / 8 % 4];
}

// Keeps the compiler from turning a long OR into a branch for each word, and from loading them all first.
static inline uint64_t in_order(uint64_t value) {
    __asm__ volatile("" : "+r"(value));
    return value;
}

// The first word before `end` that does not hold the pattern, or else `end`. It is inlined, since a frame of its own
// would spoil the stack that it searches. An emulator pays for each turn of a loop, so a turn takes many words.
__attribute__((always_inline)) static inline const volatile uint64_t *first_other(
    const volatile uint64_t *word, const volatile uint64_t *end, const pattern *p) {
    enum { WORDS_A_TURN = 32 };
    uint64_t a = pattern_at(p, word), b = pattern_at(p, word + 1), c = pattern_at(p, word + 2), d = pattern_at(p, word + 3);
    for (; end - word >= WORDS_A_TURN; word += WORDS_A_TURN) {
        uint64_t others = 0;
#pragma clang loop unroll(full)
        for (int i = 0; i < WORDS_A_TURN; i += 4) {
            others = in_order(others | (word[i] ^ a) | (word[i + 1] ^ b) | (word[i + 2] ^ c) | (word[i + 3] ^ d));
        }
        if (others) break;
    }
    while (word < end && *word == pattern_at(p, word)) word++;
    return word;
}

// The top bit of each byte that is not zero.
static inline uint64_t bytes_set(uint64_t word) {
    const uint64_t low_bits = 0x7f7f7f7f7f7f7f7full;
    return (((word & low_bits) + low_bits) | word) & ~low_bits;
}

// The variables of the user's own C, where there are any. See watched.h.
#define SECTION_END __attribute__((weak, visibility("hidden"))) extern uint8_t
SECTION_END __start_hexrig_users_bss[], __stop_hexrig_users_bss[], __start_hexrig_users_data[], __stop_hexrig_users_data[];

static inline bool is_users_variable(const uint8_t *address) {
    return (__start_hexrig_users_bss <= address && address < __stop_hexrig_users_bss) ||
           (__start_hexrig_users_data <= address && address < __stop_hexrig_users_data);
}

// records.c and c_accesses.c, which only a closer build links.
extern __attribute__((weak, visibility("hidden"))) const bool watches_every_word;
__attribute__((weak, visibility("hidden"))) void settle_accesses(void);  // before a task starts or ends

// scratch.c
enum { POISONED_PAGE_BYTES = 2048 };
void fill(void *start, size_t size, const pattern *p);  // whole words only
void poison(void *start, size_t size);
// That function in a trial, and otherwise NULL. It is for a pipeline's own C that hands out scratch, as a network's does.
extern __attribute__((visibility("hidden"))) void (*hexrig_poison)(void *start, size_t size);
void *poisoned_allocate(size_t size);                   // with poison in it and round it
bool poisoned_release(void *block);                     // false where the pipeline wrote round it
// For a block, or NULL, from another allocator. The poison goes on to the end of a page. It gives the block.
void *poison_and_watch(void *block, size_t size);
void report_stray_heap(void);
// Calls a task over a stack that holds poison down to `floor`. `depth` remembers how much it uses, and starts as 0.
int call_on_poison(halide_task_t task, void *context, int index, uint8_t *closure, uint8_t *floor, size_t *depth);

// watch.c
typedef struct watcher watcher;
bool watch(void *start, size_t size);           // false without memory
size_t unwatch(void *start);                    // gives the size
#define NEVER UINT32_MAX
uint32_t watched_since(const void *address);    // by `task_clock`, or NEVER
void report_no_room(void);
void excuse(const void *word);                  // a word that threads change without their turn
// NULL without memory. It says how many looks it can afford. The closure tells later which buffer an address is in.
watcher *watcher_open(int tasks, int *groups, const void *closure);
void watcher_look(watcher *w);                   // after each group of tasks
bool watcher_close(watcher *w, void *function);  // reports the loop, and says so, if two groups changed the same byte

// tasks.c
extern uint32_t task_clock;  // advances at least when a task starts
typedef struct running_loop {
    const struct running_loop *outer;
    void *function;
    uint32_t began, task_began;
} running_loop;
typedef struct {
    uint8_t *floor, *top;      // `top` is where the running task's frames start
    const running_loop *loop;  // that the task belongs to, if any
} stack_span;
extern stack_span task_stack;
size_t *stack_depth_of(void *function);
void watch_stack_above(uint8_t *frame);  // until unwatch(frame)
int trial_call(int (*pipeline)(void **), void **arguments, uint8_t *stack_floor);
int trial_par_for(void *context, halide_task_t task, int min, int size, uint8_t *closure);
// `function` and `captured` are the loop's own code and closure, where `task` and `closure` only lead to them.
int trial_loop(void *context, halide_task_t task, int min, int size, uint8_t *closure, void *function, void *captured);

// forks.c
typedef struct {
    halide_do_parallel_tasks_t run;
    void (*take_turn)(void), (*end_turn)(void);
} thread_pool;
extern thread_pool trial_pool;
int trial_fork(void *context, int count, struct halide_parallel_task_t *tasks, void *parent);

// takeover.c
int take_over_and_call(int (*pipeline)(void **), void **arguments, uint8_t *stack_floor);
