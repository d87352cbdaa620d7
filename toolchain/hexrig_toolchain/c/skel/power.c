// Votes on the DSP's clocks, and HVX's power.
#include "skel.h"

// Firmware without corners takes the shares of its maximum instead.
static const struct {
    uint8_t corner;
    uint16_t latency;
    uint8_t mips_sixteenths, bandwidth_halves, bus_percent;
} MODES[MODE_COUNT] = {
    [MODE_LOW_2] = {SVS2, NO_LATENCY, 2, 1, 13},
    [MODE_LOW] = {SVS, 1000, 4, 1, 25},
    [MODE_LOW_PLUS] = {SVS_PLUS, NO_LATENCY, 5, 2, 38},
    [MODE_NOMINAL] = {NOMINAL, 100, 6, 2, 50},
    [MODE_NOMINAL_PLUS] = {NOMINAL_PLUS, NO_LATENCY, 10, 4, 75},
    [MODE_TURBO] = {TURBO, LEAST_LATENCY, 16, 8, 100},
    [MODE_TURBO_PLUS] = {TURBO_PLUS, LEAST_LATENCY, 16, 8, 100},
    [MODE_MAX] = {HIGHEST_CORNER, LEAST_LATENCY, 16, 8, 100},
    [MODE_AS_NEW] = {NOMINAL, NO_LATENCY, 6, 2, 50},
    [MODE_NO_VOTE] = {NO_CORNER, NO_LATENCY},
};

// Its address also names this client to the firmware.
static struct {
    qurt_mutex mutex;
    int hvx_users;
    bool has_begun, voted_dcvs, voted_bus, voted_mips, latency_by_dcvs, latency_by_mips;
} __attribute__((aligned(8))) client;

void power_init(void) {
    qurt_mutex_init(&client.mutex);
}

static bool get(int type, hap_response *response) {
    *response = (hap_response){type};
    return !HAP_power_get(NULL, response);
}

static uint32_t clock_hz(void) {
    hap_response response;
    return get(GET_CLOCK_HZ, &response) ? response.word : 0;
}

static int send_hvx(bool on) {
    hap_request request = {SET_HVX};
    request.hvx_on = on;
    return HAP_power_set(&client, &request);
}

// A new process holds a NOMINAL vote, and the highest vote wins. Up to SM8350 that one stays until it is cancelled on
// the NULL context. Later chips refuse that, and drop it at the first other request.
static int begin_voting(void) {
    if (client.has_begun) return 0;
    HAP_power_set(NULL, &(hap_request){SET_DCVS_V2});
    hap_request request = {SET_CLIENT_CLASS};
    request.client_class = COMPUTE_CLIENT;
    int status = HAP_power_set(&client, &request);
    client.has_begun = !status;
    return status;
}

static hap_corners corners_for(int corner, bool scaling) {
    int bound = scaling ? NO_CORNER : corner;
    return (hap_corners){true, .target = corner, bound, bound};
}

// `with_bus` takes the newer request, without which the bus of a v79 goes no higher than TURBO_PLUS.
static int send_dcvs(int corner, int latency, bool scaling, bool with_bus) {
    // Latency is voted by one kind of request at a time, so this one names it only to vote or to withdraw.
    bool set_latency = latency != NO_LATENCY || client.latency_by_dcvs;
    int option = scaling ? DCVS_POWER_SAVER : DCVS_PERFORMANCE;
    hap_corners corners = corners_for(corner, scaling);
    hap_request request = {with_bus ? SET_DCVS_V3 : SET_DCVS_V2};
    if (with_bus) {
        request.dcvs_v3 = (hap_dcvs_v3){true, scaling, option, set_latency, latency, corners, corners};
    } else {
        request.dcvs = (hap_dcvs_v2){scaling, option, set_latency, latency, corners};
    }
    int status = HAP_power_set(&client, &request);
    if (status) return status;
    client.voted_dcvs = corner != NO_CORNER || !scaling;
    client.voted_bus = with_bus && corner != NO_CORNER;
    client.latency_by_dcvs = latency != NO_LATENCY;
    return 0;
}

static int withdraw_dcvs(void) {
    return client.voted_dcvs ? send_dcvs(NO_CORNER, NO_LATENCY, true, client.voted_bus) : 0;
}

static int send_mips(const power_vote *vote) {
    int latency = vote->latency < 0 || vote->latency > NO_LATENCY ? NO_LATENCY : vote->latency;
    hap_request request = {SET_MIPS_AND_BANDWIDTH};
    request.mips.set_mips = vote->set_mips != 0;
    request.mips.per_thread = vote->mips_per_thread;
    request.mips.total = vote->mips_total;
    request.mips.set_bandwidth = vote->set_bandwidth != 0;
    request.mips.bytes_per_second = (uint64_t)vote->megabytes_per_second << 20;
    request.mips.bus_percent = vote->bus_percent;
    request.mips.set_latency = vote->set_latency && (latency != NO_LATENCY || client.latency_by_mips);
    request.mips.latency = latency < LEAST_LATENCY ? LEAST_LATENCY : latency;
    int status = HAP_power_set(&client, &request);
    if (status) return status;
    client.voted_mips = !(vote->set_mips && vote->set_bandwidth && vote->set_latency && asks_for_nothing(vote));
    if (vote->set_latency) client.latency_by_mips = latency != NO_LATENCY;
    return 0;
}

