"""Both pools in NumPy, on uint8 arrays of (batch, y, x, channel)."""

from functools import reduce

import numpy as np

import hexrig
from hexrig_kernels.pooling.arithmetic import Averaging, Division
from hexrig_kernels.shape import Shape
from hexrig_kernels.window import Window
from hexrig_kernels.workloads.tensors import taps


def max_pool_reference(images: hexrig.Array, window: Window) -> hexrig.Array:
    """The largest value in each window."""
    return np.array(reduce(np.maximum, taps(images, window, 0)))


def average_pool_reference(images: hexrig.Array, window: Window, averaging: Averaging) -> hexrig.Array:
    """The mean of each window, bit for bit as the kernel rounds it."""
    sums, counts = (
        reduce(np.add, taps(values.astype(np.int32), window, 0))
        for values in (images, np.ones_like(images[:1, ..., :1]))
    )
    return Division.of(Shape(*images.shape[::-1]), window, averaging).reference(sums, counts)
