// Two instructions that QEMU does not run as the hardware does. The loader changes them in its own copy of the code.
#include "firmware.h"

// { r1:0 = c31:30 } { jumpr r31 }
static const uint32_t READ_TIMER[] = {0x681ec000, 0x529fc000};
static const uint32_t PARSE_BITS = 0xc000, BASE_REGISTER = 0x1f0000;

// QEMU's timer stays at zero, so a function that only reads it becomes a jump to the firmware's.
void redirect_timer(uint32_t *code, size_t size) {
    for (uint32_t *word = code; word + 1 < code + size / 4; word++) {
        if (word[0] != READ_TIMER[0] || word[1] != READ_TIMER[1]) continue;
        uint32_t distance = (uintptr_t)simulated_timer - (uintptr_t)word;
        word[0] = 0x00004000 | (distance >> 20) << 16 | (distance >> 6 & 0x3fff);  // the constant extender
        word[1] = 0x5800c000 | (distance & 63) << 1;
    }
}

typedef struct prefetch {
    struct prefetch *next;
    uint32_t *place, instruction;
} prefetch;

static prefetch *prefetches;

// An l2fetch faults where it starts in unmapped memory, but QEMU skips it. `v0.tmp = vmem(Rs)` faults likewise, and
// changes no register.
void check_prefetches(uint32_t *code, size_t size) {
    for (uint32_t *word = code; word < code + size / 4; word++) {
        if ((*word & 0xff600000) != 0xa6000000 || !(*word & PARSE_BITS)) continue;
        prefetch *noted = malloc(sizeof *noted);
        *noted = (prefetch){prefetches, word, *word};
        prefetches = noted;
        *word = 0x28000040 | (*word & (BASE_REGISTER | PARSE_BITS));
    }
}

// Those loads count as HVX instructions, so only a skel's first run has them.
void restore_prefetches(void) {
    enum { WRITABLE_CODE = 7 };
    for (prefetch *next, *p = __atomic_exchange_n(&prefetches, NULL, __ATOMIC_SEQ_CST); p; free(p), p = next) {
        uintptr_t page = (uintptr_t)p->place & -PAGE_BYTES;
        syscall(SYS_MPROTECT, page, PAGE_BYTES, WRITABLE_CODE);
        *p->place = p->instruction;
        syscall(SYS_MPROTECT, page, PAGE_BYTES, PROTECT_CODE);
        next = p->next;
    }
}
