#include "host.h"

enum { CURRENT_FOLDER = -100, CLOSE_ON_EXEC = 02000000 };

offload_settings settings = {.deadline_milliseconds = 60000};

static posix_mutex mutex;
static int users;
static bool exiting, has_vote;
static power_vote vote;
static int hvx_users;

__attribute__((constructor)) static void read_settings(void) {
    posix_location self;
    char path[4096];
    if (!dladdr(read_settings, &self)) return;
    int folder = strlen(self.file);
    while (folder && self.file[folder - 1] != '/') folder--;
    snprintf(path, sizeof path, "%.*shexrig_offload.settings", folder, self.file);
    long file = syscall(SYS_OPENAT, (long)CURRENT_FOLDER, path, (long)CLOSE_ON_EXEC);
    if (file < 0) return;
    syscall(SYS_READ, file, &settings, sizeof settings);
    syscall(SYS_CLOSE, file);
}

// Closing the skel gives back whatever power the program still holds.
__attribute__((destructor)) static void stop_dsp(void) {
    exiting = true;
    session_close();
}

bool call_dsp(int method, remote_arg request, buffers inputs, buffers outputs, skel_reply *reply) {
    if (!hexrig_session_call(method, request, inputs, outputs, reply)) {
        log_line(hexrig_session_problem());
        return false;
    }
    if (reply->log_bytes) fetch_log(reply->log_bytes, reply->status);
    return true;
}

static bool tell(int method, remote_arg request) {
    skel_reply reply;
    return call_dsp(method, request, NO_BUFFERS, NO_BUFFERS, &reply);
}

// The kernel ends the DSP's process with this one.
static void exit_as_stuck(void) {
    enum { DEVICE_FAILED = 4 };
    static const char text[] = "hexrig: The DSP did not answer in time and its process cannot be ended, so the program is.\n";
    syscall(SYS_WRITE, 2L, text, sizeof text - 1);
    syscall(SYS_EXIT_GROUP, (long)DEVICE_FAILED);
}

static bool start_dsp(void) {
    // Those still inside hold addresses in the process that has failed.
    while (__atomic_load_n(&users, __ATOMIC_SEQ_CST)) usleep(1000);
    session_set_deadline(settings.deadline_milliseconds, settings.exits_if_stuck ? exit_as_stuck : NULL);
    if (!session_open(SKEL_URI("libhalide_hexagon_remote_skel.so"))) {
        log_line(hexrig_session_problem());
        return false;
    }
    bool restored =
        tell(METHOD_THREADS, BYTES_OF(settings.threads)) && (!has_vote || tell(METHOD_VOTE, BYTES_OF(vote)));
    int32_t on = 1;
    for (int i = 0; i < hvx_users; i++) restored = restored && tell(METHOD_HVX, BYTES_OF(on));
    return restored && reload_modules();
}

bool enter_dsp(void) {
    pthread_mutex_lock(&mutex);
    bool ready = !exiting && (session_is_open() || start_dsp());
    if (ready) __atomic_add_fetch(&users, 1, __ATOMIC_SEQ_CST);
    pthread_mutex_unlock(&mutex);
    return ready;
}

void leave_dsp(void) {
    __atomic_sub_fetch(&users, 1, __ATOMIC_SEQ_CST);
}

EXPORTED void hexrig_offload_set_deadline(int milliseconds) {
    settings.deadline_milliseconds = milliseconds;
    session_set_deadline(milliseconds, NULL);
}

EXPORTED bool hexrig_offload_start(void) {
    bool ready = enter_dsp();
    if (ready) leave_dsp();
    return ready;
}

static void remember(int method, const void *request) {
    static posix_mutex memory_mutex;
    pthread_mutex_lock(&memory_mutex);
    if (method == METHOD_VOTE) vote = *(const power_vote *)request, has_vote = true;
    if (method == METHOD_THREADS) settings.threads.priority = ((const thread_request *)request)->priority;
    if (method == METHOD_HVX) hvx_users += *(const int32_t *)request ? 1 : -(hvx_users > 0);
    pthread_mutex_unlock(&memory_mutex);
}

int set_on_dsp(int method, remote_arg request) {
    skel_reply reply = {-1};
    if (enter_dsp()) {
        if (call_dsp(method, request, NO_BUFFERS, NO_BUFFERS, &reply) && !reply.status) remember(method, request.data);
        leave_dsp();
    }
    if (reply.status && !session_is_open()) print_problem();
    return reply.status;
}
