// A program of a user's, built ahead of time against exported pipelines. Each argument is one step.
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "HalideRuntime.h"
#include "brighten.h"
#include "stray.h"

enum { THREADS = 6, CALLS = 40 };

static void print_to_stderr(void *context, const char *message) {
    fputs(message, stderr);
}

static void print_error(void *context, const char *message) {
    fprintf(stderr, "halide_error: %s\n", message);
}

// From 16 rows up the buffers are shared with the DSP; fewer are copied.
static int brighten_rows(int rows, uint8_t gain) {
    uint8_t *cells = malloc(2 * 256 * rows), *brightened = cells + 256 * rows;
    halide_dimension_t shape[] = {{0, 256, 1}, {0, rows, 256}};
    halide_buffer_t input = {.host = cells, .type = {halide_type_uint, 8, 1}, .dimensions = 2, .dim = shape};
    halide_buffer_t output = input;
    output.host = brightened;
    input.flags = halide_buffer_flag_host_dirty;
    for (int i = 0; i < 256 * rows; i++) cells[i] = i * rows;
    int status = brighten(&input, gain, &output) ?: halide_copy_to_host(NULL, &output);
    for (int i = 0; i < 256 * rows && !status; i++) status = brightened[i] != (uint8_t)(cells[i] + gain);
    halide_device_free(NULL, &input);
    halide_device_free(NULL, &output);
    free(cells);
    return status;
}

static int run_stray(int offset, int steps) {
    static uint32_t cells[2][256];
    halide_dimension_t shape = {0, 256, 1};
    halide_buffer_t input = {
        .host = (void *)cells[0], .type = {halide_type_uint, 8, 1}, .dimensions = 1, .dim = &shape};
    halide_buffer_t output = {
        .host = (void *)cells[1], .type = {halide_type_uint, 32, 1}, .dimensions = 1, .dim = &shape};
    return stray(&input, offset, steps, &output);
}

static void *call_often(void *index) {
    intptr_t failures = 0;
    for (int call = 0; call < CALLS; call++) failures += brighten_rows(1 + (intptr_t)index * 7, call) != 0;
    return (void *)failures;
}

static int call_from_threads(void) {
    pthread_t threads[THREADS];
    intptr_t total = 0, failures;
    for (intptr_t i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, call_often, (void *)i);
    for (int i = 0; i < THREADS; i++) total += pthread_join(threads[i], (void **)&failures) ?: failures;
    return total;
}

static int call_in_child(void) {
    int status;
    if (!fork()) exit(brighten_rows(1, 1) != 0);
    wait(&status);
    return WEXITSTATUS(status);
}

// The program has used FastRPC itself before its first pipeline.
static int keep_own_buffer(void) {
    void *library = dlopen("libcdsprpc.so", RTLD_NOW);
    void *(*allocate)(int, uint32_t, int) = dlsym(library, "rpcmem_alloc");
    int (*file_of)(void *) = dlsym(library, "rpcmem_to_fd");
    void *own = allocate(25, 1, 4096);
    return brighten_rows(64, 3) || file_of(own) < 0;
}

static int step(const char *name, int number) {
    halide_hexagon_power_t vote = {true, number / 2, number, true, number * 2, 50, true, number ? 9 : -1};
    if (!strcmp(name, "run")) return brighten_rows(number, 3);
    if (!strcmp(name, "refused")) return brighten_rows(1, 200);
    if (!strcmp(name, "crash")) return run_stray(-1500000000, 1);
    if (!strcmp(name, "hang")) return run_stray(0, 2000000000);
    if (!strcmp(name, "threads")) return call_from_threads();
    if (!strcmp(name, "own")) return keep_own_buffer();
    if (!strcmp(name, "fork")) return call_in_child();
    if (!strcmp(name, "on")) return halide_hexagon_power_hvx_on(NULL);
    if (!strcmp(name, "off")) return halide_hexagon_power_hvx_off(NULL);
    if (!strcmp(name, "mode")) return halide_hexagon_set_performance_mode(NULL, number);
    if (!strcmp(name, "vote")) return halide_hexagon_set_performance(NULL, &vote);
    if (!strcmp(name, "priority")) return halide_hexagon_set_thread_priority(NULL, number);
    if (!strcmp(name, "release")) return halide_device_release(NULL, halide_hexagon_device_interface()), 0;
    if (!strcmp(name, "signal")) raise(number);
    if (!strcmp(name, "exit")) exit(number);
    return access(name, R_OK);
}

int main(int count, char **steps) {
    halide_set_error_handler(print_error);
    halide_set_custom_print(print_to_stderr);
    for (int i = 1; i < count; i++) {
        char *number = strchr(steps[i], '=');
        if (number) *number++ = 0;
        printf("%s %s\n", steps[i], step(steps[i], number ? atoi(number) : 0) ? "failed" : "ok");
        fflush(stdout);
    }
}
