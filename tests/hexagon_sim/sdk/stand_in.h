// What the port takes from the SDK's stdio.h, stdlib.h, hexagon_standalone.h and hexagon_sim_timer.h.
#pragma once
#include <stddef.h>

typedef struct FILE FILE;
FILE *fopen(const char *name, const char *mode);
size_t fread(void *to, size_t size, size_t count, FILE *file);
size_t fwrite(const void *from, size_t size, size_t count, FILE *file);
int fclose(FILE *file);
void *malloc(size_t size);
void free(void *block);

unsigned long long hexagon_sim_read_pcycles(void);
int add_translation_extended(int index, void *virtual_address, unsigned long long physical_address, unsigned page_size,
                             unsigned access, unsigned caching, unsigned asid, unsigned aa, unsigned valid_global);
#define __vtcm_base (__HEXAGON_ARCH__ > 65 ? 0xd840 : 0xd820)
#define __rdcfg(value) (value)
#define SIM_ACQUIRE_HVX
#define SIM_SET_HVX_DOUBLE_MODE
#define SIM_RELEASE_HVX
