"""A convolution's exact accumulators in NumPy, from the weights as they were given."""

import numpy as np

import hexrig
from hexrig_kernels.convolution.problem import Convolution
from hexrig_kernels.workloads.tensors import taps


def accumulators(
    conv: Convolution, images: hexrig.Array, input_zero: int, weights: hexrig.Array, bias: hexrig.Array
) -> hexrig.Array:
    """The bias plus the products of every output value, as int64 (batch, y, x, channel).

    The products are summed in float64, which is exact for them and far faster.
    """
    centred = images.astype(np.float64) - input_zero
    filters = weights.reshape(conv.groups, -1, conv.window.taps, weights.shape[-1]).astype(np.float64)
    total = np.zeros((conv.groups, conv.output.size // conv.out_channels, filters.shape[1]))
    for index, values in enumerate(taps(centred, conv.window, 0)):
        by_group = values.reshape(-1, conv.groups, weights.shape[-1]).swapaxes(0, 1)
        total += by_group @ np.ascontiguousarray(filters[:, :, index].swapaxes(1, 2))
    result: hexrig.Array = total.swapaxes(0, 1).reshape(conv.output.extents[::-1]).astype(np.int64) + bias
    return result
