"""The depthwise workload."""

from pathlib import Path

import halide as hl

import hexrig
from hexrig_kernels.blocked import SLAB, from_blocked, to_blocked
from hexrig_kernels.convolution.layer_data import MULTIPLY_ADDS_A_PACKET, LayerData
from hexrig_kernels.convolution.problem import Convolution
from hexrig_kernels.depthwise.arithmetic import Filters
from hexrig_kernels.depthwise.kernel import Depthwise
from hexrig_kernels.depthwise.layout import Layout
from hexrig_kernels.depthwise.packing import pack
from hexrig_kernels.hvx.generating import window_params
from hexrig_kernels.machine import Machine, ceil_div
from hexrig_kernels.requantize import OutputRange
from hexrig_kernels.shape import Shape
from hexrig_kernels.tensors import STRIPS, make_window, random_tensor, taps
from hexrig_kernels.window import require_at_least


def expected(layout: Layout, filters: Filters, input: hexrig.Array, input_zero: int) -> hexrig.Array:
    """The output's buffer, from the input's."""
    images = from_blocked(input, layout.slabs * SLAB) if layout.blocked else input
    result = filters.with_channels(images.shape[-1]).reference(list(taps(images, layout.window, input_zero)))
    return to_blocked(result) if layout.blocked else result


def depthwise(
    target: hexrig.Target,
    channels: int = 32,
    width: int = 112,
    height: int = 112,
    batch: int = 1,
    filter: int = 3,
    filter_height: int | None = None,
    stride: int = 1,
    pad: int = 0,
    pad_height: int | None = None,
    dilation: int = 1,
    input_zero: int = 119,
    output_zero: int = 125,
    output_min: int = 3,
    output_max: int = 251,
    weights: Path | None = None,
    bias: Path | None = None,
    multipliers: Path | None = None,
    blocked: bool = False,
    strip: int = 0,
) -> hexrig.Workload:
    """A quantised convolution in which each channel has its own filter, with a fused clamp."""
    require_at_least(0, strip=strip)
    shape, window = (
        Shape(channels, width, height, batch),
        make_window(filter, filter_height, stride, pad, pad_height, dilation),
    )
    layout = Layout(shape, window, Machine.of(hl.Target(str(target))), blocked)
    conv = Convolution(shape, channels, window, groups=channels)
    data = LayerData.load(conv, input_zero, weights, bias, multipliers)
    output = OutputRange(output_zero, output_min, output_max)
    filters = Filters.of(data.weights[..., 0], data.bias, data.multipliers, input_zero, output)
    packed = pack(layout, filters)
    return hexrig.Workload(
        Depthwise,
        params=window_params(shape, window) | filters.params | {"blocked": blocked, "strip": strip},
        inputs={
            "input": random_tensor(layout.source),
            "packed_weights": packed.weights,
            "packed_scales": packed.scales,
            "input_zero": input_zero,
        },
        outputs={"output": layout.result.extents},
        reference=lambda input: expected(layout, filters, input, input_zero),
        assets={name: array.tobytes() for name, array in packed._asdict().items()},
        limit=ceil_div(conv.multiply_adds, MULTIPLY_ADDS_A_PACKET),
        search=STRIPS,
    )
