// Linux by system call, which is the same under glibc, under Android's libc and under qemu-hexagon.
#pragma once
#include <stddef.h>
#include <stdint.h>

long syscall(long number, ...);

#if defined(__x86_64__)
enum { SYS_READ = 0, SYS_WRITE = 1, SYS_CLOSE = 3, SYS_MMAP = 9, SYS_SIGACTION = 13, SYS_SIGPROCMASK = 14,
       SYS_SETITIMER = 38, SYS_SIGALTSTACK = 131, SYS_CLOCK_GETTIME = 228, SYS_EXIT_GROUP = 231, SYS_OPENAT = 257 };
#else
enum { SYS_OPENAT = 56, SYS_CLOSE = 57, SYS_READ = 63, SYS_WRITE = 64, SYS_EXIT = 93, SYS_EXIT_GROUP = 94,
       SYS_FUTEX = 98, SYS_SETITIMER = 103, SYS_CLOCK_GETTIME = 113, SYS_SCHED_YIELD = 124, SYS_TKILL = 130,
       SYS_SIGALTSTACK = 132, SYS_SIGACTION = 134, SYS_SIGPROCMASK = 135, SYS_GETTID = 178,
       SYS_MMAP = 222, SYS_EVENTFD = 19, SYS_NANOSLEEP = 101 };
#endif

enum { SIGNAL_ILL = 4, SIGNAL_TRAP = 5, SIGNAL_ABRT = 6, SIGNAL_BUS = 7, SIGNAL_FPE = 8, SIGNAL_SEGV = 11,
       SIGNAL_VTALRM = 26 };
enum { TIMER_REAL, TIMER_VIRTUAL };

typedef void (*signal_handler)(int number, void *information, void *context);
void linux_handle_signal(int number, signal_handler handler);
void linux_start_timer(int timer, long microseconds);  // it repeats; 0 stops it
void *linux_pages_near(uintptr_t wanted, size_t size);
uintptr_t linux_signal_pc(const void *context);
