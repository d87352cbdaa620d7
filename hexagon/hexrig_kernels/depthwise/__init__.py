"""Depthwise convolution: each channel has a filter of its own."""
