"""The max_pool and average_pool workloads."""

from collections.abc import Callable, Mapping

import numpy as np

import hexrig
from hexrig_kernels.hvx.generating import Strip, params_of
from hexrig_kernels.machine import HVX_BYTES, ceil_div
from hexrig_kernels.pooling.arithmetic import Averaging, Division, window_counts
from hexrig_kernels.pooling.kernel import AveragePool, MaxPool
from hexrig_kernels.pooling.reference import average_pool_reference, max_pool_reference
from hexrig_kernels.shape import Shape
from hexrig_kernels.window import Window
from hexrig_kernels.workloads.signature import by_field
from hexrig_kernels.workloads.tensors import STRIPS, random_tensor


@by_field
def max_pool(
    shape: Shape = Shape(64, 112, 112), window: Window = Window.square(3, stride=2), strip: Strip = Strip()
) -> hexrig.Workload:
    """The largest value in each window."""
    window_counts(shape, window)  # refuses a window that is all padding
    return _workload(MaxPool, shape, window, params_of(strip), lambda input: max_pool_reference(input, window))


@by_field
def average_pool(
    shape: Shape = Shape(2048, 7, 7),
    window: Window = Window.square(7),
    averaging: Averaging = Averaging(),
    strip: Strip = Strip(),
) -> hexrig.Workload:
    """The mean of each window's values inside the image. `ratio` is the input's scale over the output's."""
    Division.of(shape, window, averaging)  # refuses a sum that would overflow
    params = params_of(averaging, strip)
    return _workload(AveragePool, shape, window, params, lambda input: average_pool_reference(input, window, averaging))


def _workload(
    generator: type, shape: Shape, window: Window, params: Mapping[str, float], reference: Callable[..., hexrig.Array]
) -> hexrig.Workload:
    # Noise alone would make every maximum near 255 and every mean near 128, so each channel has a range of its own.
    low, high = np.sort(np.random.default_rng(1).integers(0, 256, (2, shape.channels), np.uint16), axis=0)
    images = (low + (random_tensor(shape) * (high - low + 1) >> 8)).astype(np.uint8)
    return hexrig.Workload(
        generator,
        params={**params_of(shape, window), **params},
        inputs={"input": images},
        outputs={"output": shape.after(window).extents},
        reference=reference,
        limit=ceil_div(min(shape.size, shape.after(window).size * window.taps), HVX_BYTES),
        search=STRIPS,
    )
