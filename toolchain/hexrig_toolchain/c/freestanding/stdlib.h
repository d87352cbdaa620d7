#pragma once
#include <stddef.h>

void *malloc(size_t size);
void free(void *block);
char *getenv(const char *name);
_Noreturn void abort(void);

#define abs(x) __builtin_abs(x)
