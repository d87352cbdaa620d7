"""What is to be computed, and the instruction that will compute it."""

from dataclasses import dataclass, field
from functools import cached_property

import halide as hl

import hexrig
from hexrig_kernels.blocked import stored_shape
from hexrig_kernels.machine import WORD, Machine
from hexrig_kernels.shape import Shape
from hexrig_kernels.window import Window, require_addressable, require_at_least

# Added to weights to make them unsigned.
WEIGHT_OFFSET = 128


@dataclass(frozen=True)
class Convolution:
    """The shape of a layer. Weights are (out_channels, filter y, filter x, channels / groups), in NumPy's order.

    The input and the output are each dense or blocked. A residual has the output's layout.
    """

    input: Shape
    out_channels: int
    window: Window = field(default_factory=Window)
    groups: int = 1
    blocked_input: bool = False
    blocked_output: bool = False

    def __post_init__(self) -> None:
        require_at_least(1, out_channels=self.out_channels, groups=self.groups)
        for name, count in ("channels", self.input.channels), ("out_channels", self.out_channels):
            if count % self.groups:
                raise hexrig.UsageError(f"groups ({self.groups}) must divide {name} ({count}).")
        across, down = self.window.x, self.window.y
        padded = across.reach(self.output.width) * down.reach(self.output.height) * self.input.batch
        pixel = self.source.size // self.input.pixels + WORD - 1
        require_addressable(filter=self.out_channels * self.depth, image=padded * pixel)

    @classmethod
    def matmul(cls, rows: int, depth: int, columns: int) -> "Convolution":
        """The 1x1 convolution that multiplies a (rows, depth) matrix by a (depth, columns) one."""
        require_at_least(1, rows=rows, depth=depth, columns=columns)
        return cls(Shape(depth, 1, rows), columns)

    @cached_property
    def output(self) -> Shape:
        """The output's shape, whatever its layout."""
        return Shape(self.out_channels, *self.window.outputs(self.input.width, self.input.height), self.input.batch)

    @cached_property
    def source(self) -> Shape:
        """The shape of the buffer that holds the input, which differs from `input` if that is blocked."""
        return stored_shape(self.input, self.blocked_input)

    @cached_property
    def result(self) -> Shape:
        """The shape of the buffer that holds the output, which differs from `output` if that is blocked."""
        return stored_shape(self.output, self.blocked_output)

    @property
    def weights_shape(self) -> tuple[int, int, int, int]:
        """The shape of the weights' NumPy array."""
        return self.out_channels, self.window.y.filter, self.window.x.filter, self.input.channels // self.groups

    @property
    def depth(self) -> int:
        """The products in one output value."""
        return self.window.taps * self.input.channels // self.groups

    @property
    def multiply_adds(self) -> int:
        """The products in the whole layer."""
        return self.output.size * self.depth

    @cached_property
    def is_pointwise(self) -> bool:
        """Whether each result reads one pixel, so that those pixels may be taken as one long list."""
        # A slab's pixels are too short to repay copying them one by one.
        if self.blocked_input and self.output.pixels != self.input.pixels:
            return False
        return all((axis.filter, axis.before, axis.after) == (1, 0, 0) for axis in (self.window.x, self.window.y))

    @property
    def skips_pixels(self) -> bool:
        """Whether the layer is pointwise and its stride leaves some input pixels unread."""
        return self.is_pointwise and self.output.pixels < self.input.pixels

    def listed_pixel(self, index: hl.Expr) -> hl.Expr:
        """Which input pixel the output pixel `index` of a pointwise layer reads."""
        if not self.skips_pixels:
            return index
        rows, across = index // self.output.width, index % self.output.width
        down = rows // self.output.height * self.input.height + rows % self.output.height * self.window.y.stride
        return down * self.input.width + across * self.window.x.stride


@dataclass(frozen=True)
class MatrixProduct:
    """The shape of a `matmul`: (rows, depth) times (depth, columns)."""

    rows: int
    depth: int
    columns: int


@dataclass(frozen=True)
class DotProduct:
    """A target's best way to add `width` byte products to each 32-bit lane."""

    machine: Machine
    width: int
    registers: int

    @classmethod
    def of(cls, target: hl.Target | hexrig.Target) -> "DotProduct":
        """Choose the dot-product instruction of a target."""
        target = hl.Target(str(target)) if isinstance(target, hexrig.Target) else target
        machine = Machine.of(target)
        if machine.hvx:
            return cls(machine, WORD, 32)
        if machine.arm:
            width = WORD if target.has_feature(hl.TargetFeature.ARMDotProd) else 2
            return cls(machine, width, 32 if target.bits == 64 else 16)
        vnni = (hl.TargetFeature.AVX512_Zen4, hl.TargetFeature.AVX512_Zen5, hl.TargetFeature.AVX512_SapphireRapids)
        return cls(machine, WORD if target.features_any_of(vnni) else 2, 32 if machine.vector_bytes == 64 else 16)

    @property
    def lanes(self) -> int:
        """The 32-bit sums in one vector."""
        return self.machine.vector_bytes // WORD

    @property
    def unsigned_weights(self) -> bool:
        """HVX and ARM multiply a vector of weights by unsigned activations only if the weights are unsigned too."""
        return self.machine.hvx or self.machine.arm
