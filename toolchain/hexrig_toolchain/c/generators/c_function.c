// Stands between Halide and a user's C function, so that the function need not answer bounds queries.
// loading/c_functions.py defines the four macros from its signature.
#include "HalideRuntime.h"

int HEXRIG_FUNCTION(HEXRIG_PARAMETERS);

int hexrig_c_function(HEXRIG_PARAMETERS) {
    // A query that is left as it came asks for the whole of each input.
    return HEXRIG_IS_QUERY ? 0 : HEXRIG_FUNCTION(HEXRIG_ARGUMENTS);
}
