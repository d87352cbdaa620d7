// Draws two frames of stripes, and has the DSP tell which way they run.
#include <stdio.h>

#include "classify.h"

static bool report(bool standing) {
    uint8_t frame[FRAME_HEIGHT][FRAME_WIDTH];
    for (int y = 0; y < FRAME_HEIGHT; y++) {
        for (int x = 0; x < FRAME_WIDTH; x++) frame[y][x] = (standing ? x : y) / 4 % 2 * 255;
    }
    float upright;
    const char *error = classify(frame[0], FRAME_WIDTH, &upright);
    if (error) {
        fprintf(stderr, "%s\n", error);
    } else {
        printf("%s stripes: %.0f %% upright\n", standing ? "standing" : "lying", 100 * upright);
    }
    return !error;
}

int main() {
    return report(true) && report(false) ? 0 : 1;
}
