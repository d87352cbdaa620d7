// The one runner. A job gives it shapes, data and counts, so none of them needs a new build.
#include <stdlib.h>

#include "guards.h"
#include "trace/trace.h"

int hexrig_pipeline_argv(void **arguments);

trace_log *current_trace;
// Only a profiled build links profile.c. Hidden, so that a skel does not import it.
__attribute__((weak, visibility("hidden"))) void report_profile(void);

// More samples than this add nothing, and would fill the report.
enum { MAX_SAMPLES = 10000 };

typedef struct {
    halide_buffer_t buffer;
    halide_dimension_t dim[MAX_DIMENSIONS];
    int64_t scalar;
    uint64_t checksum;
} binding;

typedef struct {
    const job *work;
    uint8_t *arena;
    binding *bindings;
    void **argv;
    int samples;
} state;

static bool is_buffer(const job_argument *argument) {
    return argument->kind != halide_argument_kind_input_scalar;
}

static bool is_output(const job_argument *argument) {
    return argument->kind == halide_argument_kind_output_buffer;
}

static void bind_arguments(state *s) {
    for (int i = 0; i < s->work->argument_count; i++) {
        const job_argument *argument = &s->work->arguments[i];
        binding *b = &s->bindings[i];
        memset(b, 0, sizeof *b);
        memcpy(b->dim, argument->dim, sizeof b->dim);
        b->scalar = argument->value;
        b->buffer.type = (struct halide_type_t){argument->type_code, argument->type_bits, 1};
        b->buffer.dimensions = argument->dimensions;
        b->buffer.dim = b->dim;
        s->argv[i] = is_buffer(argument) ? (void *)&b->buffer : &b->scalar;
    }
}

// With no host pointers, a call fills in the shapes that the pipeline needs.
static int query(state *s) {
    int status = port_call(hexrig_pipeline_argv, s->argv, false);
    for (int i = 0; i < s->work->argument_count; i++) {
        const halide_dimension_t *dim = s->bindings[i].dim;
        for (int d = 0; d < s->work->arguments[i].dimensions; d++) {
            REPORT("bounds", i, dim[d].min, dim[d].extent, dim[d].stride);
        }
    }
    return status;
}

static uint8_t *stack_floor;

static int call_on_trial(void **arguments) {
    return take_over_and_call(hexrig_pipeline_argv, arguments, stack_floor);
}

static void watch_section(uint8_t *start, uint8_t *stop, bool on) {
    if (trial.order && stop - start > 0) on ? watch(start, stop - start) : unwatch(start);
}

// Watches the outputs of one call and the user's variables, or stops.
static void watch_outputs(state *s, bool on) {
    watch_section(__start_hexrig_users_bss, __stop_hexrig_users_bss, on);
    watch_section(__start_hexrig_users_data, __stop_hexrig_users_data, on);
    for (int i = 0; trial.order && i < s->work->argument_count; i++) {
        const job_argument *argument = &s->work->arguments[i];
        uint8_t *start = s->bindings[i].buffer.host;
        if (is_output(argument)) on ? watch(start, argument->item_bytes ?: argument->bytes) : unwatch(start);
    }
}

static int call_each_item(state *s, bool measured) {
    for (int item = 0; item < s->work->items; item++) {
        for (int i = 0; i < s->work->argument_count; i++) {
            const job_argument *argument = &s->work->arguments[i];
            s->bindings[i].buffer.host = s->arena + argument->offset + item * argument->item_bytes;
        }
        bool sampled = measured && (s->work->timed ? s->samples++ < MAX_SAMPLES : item == 0);
        watch_outputs(s, true);
        int status = port_call(trial.order ? call_on_trial : hexrig_pipeline_argv, s->argv, sampled);
        watch_outputs(s, false);
        if (status) return status;
    }
    return 0;
}

static void poison_outputs(state *s) {
    for (int i = 0; i < s->work->argument_count; i++) {
        const job_argument *argument = &s->work->arguments[i];
        if (is_output(argument)) fill(s->arena + argument->offset, argument->bytes, &s->work->output_poison);
    }
}

// What the warm-up wrote must not stand in for what a timed call leaves out.
static int timed_passes(state *s) {
    const job *work = s->work;
    poison_outputs(s);
    print_key = "again";
    int status, passes = 0;
    int64_t start = port_nanoseconds();
    do {
        status = call_each_item(s, true);
        passes++;
    } while (!status && passes < work->max_passes &&
             (passes < work->min_passes || port_nanoseconds() - start < work->budget_nanoseconds));
    return status;
}

static int run(state *s) {
    const job *work = s->work;
    for (int i = 0; i < work->argument_count; i++) {
        if (is_buffer(&work->arguments[i])) s->bindings[i].checksum = raise_guards(work, i, s->arena);
    }
    poison_outputs(s);
    if (work->threads) halide_set_num_threads(work->threads);
    trial = work->trial;
    if (trial.order) poison_heap();
    hexrig_poison = trial.order ? poison : NULL;
    stack_floor = (uint8_t *)__builtin_frame_address(0) - port_stack_bytes;

    // So that the address of a crash can be set against them.
    REPORT("arena", (uintptr_t)s->arena);
    REPORT("stack_top", (uintptr_t)__builtin_frame_address(0), port_stack_bytes);
    port_begin(work);
    if (!trial.order) paint_stack();
    current_trace = job_trace(work, s->arena);
    int status = call_each_item(s, !work->timed);
    current_trace = NULL;
    if (!trial.order) REPORT("stack", measure_stack());
    if (!status && work->timed) status = timed_passes(s);
    port_end(work);
    if (report_profile) report_profile();

    REPORT("heap", heap_peak());
    for (int i = 0; i < work->argument_count; i++) {
        if (is_buffer(&work->arguments[i])) check_guards(work, i, s->arena, s->bindings[i].checksum);
    }
    return status;
}

void run_job(const job *work, uint8_t *arena) {
    report_open(arena);
    if (work->action == ACTION_DESCRIBE) {
        describe_pipeline();
        return REPORT("status", 0);
    }
    state s = {work, arena, malloc(work->argument_count * sizeof(binding)), malloc(work->argument_count * sizeof(void *))};
    if (s.bindings && s.argv) {
        bind_arguments(&s);
        REPORT("status", work->action == ACTION_QUERY ? query(&s) : run(&s));
    } else {
        report_text("failure", "The runner is out of memory.");
    }
    free(s.argv);
    free(s.bindings);
}
