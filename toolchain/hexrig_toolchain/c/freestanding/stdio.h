// Many files include this and use nothing of it. The DSP has no files; print with halide_print.
#pragma once
#include <stddef.h>
