#include "HalideRuntime.h"

int running_sum(halide_buffer_t *input, halide_buffer_t *output) {
    if (!input->host) {
        input->dim[0] = output->dim[0];
        return 0;
    }
    uint8_t sum = 0;
    for (int x = 0; x < output->dim[0].extent; x++) output->host[x] = sum += input->host[x];
    return 0;
}
