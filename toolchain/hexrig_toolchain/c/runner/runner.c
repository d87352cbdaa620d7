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
    int64_t scalar, poisoned;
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

static int call_each_item(state *s, bool measured) {
    for (int item = 0; item < s->work->items; item++) {
        for (int i = 0; i < s->work->argument_count; i++) {
            const job_argument *argument = &s->work->arguments[i];
            s->bindings[i].buffer.host = s->arena + argument->offset + item * argument->item_bytes;
        }
        bool sampled = measured && (s->work->timed ? s->samples++ < MAX_SAMPLES : item == 0);
        int status = port_call(hexrig_pipeline_argv, s->argv, sampled);
        if (status) return status;
    }
    return 0;
}

static void poison_outputs(state *s, int byte) {
    for (int i = 0; i < s->work->argument_count; i++) {
        const job_argument *argument = &s->work->arguments[i];
        if (is_output(argument)) fill(s->arena + argument->offset, argument->bytes, byte);
    }
}

// A cell that still holds the poison was either left alone or given that very value.
static bool count_poisoned(state *s) {
    bool in_doubt = false;
    for (int i = 0; i < s->work->argument_count; i++) {
        const job_argument *argument = &s->work->arguments[i];
        if (!is_output(argument)) continue;
        s->bindings[i].poisoned = count_cells(argument, s->arena, s->work->first_poison) - argument->spare_cells;
        in_doubt |= s->bindings[i].poisoned > 0;
    }
    return in_doubt;
}

// Over another poison, only the cells that were given the first one's value hold it again.
static int pass_again(state *s) {
    const job *work = s->work;
    poison_outputs(s, work->second_poison);
    REPORT("poison", work->second_poison);
    int status, passes = 0;
    int64_t start = port_nanoseconds();
    do {
        status = call_each_item(s, true);
        passes++;
    } while (!status && work->timed && passes < work->max_passes &&
             (passes < work->min_passes || port_nanoseconds() - start < work->budget_nanoseconds));
    for (int i = 0; i < work->argument_count; i++) {
        if (!is_output(&work->arguments[i]) || s->bindings[i].poisoned <= 0) continue;
        int64_t unwritten = s->bindings[i].poisoned - count_cells(&work->arguments[i], s->arena, work->first_poison);
        if (unwritten > 0) REPORT("unwritten", i, unwritten);
    }
    return status;
}

static int run(state *s) {
    const job *work = s->work;
    for (int i = 0; i < work->argument_count; i++) {
        if (is_buffer(&work->arguments[i])) s->bindings[i].checksum = raise_guards(&work->arguments[i], s->arena);
    }
    poison_outputs(s, work->first_poison);
    REPORT("poison", work->first_poison);
    if (work->threads) halide_set_num_threads(work->threads);

    port_begin(work);
    paint_stack();
    current_trace = job_trace(work, s->arena);
    int status = call_each_item(s, !work->timed);
    current_trace = NULL;
    REPORT("stack", measure_stack());
    if (!status && (count_poisoned(s) || work->timed)) status = pass_again(s);
    port_end(work);
    if (report_profile) report_profile();

    REPORT("heap", heap_peak());
    for (int i = 0; i < work->argument_count; i++) {
        if (is_buffer(&work->arguments[i])) check_guards(i, &work->arguments[i], s->arena, s->bindings[i].checksum);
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
