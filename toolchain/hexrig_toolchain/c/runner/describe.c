// Reports the pipeline's signature, from the metadata that Halide compiles into it.
#include "runner.h"

const struct halide_filter_metadata_t *hexrig_pipeline_metadata(void);

static void report_scalar(const char *key, int index, const void *value, struct halide_type_t type) {
    if (!value) return;
    int64_t bytes = 0;
    memcpy(&bytes, value, type.code == halide_type_handle ? 0 : (type.bits + 7) / 8);
    REPORT(key, index, bytes);
}

void describe_pipeline(void) {
    const struct halide_filter_metadata_t *metadata = hexrig_pipeline_metadata();
    for (int i = 0; i < metadata->num_arguments; i++) {
        const struct halide_filter_argument_t *argument = &metadata->arguments[i];
        report_text("name", argument->name);
        REPORT("argument", argument->kind, argument->type.code, argument->type.bits, argument->dimensions);
        report_scalar("scalar_default", i, argument->scalar_def, argument->type);
        report_scalar("scalar_min", i, argument->scalar_min, argument->type);
        report_scalar("scalar_max", i, argument->scalar_max, argument->type);
        report_scalar("scalar_estimate", i, argument->scalar_estimate, argument->type);
        for (int d = 0; argument->buffer_estimates && d < argument->dimensions; d++) {
            const int64_t *min = argument->buffer_estimates[2 * d], *extent = argument->buffer_estimates[2 * d + 1];
            if (extent) REPORT("estimate", i, d, min ? *min : 0, *extent);
        }
    }
}
