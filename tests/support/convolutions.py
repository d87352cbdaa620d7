"""Convolutions with saturating data, and their exact real-valued results."""

import numpy as np
from hypothesis import strategies as st

import hexrig
from hexrig_kernels.blocked import SLAB, from_blocked
from hexrig_kernels.convolution.choice import BY_RULE
from hexrig_kernels.convolution.generators import Conv, conv_params
from hexrig_kernels.convolution.problem import Convolution
from hexrig_kernels.convolution.workload import layer_workload
from hexrig_kernels.requantize import Method, OutputRange, Residual
from hexrig_kernels.shape import Shape
from hexrig_kernels.window import Window
from hexrig_kernels.workloads.layer_data import LayerData
from support.operators import axes, bytes_, channels, extreme_tensor, output_of, steps_off, window_values

clamps = st.one_of(st.just(OutputRange()), st.builds(OutputRange, bytes_, st.integers(0, 40), st.integers(200, 255)))
layouts = st.sampled_from([False, False, True])
methods = st.sampled_from(Method)
residuals = st.one_of(st.none(), st.none(), st.builds(Residual, st.sampled_from([0.02, 0.7, 3.0]), bytes_))


@st.composite
def convolutions(draw):
    groups = draw(st.sampled_from([1, 1, 1, 2, 3, 16]))
    each = channels if groups == 1 else st.integers(1, 100 // groups)
    shape = Shape(groups * draw(each), draw(st.integers(1, 33)), draw(st.integers(1, 9)), draw(st.integers(1, 2)))
    window = Window() if draw(st.integers(0, 3)) == 3 else Window(draw(axes(shape.width)), draw(axes(shape.height)))
    return Convolution(shape, groups * draw(each), window, groups, draw(layouts), draw(layouts))


def powers_of_two(real, method):
    """Multipliers near these that call for the method, from the smallest that it takes to the largest."""
    if method == Method.PRODUCT:
        return real
    least, most = (-8, -1) if method == Method.LATE_SHIFT else (-22, 0)
    exponents = np.rint(np.log2(real)).clip(least, most)
    exponents[-1], exponents[0] = most, least
    return 2**exponents


def extreme_layer(conv, zero, method=Method.PRODUCT):
    """Some channels have only the largest or the smallest weight, and the multipliers differ a thousandfold."""
    random, each = np.random.default_rng(3), conv.out_channels
    weights = random.integers(-128, 128, conv.weights_shape, np.int8)
    weights[1::5], weights[2::5] = 127, -128
    real = powers_of_two(2 ** random.uniform(-7, 3, each) / (128 * conv.depth**0.5), method)
    bias = (zero - 128) * weights.reshape(each, -1).sum(axis=1) + random.uniform(-80, 80, each) / real
    return LayerData(weights, np.rint(bias).astype(np.int64), real, zero)


def real_result(conv, data, images, output):
    """Before the clamp, by plain indexing, with nothing of the kernels' own reference."""
    values = np.nan_to_num(window_values(images, conv.window) - data.input_zero)
    values = values.reshape(*values.shape[:3], conv.groups, -1, conv.window.taps)
    weights = data.weights.reshape(conv.groups, -1, conv.window.taps, values.shape[-2]).astype(np.float64)
    total = np.einsum("nyxgct,gktc->nyxgk", values, weights, optimize=True).reshape(conv.output.extents[::-1])
    return (total + data.bias) * data.multipliers + output.zero


def check(conv, zero=255, output=None, residual=None, target="hexagon", overrides=BY_RULE, method=Method.PRODUCT):
    """The kernel equals the integer reference, and both are within a step of the real-valued result."""
    output = output or OutputRange(128, 2, 250)
    data, images = extreme_layer(conv, zero, Method.PRODUCT if residual else method), extreme_tensor(conv.source)
    params = conv_params(conv, output, overrides) | {"with_residual": residual is not None}
    workload = layer_workload(Conv, params, conv, data, output, hexrig.Target.parse(target), overrides, residual)

    def dense(array):
        return from_blocked(array, conv.out_channels) if conv.blocked_output else array

    real = real_result(conv, data, from_blocked(images, conv.input.channels) if conv.blocked_input else images, output)
    if residual:
        real += (dense(workload.inputs["residual"]) - float(residual.zero)) * residual.ratio
    result = output_of(workload, target, input=images)
    assert steps_off(dense(result), real, output.low, output.high) < 0.75
    if not residual:
        assert workload.params["method"] == method
    if conv.blocked_output and not residual:
        spare = from_blocked(result, len(result) // conv.input.batch * SLAB)[..., conv.out_channels :]
        assert np.all(spare == np.clip(output.zero, output.low, output.high))
