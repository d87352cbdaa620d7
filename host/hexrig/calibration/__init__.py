"""Fits a core file to the times of small kernels on a real DSP."""
