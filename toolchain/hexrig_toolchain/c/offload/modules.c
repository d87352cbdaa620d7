// Halide's modules and functions. Its handles index these tables, so they stay good when the DSP starts again.
#include "host.h"

typedef struct {
    char *name;
    remote_arg code;  // a copy, since a JIT frees its own
    uint32_t on_dsp;
} module;

typedef struct {
    char *name;
    uint32_t module, on_dsp;
} symbol;

static posix_mutex mutex;
static module *modules;
static symbol *symbols;
static uint32_t module_count, symbol_count;

static void *copy_of(const void *bytes, size_t size) {
    void *copy = malloc(size);
    return copy ? memcpy(copy, bytes, size) : NULL;
}

static remote_arg text(const char *string) {
    return (remote_arg){{(void *)string, strlen(string) + 1}};
}

static bool load(module *m) {
    skel_reply reply;
    bool loaded = call_dsp(METHOD_LOAD, text(m->name), (buffers){&m->code, 1}, NO_BUFFERS, &reply) && !reply.status;
    m->on_dsp = loaded ? reply.values[0] : 0;
    return loaded;
}

static void forget(module *m) {
    free(m->name);
    free(m->code.data);
    *m = (module){0};
}

bool reload_modules(void) {
    bool loaded = true;
    pthread_mutex_lock(&mutex);
    for (uint32_t i = 0; i < symbol_count; i++) symbols[i].module = 0;
    for (uint32_t i = 0; i < module_count; i++) loaded &= !modules[i].name || load(&modules[i]);
    pthread_mutex_unlock(&mutex);
    return loaded;
}

static uint32_t add_module(const char *soname, const void *code, int size) {
    module *grown = realloc(modules, (module_count + 1) * sizeof *grown);
    if (!grown) return 0;
    modules = grown;
    // Each copy of Halide's runtime in a program gives the same names, and a loader may take a name for the code.
    char name[64];
    snprintf(name, sizeof name, "%u_%s", module_count, soname);
    module *m = &modules[module_count];
    *m = (module){copy_of(name, sizeof name), {{copy_of(code, size), size}}};
    if (m->name && m->code.data && load(m)) return ++module_count;
    forget(m);
    return 0;
}

EXPORTED int halide_hexagon_remote_load_library(const char *soname, int name_size, const void *code, int size,
                                                uint32_t *handle) {
    if (!enter_dsp()) return -1;
    pthread_mutex_lock(&mutex);
    *handle = add_module(soname, code, size);
    pthread_mutex_unlock(&mutex);
    leave_dsp();
    return *handle ? 0 : -1;
}

EXPORTED int halide_hexagon_remote_release_library(uint32_t handle) {
    // A DSP that has gone is not started for this.
    bool entered = session_is_open() && enter_dsp();
    skel_reply reply;
    pthread_mutex_lock(&mutex);
    module *m = &modules[handle - 1];
    if (entered && m->on_dsp) call_dsp(METHOD_UNLOAD, BYTES_OF(m->on_dsp), NO_BUFFERS, NO_BUFFERS, &reply);
    forget(m);
    pthread_mutex_unlock(&mutex);
    if (entered) leave_dsp();
    return 0;
}

// Halide keeps a function's handle when it loads the module again, so the address is looked up for each load.
uint32_t function_on_dsp(uint32_t module_handle, uint32_t symbol_handle) {
    pthread_mutex_lock(&mutex);
    symbol *s = &symbols[symbol_handle - 1];
    uint32_t library = module_handle ? modules[module_handle - 1].on_dsp : 0;
    if (library && s->module != module_handle) {
        skel_reply reply;
        remote_arg name = text(s->name);
        bool answered = call_dsp(METHOD_SYMBOL, BYTES_OF(library), (buffers){&name, 1}, NO_BUFFERS, &reply);
        s->on_dsp = answered ? reply.values[0] : 0;
        s->module = module_handle;
    }
    uint32_t address = library ? s->on_dsp : 0;
    pthread_mutex_unlock(&mutex);
    return address;
}

EXPORTED int halide_hexagon_remote_get_symbol_v4(uint32_t module_handle, const char *name, int size, uint32_t *handle) {
    if (!enter_dsp()) return -1;
    pthread_mutex_lock(&mutex);
    symbol *grown = realloc(symbols, (symbol_count + 1) * sizeof *grown);
    if (grown) symbols = grown;
    *handle = grown && (symbols[symbol_count] = (symbol){copy_of(name, size)}).name ? ++symbol_count : 0;
    pthread_mutex_unlock(&mutex);
    bool found = *handle && function_on_dsp(module_handle, *handle);
    leave_dsp();
    return found ? 0 : -1;
}
