// FastRPC's calls, with the rules that the vendor's library and the kernel's driver apply.
#include "driver.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

// About 40 microseconds each; ARM's build runs under an emulator.
#if defined(__x86_64__)
enum { SPINS = 150000 };
#else
enum { SPINS = 20000 };
#endif
enum { WAITS_PER_SECOND = 50, ALIGNMENT = 128, GARBAGE = 0xa7 };
enum { DEFAULT_STACK_BYTES = 16 << 10, MAX_STACK_BYTES = 8 << 20 };
static const uint32_t CRASHED = ERROR_ON_DSP + ERROR_BAD_STATE;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static int open_handles;
static bool is_unsigned, killed, taken[SLOTS], started[SLOTS];
static uint32_t stack_bytes = DEFAULT_STACK_BYTES;

static int take_slot(void) {
    for (int i = 0;; i = (i + 1) % SLOTS) {
        if (!__atomic_exchange_n(&taken[i], true, __ATOMIC_ACQUIRE)) return i;
        if (i == SLOTS - 1) usleep(100);
    }
}

static uint32_t exchange(int index) {
    slot *s = &window()->slots[index];
    if (!started[index]) emulator_nudge(index);
    started[index] = true;
    pass_turn(s, DSP_TURN);
    const struct timespec pause = {0, 1000000000 / WAITS_PER_SECOND};
    for (int waits = 1; !await_turn(s, CPU_TURN, waits == 1 ? SPINS : 0, &pause); waits++) {
        if (__atomic_load_n(&killed, __ATOMIC_RELAXED) || emulator_has_ended()) return CRASHED;
        if (waits % WAITS_PER_SECOND == 0) emulator_nudge(index);
    }
    return s->result;
}

static size_t aligned(size_t size) {
    return (size + ALIGNMENT - 1) & -(size_t)ALIGNMENT;
}

static bool is_shared(remote_arg buffer) {
    return in_window(buffer.data, buffer.size) || registered_file(buffer.data, buffer.size, &(uint32_t){0}) != NO_FILE;
}

// Memory from rpcmem is shared, and so is a registered file's. Of the rest, inputs are copied in, and outputs are copied out after a success.
static uint32_t transact(uint32_t operation, uint32_t *handle, uint32_t word, const remote_arg *arguments) {
    int inputs = REMOTE_INPUTS(word), count = inputs + REMOTE_OUTPUTS(word);
    size_t copied = ALIGNMENT;
    for (int i = 0; i < count; i++) copied += is_shared(arguments[i]) ? 0 : aligned(arguments[i].size);
    uint8_t *base = (uint8_t *)window(), *spill = NULL;
    if (copied > STAGING_BYTES && (copied > INT32_MAX || !(spill = rpcmem_alloc(HEAP_SYSTEM, HEAP_CACHED, copied)))) {
        return ERROR_NO_MEMORY;
    }
    int index = take_slot();
    slot *s = &window()->slots[index];
    uint8_t *next = spill ? spill : s->staging;
    for (int i = 0; i < count; i++) {
        uint8_t *start = arguments[i].data;
        size_t size = arguments[i].size;
        if (!is_shared(arguments[i])) {
            start = i < inputs && size ? memcpy(next, start, size) : memset(next, GARBAGE, size);
            next += aligned(size);
        }
        s->buffers[i].offset = start - base;
        s->buffers[i].size = size;
        s->buffers[i].file = in_window(start, size) ? NO_FILE : registered_file(start, size, &s->buffers[i].offset);
    }
    s->operation = operation, s->handle = *handle, s->word = word;
    uint32_t result = exchange(index);
    *handle = s->handle;
    for (int i = inputs; i < count && !result; i++) {
        if (arguments[i].size && !is_shared(arguments[i])) {
            memcpy(arguments[i].data, base + s->buffers[i].offset, arguments[i].size);
        }
    }
    __atomic_store_n(&taken[index], false, __ATOMIC_RELEASE);
    rpcmem_free(spill);
    return result;
}

static void *read_library(const char *name, size_t *size) {
    const char *list = getenv("DSP_LIBRARY_PATH") ?: getenv("ADSP_LIBRARY_PATH") ?: "";
    for (const char *folder = list; *folder; folder += strcspn(folder, ";"), folder += *folder == ';') {
        char path[4096];
        struct stat status;
        snprintf(path, sizeof path, "%.*s/%s", (int)strcspn(folder, ";"), folder, name);
        int file = open(path, O_RDONLY | O_CLOEXEC);
        if (file < 0) continue;
        void *code = fstat(file, &status) ? NULL : rpcmem_alloc(HEAP_SYSTEM, HEAP_CACHED, status.st_size);
        *size = code ? read(file, code, status.st_size) : 0;
        close(file);
        return code;
    }
    system_log("%s is in no folder of '%s'\n", name, list);
    return NULL;
}

static void end_process(void) {
    emulator_reap();
    memset(started, 0, sizeof started);
    for (int i = 0; i < SLOTS; i++) window()->slots[i].turn = CPU_TURN;
    is_unsigned = killed = window()->cpu_is_kept_awake = false;
    stack_bytes = DEFAULT_STACK_BYTES;
}

