// The firmware's side of power and HVX. It records each call, and refuses what hardware would.
#include "firmware.h"

// By corner: roughly a Snapdragon 865's, and a later chip's, whose TURBO and TURBO_PLUS are those measured on SM8550.
enum { CORNERS = TURBO_PLUS + 2 };
static const uint32_t KILOHERTZ[2][CORNERS] = {
    {0, 364800, 576000, 768000, 960000, 1171200, 1324800, 1459200, 1459200},
    {0, 384000, 614400, 806400, 998400, 1209600, 1401600, 1478400, 1593600},
};
enum { MAX_MIPS = 1459, QURT_FATAL = -1, MAX_CLIENTS = 16 };
static const int UNSUPPORTED = ERROR_ON_DSP + ERROR_UNSUPPORTED, REFUSED = ERROR_ON_DSP + ERROR_BAD_PARAMETER;

// Each context is a client of its own. The first is the NULL context, which holds FastRPC's start-up vote.
typedef struct {
    void *context;
    int corner, mips_corner;
    bool pins_clock, uses_hvx, has_mips_vote, latency_by_dcvs, latency_by_mips;
} client;

volatile uint32_t hvx_switches;
static client clients[MAX_CLIENTS] = {{.corner = NOMINAL}};
static qurt_mutex mutex;

static bool is_after_sm8350(void) {
    return box->model.architecture > 0x68;
}

// A corner that the chip lacks falls back to its highest.
static uint32_t kilohertz_at(int corner) {
    int highest = box->model.architecture >= 0x79 ? CORNERS - 1 : TURBO_PLUS;
    return KILOHERTZ[is_after_sm8350()][corner < highest ? corner : highest];
}

// The highest vote wins, whether it is this process's or another's.
uint32_t clock_hz(void) {
    int corner = box->model.other_corner ?: SVS2;
    for (const client *c = clients; c < clients + MAX_CLIENTS; c++) {
        if (c->corner > corner) corner = c->corner;
        if (c->mips_corner > corner) corner = c->mips_corner;
    }
    return 1000 * kilohertz_at(box->model.obeys_votes ? corner : NOMINAL);
}

static bool scales_clock(void) {
    bool pinned = false;
    for (const client *c = clients; c < clients + MAX_CLIENTS; c++) pinned |= c->pins_clock;
    return box->model.has_corners && !(pinned && box->model.obeys_votes);
}

// Latency has a range, and is voted by one kind of request at a time.
static bool vote_latency(uint32_t latency, bool *by_this_kind, bool by_the_other) {
    if (latency < LEAST_LATENCY || latency > NO_LATENCY || (by_the_other && latency != NO_LATENCY)) return false;
    *by_this_kind = latency != NO_LATENCY;
    return true;
}

static int set_dcvs(client *c, const hap_dcvs_v2 *request) {
    if (!box->model.has_corners) return UNSUPPORTED;
    if (c == clients && !memcmp(request, &(hap_dcvs_v2){}, sizeof *request)) {
        record_event(EVENT_START_UP_CANCELLED, 0, 0, 0);
        *c = (client){};
        return 0;
    }
    if (request->set_latency && !vote_latency(request->latency, &c->latency_by_dcvs, c->latency_by_mips)) return REFUSED;
    if (request->core.is_set) c->corner = request->core.target;
    c->pins_clock = !request->enable;
    record_event(EVENT_DCVS, c->corner, request->enable, 0);
    return 0;
}

static int set_dcvs_v3(client *c, const hap_dcvs_v3 *v3) {
    if (box->model.architecture < 0x68) return UNSUPPORTED;
    bool enable = v3->set_enable ? v3->enable : !c->pins_clock;
    int status = set_dcvs(c, &(hap_dcvs_v2){enable, v3->option, v3->set_latency, v3->latency, v3->core});
    if (!status && v3->bus.is_set && v3->bus.target) record_event(EVENT_BUS, v3->bus.target, 0, 0);
    return status;
}

