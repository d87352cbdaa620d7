// Votes on the DSP's clocks, and HVX's power.
#include "skel.h"

// By halide_hexagon_power_mode_t. Firmware without corners takes the shares of its maximum instead.
static const struct {
    uint8_t corner;
    int16_t latency;
    uint8_t mips_eighths, bandwidth_halves, bus_percent;
} MODES[] = {
    {SVS, 1000, 2, 1, 25},     {NOMINAL, 100, 3, 2, 50}, {TURBO, 10, 8, 8, 100},        {NO_CORNER, -1, 0, 0, 0},
    {SVS_PLUS, -1, 2, 2, 38},  {SVS2, -1, 1, 1, 13},     {NOMINAL_PLUS, -1, 5, 4, 75},
};

// Its address also names this client to the firmware.
static struct {
    qurt_mutex mutex;
    int hvx_users;
    bool has_class, voted_dcvs, voted_mips;
} __attribute__((aligned(8))) client;

void power_init(void) {
    qurt_mutex_init(&client.mutex);
}

static bool get(int type, hap_response *response) {
    *response = (hap_response){type};
    return !HAP_power_get(NULL, response);
}

static int send_hvx(bool on) {
    hap_request request = {SET_HVX};
    request.hvx_on = on;
    return HAP_power_set(&client, &request);
}

static int send_class(void) {
    hap_request request = {SET_CLIENT_CLASS};
    request.client_class = COMPUTE_CLIENT;
    int status = client.has_class ? 0 : HAP_power_set(&client, &request);
    client.has_class = !status;
    return status;
}

static int send_dcvs(int corner, int latency, bool scaling) {
    hap_request request = {SET_DCVS_V2};
    request.dcvs.enable = scaling;
    request.dcvs.option = scaling ? DCVS_POWER_SAVER : DCVS_PERFORMANCE;
    request.dcvs.set_latency = request.dcvs.set_corners = true;
    request.dcvs.latency = latency;
    request.dcvs.target_corner = corner;
    request.dcvs.min_corner = request.dcvs.max_corner = scaling ? NO_CORNER : corner;
    int status = HAP_power_set(&client, &request);
    if (!status) client.voted_dcvs = corner != NO_CORNER || !scaling;
    return status;
}

static bool withdraws_everything(const power_vote *vote) {
    return vote->set_mips && vote->set_bandwidth && vote->set_latency && asks_for_nothing(vote);
}

static int send_mips(const power_vote *vote) {
    hap_request request = {SET_MIPS_AND_BANDWIDTH};
    request.mips.set_mips = vote->set_mips != 0;
    request.mips.per_thread = vote->mips_per_thread;
    request.mips.total = vote->mips_total;
    request.mips.set_bandwidth = vote->set_bandwidth != 0;
    request.mips.bytes_per_second = (uint64_t)vote->megabytes_per_second << 20;
    request.mips.bus_percent = vote->bus_percent;
    request.mips.set_latency = vote->set_latency != 0;
    request.mips.latency = vote->latency;
    int status = HAP_power_set(&client, &request);
    if (!status) client.voted_mips = !withdraws_everything(vote);
    return status;
}

static int withdraw_mips(void) {
    power_vote nothing = {.set_mips = true, .set_bandwidth = true, .set_latency = true, .latency = -1};
    return client.voted_mips ? send_mips(&nothing) : 0;
}

static int send_shares(int mode) {
    hap_response mips, bandwidth;
    if (!get(GET_MAX_MIPS, &mips) || !get(GET_MAX_BANDWIDTH, &bandwidth)) return ERROR_ON_DSP + ERROR_UNSUPPORTED;
    // Old firmware understates both, so they get the floors that Halide's own skel gives them.
    uint32_t per_thread = (mips.word > 500 ? mips.word : 500) * MODES[mode].mips_eighths / 8;
    uint64_t bytes = bandwidth.wide ? bandwidth.wide : 1000000000;
    while (bytes < 1000000000) bytes *= 8;
    power_vote vote = {.set_mips = true, .set_bandwidth = true, .set_latency = true, .latency = MODES[mode].latency};
    vote.mips_per_thread = per_thread;
    vote.mips_total = 2 * per_thread;
    vote.megabytes_per_second = (bytes * MODES[mode].bandwidth_halves / 2) >> 20;
    vote.bus_percent = MODES[mode].bus_percent;
    return send_mips(&vote);
}

static int cast_vote(const power_vote *vote) {
    int status = send_class(), mode = vote->mode;
    if (status) return status;
    if (mode == MODE_EXPLICIT) {
        // A vote for nothing is how a program withdraws, so it must not pin the clock.
        bool scaling = vote->clock_scaling || asks_for_nothing(vote);
        // Firmware without DCVS refuses this, and has no scaling to turn off.
        if (!scaling || client.voted_dcvs) send_dcvs(NO_CORNER, -1, scaling);
        return send_mips(vote);
    }
    if ((status = withdraw_mips())) return status;
    if (mode < 0 || mode >= (int)(sizeof MODES / sizeof *MODES)) mode = MODE_DEFAULT;
    status = send_dcvs(MODES[mode].corner, MODES[mode].latency, vote->clock_scaling || mode == MODE_DEFAULT);
    return !status || mode == MODE_DEFAULT ? 0 : send_shares(mode);
}

int power_cast_vote(const power_vote *vote) {
    qurt_mutex_lock(&client.mutex);
    int status = cast_vote(vote);
    qurt_mutex_unlock(&client.mutex);
    return status;
}

// A surplus "off" is ignored: a negative count would keep every later "on" from the firmware.
int power_hvx(bool on) {
    qurt_mutex_lock(&client.mutex);
    int status = client.hvx_users == !on ? send_hvx(on) : 0;
    if (on ? !status : client.hvx_users) client.hvx_users += on ? 1 : -1;
    qurt_mutex_unlock(&client.mutex);
    return status;
}

int power_release(void) {
    qurt_mutex_lock(&client.mutex);
    int hvx = client.hvx_users ? send_hvx(false) : 0;
    client.hvx_users = 0;
    int mips = withdraw_mips();
    int dcvs = client.voted_dcvs ? send_dcvs(NO_CORNER, -1, true) : 0;
    qurt_mutex_unlock(&client.mutex);
    return hvx ? hvx : mips ? mips : dcvs;
}

void power_read(uint32_t values[2]) {
    hap_response response;
    values[0] = get(GET_CLOCK_HZ, &response) ? response.word : 0;
    values[1] = get(GET_DCVS_ENABLED, &response) ? response.flag : -1;
}
