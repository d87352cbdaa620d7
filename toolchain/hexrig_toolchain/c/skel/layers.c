// Times each part that a network calls, in the very objects that were measured. The linker puts these functions in
// between. PARTS is given on the command line, as PART(first) PART(second) and so on.
#include "runner/runner.h"
#include "skel.h"

enum { MAX_STEPS = 8192 };

static struct {
    const char *part;
    int64_t ticks;
} steps[MAX_STEPS];
static int calls, step;
static int64_t total_ticks;

static int time_step(const char *part, int (*pipeline)(void **), void **arguments) {
    uint64_t start = read_timer();
    int status = pipeline(arguments);
    int64_t ticks = read_timer() - start;
    // The first call is the warm-up.
    if (calls > 1 && step < MAX_STEPS) steps[step].part = part, steps[step++].ticks += ticks;
    return status;
}

#define PART(name) \
    int __real_##name##_argv(void **arguments); \
    int __wrap_##name##_argv(void **arguments) { return time_step(#name, __real_##name##_argv, arguments); }
PARTS

int __real_hexrig_pipeline_argv(void **arguments);

int __wrap_hexrig_pipeline_argv(void **arguments) {
    step = 0, calls++;
    uint64_t start = read_timer();
    int status = __real_hexrig_pipeline_argv(arguments);
    if (calls > 1) total_ticks += read_timer() - start;
    return status;
}

void report_profile(void) {
    REPORT("profiled_ticks", total_ticks);
    for (int i = 0; i < MAX_STEPS && steps[i].part; i++) {
        report_text("step", steps[i].part);
        REPORT("step_ticks", steps[i].ticks);
    }
}
