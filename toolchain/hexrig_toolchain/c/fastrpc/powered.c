#include "powered.h"

enum { SYS_SIGTIMEDWAIT = 137, BLOCK = 0, UNBLOCK = 1, ROUND_TRIPS = 15 };
enum { SIGNAL_HUP = 1, SIGNAL_INT = 2, SIGNAL_PIPE = 13, SIGNAL_ALRM = 14, SIGNAL_TERM = 15 };
#define BIT(signal) (1ull << ((signal) - 1))

static const uint64_t STOPS =
    BIT(SIGNAL_HUP) | BIT(SIGNAL_INT) | BIT(SIGNAL_PIPE) | BIT(SIGNAL_ALRM) | BIT(SIGNAL_TERM);
static posix_mutex mutex;
static bool held, counting;

static void release_if_held(void) {
    skel_reply reply;
    if (!held) return;
    if (session_ask(METHOD_RELEASE, NO_REQUEST, &reply) && counting) REPORT("events_are_good", reply.values[0]);
    hexrig_session_keep_cpu_awake(false);
    held = false;
}

static _Noreturn void leave(long status) {
    save_report();
    for (;;) syscall(SYS_EXIT_GROUP, status);
}

// The first thread is inside a call to the DSP, so another one has to give the power back.
static void *await_signal(void *unused) {
    long number;
    while ((number = syscall(SYS_SIGTIMEDWAIT, &STOPS, 0L, 0L, 8L)) <= 0) {}
    // If the DSP takes no more calls, the alarm ends this process, and the DSP drops the votes with its own.
    linux_start_timer(TIMER_REAL, 1500000);
    syscall(SYS_SIGPROCMASK, (long)UNBLOCK, (uint64_t[]){BIT(SIGNAL_ALRM)}, 0L, 8L);
    pthread_mutex_lock(&mutex);
    skel_reply reply;
    if (held && session_ask(METHOD_STOP, NO_REQUEST, &reply)) {
        // HVX should not go off under a pipeline that is about to finish.
        for (int waited = 0; waited < 30 && hexrig_session_is_busy(); waited++) usleep(10000);
    }
    release_if_held();
    leave(128 + number);
}

void release_power_on_signals(void) {
    unsigned long thread;
    syscall(SYS_SIGPROCMASK, (long)BLOCK, &STOPS, 0L, 8L);
    if (pthread_create(&thread, NULL, await_signal, NULL)) abort();
}

_Noreturn void fail_with_session_problem(void) {
    report_text("fastrpc_failure", hexrig_session_problem());
    leave(0);
}

static skel_reply ask(int method, remote_arg request) {
    skel_reply reply;
    if (!session_ask(method, request, &reply)) fail_with_session_problem();
    return reply;
}

static power_vote vote_of(const job *work) {
    power_vote vote = {work->power_mode, work->clock_scaling};
    if (work->mips >= 0) {
        vote.set_mips = true;
        vote.mips_total = work->mips;
        vote.mips_per_thread = work->mips / 2;
    }
    if (work->bandwidth >= 0) {
        vote.set_bandwidth = true;
        vote.megabytes_per_second = work->bandwidth;
        vote.bus_percent = 100;
    }
    vote.set_latency = work->latency >= 0;
    vote.latency = work->latency;
    return vote;
}

// Which clock a mode should give is known only from what the other modes give.
static void survey_clocks(void) {
    skel_reply reply;
    uint32_t hz[SURVEYED_MODES];
    if (!hexrig_session_call(METHOD_SURVEY, NO_REQUEST, NO_BUFFERS, (buffers){&BYTES_OF(hz), 1}, &reply)) {
        fail_with_session_problem();
    }
    for (int i = 0; i < SURVEYED_MODES; i++) REPORT("mode_clock", hz[i]);
}

static void cast_vote(const power_vote *vote) {
    bool for_nothing = vote->mode == MODE_EXPLICIT ? asks_for_nothing(vote) : vote->mode == MODE_AS_NEW;
    if (!for_nothing) survey_clocks();
    REPORT("vote_status", (uint32_t)ask(METHOD_VOTE, BYTES_OF(*vote)).status);
    REPORT("vote_mode", vote->mode);
    // The firmware's clock scaling needs the performance counters for itself.
    REPORT("vote_pins_clock", counting = !vote->clock_scaling && !for_nothing);
    if (counting) ask(METHOD_COUNTERS, NO_REQUEST);
}

void take_power(const job *work) {
    pthread_mutex_lock(&mutex);
    held = true;
    thread_request threads = {work->threads, work->priority};
    REPORT("dsp_threads", ask(METHOD_THREADS, BYTES_OF(threads)).values[0]);
    power_vote vote = vote_of(work);
    if (vote.mode != MODE_EXPLICIT || vote.set_mips || vote.set_bandwidth || vote.set_latency) cast_vote(&vote);
    hexrig_session_keep_cpu_awake(true);
    int32_t on = 1, refused = ask(METHOD_HVX, BYTES_OF(on)).status;
    if (refused) {
        release_if_held();
        char message[100];
        snprintf(message, sizeof message, "The DSP did not power HVX on (error 0x%x).", refused);
        report_text("fastrpc_failure", message);
        leave(0);
    }
    pthread_mutex_unlock(&mutex);
    for (int i = 0; i < ROUND_TRIPS && work->timed; i++) {
        int64_t start = monotonic_nanoseconds();
        ask(METHOD_PING, NO_REQUEST);
        REPORT("round_trip", monotonic_nanoseconds() - start);
    }
}

void release_power(void) {
    pthread_mutex_lock(&mutex);
    // Read last, since a device that has grown hot lowers its clock.
    skel_reply reply;
    if (session_ask(METHOD_READ_POWER, NO_REQUEST, &reply)) REPORT("clock", reply.values[0], (int32_t)reply.values[1]);
    release_if_held();
    pthread_mutex_unlock(&mutex);
}
