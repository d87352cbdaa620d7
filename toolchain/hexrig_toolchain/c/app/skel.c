// The skel of an exported pipeline.
#include "app/skel.h"
#include "skel/skel.h"

int hexrig_pipeline_argv(void **arguments);

// The pipeline has a thread of its own, since the stack of FastRPC's is the app's to size, and small by default.
static struct {
    qurt_mutex mutex;
    qurt_cond asked, answered;
    const skel_call *call;
    int status;
    bool ending;
    uint32_t id;
    void *stack;
} __attribute__((aligned(8))) pipeline_thread;

static char *message;  // where the call's first error goes

void halide_error(void *context, const char *text) {
    char *to = __atomic_exchange_n(&message, NULL, __ATOMIC_SEQ_CST);
    if (!to) return;
    size_t size = strlen(text) < MESSAGE_BYTES ? strlen(text) : MESSAGE_BYTES - 1;
    memcpy(to, text, size);
    to[size] = 0;
}

void halide_print(void *context, const char *text) {
    if (HAP_debug) HAP_debug(text, LEVEL_MEDIUM, "halide", 0);
}

void *halide_malloc(void *context, size_t size) {
    return size <= INT32_MAX ? memory_allocate(size + 2 * OVERREAD_BYTES) : NULL;
}

void halide_free(void *context, void *block) {
    memory_release(block);
}

static int call_pipeline(const skel_call *call) {
    const app_request *request = call->request;
    app_answer *answer = call->outputs[0].data;
    const remote_arg *input = call->inputs, *output = call->outputs + 1;
    const app_argument *argument = request->arguments;
    halide_dimension_t *dim = answer->dim;
    memcpy(dim, argument + request->argument_count, request->dimension_count * sizeof *dim);

    halide_buffer_t buffers[hexrig_argument_count];
    void *values[hexrig_argument_count];
    for (int i = 0; i < hexrig_argument_count; i++) {
        if ((values[i] = hexrig_constants[i])) continue;
        values[i] = (void *)&argument->scalar;
        if (argument->kind != halide_argument_kind_input_scalar) {
            uint8_t *memory = input++->data;
            if (argument->kind == halide_argument_kind_output_buffer) memory = output++->data;
            buffers[i] = (halide_buffer_t){.host = argument->has_memory ? memory + argument->host_offset : NULL,
                                           .type = argument->type, .dimensions = argument->dimensions, .dim = dim};
            dim += argument->dimensions;
            values[i] = &buffers[i];
        }
        argument++;
    }
    return hexrig_pipeline_argv(values);
}

static void take_calls(void *unused) {
    qurt_mutex_lock(&pipeline_thread.mutex);
    while (!pipeline_thread.ending) {
        if (pipeline_thread.call) {
            pipeline_thread.status = call_pipeline(pipeline_thread.call);
            pipeline_thread.call = NULL;
            qurt_cond_signal(&pipeline_thread.answered);
        }
        qurt_cond_wait(&pipeline_thread.asked, &pipeline_thread.mutex);
    }
    qurt_mutex_unlock(&pipeline_thread.mutex);
}

static int hand_over(void **call) {
    qurt_mutex_lock(&pipeline_thread.mutex);
    pipeline_thread.call = (const skel_call *)call;
    qurt_cond_signal(&pipeline_thread.asked);
    while (pipeline_thread.call) qurt_cond_wait(&pipeline_thread.answered, &pipeline_thread.mutex);
    qurt_mutex_unlock(&pipeline_thread.mutex);
    return pipeline_thread.status;
}

void skel_open(void) {
    qurt_mutex_init(&pipeline_thread.mutex);
    qurt_cond_init(&pipeline_thread.asked);
    qurt_cond_init(&pipeline_thread.answered);
    pipeline_thread.ending = false;
    if (!(pipeline_thread.stack = memalign(128, CALL_STACK_BYTES))) return;
    qurt_thread_attributes attributes = {"hexrig", .priority = skel_threads.priority, .stack_bytes = CALL_STACK_BYTES,
                                         .stack = pipeline_thread.stack};
    qurt_thread_create(&pipeline_thread.id, &attributes, take_calls, NULL);
}

void skel_close(void) {
    if (pipeline_thread.stack) {
        qurt_mutex_lock(&pipeline_thread.mutex);
        pipeline_thread.ending = true;
        qurt_cond_signal(&pipeline_thread.asked);
        qurt_mutex_unlock(&pipeline_thread.mutex);
        qurt_thread_join(pipeline_thread.id, &(int){0});
        free(pipeline_thread.stack);
    }
    pool_stop();
    qurt_cond_destroy(&pipeline_thread.answered);
    qurt_cond_destroy(&pipeline_thread.asked);
    qurt_mutex_destroy(&pipeline_thread.mutex);
}

// The library makes one call at a time.
bool skel_serve(const skel_call *call) {
    if (call->method != METHOD_CALL) return false;
    *(message = call->outputs[0].data) = 0;
    if (((const app_request *)call->request)->build != hexrig_build) {
        call->reply->status = STATUS_OTHER_BUILD;
    } else if (!pipeline_thread.stack) {
        call->reply->status = halide_error_code_out_of_memory;
    } else {
        call->reply->status = run_timed(hand_over, (void **)call, &call->reply->cost);
        // There is little of it, and the next pipeline or the camera may need it all.
        vtcm_give_back();
    }
    message = NULL;
    return true;
}