static int set_mips(client *c, const hap_request *request) {
    int64_t mips = request->mips.set_mips ? (int64_t)request->mips.total : -1;
    int64_t bandwidth = request->mips.set_bandwidth ? (int64_t)(request->mips.bytes_per_second >> 20) : -1;
    int latency = request->mips.set_latency ? request->mips.latency : NO_LATENCY;
    if (request->mips.set_latency && !vote_latency(latency, &c->latency_by_mips, c->latency_by_dcvs)) return REFUSED;
    record_event(EVENT_MIPS, mips, bandwidth, latency == NO_LATENCY ? -1 : latency);
    c->has_mips_vote = mips > 0 || bandwidth > 0 || latency != NO_LATENCY;
    if (mips < 0) return 0;
    c->mips_corner = NO_CORNER;
    while (c->mips_corner < TURBO_PLUS && kilohertz_at(c->mips_corner) / 1000 < request->mips.per_thread) c->mips_corner++;
    return 0;
}

static int set_hvx(client *voter, bool on) {
    record_event(EVENT_HVX, on, 0, 0);
    voter->uses_hvx = on;
    for (const client *c = clients; c < clients + MAX_CLIENTS; c++) on |= c->uses_hvx;
    if (hvx_switches % 2 != on) hvx_switches++;
    return 0;
}

static int set_power(void *context, const hap_request *request) {
    if (is_after_sm8350() && !context) return ERROR_ON_DSP + ERROR_NULL_CONTEXT;
    if (is_after_sm8350()) clients[0] = (client){};
    client *c = clients + !!context;
    while (c < clients + MAX_CLIENTS && c->context && c->context != context) c++;
    if (c == clients + MAX_CLIENTS) return ERROR_ON_DSP + ERROR_NO_MEMORY;
    c->context = context;
    switch (request->type) {
    case SET_HVX: return set_hvx(c, request->hvx_on);
    case SET_CLIENT_CLASS: return record_event(EVENT_CLASS, request->client_class, 0, 0), 0;
    case SET_DCVS_V2: return set_dcvs(c, &request->dcvs);
    case SET_DCVS_V3: return set_dcvs_v3(c, &request->dcvs_v3);
    case SET_MIPS_AND_BANDWIDTH: return set_mips(c, request);
    }
    return UNSUPPORTED;
}

int HAP_power_set(void *context, hap_request *request) {
    qurt_mutex_lock(&mutex);
    int status = set_power(context, request);
    qurt_mutex_unlock(&mutex);
    return status;
}

int HAP_power_get(void *context, hap_response *response) {
    switch (response->type) {
    case GET_MAX_MIPS: response->word = MAX_MIPS; break;
    case GET_MAX_BANDWIDTH: response->wide = 12000ull << 20; break;
    case GET_CLOCK_HZ: response->word = box->model.tells_its_clock ? clock_hz() : 0; break;
    case GET_DCVS_ENABLED: response->flag = scales_clock(); break;
    default: return UNSUPPORTED;
    }
    record_event(EVENT_READ, response->type, 0, 0);
    return 0;
}

// What a process still holds goes when it ends.
void drop_votes(void) {
    bool hvx = hvx_switches % 2, vote = false;
    for (const client *c = clients + 1; c < clients + MAX_CLIENTS; c++) vote |= c->corner || c->pins_clock || c->has_mips_vote;
    if (hvx || vote) record_event(EVENT_DROPPED, hvx, vote, 0);
}

int qurt_hvx_get_units(void) {
    return box->model.hvx_units << 8;
}

int qurt_hvx_lock(int mode) {
    if (hvx_switches % 2 && mode == 1) return 0;
    log_text(mode == 1 ? "qurt_hvx_lock was called while HVX had no power\n" : "HVX has only its 128-byte mode\n");
    return QURT_FATAL;
}

int qurt_hvx_unlock(void) {
    return 0;
}
