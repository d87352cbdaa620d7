#include "session.h"

enum { TICK_MILLISECONDS = 100, GRACE_MILLISECONDS = 3000, CPU_LATENCY_MICROSECONDS = 100 };

// An exported library leaves this to its app, with -1.
#ifndef SESSION_STACK_BYTES
#define SESSION_STACK_BYTES CALL_STACK_BYTES
#endif

typedef struct call {
    struct call *next;
    int milliseconds;
} call;

#define VENDOR(name) __typeof__(name) *name
static struct {
    VENDOR(remote_handle64_open);
    VENDOR(remote_handle64_invoke);
    VENDOR(remote_handle64_close);
    VENDOR(remote_session_control);
    VENDOR(remote_handle_control);
    VENDOR(remote_handle64_control);
    VENDOR(rpcmem_alloc);
    VENDOR(rpcmem_free);
    VENDOR(remote_register_buf);
    VENDOR(simulated_system_log);
} vendor;

static posix_mutex mutex;
static posix_condition call_started;
static bool loaded, has_watchdog, watchdog_parked, timed_out;
static enum { CLOSED, OPEN, FAILED } state;
static unsigned long ender;  // a thread, while timed_out
static uint64_t handle;
static call *calls;
static int deadline;
static void (*on_stuck_call)(void);
static char problem[8192];

const char *hexrig_session_problem(void) {
    return problem;
}

static void add_system_log(void) {
    const char *log = vendor.simulated_system_log ? vendor.simulated_system_log() : "";
    size_t used = strlen(problem);
    if (*log) snprintf(problem + used, sizeof problem - used, "\nThe device's log:\n%s", log);
}

static bool load_library(void) {
    if (loaded) return true;
    void *library = dlopen("libcdsprpc.so", BIND_NOW);
    if (!library) {
        snprintf(problem, sizeof problem,
                 "The device's FastRPC library cannot be loaded (%s). It comes with a Snapdragon's vendor software; "
                 "on Linux, install it from github.com/qualcomm/fastrpc.", dlerror());
        // The open build for Linux has a version in its name.
        if (!(library = dlopen("libcdsprpc.so.1", BIND_NOW))) return false;
    }
#define FIND(name) (vendor.name = dlsym(library, #name))
    FIND(remote_handle_control);
    FIND(remote_handle64_control);
    FIND(remote_register_buf);
    FIND(simulated_system_log);
    loaded = FIND(remote_handle64_open) && FIND(remote_handle64_invoke) && FIND(remote_handle64_close) &&
             FIND(remote_session_control) && FIND(rpcmem_alloc) && FIND(rpcmem_free);
    if (!loaded) snprintf(problem, sizeof problem, "The device's FastRPC library is too old: %s.", dlerror());
    return loaded;
}

bool session_load_library(void) {
    pthread_mutex_lock(&mutex);
    bool success = load_library();
    pthread_mutex_unlock(&mutex);
    return success;
}

static bool start_process(const char *uri) {
    // A refusal is no failure yet: the skel may be signed, or the program may have started the process itself.
    int refused = vendor.remote_session_control(SESSION_UNSIGNED, (int32_t[]){DOMAIN_CDSP, 1}, 8);
    int32_t threads[] = {DOMAIN_CDSP, -1, SESSION_STACK_BYTES};
    bool small_stack = threads[2] != -1 && vendor.remote_session_control(SESSION_THREADS, threads, sizeof threads);
    uint32_t code = vendor.remote_handle64_open(uri, &handle);
    if (code) {
        snprintf(problem, sizeof problem, "%s (FastRPC error 0x%x). %s",
                 refused ? "The device refuses an unsigned process" : "The DSP did not open hexrig's library", code,
                 explain_open_error(code, !refused));
        add_system_log();
    } else if (small_stack) {
        snprintf(problem, sizeof problem, "The device's FastRPC library is too old to set the DSP's stack size.");
        vendor.remote_handle64_close(handle);
    }
    return !code && !small_stack;
}

static void close_when_idle(void) {
    while (calls) {
        pthread_mutex_unlock(&mutex);
        usleep(1000);
        pthread_mutex_lock(&mutex);
    }
    if (timed_out) pthread_join(ender, NULL);
    // Closing a process's last handle does not reach the skel.
    skel_reply reply;
    remote_arg arguments[] = {NO_REQUEST, BYTES_OF(reply)};
    if (state == OPEN) vendor.remote_handle64_invoke(handle, REMOTE_WORD(METHOD_RELEASE, 1, 1), arguments);
    if (state != CLOSED) vendor.remote_handle64_close(handle);
    state = CLOSED;
    timed_out = false;
}

bool session_open(const char *uri) {
    pthread_mutex_lock(&mutex);
    if (state == FAILED) close_when_idle();
    if (state == CLOSED && load_library() && start_process(uri)) state = OPEN;
    bool success = state == OPEN;
    pthread_mutex_unlock(&mutex);
    return success;
}

bool session_is_open(void) {
    return __atomic_load_n(&state, __ATOMIC_SEQ_CST) == OPEN;
}

bool hexrig_session_is_busy(void) {
    return __atomic_load_n(&calls, __ATOMIC_SEQ_CST);
}

