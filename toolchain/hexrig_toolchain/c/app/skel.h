// What each export's own C file gives its skel.
#pragma once
#include "call.h"

extern const uint64_t hexrig_build;
extern const int hexrig_argument_count;
extern halide_buffer_t *const hexrig_constants[];  // by argument; NULL for one that the app passes
