// What keeps a wrong pipeline from passing: poison, fences and checksums. Also the stack's gauge.
#pragma once
#include "runner.h"

void fill(uint8_t *start, size_t size, int byte);
int64_t count_cells(const job_argument *argument, const uint8_t *arena, int byte);
uint64_t raise_guards(const job_argument *argument, uint8_t *arena);
void check_guards(int index, const job_argument *argument, const uint8_t *arena, uint64_t checksum);
void paint_stack(void);
size_t measure_stack(void);
