#pragma once
#include <stdint.h>

#include "stripes.h"

constexpr int SHAPE[] = stripes_image_SHAPE;
constexpr int WIDTH = SHAPE[stripes_image_RANK - 1], HEIGHT = SHAPE[stripes_image_RANK - 2];
static_assert(stripes_image_LAYOUT[stripes_image_RANK - 1] == 'W', "the network takes rows of pixels");
// The filter takes a border of one pixel off.
constexpr int FRAME_WIDTH = WIDTH + 2, FRAME_HEIGHT = HEIGHT + 2;

// Smooths a grey frame and gives the chance that its stripes stand upright. Returns an error in words, or nullptr.
const char *classify(const uint8_t *frame, int row_bytes, float *upright);
