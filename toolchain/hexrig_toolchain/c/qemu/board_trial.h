// Trials of offloaded code. It brings its own runtime, so the simulated firmware stands between the two.
#pragma once
#include "fastrpc/remote.h"

// Reads the file `hexrig.trial`. Without it the other two change nothing.
void board_trial_open(void);
// What an import of the module with this code is bound to.
void *board_trial_symbol(const char *name, void *found, const void *code, size_t code_bytes);
int board_trial_invoke(int (*entry)(uint64_t, uint32_t, remote_arg *), uint64_t handle, uint32_t word,
                       remote_arg *arguments, uint8_t *stack_floor);
