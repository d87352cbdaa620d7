#include "board_trial.h"

#include "fastrpc/protocol.h"
#include "runner/trial.h"
#include "system/qurt.h"

typedef struct {
    int (*entry)(uint64_t, uint32_t, remote_arg *);
    uint64_t handle;
    uint32_t word;
    remote_arg *arguments;
} invocation;

int strcmp(const char *a, const char *b);
void *HAP_request_VTCM(unsigned size, unsigned single_page);
int HAP_release_VTCM(void *block);

static bool one_at_a_time;

void board_trial_open(void) {
    struct {
        trial_plan plan;
        int64_t take_turns;
    } asked;
    if (system_read_file("hexrig.trial", &asked, sizeof asked) != sizeof asked) return;
    trial = asked.plan;
    if ((one_at_a_time = asked.take_turns)) qurt_take_turns();
    report_open(system_pages(REPORT_BYTES));
}

void *port_allocate(size_t size) {
    return memalign(128, size);
}

void port_release(void *block) {
    free(block);
}

static void *allocate(void *context, size_t size) {
    return poisoned_allocate(size);
}

static void release(void *context, void *block) {
    if (block && !poisoned_release(block)) report_stray_heap();
}

static void *request_vtcm(unsigned size, unsigned single_page) {
    return poison_and_watch(HAP_request_VTCM(size, single_page), size);
}

static int release_vtcm(void *block) {
    unwatch(block);
    return HAP_release_VTCM(block);
}

// QuRT's threads take turns already.
static void nothing(void) {}

// atomic() becomes a loop round memw_locked or memd_locked, or else takes one of the runtime's mutexes.
static bool synchronises(const char *name, const uint32_t *code, size_t code_bytes) {
    const uint32_t opcode_bits = 0xffa020fc, locked_store = 0xa0a00000;
    if (!strcmp(name, "halide_mutex_array_lock")) return true;
    if (strcmp(name, "halide_do_par_for") && strcmp(name, "halide_do_parallel_tasks")) return false;
    for (size_t i = 0; i < code_bytes / 4; i++) {
        if ((code[i] & opcode_bits) == locked_store) return true;
    }
    return false;
}

void *board_trial_symbol(const char *name, void *found, const void *code, size_t code_bytes) {
    if (!trial.order || !found) return found;
    if (synchronises(name, code, code_bytes)) REPORT("offloaded_atomics", 1);
    if (!strcmp(name, "halide_malloc")) return allocate;
    if (!strcmp(name, "halide_free")) return release;
    if (!strcmp(name, "HAP_request_VTCM")) return request_vtcm;
    if (!strcmp(name, "HAP_release_VTCM")) return release_vtcm;
    if (!strcmp(name, "halide_do_par_for")) return trial_par_for;
    if (strcmp(name, "halide_do_parallel_tasks")) return found;
    trial_pool = (thread_pool){found, nothing, nothing};
    return trial_fork;
}

static int invoke(void **argument) {
    const invocation *call = (const invocation *)argument;
    return call->entry(call->handle, call->word, call->arguments);
}

static int invoke_on_trial(invocation *call, uint8_t *stack_floor) {
    // The first output is the reply.
    remote_arg *outputs = call->arguments + REMOTE_INPUTS(call->word), *end = outputs + REMOTE_OUTPUTS(call->word);
    for (remote_arg *output = outputs + 1; output < end; output++) watch(output->data, output->size);
    int result = trial_call(invoke, (void **)call, stack_floor);
    for (remote_arg *output = outputs + 1; output < end; output++) unwatch(output->data);
    static size_t saved;
    size_t size;
    const char *text = report_contents(&size);
    if (size != saved) system_write_file("hexrig.found", text, saved = size);
    return result;
}

int board_trial_invoke(int (*entry)(uint64_t, uint32_t, remote_arg *), uint64_t handle, uint32_t word,
                       remote_arg *arguments, uint8_t *stack_floor) {
    static qurt_mutex mutex;
    invocation call = {entry, handle, word, arguments};
    if (!one_at_a_time || REMOTE_METHOD(word) != METHOD_RUN) return invoke((void **)&call);
    qurt_mutex_lock(&mutex);
    int result = trial.order ? invoke_on_trial(&call, stack_floor) : invoke((void **)&call);
    qurt_mutex_unlock(&mutex);
    return result;
}