void session_close(void) {
    pthread_mutex_lock(&mutex);
    // A call that is still running may never end. The DSP's process then goes with this one.
    if (!calls) close_when_idle();
    pthread_mutex_unlock(&mutex);
}

// Linux's library cannot kill. Raising an exception is a call to the DSP, which may hang too, so it has its own thread.
static void *end_process(void *unused) {
    if (vendor.remote_session_control(SESSION_KILL, (int32_t[]){DOMAIN_CDSP}, 4)) {
        vendor.remote_session_control(SESSION_RAISE_EXCEPTION, (int32_t[]){DOMAIN_CDSP}, 4);
    }
    return NULL;
}

// It sleeps while there is no call, so that an idle app wakes no core.
static void *watch_calls(void *unused) {
    pthread_mutex_lock(&mutex);
    for (;;) {
        for (watchdog_parked = !calls; watchdog_parked;) pthread_cond_wait(&call_started, &mutex);
        pthread_mutex_unlock(&mutex);
        usleep(TICK_MILLISECONDS * 1000);
        pthread_mutex_lock(&mutex);
        for (call *c = calls; c && deadline; c = c->next) {
            int overdue = (c->milliseconds += TICK_MILLISECONDS) - deadline;
            if (overdue > 0 && !timed_out) timed_out = !pthread_create(&ender, NULL, end_process, NULL);
            if (overdue > GRACE_MILLISECONDS && on_stuck_call) on_stuck_call();
        }
    }
}

void session_set_deadline(int milliseconds, void (*if_stuck)(void)) {
    unsigned long thread;
    pthread_mutex_lock(&mutex);
    deadline = milliseconds;
    on_stuck_call = if_stuck;
    if (deadline && !has_watchdog) has_watchdog = !pthread_create(&thread, NULL, watch_calls, NULL);
    pthread_mutex_unlock(&mutex);
}

static bool begin_call(call *self) {
    pthread_mutex_lock(&mutex);
    bool open = state == OPEN;
    if (open) {
        *self = (call){calls, 0};
        calls = self;
        if (watchdog_parked) pthread_cond_signal(&call_started);
        watchdog_parked = false;
    }
    pthread_mutex_unlock(&mutex);
    return open;
}

static void end_call(call *self, uint32_t code) {
    pthread_mutex_lock(&mutex);
    call **link = &calls;
    while (*link != self) link = &(*link)->next;
    *link = self->next;
    if (code && state == OPEN) {
        state = FAILED;
        if (timed_out) {
            snprintf(problem, sizeof problem, "The DSP did not answer within %g s, so its process was ended.",
                     deadline / 1000.0);
        } else {
            snprintf(problem, sizeof problem, "%s (FastRPC error 0x%x)", explain_call_error(code), code);
        }
        add_system_log();
    }
    pthread_mutex_unlock(&mutex);
}

bool hexrig_session_call(int method, remote_arg request, buffers inputs, buffers outputs, skel_reply *reply) {
    remote_arg arguments[2 + inputs.count + outputs.count], *next = arguments;
    *next++ = request;
    for (int i = 0; i < inputs.count; i++) *next++ = inputs.items[i];
    *next++ = BYTES_OF(*reply);
    for (int i = 0; i < outputs.count; i++) *next++ = outputs.items[i];
    call self;
    if (!begin_call(&self)) return false;
    uint32_t word = REMOTE_WORD(method, inputs.count + 1, outputs.count + 1);
    uint32_t code = vendor.remote_handle64_invoke(handle, word, arguments);
    end_call(&self, code);
    return !code;
}

// A library that does not know the request refuses it, and nothing more can be done there.
void hexrig_session_keep_cpu_awake(bool on) {
    uint32_t vote[] = {on, on ? CPU_LATENCY_MICROSECONDS : 0};
    if (vendor.remote_handle64_control && session_is_open()) {
        vendor.remote_handle64_control(handle, CONTROL_LATENCY, vote, sizeof vote);
    }
}

int session_capability(int attribute) {
    uint32_t query[] = {DOMAIN_CDSP, attribute, 0};
    bool answered = vendor.remote_handle_control && !vendor.remote_handle_control(CONTROL_CAPABILITY, query, 12);
    return answered ? (int)query[2] : -1;
}

void *session_allocate(size_t size) {
    if (!session_load_library()) return NULL;
    void *block = size <= INT32_MAX ? vendor.rpcmem_alloc(HEAP_SYSTEM, HEAP_CACHED, size) : NULL;
    if (!block) {
        snprintf(problem, sizeof problem, "The device cannot share %zu bytes with the DSP. If that is little, check "
                 "that this user may open /dev/dma_heap/system or /dev/ion.", size);
    }
    return block;
}

void session_free(void *block) {
    vendor.rpcmem_free(block);
}

bool session_share(void *start, size_t size, int file) {
    if (!session_load_library()) return false;
    if (vendor.remote_register_buf) return vendor.remote_register_buf(start, size, file), true;
    snprintf(problem, sizeof problem, "The device's FastRPC library is too old to share a dma-buf.");
    return false;
}
