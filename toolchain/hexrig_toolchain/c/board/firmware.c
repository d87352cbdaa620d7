// The DSP's process: it takes calls from the mailbox, and ends on a fault as a real one does.
#include "firmware.h"
#include "qemu/board_trial.h"

typedef int (*skel_entry)(uint64_t handle, uint32_t word, remote_arg *arguments);
typedef struct {
    module *library;
    skel_entry entry;
    uint64_t handle;
} skel;

enum { SPINS = 10000, ROOM_FOR_LAST_WORDS = 1024 };

mailbox *box;
static int calls_in_flight;

// The log belongs to the CPU too, which reads it only after a failure.
void log_text(const char *text) {
    uint32_t used = box->system_log_bytes;
    while (*text && used < SYSTEM_LOG_BYTES - 1) box->system_log[used++] = *text++;
    box->system_log[used] = 0;
    box->system_log_bytes = used;
}

void log_hex(uint32_t number) {
    char digits[11] = "", *first = digits + 10;
    do *--first = "0123456789abcdef"[number & 15];
    while (number >>= 4);
    log_text("0x");
    log_text(first);
}

// It keeps the latest lines.
void HAP_debug(const char *message, int level, const char *file, int line) {
    static qurt_mutex mutex;
    size_t size = strlen(message), room = SYSTEM_LOG_BYTES - ROOM_FOR_LAST_WORDS;
    if (!size || size > room) return;
    qurt_mutex_lock(&mutex);
    if (box->system_log_bytes + size > room) box->system_log_bytes = 0;
    log_text(message);
    if (message[size - 1] != '\n') log_text("\n");
    qurt_mutex_unlock(&mutex);
}

// Of several threads that fail at once, one speaks.
static void claim_last_words(void) {
    static thread *speaker;
    thread *self = this_thread() ?: (thread *)box, *none = NULL;
    while (speaker != self &&
           !__atomic_compare_exchange_n(&speaker, &none, self, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST)) {
        none = NULL;
        syscall(SYS_SCHED_YIELD);
    }
}

_Noreturn void end_process(const char *last_words) {
    claim_last_words();
    log_text(last_words);
    drop_votes();
    for (;;) syscall(SYS_EXIT_GROUP, 0);
}

static void crash(int number, void *information, void *context) {
    claim_last_words();
    uint8_t *address = ((uint8_t **)information)[3];
    thread *self = this_thread();
    if (number == SIGNAL_ABRT) end_process("abort() was called\n");
    log_text("Process on cDSP CRASHED\nIt crashed due to: ");
    if (number == SIGNAL_SEGV && self && self->guard <= address && address < self->bottom) {
        log_text("stack overflow: a thread needs more than its ");
        log_hex(self->top - self->bottom);
        log_text(" bytes");
    } else if (number == SIGNAL_SEGV || number == SIGNAL_BUS) {
        log_text("bad memory access to ");
        log_hex((uintptr_t)address);
    } else {
        log_text("illegal instruction");
    }
    log_text("\n");
    log_crash_place(linux_signal_pc(context));
    end_process("");
}

static uint32_t open_skel(const remote_arg *parts, uint32_t *handle) {
    skel opened = {load_module(parts[0].data, parts[3].data, parts[3].size, false)};
    if (!opened.library || !(opened.entry = dlsym(opened.library, parts[1].data))) {
        log_text(dlerror());
        log_text("\n");
        return ERROR_ON_DSP + (opened.library ? ERROR_NO_SYMBOL : ERROR_CANNOT_LOAD);
    }
    remote_arg arguments[] = {{{&(int32_t){parts[2].size}, 4}}, parts[2], {}};
    uint32_t result = opened.entry(0, REMOTE_OPEN_WORD, arguments);
    opened.handle = arguments[2].handle;
    if (!result) *handle = (uintptr_t)memcpy(malloc(sizeof opened), &opened, sizeof opened);
    return result;
}

static uint32_t perform(slot *s, remote_arg *arguments) {
    if (s->operation == OPERATION_OPEN) return open_skel(arguments, &s->handle);
    skel *opened = (skel *)s->handle;
    if (s->operation == OPERATION_INVOKE) {
        return board_trial_invoke(opened->entry, opened->handle, s->word, arguments, this_thread()->bottom);
    }
    uint32_t result = opened->entry(0, REMOTE_CLOSE_WORD, &(remote_arg){.handle = opened->handle});
    dlclose(opened->library);
    free(opened);
    return result;
}

static void take_calls(void *argument) {
    slot *s = argument;
    thread *self = this_thread();
    remote_arg *arguments = malloc(2 * REMOTE_MAX_BUFFERS * sizeof *arguments);
    calibrate_cycles(self);
    for (;;) {
        while (!await_turn(s, DSP_TURN, SPINS, NULL)) {}
        if (!__atomic_fetch_add(&calls_in_flight, 1, __ATOMIC_SEQ_CST)) box->system_log[0] = box->system_log_bytes = 0;
        map_arguments(s, arguments);
        uint32_t before[3], after[3], switches = hvx_switches;
        counters_skip(before);
        s->result = perform(s, arguments);
        counters_skip(after);
        if (after[2] != before[2] && switches % 2 == 0 && switches == hvx_switches) {
            end_process("an HVX instruction ran while HVX had no power\n");
        }
        unmap_files(s, arguments);
        self->counting = false;
        __atomic_fetch_sub(&calls_in_flight, 1, __ATOMIC_SEQ_CST);
        pass_turn(s, CPU_TURN);
    }
}

static void *map_shared(int file, size_t size) {
    const long read_write = 3, shared = 1;
    long address = syscall(SYS_MMAP, 0, size, read_write, shared, file, 0);
    if (address == -1) syscall(SYS_EXIT_GROUP, 1);
    return (void *)address;
}

int main(void) {
    box = map_shared(WINDOW_FD, WINDOW_BYTES);
    events = map_shared(RECORD_FD, sizeof *events);
    hide_shared_memory();
    const int crashes[] = {SIGNAL_ILL, SIGNAL_TRAP, SIGNAL_ABRT, SIGNAL_BUS, SIGNAL_FPE, SIGNAL_SEGV};
    for (size_t i = 0; i < sizeof crashes / sizeof *crashes; i++) linux_handle_signal(crashes[i], crash);
    linux_handle_signal(SIGNAL_VTALRM, fold_counters);

    board_trial_open();
    static thread *takers[SLOTS];
    for (uint8_t index; syscall(SYS_READ, LINK_FD, &index, 1) == 1;) {
        if (takers[index]) {
            syscall(SYS_TKILL, takers[index]->id, SIGNAL_VTALRM);
        } else {
            takers[index] = start_call_thread(take_calls, &box->slots[index]);
        }
    }
    end_process("");
}
