"""Shapes and windows for the operators' property tests, and ways to run them."""

from dataclasses import replace

import numpy as np
from hypothesis import strategies as st

import hexrig
from hexrig_kernels.shape import Shape
from hexrig_kernels.window import Axis, Window

bytes_ = st.one_of(st.sampled_from([0, 255]), st.integers(0, 255))
# Around every vector width, and the counts that networks use.
channels = st.one_of(st.integers(1, 9), st.sampled_from([16, 24, 32, 48, 64, 96, 128, 256]), st.integers(10, 300))
shapes = st.builds(Shape, channels, st.integers(1, 35), st.integers(1, 13), st.integers(1, 3))


@st.composite
def axes(draw, extent):
    """Any window that fits, each of whose places touches the image."""
    filter, stride = draw(st.sampled_from([3, 1, 2, 3, 4, 5, 9])), draw(st.sampled_from([1, 2, 1, 2, 3, 5]))
    dilation = draw(st.sampled_from([1, 1, 2, 3])) if extent >= 3 else 1
    span = (filter - 1) * dilation + 1
    before = draw(st.integers(0, span - 1))
    return Axis(filter, stride, before, draw(st.integers(max(span - extent - before, 0), span - 1)), dilation)


@st.composite
def windowed_shapes(draw):
    shape = draw(shapes)
    return shape, Window(draw(axes(shape.width)), draw(axes(shape.height)))


def extreme_tensor(shape, seed=0):
    """Noise in which a third of the channels are mostly 0 or mostly 255."""
    random = np.random.default_rng(seed)
    values = random.integers(0, 256, shape.extents[::-1], np.uint8)
    kinds = random.integers(0, 6, shape.channels)
    pinned = (kinds < 2) & (random.random(values.shape) < 0.9)
    return np.where(pinned, 255 * (kinds == 1), values).astype(np.uint8)


def window_values(images, window):
    """float64 (batch, y, x, channel, tap), with NaN for padding, by plain indexing."""
    height, width = images.shape[1:3]
    across, down = window.outputs(width, height)
    rows = window.y.source(np.arange(down)[:, None], np.arange(window.y.filter))[:, None, :, None]
    columns = window.x.source(np.arange(across)[:, None], np.arange(window.x.filter))[None, :, None, :]
    inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
    values = np.where(inside[..., None], images[:, rows % height, columns % width], np.nan)
    return values.reshape(len(images), down, across, window.taps, -1).swapaxes(-1, -2)


def passing(workload, arguments=None, target="hexagon", **options):
    run = hexrig.run(workload, arguments or {}, target=target, **options)
    assert (run.result.status, run.result.validation.against) == ("passed", "reference"), run.result.error
    return run


def output_of(workload, target="hexagon", **inputs):
    return passing(replace(workload, inputs={**workload.inputs, **inputs}), target=target).outputs["output"]


def steps_off(actual, real, low=0, high=255):
    return np.abs(actual - np.clip(real, low, high)).max()


def kernel_output(kernel, inputs, expected, target="hexagon"):
    """Run one of the networks' own kernels by itself."""
    part = kernel.part([(array.dtype.name, array.shape) for array in (*inputs, expected)])
    workload = hexrig.Workload(
        part.generator,
        params=part.params,
        inputs={f"input{index}": array for index, array in enumerate(inputs)},
        outputs={"output": expected.shape[::-1]},
        reference=lambda: expected,
    )
    return hexrig.run(workload, target=target, iterations=1).outputs["output"]
