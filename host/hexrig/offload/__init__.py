"""Gives a DSP to the user's own programs, whose `.hexagon()` stages Halide offloads."""
