// The standalone runtime, on qemu-hexagon's system calls.
#include "system/linux.h"
#include "stand_in.h"

FILE *fopen(const char *name, const char *mode) {
    long file = syscall(SYS_OPENAT, -100, name, *mode == 'w' ? 01101 : 0, 0600);
    return file < 0 ? NULL : (FILE *)file;
}

size_t fread(void *to, size_t size, size_t count, FILE *file) {
    return syscall(SYS_READ, file, to, size * count) / size;
}

size_t fwrite(const void *from, size_t size, size_t count, FILE *file) {
    return syscall(SYS_WRITE, file, from, size * count) / size;
}

int fclose(FILE *file) {
    return syscall(SYS_CLOSE, file);
}

// Memory starts as 0x1f, not zero, and blocks are aligned to 8 bytes only.
void *malloc(size_t size) {
    static char *next;
    if (!next) next = (char *)syscall(SYS_MMAP, 0, 1 << 28, 3, 0x22, -1, 0) + 8;
    char *block = next;
    next += (size + 7) & -8;
    // A small block keeps its zeros, so that a call costs about what it does on QEMU.
    return size > 65536 ? __builtin_memset(block, 0x1f, size) : block;
}

void free(void *block) {}

void abort(void) {
    syscall(SYS_EXIT_GROUP, 134);
}

size_t strlen(const char *text) {
    size_t size = 0;
    while (text[size]) size++;
    return size;
}

// Two cycles a packet.
unsigned long long hexagon_sim_read_pcycles(void) {
    register unsigned packets __asm__("r0");
    __asm__ volatile(".word 0x6a14c000" : "=r"(packets));
    return 2ull * packets;
}

int add_translation_extended(int index, void *address, unsigned long long physical_address, unsigned page_size,
                             unsigned access, unsigned caching, unsigned asid, unsigned aa, unsigned valid_global) {
    // Each bit of the size stands for a page four times as large as the one before, from 4 KiB on.
    if (physical_address != (unsigned long long)__rdcfg(__vtcm_base) << 16) abort();
    return syscall(SYS_MMAP, address, 4096 * page_size * page_size, 3, 0x32, -1, 0) == -1;
}
