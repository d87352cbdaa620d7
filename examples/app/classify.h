#pragma once
#include <stdint.h>

#include "stripes.h"

constexpr int SHAPE[] = stripes_image_SHAPE;
static_assert(stripes_image_LAYOUT[3] == 'W', "the network takes rows of pixels");
// The filter takes a border of one pixel off.
constexpr int FRAME_WIDTH = SHAPE[3] + 2, FRAME_HEIGHT = SHAPE[2] + 2;

// Smooths a grey frame and gives the chance that its stripes stand upright. Returns an error in words, or nullptr.
const char *classify(const uint8_t *frame, int row_bytes, float *upright);
