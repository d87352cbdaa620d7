#include "linux.h"

#include "runner/runner.h"

enum { CURRENT_FOLDER = -100, READ_ONLY = 0, CREATE_ANEW = 01101, MAX_TRANSFER = 1 << 30 };

int64_t system_read_file(const char *name, void *to, size_t capacity) {
    long file = syscall(SYS_OPENAT, (long)CURRENT_FOLDER, name, (long)READ_ONLY), moved = 0;
    if (file < 0) return -1;
    size_t size = 0;
    while (size < capacity) {
        size_t left = capacity - size;
        if ((moved = syscall(SYS_READ, file, (char *)to + size, left < MAX_TRANSFER ? left : MAX_TRANSFER)) <= 0) break;
        size += moved;
    }
    syscall(SYS_CLOSE, file);
    return moved < 0 ? -1 : (int64_t)size;
}

bool system_write_file(const char *name, const void *from, size_t size) {
    long file = syscall(SYS_OPENAT, (long)CURRENT_FOLDER, name, (long)CREATE_ANEW, 0600L);
    if (file < 0) return false;
    while (size) {
        long moved = syscall(SYS_WRITE, file, from, size < MAX_TRANSFER ? size : MAX_TRANSFER);
        if (moved <= 0) break;
        from = (const char *)from + moved;
        size -= moved;
    }
    return syscall(SYS_CLOSE, file) == 0 && size == 0;
}

void *linux_pages_near(uintptr_t wanted, size_t size) {
    const long read_write = 3, private_anonymous_unreserved = 0x4022;
    long address = syscall(SYS_MMAP, wanted, size, read_write, private_anonymous_unreserved, -1L, 0L);
    return address == -1 ? NULL : (void *)address;
}

void *system_pages(size_t size) {
    return linux_pages_near(0, size);
}

#if defined(__x86_64__)
// x86 alone has no kernel-supplied way back from a handler.
__attribute__((naked)) static void return_from_signal(void) {
    __asm__("mov $15, %eax\n syscall");
}
#endif

void linux_handle_signal(int number, signal_handler handler) {
    const unsigned long with_information = 4, on_own_stack = 0x08000000, restarting = 0x10000000;
    unsigned long action[6] = {(unsigned long)handler, with_information | on_own_stack | restarting};
#if defined(__x86_64__)
    action[1] |= 0x04000000;
    action[2] = (unsigned long)return_from_signal;
#endif
    syscall(SYS_SIGACTION, (long)number, action, 0L, 8L);
}

void linux_start_timer(int timer, long microseconds) {
    long seconds = microseconds / 1000000, rest = microseconds % 1000000;
    syscall(SYS_SETITIMER, (long)timer, (long[]){seconds, rest, seconds, rest}, 0L);
}

// Offsets in the kernel's ucontext.
uintptr_t linux_signal_pc(const void *context) {
#if defined(__x86_64__)
    return ((const uintptr_t *)context)[21];
#elif defined(__aarch64__)
    return ((const uintptr_t *)context)[55];
#else
    // QEMU 7.2 has one more register before it than 10.0, which leaves the word after it zero.
    const uintptr_t *words = context;
    return words[48] ? words[48] : words[47];
#endif
}

// Only where the pipeline runs in this process.
__attribute__((weak)) size_t heap_peak(void);

static void report_crash(int number, void *information, void *context) {
    uintptr_t address = ((uintptr_t *)information)[sizeof(long) == 8 ? 2 : 3];
    // The address of one known function lets the reader undo the load address.
    REPORT("crash", number, linux_signal_pc(context), address, (uintptr_t)system_watch);
    if (heap_peak) REPORT("heap", heap_peak());
    save_report();
    syscall(SYS_EXIT_GROUP, 128L + number);
}

void system_watch(int deadline_seconds) {
    // A stack of its own, since the crash may be an overflow.
    enum { STACK_BYTES = 1 << 17 };
    syscall(SYS_SIGALTSTACK, (long[]){(long)system_pages(STACK_BYTES), 0, STACK_BYTES}, 0L);
    const int crashes[] = {SIGNAL_ILL, SIGNAL_TRAP, SIGNAL_ABRT, SIGNAL_BUS, SIGNAL_FPE, SIGNAL_SEGV};
    for (size_t i = 0; i < sizeof crashes / sizeof *crashes; i++) linux_handle_signal(crashes[i], report_crash);
    // The last resort, for when whoever started this has died: the alarm's default action ends the process.
    syscall(SYS_SETITIMER, (long)TIMER_REAL, (long[]){0, 0, deadline_seconds, 0}, 0L);
}
