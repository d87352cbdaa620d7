"""The conv workload."""

from pathlib import Path

import hexrig
from hexrig_kernels.convolution.choice import Overrides
from hexrig_kernels.convolution.generators import Conv, conv_params
from hexrig_kernels.convolution.layer_data import LayerData, layer_workload
from hexrig_kernels.convolution.problem import Convolution
from hexrig_kernels.requantize import OutputRange, Residual
from hexrig_kernels.shape import Shape
from hexrig_kernels.window import Axis, Window


def conv(
    target: hexrig.Target,
    channels: int = 64,
    width: int = 56,
    height: int = 56,
    batch: int = 1,
    out_channels: int = 64,
    filter: int = 3,
    filter_height: int | None = None,
    stride: int = 1,
    pad: int = 0,
    pad_height: int | None = None,
    dilation: int = 1,
    groups: int = 1,
    blocked_input: bool = False,
    blocked_output: bool = False,
    input_zero: int = 119,
    output_zero: int = 125,
    output_min: int = 3,
    output_max: int = 251,
    residual_ratio: float = 0.0,
    residual_zero: int = 131,
    weights: Path | None = None,
    bias: Path | None = None,
    multipliers: Path | None = None,
    fold: int = 0,
    tile_vectors: int = 0,
    tile_pixels: int = 0,
    strip: int = 0,
) -> hexrig.Workload:
    """A quantised convolution with a fused clamp, and optionally a fused residual add."""
    tall = filter if filter_height is None else filter_height
    above = pad if pad_height is None else pad_height
    window = Window(Axis(filter, stride, pad, pad, dilation), Axis(tall, stride, above, above, dilation))
    problem = Convolution(
        Shape(channels, width, height, batch), out_channels, window, groups, blocked_input, blocked_output
    )
    output = OutputRange(output_zero, output_min, output_max)
    overrides = Overrides(fold, tile_vectors, tile_pixels, strip)
    residual = Residual(residual_ratio, residual_zero) if residual_ratio else None
    params = conv_params(problem, output, overrides) | {"with_residual": residual is not None}
    data = LayerData.load(problem, input_zero, weights, bias, multipliers)
    return layer_workload(Conv, params, problem, data, output, target, overrides, residual)
