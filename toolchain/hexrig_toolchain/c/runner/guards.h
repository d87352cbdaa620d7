// What catches a stray write: fences and checksums. Also the stack's gauge.
#pragma once
#include "trial.h"

uint64_t raise_guards(const job *work, int index, uint8_t *arena);  // gives the checksum
void check_guards(const job *work, int index, const uint8_t *arena, uint64_t checksum);
void paint_stack(void);
size_t measure_stack(void);
