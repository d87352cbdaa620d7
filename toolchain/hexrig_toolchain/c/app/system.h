// What an exported library takes from the C library besides fastrpc/posix.h. These fit Android's and glibc.
#pragma once
#include <stdarg.h>

#include "fastrpc/posix.h"

enum { PATH_BYTES = 4096, SEGMENT_OF_NOTES = 4 };

typedef struct {
    uint32_t type, flags;
    uint64_t offset, address, physical_address, file_size, memory_size, alignment;
} loaded_segment;

typedef struct {
    uintptr_t base;
    const char *name;
    const loaded_segment *segments;
    uint16_t segment_count;
} loaded_object;

int dl_iterate_phdr(int (*visit)(loaded_object *object, size_t size, void *context), void *context);
int pthread_key_create(unsigned *key, void (*destroy)(void *));
void *pthread_getspecific(unsigned key);
int pthread_setspecific(unsigned key, const void *value);
char *realpath(const char *path, char *resolved);
int setenv(const char *name, const char *value, int overwrite);
int unsetenv(const char *name);
int access(const char *path, int mode);
char *strdup(const char *text);
char *strrchr(const char *text, int character);
int vsnprintf(char *to, size_t capacity, const char *format, va_list arguments);
