// Times an offloaded pipeline of one vector: its first call, then batches of calls.
#include <stdio.h>
#include <time.h>

#include "HalideRuntime.h"
#include "increment.h"

enum { BATCHES = 21, CALLS = 500 };

static double microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e6 + now.tv_nsec / 1e3;
}

static void time_batches(const char *label, halide_buffer_t *input, halide_buffer_t *output) {
    for (int batch = 0; batch < BATCHES; batch++) {
        double start = microseconds();
        for (int call = 0; call < CALLS; call++) increment(input, output);
        printf("%s %f\n", label, (microseconds() - start) / CALLS);
    }
}

int main(void) {
    halide_dimension_t shape = {0, 128, 1};
    halide_buffer_t input = {.type = {halide_type_uint, 8, 1}, .dimensions = 1, .dim = &shape}, output = input;
    double start = microseconds();
    halide_device_malloc(NULL, &input, halide_hexagon_device_interface());
    halide_device_malloc(NULL, &output, halide_hexagon_device_interface());
    input.host[7] = 41;
    increment(&input, &output);
    printf("start %f\n", microseconds() - start);
    time_batches("switching", &input, &output);
    halide_hexagon_power_hvx_on(NULL);
    time_batches("holding", &input, &output);
    halide_hexagon_power_hvx_off(NULL);
    return output.host[7] != 42;
}
