// An exported pipeline's session and its calls. Calls take turns, since each one keeps all of the DSP's threads busy.
#include "app/library.h"
#include "app/system.h"

typedef struct {
    remote_arg *items;
    int count;
} buffer_list;

static posix_mutex mutex;
// They outlast the session, and are sent to each new one.
static power_vote vote = {MODE_AS_NEW};
static thread_request threads;

static void close_if_dead(void) {
    pthread_mutex_lock(&mutex);
    if (!session_ask(METHOD_PING, NO_REQUEST, &(skel_reply){0})) session_close();
    pthread_mutex_unlock(&mutex);
}

__attribute__((constructor(102))) static void join_process(void) {
    static member self = {NULL, close_if_dead};
    hexrig_join_process(&self);
}

static int session_failure(void) {
    return hexrig_fail(DSP_FAILED, "%s", hexrig_session_problem());
}

static int tell(int method, remote_arg request, const char *refusal) {
    skel_reply reply;
    if (!session_ask(method, request, &reply)) return session_failure();
    return reply.status ? hexrig_fail(NO_DSP, "The DSP %s (error 0x%x).", refusal, reply.status) : 0;
}

static int send_vote(const power_vote *wanted) {
    return tell(METHOD_VOTE, BYTES_OF(*wanted), "refused the power mode");
}

static int send_threads(const thread_request *wanted) {
    return tell(METHOD_THREADS, BYTES_OF(*wanted), "refused the number of threads");
}

static int fail_to_open(void) {
    char path[2 * PATH_BYTES];
    snprintf(path, sizeof path, "%s/%s", hexrig_folder, hexrig_export.skel);
    if (!access(path, 0)) return hexrig_fail(NO_DSP, "%s", hexrig_session_problem());
    return hexrig_fail(NO_DSP, "There is no %s. It must lie beside the library as a file, so an APK needs "
                       "useLegacyPackaging.\n%s", path, hexrig_session_problem());
}

static int open_session(void) {
    if (session_is_open()) return 0;
    if (!hexrig_open_beside_library()) return fail_to_open();
    int32_t on = 1;
    // A pipeline runs without a vote too, and hexrig_set_power has told of a refusal.
    session_ask(METHOD_VOTE, BYTES_OF(vote), &(skel_reply){0});
    int status = send_threads(&threads) ?: tell(METHOD_HVX, BYTES_OF(on), "did not power HVX on");
    if (status) session_close();
    return status;
}

// Takes the mutex, which `leave` gives back.
static int enter(void) {
    pthread_mutex_lock(&mutex);
    if (!open_session()) return 0;
    // The DSP's process may have died while another library held it open.
    pthread_mutex_unlock(&mutex);
    hexrig_close_dead_sessions();
    pthread_mutex_lock(&mutex);
    return open_session();
}

static int leave(int status) {
    pthread_mutex_unlock(&mutex);
    if (status == DSP_FAILED) hexrig_close_dead_sessions();
    return status;
}

int hexrig_open(void) {
    return leave(enter());
}

void hexrig_close(void) {
    pthread_mutex_lock(&mutex);
    session_close();
    for (int i = 0; i < hexrig_export.metadata->num_arguments; i++) {
        if (hexrig_export.stagings[i].start) session_free(hexrig_export.stagings[i].start);
        hexrig_export.stagings[i] = (staging){0};
    }
    pthread_mutex_unlock(&mutex);
}

int hexrig_set_power(int mode) {
    if (mode < 0 || mode >= MODE_COUNT) {
        return hexrig_fail(halide_error_code_generic_error, "There is no power mode %d.", mode);
    }
    power_vote wanted = {mode};
    int status = enter() ?: send_vote(&wanted);
    if (!status) vote = wanted;
    return leave(status);
}

int hexrig_set_threads(int count) {
    enum { MOST_THREADS = 16 };
    if (count < 1 || count > MOST_THREADS) {
        return hexrig_fail(halide_error_code_generic_error, "Ask for 1 to %d threads, not %d.", MOST_THREADS, count);
    }
    thread_request wanted = {count};
    int status = enter() ?: send_threads(&wanted);
    if (!status) threads = wanted;
    return leave(status);
}

static bool is_scalar(int index) {
    return hexrig_export.metadata->arguments[index].kind == halide_argument_kind_input_scalar;
}

