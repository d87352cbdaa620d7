"""The max_pool and average_pool workloads."""

from collections.abc import Callable, Mapping

import numpy as np

import hexrig
from hexrig_kernels.hvx.generating import window_params
from hexrig_kernels.machine import HVX_BYTES, ceil_div
from hexrig_kernels.pooling.arithmetic import Averaging, Division, window_counts
from hexrig_kernels.pooling.kernel import AveragePool, MaxPool
from hexrig_kernels.pooling.reference import average_pool_reference, max_pool_reference
from hexrig_kernels.shape import Shape
from hexrig_kernels.tensors import STRIPS, make_window, random_tensor
from hexrig_kernels.window import Window, require_at_least


def max_pool(
    channels: int = 64,
    width: int = 112,
    height: int = 112,
    batch: int = 1,
    filter: int = 3,
    filter_height: int | None = None,
    stride: int = 2,
    pad: int = 0,
    pad_height: int | None = None,
    dilation: int = 1,
    strip: int = 0,
) -> hexrig.Workload:
    """The largest value in each window."""
    shape = Shape(channels, width, height, batch)
    window = make_window(filter, filter_height, stride, pad, pad_height, dilation)
    window_counts(shape, window)
    return _workload(MaxPool, shape, window, {}, strip, lambda input: max_pool_reference(input, window))


def average_pool(
    channels: int = 2048,
    width: int = 7,
    height: int = 7,
    batch: int = 1,
    filter: int = 7,
    filter_height: int | None = None,
    stride: int = 1,
    pad: int = 0,
    pad_height: int | None = None,
    dilation: int = 1,
    ratio: float = 1.0,
    input_zero: int = 0,
    output_zero: int = 0,
    strip: int = 0,
) -> hexrig.Workload:
    """The mean of each window's values inside the image. `ratio` is the input's scale over the output's."""
    shape, averaging = Shape(channels, width, height, batch), Averaging(ratio, input_zero, output_zero)
    window = make_window(filter, filter_height, stride, pad, pad_height, dilation)
    Division.of(shape, window, averaging)
    return _workload(
        AveragePool,
        shape,
        window,
        vars(averaging),
        strip,
        lambda input: average_pool_reference(input, window, averaging),
    )


def _workload(
    generator: type,
    shape: Shape,
    window: Window,
    params: Mapping[str, float],
    strip: int,
    reference: Callable[..., hexrig.Array],
) -> hexrig.Workload:
    require_at_least(0, strip=strip)
    # Noise alone would make every maximum near 255 and every mean near 128, so each channel has a range of its own.
    low, high = np.sort(np.random.default_rng(1).integers(0, 256, (2, shape.channels), np.uint16), axis=0)
    images = (low + (random_tensor(shape) * (high - low + 1) >> 8)).astype(np.uint8)
    return hexrig.Workload(
        generator,
        params={**window_params(shape, window), **params, "strip": strip},
        inputs={"input": images},
        outputs={"output": shape.after(window).extents},
        reference=reference,
        limit=ceil_div(min(shape.size, shape.after(window).size * window.taps), HVX_BYTES),
        search=STRIPS,
    )
