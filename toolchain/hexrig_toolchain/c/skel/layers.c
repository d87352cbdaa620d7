// Times each part that a network runs, in the very objects that were measured. The linker puts these functions in
// between. PARTS is given on the command line, as PART(first) PART(second) and so on.
#include "runner/runner.h"
#include "skel.h"

enum { MAX_CALLS = 8192 };

static struct {
    const char *part;
    int64_t ticks;
} calls[MAX_CALLS];
static int runs, call;
static int64_t total_ticks;

static int time_call(const char *part, int (*pipeline)(void **), void **arguments) {
    uint64_t start = read_timer();
    int status = pipeline(arguments);
    int64_t ticks = read_timer() - start;
    // The first run is the warm-up.
    if (runs > 1 && call < MAX_CALLS) calls[call].part = part, calls[call++].ticks += ticks;
    return status;
}

#define PART(name) \
    int __real_##name##_argv(void **arguments); \
    int __wrap_##name##_argv(void **arguments) { return time_call(#name, __real_##name##_argv, arguments); }
PARTS

int __real_hexrig_pipeline_argv(void **arguments);

int __wrap_hexrig_pipeline_argv(void **arguments) {
    call = 0, runs++;
    uint64_t start = read_timer();
    int status = __real_hexrig_pipeline_argv(arguments);
    if (runs > 1) total_ticks += read_timer() - start;
    return status;
}

void report_profile(void) {
    REPORT("profiled_ticks", total_ticks);
    for (int i = 0; i < MAX_CALLS && calls[i].part; i++) {
        report_text("called_part", calls[i].part);
        REPORT("call_ticks", calls[i].ticks);
    }
}