// A buffer without memory makes the call a bounds query, which touches no buffer's cells.
static int check_buffers(void **arguments, bool *is_query) {
    for (int i = 0; i < hexrig_export.metadata->num_arguments; i++) {
        if (is_scalar(i)) continue;
        const halide_buffer_t *buffer = arguments[i];
        int status = hexrig_check_buffer(buffer, &hexrig_export.metadata->arguments[i]);
        if (status) return status;
        *is_query |= !buffer->host;
    }
    return 0;
}

// Fills in the request, and lists each buffer's memory.
static int pack(void **arguments, bool is_query, app_request *request, buffer_list *inputs, buffer_list *outputs) {
    halide_dimension_t *dim = (halide_dimension_t *)(request->arguments + request->argument_count);
    for (int i = 0; i < request->argument_count; i++) {
        const struct halide_filter_argument_t *declared = &hexrig_export.metadata->arguments[i];
        app_argument *argument = &request->arguments[i];
        *argument = (app_argument){.kind = declared->kind, .dimensions = declared->dimensions};
        hexrig_export.stagings[i].host = NULL;
        if (is_scalar(i)) {
            // The only pointer is the user context, which means nothing on the DSP.
            size_t size = declared->type.code == halide_type_handle ? 0 : (declared->type.bits + 7) / 8;
            memcpy(&argument->scalar, arguments[i], size);
            continue;
        }
        const halide_buffer_t *buffer = arguments[i];
        static uint64_t placeholder;
        remote_arg memory = BYTES_OF(placeholder);
        int status = is_query ? 0 : hexrig_send_buffer(buffer, &hexrig_export.stagings[i], &memory, &argument->host_offset);
        if (status) return status;
        argument->type = buffer->type;
        argument->has_memory = buffer->host;
        for (int d = 0; d < buffer->dimensions; d++) *dim++ = buffer->dim[d];
        // An output is an input too, so that FastRPC keeps the caches right in both directions.
        inputs->items[inputs->count++] = memory;
        if (declared->kind == halide_argument_kind_output_buffer) outputs->items[outputs->count++] = memory;
    }
    return 0;
}

static void unpack(void **arguments, const halide_dimension_t *dim) {
    for (int i = 0; i < hexrig_export.metadata->num_arguments; i++) {
        const struct halide_filter_argument_t *declared = &hexrig_export.metadata->arguments[i];
        if (is_scalar(i)) continue;
        halide_buffer_t *buffer = arguments[i];
        if (!buffer->host) {
            buffer->type = declared->type;
            for (int d = 0; d < buffer->dimensions; d++) buffer->dim[d] = dim[d];
        } else if (declared->kind == halide_argument_kind_output_buffer) {
            hexrig_receive_buffer(buffer, &hexrig_export.stagings[i]);
            if (buffer->device) buffer->flags |= halide_buffer_flag_host_dirty;
        }
        dim += buffer->dimensions;
    }
}

static int call_dsp(void **arguments) {
    int count = hexrig_export.metadata->num_arguments;
    size_t dim_bytes = hexrig_export.dimension_count * sizeof(halide_dimension_t);
    uint64_t request_words[(sizeof(app_request) + count * sizeof(app_argument) + dim_bytes) / 8];
    uint64_t answer_words[(sizeof(app_answer) + dim_bytes) / 8];
    app_request *request = (app_request *)request_words;
    const app_answer *answer = (const app_answer *)answer_words;
    *request = (app_request){hexrig_export.build, count, hexrig_export.dimension_count};
    remote_arg input_items[count], output_items[count + 1];
    output_items[0] = BYTES_OF(answer_words);
    buffer_list inputs = {input_items, 0}, outputs = {output_items, 1};
    bool is_query = false;
    int status = check_buffers(arguments, &is_query) ?: pack(arguments, is_query, request, &inputs, &outputs);
    if (status) return status;

    skel_reply reply;
    buffers in = {inputs.items, inputs.count}, out = {outputs.items, outputs.count};
    if (!hexrig_session_call(METHOD_CALL, BYTES_OF(request_words), in, out, &reply)) return session_failure();
    if (reply.status == STATUS_OTHER_BUILD) {
        return hexrig_fail(NO_DSP, "%s is from another build than its library. Ship both from one `hexrig build`.",
                           hexrig_export.skel);
    }
    if (reply.status && *answer->message) return hexrig_fail(reply.status, "%s", answer->message);
    if (reply.status) return hexrig_fail(reply.status, "The pipeline failed with Halide's error %d.", reply.status);
    unpack(arguments, answer->dim);
    return 0;
}

int hexrig_call(void **arguments) {
    return leave(enter() ?: call_dsp(arguments));
}
