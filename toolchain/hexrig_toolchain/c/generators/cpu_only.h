// Lets a C++ generator that always calls .hexagon() build for a CPU: an empty reorder changes nothing.
#include "Halide.h"
#define hexagon(...) reorder(std::vector<Halide::VarOrRVar>{})
