"""The generator parameters that operators share."""

from dataclasses import fields

import halide as hl

from hexrig_kernels.requantize import OutputRange
from hexrig_kernels.shape import Shape
from hexrig_kernels.window import Axis, Window


class Shaped:
    """The input's shape. `vars(shape)` sets these."""

    channels = hl.GeneratorParam(1)
    width = hl.GeneratorParam(1)
    height = hl.GeneratorParam(1)
    batch = hl.GeneratorParam(1)

    def shape(self) -> Shape:
        return Shape(self.channels, self.width, self.height, self.batch)


class Windowed(Shaped):
    """A shape and a window, set by `window_params`. `strip` is the output rows of a task, or 0 for the rule."""

    filter_x, filter_y = hl.GeneratorParam(1), hl.GeneratorParam(1)
    stride_x, stride_y = hl.GeneratorParam(1), hl.GeneratorParam(1)
    before_x, before_y = hl.GeneratorParam(0), hl.GeneratorParam(0)
    after_x, after_y = hl.GeneratorParam(0), hl.GeneratorParam(0)
    dilation_x, dilation_y = hl.GeneratorParam(1), hl.GeneratorParam(1)
    strip = hl.GeneratorParam(0)

    def window(self) -> Window:
        return Window(*(Axis(*(getattr(self, f"{each.name}_{axis}") for each in fields(Axis))) for axis in "xy"))


class Clamped:
    """The output's zero point and its fused clamp."""

    output_zero = hl.GeneratorParam(0)
    output_min = hl.GeneratorParam(0)
    output_max = hl.GeneratorParam(255)

    def clamp(self) -> OutputRange:
        return OutputRange(self.output_zero, self.output_min, self.output_max)


def window_params(shape: Shape, window: Window) -> dict[str, int]:
    axes = {f"{key}_{name}": value for name, axis in vars(window).items() for key, value in vars(axis).items()}
    return vars(shape) | axes
