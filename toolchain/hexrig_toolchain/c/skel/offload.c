// libhalide_hexagon_remote_skel.so: loads and runs the code that Halide embeds for `.hexagon()` stages.
#include "HalideRuntime.h"
#include "skel.h"

enum { LOG_BYTES = 1 << 20 };
static const char LOG_IS_FULL[] = "The DSP's log is full, so later messages of this call are lost.\n";

// What offloaded code takes in place of a halide_buffer_t.
typedef struct {
    uint64_t device;
    void *host;
} buffer_argument;

static qurt_mutex log_mutex __attribute__((aligned(8))), pool_mutex __attribute__((aligned(8)));
static char *messages;  // each ends in a NUL
static uint32_t log_bytes;
static void *runtime;  // the module with Halide's thread pool, where there is one
static int running;
static bool log_is_full, pool_is_stale;
static struct halide_profiler_instance_state profiler;

void skel_open(void) {
    qurt_mutex_init(&log_mutex);
    qurt_mutex_init(&pool_mutex);
}

static void append(const char *text) {
    size_t size = strlen(text);
    memcpy(messages + log_bytes, text, size + 1);
    log_bytes += size;
}

static void log_message(const char *prefix, const char *text, const char *suffix) {
    // The system's log outlives a crash, which this one does not.
    if (HAP_debug) HAP_debug(text, LEVEL_MEDIUM, "halide", 0);
    qurt_mutex_lock(&log_mutex);
    if (!messages) messages = malloc(LOG_BYTES + sizeof LOG_IS_FULL);
    if (messages && !log_is_full) {
        log_is_full = log_bytes + strlen(prefix) + strlen(text) + strlen(suffix) >= LOG_BYTES;
        if (log_is_full) {
            append(LOG_IS_FULL);
        } else {
            append(prefix), append(text), append(suffix);
        }
        log_bytes++;
    }
    qurt_mutex_unlock(&log_mutex);
}

static uint32_t take_messages(remote_arg room) {
    qurt_mutex_lock(&log_mutex);
    uint32_t size = log_bytes < room.size ? log_bytes : room.size;
    memcpy(room.data, messages, size);
    memmove(messages, messages + size, log_bytes -= size);
    log_is_full &= log_bytes > 0;
    qurt_mutex_unlock(&log_mutex);
    return size;
}

EXPORTED void halide_print(void *context, const char *text) {
    log_message("", text, "");
}

EXPORTED void halide_error(void *context, const char *text) {
    log_message("Error: ", text, *text && text[strlen(text) - 1] == '\n' ? "" : "\n");
}

EXPORTED struct halide_profiler_instance_state *halide_hexagon_remote_profiler_get_global_instance(void) {
    return &profiler;
}

static void call_runtime(const char *name, intptr_t argument) {
    void (*function)(intptr_t) = dlsym(runtime, name);
    if (function) function(argument);
}

// A worker keeps the priority that it started with, so a change takes a new pool, once no pipeline is running.
static void count_pipelines(int change) {
    qurt_mutex_lock(&pool_mutex);
    if (!running && pool_is_stale && runtime) {
        call_runtime("halide_shutdown_thread_pool", 0);
        call_runtime("halide_set_default_thread_priority", skel_threads.priority);
        call_runtime("halide_set_num_threads", skel_threads.count);
        void *pool = dlsym(runtime, "halide_default_do_par_for");
        call_runtime("halide_set_custom_do_par_for", (intptr_t)(skel_threads.count == 1 ? serial_for : pool));
        pool_is_stale = false;
    }
    running += change;
    qurt_mutex_unlock(&pool_mutex);
}

void skel_close(void) {
    if (runtime) call_runtime("halide_shutdown_thread_pool", 0);
    free(messages);
    messages = runtime = NULL;
    log_bytes = 0;
}

void skel_threads_changed(void) {
    pool_is_stale = true;
}

static int load(const char *name, remote_arg code, uint32_t *handle) {
    void *module = dlopenbuf ? dlopenbuf(name, code.data, code.size, RTLD_GLOBAL | RTLD_NOW) : NULL;
    if (!module) {
        const char *reason = dlopenbuf ? dlerror() : "its firmware has no dlopenbuf";
        log_message("The DSP cannot load the pipeline: ", reason ? reason : "it gives no reason", ".\n");
        return -1;
    }
    if (!replace_imports(module, code.data)) {
        log_message("The DSP cannot load the pipeline: ", "it exports no function", ".\n");
        dlclose(module);
        return -1;
    }
    if (!runtime && dlsym(module, "halide_set_default_thread_priority")) {
        runtime = module;
        pool_is_stale = true;
    }
    *handle = (uintptr_t)module;
    return 0;
}

static int unload(void *module) {
    if (module == runtime) {
        call_runtime("halide_shutdown_thread_pool", 0);
        runtime = NULL;
    }
    return dlclose(module);
}

static int run(const skel_call *call) {
    const run_request *request = call->request;
    uint32_t buffer_count = request->inputs + call->output_count;
    buffer_argument records[buffer_count + 1];
    void *arguments[buffer_count + request->scalar_count + 1];
    const remote_arg *mirror = call->inputs + request->inputs;
    for (uint32_t i = 0; i < buffer_count; i++) {
        const remote_arg *buffer = i < request->inputs ? &call->inputs[i] : &call->outputs[i - request->inputs];
        if (i >= request->inputs && request->mirrored[i - request->inputs]) {
            if (mirror->data != buffer->data) memmove(buffer->data, mirror->data, buffer->size);
            mirror++;
        }
        records[i] = (buffer_argument){0, buffer->data};
        arguments[i] = &records[i];
    }
    for (uint32_t i = 0; i < request->scalar_count; i++) arguments[buffer_count + i] = (void *)&request->scalars[i];
    int32_t token = 0;
    uint64_t token_address = (uintptr_t)&token;
    if (request->token_scalar) arguments[buffer_count + request->token_scalar - 1] = &token_address;

    if (power_hvx(true)) {
        halide_error(NULL, "The DSP did not power HVX on.");
        return STATUS_NO_HVX;
    }
    count_pipelines(1);
    int status = run_timed((int (*)(void **))request->function, arguments, &call->reply->cost);
    count_pipelines(-1);
    power_hvx(false);
    return status;
}

bool skel_serve(const skel_call *call) {
    skel_reply *reply = call->reply;
    const uint32_t *word = call->request;
    switch (call->method) {
    case METHOD_LOAD: reply->status = load(call->request, call->inputs[0], &reply->values[0]); break;
    case METHOD_SYMBOL:
        reply->values[0] = (uintptr_t)dlsym((void *)*word, call->inputs[0].data);
        break;
    case METHOD_RUN: reply->status = run(call); break;
    case METHOD_UNLOAD: reply->status = unload((void *)*word); break;
    case METHOD_LOG: reply->values[0] = take_messages(call->outputs[0]); break;
    case METHOD_WRITE_PROFILER: profiler.current_func = *word; break;
    case METHOD_TRACE:
        qurt_mutex_lock(&pool_mutex);
        if (!running) skel_hand_over_trace(call);
        qurt_mutex_unlock(&pool_mutex);
        return true;
    case METHOD_READ_PROFILER:
        reply->values[0] = profiler.current_func;
        reply->values[1] = profiler.active_threads;
        return true;
    default: return false;
    }
    reply->log_bytes = log_bytes;
    return true;
}
