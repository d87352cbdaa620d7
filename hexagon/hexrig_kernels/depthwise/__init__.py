"""Depthwise convolution: each channel has a filter of its own. docs/internals/depthwise.md explains the terms.

`arithmetic` states what is computed, `words` and `algorithm` do it in Halide, and `kernel` schedules them by a `layout`
and a `tiling`.
"""
