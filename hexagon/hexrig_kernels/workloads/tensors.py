"""Test data, and the NumPy windows that references are written with. Arrays are (batch, y, x, channel)."""

from collections.abc import Iterator

import numpy as np

import hexrig
from hexrig_kernels.shape import Shape
from hexrig_kernels.window import Window

# Output rows to a task, for `hexrig tune`. 0 leaves it to the operator's rule.
STRIPS = {"strip": (0, 1, 2, 4, 7, 8, 14, 16, 28)}


def random_tensor(shape: Shape, seed: int = 0) -> hexrig.Array:
    """Random bytes of this shape, which are the same for the same seed."""
    return np.random.default_rng(seed).integers(0, 256, shape.extents[::-1], np.uint8)


def taps(images: hexrig.Array, window: Window, fill: int) -> Iterator[hexrig.Array]:
    """For each tap in turn, row by row, the value that it reads in every window."""
    across, down = window.x, window.y
    margins = [(0, 0), (down.before, down.after), (across.before, across.after), (0, 0)]
    padded = np.pad(images[:, :, : images.shape[2] - across.unread], margins, constant_values=fill)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (down.span, across.span), axis=(1, 2))
    windows = windows[:, :: down.stride, :: across.stride, :, :: down.dilation, :: across.dilation]
    for tap_y, tap_x in np.ndindex(down.filter, across.filter):
        yield windows[..., tap_y, tap_x]