static uint32_t open_skel(const char *uri, uint32_t *handle) {
    char name[256], entry[256];
    if (sscanf(uri, "file:///%255[^?]?%255[^&]", name, entry) != 2) return ERROR_BAD_PARAMETER;
    if (!strstr(uri, "&_dom=cdsp")) return ERROR_UNSUPPORTED;
    if (!window()->model.has_shell) {
        system_log("open_shell failed for domain 3 search paths used are /usr/lib/rfsa/adsp;/usr/lib/dsp\n");
        return ERROR_INTERNAL;
    }
    if (!is_unsigned) {
        system_log("%s has no signature, which a signed process requires\n", name);
        return ERROR_ON_DSP + ERROR_CANNOT_LOAD;
    }
    remote_arg arguments[] = {{{name, sizeof name}}, {{entry, sizeof entry}}, {{(void *)uri, strlen(uri) + 1}}, {}};
    if (!(arguments[3].data = read_library(name, &arguments[3].size))) return ERROR_ON_DSP + ERROR_CANNOT_LOAD;
    uint32_t result = ERROR_INTERNAL;
    if (open_handles || emulator_start(stack_bytes)) {
        result = transact(OPERATION_OPEN, handle, REMOTE_WORD(0, 4, 0), arguments);
        if (result == CRASHED) system_log("the simulated firmware did not start; it needs qemu-hexagon (qemu-user)\n");
        if (!result) open_handles++;
        if (!open_handles) end_process();
    }
    rpcmem_free(arguments[3].data);
    return result;
}

int remote_handle64_open(const char *uri, uint64_t *handle) {
    if (!window()) return ERROR_INTERNAL;
    pthread_mutex_lock(&mutex);
    window()->system_log[0] = window()->system_log_bytes = 0;
    uint32_t opened = 0, result = open_skel(uri, &opened);
    pthread_mutex_unlock(&mutex);
    *handle = opened;
    return result;
}

int remote_handle64_invoke(uint64_t handle, uint32_t word, remote_arg *arguments) {
    if (!window() || !open_handles) return ERROR_REFUSED;
    if (!handle || word & 0xff) return ERROR_BAD_PARAMETER;
    return killed ? CRASHED : transact(OPERATION_INVOKE, &(uint32_t){handle}, word, arguments);
}

int remote_handle64_close(uint64_t handle) {
    if (!window() || !open_handles) return ERROR_RESET;
    pthread_mutex_lock(&mutex);
    // The last handle is not closed on the DSP: its process just ends.
    bool is_skipped = open_handles == 1 || killed || emulator_has_ended();
    uint32_t result = is_skipped ? 0 : transact(OPERATION_CLOSE, &(uint32_t){handle}, 0, NULL);
    if (!--open_handles) end_process();
    pthread_mutex_unlock(&mutex);
    return result;
}

int remote_session_control(uint32_t request, void *data, uint32_t size) {
    const int32_t *fields = data;
    if (!window()) return ERROR_INTERNAL;
    if (size < 4 || (fields[0] != DOMAIN_CDSP && fields[0] != -1)) return ERROR_BAD_PARAMETER;
    switch (request) {
    case SESSION_UNSIGNED:
        if (size != 8) return ERROR_BAD_PARAMETER;
        if (!window()->model.allows_unsigned) return ERROR_UNSUPPORTED;
        if (open_handles && is_unsigned != !!fields[1]) return ERROR_BAD_STATE;
        is_unsigned = fields[1];
        return 0;
    case SESSION_THREADS:
        if (size != 12) return ERROR_BAD_PARAMETER;
        if (fields[2] == -1) return 0;
        if (fields[2] < DEFAULT_STACK_BYTES || fields[2] > MAX_STACK_BYTES) return ERROR_BAD_PARAMETER;
        stack_bytes = fields[2];
        return 0;
    case SESSION_KILL:
    case SESSION_RAISE_EXCEPTION:
        if (!open_handles) return ERROR_BAD_STATE;
        if (window()->model.ends_calls_by < (request == SESSION_KILL ? BY_KILL : BY_EXCEPTION)) return ERROR_UNSUPPORTED;
        emulator_hang_up();
        __atomic_store_n(&killed, true, __ATOMIC_RELAXED);
        return 0;
    }
    return ERROR_UNSUPPORTED;
}

int remote_handle64_control(uint64_t handle, uint32_t request, void *data, uint32_t size) {
    if (request != CONTROL_LATENCY) return remote_handle_control(request, data, size);
    if (!window() || !handle || size != 8) return ERROR_BAD_PARAMETER;
    window()->cpu_is_kept_awake = *(const uint32_t *)data != 0;
    return 0;
}

int remote_handle_control(uint32_t request, void *data, uint32_t size) {
    uint32_t *fields = data;
    if (request != CONTROL_CAPABILITY || !window()) return ERROR_UNSUPPORTED;
    if (size != 12 || fields[0] != DOMAIN_CDSP) return ERROR_BAD_PARAMETER;
    const board_model *model = &window()->model;
    const uint32_t answers[] = {[HAS_DOMAIN] = 1, [HAS_UNSIGNED] = model->allows_unsigned,
                                [HAS_HVX_UNITS] = model->hvx_units, [HAS_VTCM_BYTES] = model->vtcm_bytes,
                                [HAS_ARCHITECTURE] = model->architecture};
    if (fields[1] >= sizeof answers / sizeof *answers) return ERROR_BAD_PARAMETER;
    fields[2] = answers[fields[1]];
    return 0;
}
