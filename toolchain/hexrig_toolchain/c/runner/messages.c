// Halide's own handlers abort, or print to a log that the user never sees.
#include "runner.h"

const char *print_key = "print";

void halide_error(void *context, const char *message) {
    report_text("error", message);
}

void halide_print(void *context, const char *message) {
    report_text(print_key, message);
}

#ifdef __hexagon__
// For a schedule that asks for tracing, since Halide's runtime has none here. `hexrig trace` links the real one.
__attribute__((weak)) int halide_trace_helper(void) {
    return 0;
}
#endif
