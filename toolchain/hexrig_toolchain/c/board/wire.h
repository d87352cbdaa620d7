// The memory that the simulated libcdsprpc.so shares with the simulated firmware under qemu-hexagon.
#pragma once
#include <stdbool.h>

#include "fastrpc/remote.h"
#include "system/linux.h"

enum { WINDOW_BYTES = 1536 << 20, SLOTS = 64, STAGING_BYTES = 64 << 10, SYSTEM_LOG_BYTES = 4096 };
// What the firmware starts with. A byte on the link names a slot to start, or to wake; its end is the CPU's exit.
enum { LINK_FD = 0, WINDOW_FD = 3, RECORD_FD = 4, NO_FILE = -1 };

// The file `board` beside the library, which hexrig/platforms/fastrpc/board.py writes.
typedef struct {
    uint32_t architecture, vtcm_bytes, hvx_units;
    uint32_t allows_unsigned, obeys_votes, has_corners, other_corner, tells_its_clock, has_counters, has_shell;
    uint32_t ends_calls_by, loader_wants;
} board_model;

enum { BY_NOTHING, BY_EXCEPTION, BY_KILL };
enum { WANTS_NOTHING, WANTS_CRC, WANTS_LIBC, WANTS_OWN_CORE };

enum { OPERATION_OPEN, OPERATION_INVOKE, OPERATION_CLOSE };
enum { CPU_TURN, DSP_TURN, SLEEPER };

// One call in flight. Each slot has a thread on the DSP.
typedef struct {
    uint32_t turn, operation, handle, word, result;
    uint32_t cores[2];  // by turn: where each side last ran
    struct {
        uint32_t offset, size;
        int32_t file;  // of the CPU's process, or NO_FILE for the window
    } buffers[2 * REMOTE_MAX_BUFFERS];
    _Alignas(128) uint8_t staging[STAGING_BYTES];  // copies of the buffers that are not shared
} slot;

// It starts the window. The rest is rpcmem's.
typedef struct {
    board_model model;
    uint32_t stack_bytes, cpu_is_kept_awake, system_log_bytes;
    char system_log[SYSTEM_LOG_BYTES];
    slot slots[SLOTS];
} mailbox;

#if defined(__x86_64__)
enum { SYS_FUTEX = 202, SYS_GETCPU = 309 };
#else
enum { SYS_GETCPU = 168 };
#endif

static inline void pass_turn(slot *s, uint32_t turn) {
    if (__atomic_exchange_n(&s->turn, turn, __ATOMIC_SEQ_CST) & SLEEPER) syscall(SYS_FUTEX, &s->turn, 1L, 1L);
}

static inline bool has_turn(slot *s, uint32_t turn) {
    return (__atomic_load_n(&s->turn, __ATOMIC_SEQ_CST) & DSP_TURN) == turn;
}

// It looks `spins` times before it sleeps, since waking another core costs more than a short call does.
// On the other side's own core, looking would only keep that side waiting.
static inline bool await_turn(slot *s, uint32_t turn, int spins, const void *timeout) {
    syscall(SYS_GETCPU, &s->cores[turn], NULL, NULL);
    if (s->cores[CPU_TURN] == s->cores[DSP_TURN]) spins = 0;
    for (int i = 0; i < spins && !has_turn(s, turn); i++) {}
    if (has_turn(s, turn)) return true;
    uint32_t theirs = turn ^ DSP_TURN, expected = theirs;
    __atomic_compare_exchange_n(&s->turn, &expected, theirs | SLEEPER, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
    syscall(SYS_FUTEX, &s->turn, 0L, (long)(theirs | SLEEPER), timeout);
    return has_turn(s, turn);
}

// The file `record` beside the library. Once it is full, its second half holds the latest events.
enum { EVENTS = 4096 };
enum { EVENT_RUN = 1, EVENT_HVX, EVENT_CLASS, EVENT_DCVS, EVENT_MIPS, EVENT_READ, EVENT_THREAD, EVENT_DROPPED,
       EVENT_START_UP_CANCELLED, EVENT_BUS };

typedef struct {
    int64_t count, runs, packets, instructions, hvx_instructions;
    int64_t allocations, priority, clock_hz, cpu_is_kept_awake;  // of the latest run
    struct {
        int64_t kind, values[3];
    } events[EVENTS];
} record;
