// The runner, and the small port that each platform gives it.
#pragma once
#include "job.h"

// runner.c: does the job where the pipeline runs. The inputs are already in the arena.
void run_job(const job *work, uint8_t *arena);

// describe.c
void describe_pipeline(void);

// heap.c
size_t heap_peak(void);
void report_heap_start(void);
void poison_heap(void);  // for a trial

// messages.c
extern const char *print_key;  // under which the report keeps what the pipeline prints

// report.c: lines of `key value...`, kept at the start of the arena so that they outlive a crash.
void report_open(uint8_t *arena);
void report_numbers(const char *key, int count, const int64_t *values);
void report_text(const char *key, const char *text);
const char *report_contents(size_t *size);
#define REPORT(key, ...) \
    report_numbers(key, sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), (int64_t[]){__VA_ARGS__})

// The port, where the pipeline runs.
extern const size_t port_stack_bytes;  // how much of the stack may be painted
void port_begin(const job *work);      // before the first call of a run
void port_end(const job *work);        // after the last, also a failed one
int64_t port_nanoseconds(void);
int port_call(int (*pipeline)(void **), void **arguments, bool measured);  // reports the cost if measured
void *port_allocate(size_t size);                                          // aligned to 128 bytes
void port_release(void *block);

// The port, where the files are. main.c has defaults for a pipeline in the same process.
uint8_t *port_arena(size_t size);  // zeroed and aligned to a page
void port_execute(const job *work, uint8_t *arena);

// The operating system: linux.c, or stdio.c on hexagon-sim.
int64_t system_read_file(const char *name, void *to, size_t capacity);  // the size read, or -1
bool system_write_file(const char *name, const void *from, size_t size);
void *system_pages(size_t size);
void system_watch(int deadline_seconds);  // turns a crash into a report

// main.c
void save_report(void);
