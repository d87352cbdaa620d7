// The firmware's side of power, HVX and VTCM. It records each call, and refuses what hardware would.
#include "firmware.h"

// By corner, as a Snapdragon 865 roughly has them.
static const uint16_t MEGAHERTZ[] = {576, 365, 576, 768, 960, 1171, 1325, 1459};
enum { MAX_MIPS = 1459, QURT_FATAL = -1, VTCM_ALIGNMENT = 2048 };

volatile uint32_t hvx_switches;
static int corner;
static bool scaling = true, has_mips_vote;

static int set_dcvs(const hap_request *request) {
    if (!box->model.has_corners) return ERROR_ON_DSP + ERROR_UNSUPPORTED;
    int target = request->dcvs.set_corners ? request->dcvs.target_corner : corner;
    if (target >= (int)(sizeof MEGAHERTZ / sizeof *MEGAHERTZ)) return ERROR_ON_DSP + ERROR_BAD_PARAMETER;
    record_event(EVENT_DCVS, target, request->dcvs.enable, request->dcvs.set_latency ? request->dcvs.latency : -1);
    if (box->model.obeys_votes) corner = target, scaling = request->dcvs.enable;
    return 0;
}

int HAP_power_set(void *context, hap_request *request) {
    if (!context) return ERROR_ON_DSP + ERROR_NULL_CONTEXT;
    switch (request->type) {
    case SET_HVX:
        record_event(EVENT_HVX, request->hvx_on, 0, 0);
        if (hvx_switches % 2 != !!request->hvx_on) hvx_switches++;
        return 0;
    case SET_CLIENT_CLASS:
        record_event(EVENT_CLASS, request->client_class, 0, 0);
        return 0;
    case SET_DCVS_V2:
        return set_dcvs(request);
    case SET_MIPS_AND_BANDWIDTH: {
        int64_t mips = request->mips.set_mips ? (int64_t)request->mips.total : -1;
        int64_t bandwidth = request->mips.set_bandwidth ? (int64_t)(request->mips.bytes_per_second >> 20) : -1;
        int latency = request->mips.set_latency ? request->mips.latency : -1;
        record_event(EVENT_MIPS, mips, bandwidth, latency);
        has_mips_vote = mips > 0 || bandwidth > 0 || latency >= 0;
        return 0;
    }
    }
    return ERROR_ON_DSP + ERROR_UNSUPPORTED;
}

int HAP_power_get(void *context, hap_response *response) {
    switch (response->type) {
    case GET_MAX_MIPS: response->word = MAX_MIPS; break;
    case GET_MAX_BANDWIDTH: response->wide = 12000ull << 20; break;
    case GET_CLOCK_HZ: response->word = MEGAHERTZ[corner] * 1000000u; break;
    case GET_DCVS_ENABLED: response->flag = scaling && box->model.has_corners; break;
    default: return ERROR_ON_DSP + ERROR_UNSUPPORTED;
    }
    record_event(EVENT_READ, response->type, 0, 0);
    return 0;
}

// What a process still holds goes when it ends.
void drop_votes(void) {
    bool hvx = hvx_switches % 2, vote = corner || !scaling || has_mips_vote;
    if (hvx || vote) record_event(EVENT_DROPPED, hvx, vote, 0);
}

int qurt_hvx_lock(int mode) {
    if (hvx_switches % 2 && mode == 1) return 0;
    log_text(mode == 1 ? "qurt_hvx_lock was called while HVX had no power\n" : "HVX has only its 128-byte mode\n");
    return QURT_FATAL;
}

int qurt_hvx_unlock(void) {
    return 0;
}

void *HAP_request_VTCM(unsigned size, unsigned single_page) {
    return size <= box->model.vtcm_bytes ? memalign(VTCM_ALIGNMENT, (size + 4095) & -4096) : NULL;
}

int HAP_release_VTCM(void *block) {
    free(block);
    return 0;
}
