// The simulated libcdsprpc.so.
#pragma once
#define _GNU_SOURCE
#pragma GCC visibility push(default)
#include "fastrpc/remote.h"
#pragma GCC visibility pop
#include "wire.h"

// window.c
extern int window_fd;
extern bool is_forked_copy;
mailbox *window(void);  // NULL where it cannot be made
bool in_window(const void *start, size_t size);
const char *beside_library(const char *name, char path[static 4096]);
__attribute__((format(printf, 1, 2))) void system_log(const char *format, ...);

// registered.c
int registered_file(const void *start, size_t size, uint32_t *offset);  // NO_FILE for other memory

// emulator.c: the DSP's process.
bool emulator_start(uint32_t stack_bytes);
void emulator_nudge(int slot_index);
bool emulator_has_ended(void);
void emulator_hang_up(void);  // it ends at once
void emulator_reap(void);