static int withdraw_mips(void) {
    power_vote nothing = {.set_mips = true, .set_bandwidth = true, .set_latency = true, .latency = NO_LATENCY};
    return client.voted_mips ? send_mips(&nothing) : 0;
}

static int send_shares(int mode) {
    hap_response mips, bandwidth;
    if (!get(GET_MAX_MIPS, &mips) || !get(GET_MAX_BANDWIDTH, &bandwidth)) return ERROR_ON_DSP + ERROR_UNSUPPORTED;
    // Old firmware understates both, so they get the floors that Halide's own skel gives them.
    uint32_t per_thread = (mips.word > 500 ? mips.word : 500) * MODES[mode].mips_sixteenths / 16;
    uint64_t bytes = bandwidth.wide ? bandwidth.wide : 1000000000;
    while (bytes < 1000000000) bytes *= 8;
    power_vote vote = {.set_mips = true, .set_bandwidth = true, .set_latency = true, .latency = MODES[mode].latency};
    vote.mips_per_thread = per_thread;
    vote.mips_total = 2 * per_thread;
    vote.megabytes_per_second = (bytes * MODES[mode].bandwidth_halves / 2) >> 20;
    vote.bus_percent = MODES[mode].bus_percent;
    return send_mips(&vote);
}

// Firmware that refuses a corner above TURBO gets the next lower one.
static int send_mode(int mode, bool scaling) {
    int corner = MODES[mode].corner;
    while (send_dcvs(corner, MODES[mode].latency, scaling, false)) {
        if (corner <= TURBO) return mode == MODE_NO_VOTE ? 0 : send_shares(mode);
        corner = corner > TURBO_PLUS ? TURBO_PLUS : TURBO;
    }
    return 0;
}

static int cast_vote(const power_vote *vote) {
    int status = begin_voting(), mode = vote->mode;
    if (status || (client.voted_bus && (status = withdraw_dcvs()))) return status;
    if (mode == MODE_EXPLICIT) {
        // A vote for nothing is how a program withdraws, so it must not pin the clock.
        bool scaling = vote->clock_scaling || asks_for_nothing(vote);
        // Firmware without DCVS refuses this, and has no scaling to turn off.
        if (!scaling || client.voted_dcvs) send_dcvs(NO_CORNER, NO_LATENCY, scaling, false);
        return send_mips(vote);
    }
    if ((status = withdraw_mips())) return status;
    if (mode < 0 || mode >= MODE_COUNT) mode = MODE_NO_VOTE;
    bool scaling = vote->clock_scaling || mode == MODE_NO_VOTE || mode == MODE_AS_NEW;
    if (MODES[mode].corner > TURBO && !send_dcvs(MODES[mode].corner, MODES[mode].latency, scaling, true)) return 0;
    return send_mode(mode, scaling);
}

int power_cast_vote(const power_vote *vote) {
    qurt_mutex_lock(&client.mutex);
    int status = cast_vote(vote);
    qurt_mutex_unlock(&client.mutex);
    return status;
}

int power_survey(uint32_t clocks[SURVEYED_MODES]) {
    static const uint8_t RISING[SURVEYED_MODES] = {MODE_LOW_2,        MODE_LOW,   MODE_LOW_PLUS,   MODE_NOMINAL,
                                                   MODE_NOMINAL_PLUS, MODE_TURBO, MODE_TURBO_PLUS, MODE_MAX};
    qurt_mutex_lock(&client.mutex);
    int status = begin_voting();
    for (int i = 0; i < SURVEYED_MODES; i++) clocks[i] = status || send_mode(RISING[i], false) ? 0 : clock_hz();
    qurt_mutex_unlock(&client.mutex);
    return status;
}

// A surplus "off" is ignored: a negative count would keep every later "on" from the firmware.
int power_hvx(bool on) {
    qurt_mutex_lock(&client.mutex);
    int status = client.hvx_users == !on ? send_hvx(on) : 0;
    if (on ? !status : client.hvx_users) client.hvx_users += on ? 1 : -1;
    if (!client.hvx_users) vtcm_give_back();
    qurt_mutex_unlock(&client.mutex);
    return status;
}

int power_release(void) {
    qurt_mutex_lock(&client.mutex);
    int hvx = client.hvx_users ? send_hvx(false) : 0;
    client.hvx_users = 0;
    vtcm_give_back();
    int mips = withdraw_mips(), dcvs = withdraw_dcvs();
    qurt_mutex_unlock(&client.mutex);
    return hvx ? hvx : mips ? mips : dcvs;
}

void power_read(uint32_t values[2]) {
    hap_response response;
    values[0] = clock_hz();
    values[1] = get(GET_DCVS_ENABLED, &response) ? response.flag : -1;
}
