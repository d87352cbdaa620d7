"""Quantised convolution and matrix multiplication. docs/internals/convolution.md draws the terms.

output = requantize(bias + the sum over the window and the channels of (input - input_zero) * weight)

`problem` states a layer, and `kernel` computes it from `rows`, `window_sums`, `accumulator` and `scaling`. `tiling`,
`reduction`, `passes`, `stores` and `tasks` lay out its loops, and `choice` picks the layout that `costs` finds
cheapest.
"""
