// The DSP's side of Halide's `profile` feature, which its QuRT runtime lacks. Such code notes which Func it is in,
// and a thread samples that note.
#include "runner/runner.h"
#include "skel.h"

void halide_set_default_thread_priority(int priority);

typedef struct halide_profiler_instance_state instance;

enum { SAMPLER_PRIORITY = 64, LEAST_MICROSECONDS = 100 };

typedef struct part {
    struct part *next;
    const char *name;
    int func_count;
    struct {
        const char *name;
        uint32_t samples;
    } funcs[];
} part;

static part *parts;
static volatile int calls;  // the first is the warm-up
static uint32_t calling_thread;
static struct halide_thread *sampler;
static instance *volatile running;
static part *volatile running_part;
static volatile bool finished;

static void sample(void *unused) {
    // An uneven period keeps the samples from falling into step with the pipeline.
    for (uint32_t random = 1; !finished; random = random * 1664525 + 1013904223) {
        qurt_sleep(LEAST_MICROSECONDS + (random >> 26));
        part *current = running_part;
        instance *state = running;
        if (!current || !state || calls < 2) continue;
        unsigned func = *(volatile int *)&state->current_func;
        if (current == running_part && func < (unsigned)current->func_count) current->funcs[func].samples++;
    }
}

static part *part_named(const char *name, int func_count, const uint64_t *func_names) {
    part *found = parts;
    while (found && found->name != name) found = found->next;
    if (found || !(found = malloc(sizeof *found + func_count * sizeof *found->funcs))) return found;
    *found = (part){parts, name, func_count};
    for (int i = 0; i < func_count; i++) found->funcs[i] = (__typeof__(*found->funcs)){(char *)(uintptr_t)func_names[i]};
    return parts = found;
}

static void enter(instance *state) {
    running_part = NULL;
    running = state;
    running_part = state ? (part *)state->pipeline_stats : NULL;
}

int halide_profiler_instance_start(void *context, const char *name, int func_count, const uint64_t *func_names,
                                   instance *state) {
    *state = (instance){0};
    if (!running) calling_thread = qurt_thread_get_id(), calls++;
    // A pipeline that a worker calls is billed to the Func of its task.
    if (calling_thread != qurt_thread_get_id()) return 0;
    if (!sampler) {
        halide_set_default_thread_priority(SAMPLER_PRIORITY);
        sampler = halide_spawn_thread(sample, NULL);
        halide_set_default_thread_priority(skel_threads.priority);
    }
    state->pipeline_stats = (void *)part_named(name, func_count, func_names);
    if (!state->pipeline_stats) return halide_error_code_out_of_memory;
    state->next = running;
    enter(state);
    return 0;
}

int halide_profiler_instance_end(void *context, instance *state) {
    if (state->pipeline_stats) enter(state->next);
    return 0;
}

void halide_profiler_memory_allocate(void *context, instance *state, int func, uint64_t bytes) {}

void halide_profiler_memory_free(void *context, instance *state, int func, uint64_t bytes) {}

void halide_profiler_stack_peak_update(void *context, instance *state, uint64_t *bytes) {}

void report_profile(void) {
    finished = true;
    if (sampler) halide_join_thread(sampler);
    for (part *p; (p = parts); free(p)) {
        parts = p->next;
        for (int i = 0; i < p->func_count; i++) {
            if (!p->funcs[i].samples) continue;
            report_text("sampled_part", p->name);
            report_text("sampled_func", p->funcs[i].name);
            REPORT("samples", p->funcs[i].samples);
        }
    }
}
