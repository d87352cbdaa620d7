// The few things that Android's libc has and glibc lacks, so that a program linked for Android runs under QEMU.
#include <math.h>
#include <stdlib.h>

int (*volatile keeps_libm_loaded)(double, int) = (void *)pow;

void __libc_init(long *stack, void *unused, int (*main)(int, char **, char **), void **arrays) {
    if (!arrays || arrays[0] || unused) abort();
    exit(main(stack[0], (char **)stack + 1, (char **)stack + stack[0] + 2));
}

long sysconf(int name) {
    const int android_cores_online = 97;
    return name == android_cores_online ? 2 : -1;
}

int __android_log_print(int priority, const char *tag, const char *format, ...) {
    return 0;
}
