// Reports what Halide's sampling profiler found.
#include "runner.h"

// The default is a millisecond, which misses most of a short pipeline.
__attribute__((constructor)) static void sample_often(void) {
    halide_profiler_get_state()->sleep_time = 100;
}

void report_profile(void) {
    struct halide_profiler_state *state = halide_profiler_get_state();
    halide_profiler_lock(state);
    for (struct halide_profiler_pipeline_stats *pipeline = state->pipelines; pipeline; pipeline = pipeline->next) {
        for (int i = 0; i < pipeline->num_funcs; i++) {
            char name[512], *end = name + sizeof name;
            char *halide_string_to_string(char *to, char *end, const char *text);
            char *rest = halide_string_to_string(halide_string_to_string(name, end, pipeline->name), end, "/");
            halide_string_to_string(rest, end, pipeline->funcs[i].name);
            report_text("profiled", name);
            REPORT("profiled_nanoseconds", pipeline->funcs[i].time);
        }
    }
    halide_profiler_unlock(state);
}
