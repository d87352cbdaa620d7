"""The blocked layout: slabs of 32 channels, one after another, each a dense tensor of its own.

In NumPy's order that is (slab x batch, y, x, 32). An operator that treats all channels alike takes the slabs for more
images. No result depends on the spare channels of the last slab.
"""

import numpy as np

import hexrig
from hexrig_kernels.machine import ceil_div
from hexrig_kernels.shape import Shape

# The 32-bit lanes of an HVX vector.
SLAB = 32


def slabs(channels: int) -> int:
    """How many slabs hold this many channels."""
    return ceil_div(channels, SLAB)


def stored_shape(shape: Shape, blocked: bool) -> Shape:
    """The shape of the buffer that holds a tensor."""
    return Shape(SLAB, shape.width, shape.height, slabs(shape.channels) * shape.batch) if blocked else shape


def fill_slabs(array: hexrig.Array) -> hexrig.Array:
    """Pad the last axis with zeros, to a whole number of slabs."""
    return np.pad(array, [*[(0, 0)] * (array.ndim - 1), (0, -array.shape[-1] % SLAB)])


def to_blocked(images: hexrig.Array) -> hexrig.Array:
    """Rearrange images of (batch, y, x, channel) into the blocked layout."""
    return np.concatenate(np.split(fill_slabs(images), slabs(images.shape[-1]), axis=-1))


def from_blocked(array: hexrig.Array, channels: int) -> hexrig.Array:
    """Rearrange a blocked array into images of (batch, y, x, channel), with this many channels."""
    return np.concatenate(np.split(array, slabs(channels)), axis=-1)[..., :channels]
