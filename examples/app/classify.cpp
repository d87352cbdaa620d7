#include "classify.h"

#include "smooth.h"

namespace {

template <int RANK>
halide_buffer_t buffer_of(const void *cells, halide_type_t type, halide_dimension_t (&dim)[RANK]) {
    return {0, nullptr, static_cast<uint8_t *>(const_cast<void *>(cells)), 0, type, RANK, dim, nullptr};
}

// Memory that the DSP sees, so that the image is not copied between the two calls.
struct SharedImage {
    uint8_t *pixels = static_cast<uint8_t *>(smooth_allocate(stripes_image_CELLS));
    ~SharedImage() { smooth_free(pixels); }
};

// So a pixel needs no conversion: 255 stands for 1.0.
static_assert(stripes_image_ZERO_POINT == 0 && int(1 / stripes_image_SCALE + 0.5f) == 255, "");

}  // namespace

const char *classify(const uint8_t *frame, int row_bytes, float *upright) {
    SharedImage image;  // an app with many frames would keep it
    if (!image.pixels) return smooth_last_error();
    const halide_type_t uint8 = halide_type_of<uint8_t>();

    halide_dimension_t frame_dim[] = {{0, FRAME_WIDTH, 1}, {0, FRAME_HEIGHT, row_bytes}};
    halide_dimension_t smoothed_dim[] = {{0, WIDTH, 1}, {0, HEIGHT, WIDTH}};
    halide_buffer_t input = buffer_of(frame, uint8, frame_dim), smoothed = buffer_of(image.pixels, uint8, smoothed_dim);
    if (smooth(&input, &smoothed)) return smooth_last_error();

    float chances[stripes_scores_CELLS] = {};
    halide_dimension_t image_dim[] = stripes_image_DIMENSIONS, scores_dim[] = stripes_scores_DIMENSIONS;
    halide_buffer_t tensor = buffer_of(image.pixels, uint8, image_dim);
    halide_buffer_t scores = buffer_of(chances, halide_type_of<float>(), scores_dim);
    if (stripes(&tensor, &scores)) return stripes_last_error();
    *upright = chances[0];
    return nullptr;
}
