"""The sum of two quantised tensors.

output = clamp((a * multiplier_a + b * multiplier_b + (offset << 7)) >> (shift + 7), low, high)
"""

from dataclasses import dataclass

import halide as hl
import numpy as np

import hexrig
from hexrig_kernels.hvx.generating import read_params, with_params
from hexrig_kernels.hvx.strips import prefetch, task
from hexrig_kernels.hvx.tasks import (
    PARALLEL_BYTES,
    task_count,
    threads_for,
)
from hexrig_kernels.machine import SCRATCH_BYTES, Machine, ceil_div, require_dense
from hexrig_kernels.requantize import OutputRange
from hexrig_kernels.shape import Shape, Tensor, batch, channel, position, x, y
from hexrig_kernels.window import require_bytes

# A multiplier is two signed bytes, high * 2**7 + low, and HVX multiplies two pairs of bytes in one instruction.
LOW_BITS = 7
# With fewer fractional bits in the high byte, the multipliers' rounding could cost over a quarter of a step.
MIN_SHIFT = 3
MAX_SHIFT = 7
MAX_RATIO = 1024
# What a task streams from each input. Its three streams together fit its share of the cache.
TASK_BYTES = SCRATCH_BYTES // 3
# LLVM pipelines a loop of one vector well at some lengths only.
UNROLLED_VECTORS = 4
# A value costs as much as this many bytes of a plain stream.
COST = 4


@dataclass(frozen=True)
class Addition:
    """The quantisation of a sum. A ratio is an input's scale over the output's. These are `Add`'s parameters."""

    ratio_a: float
    ratio_b: float
    zero_a: int = 0
    zero_b: int = 0
    output_zero: int = 0
    output_min: int = 0
    output_max: int = 255

    def __post_init__(self) -> None:
        require_bytes(zero_a=self.zero_a, zero_b=self.zero_b)
        OutputRange(self.output_zero, self.output_min, self.output_max)
        for name, ratio in ("a", self.ratio_a), ("b", self.ratio_b):
            if not abs(ratio) <= MAX_RATIO:
                raise hexrig.UsageError(
                    f"The scale of input {name} is {ratio:g} times the output's; the most is {MAX_RATIO}."
                )

    def integers(self, shift: int) -> tuple[int, int, int]:
        """Both multipliers with `shift` + 7 fractional bits, and the offset that holds the zero points and the
        rounding.
        """
        a, b = (round(ratio * 2 ** (shift + LOW_BITS)) for ratio in (self.ratio_a, self.ratio_b))
        return a, b, round((self.output_zero + 0.5) * 2**shift - (a * self.zero_a + b * self.zero_b) / 2**LOW_BITS)

    def fits_16_bits(self, shift: int) -> bool:
        """Whether no pair of bytes can overflow the fast 16-bit arithmetic with this shift."""
        *multipliers, offset = self.integers(shift)
        extremes = [offset, *(255 * sum(pick(m, 0) for m in multipliers) >> LOW_BITS for pick in (min, max))]
        return max(map(abs, multipliers)) <= 127 << LOW_BITS and max(map(abs, extremes)) < 2**15

    @property
    def shift(self) -> int:
        """The most precise shift that fits 16 bits, or the least if none does."""
        return max(filter(self.fits_16_bits, range(MIN_SHIFT, MAX_SHIFT + 1)), default=MIN_SHIFT)


def add_reference(a: hexrig.Array, b: hexrig.Array, addition: Addition) -> hexrig.Array:
    """Add two uint8 arrays in NumPy, bit for bit as the kernel does."""
    multiplier_a, multiplier_b, offset = addition.integers(addition.shift)
    total = a.astype(np.int32) * multiplier_a + b.astype(np.int32) * multiplier_b + (offset << LOW_BITS)
    result: hexrig.Array = np.clip(total >> addition.shift + LOW_BITS, addition.output_min, addition.output_max)
    return result.astype(np.uint8)


def add_values(a: hl.Expr, b: hl.Expr, addition: Addition) -> hl.Expr:
    """The sum of two uint8 values, to fuse into any stage."""
    shift = addition.shift
    multiplier_a, multiplier_b, offset = addition.integers(shift)
    if addition.fits_16_bits(shift):
        # Partial sums may wrap; `products` does not.
        high_a, high_b = (round(multiplier / 2**LOW_BITS) for multiplier in (multiplier_a, multiplier_b))
        low = hl.i16(a) * (multiplier_a - (high_a << LOW_BITS)) + hl.i16(b) * (multiplier_b - (high_b << LOW_BITS))
        products = hl.i16(a) * high_a + hl.i16(b) * high_b + (low >> LOW_BITS)
        total = hl.saturating_add(products, hl.i16(offset)) >> shift
    else:
        total = hl.i32(a) * multiplier_a + hl.i32(b) * multiplier_b + (offset << LOW_BITS) >> shift + LOW_BITS
    return hl.clamp(hl.u8_sat(total), addition.output_min, addition.output_max)


def add(a: Tensor, b: Tensor, output: hl.Func, shape: Shape, addition: Addition, machine: Machine) -> None:
    """Define and schedule `output` as the quantised sum of two tensors of one shape."""
    at = channel, x, y, batch
    output[at] = add_values(a[at], b[at], addition)
    _schedule(a, b, output, shape, machine)


def _schedule(a: Tensor, b: Tensor, output: hl.Func, shape: Shape, machine: Machine) -> None:
    # Images are flat runs, so vectors are full whatever the shape. Small ones run on into each other, but a prefetch
    # then takes in whole images.
    image = shape.row * shape.height
    joined = image <= TASK_BYTES // 2
    run, runs = (shape.size, 1) if joined else (image, shape.batch)
    lanes = machine.vector_bytes if run >= machine.vector_bytes else 1
    parallel = COST * shape.size >= PARALLEL_BYTES
    parts = task_count(ceil_div(run, TASK_BYTES), runs, threads_for(COST * shape.size))
    vector, lane, part = hl.vars("vector lane part")
    output.fuse(channel, x, position).fuse(position, y, position)
    if joined:
        output.fuse(position, batch, position)
    output.split(position, vector, lane, lanes, hl.TailStrategy.ShiftInwards).vectorize(lane)
    output.split(vector, task if joined else part, vector, ceil_div(run, lanes * parts), hl.TailStrategy.ShiftInwards)
    if not joined:
        output.fuse(part, batch, task)
    output.never_partition([task])
    if run > parts * UNROLLED_VECTORS * lanes:
        output.unroll(vector, UNROLLED_VECTORS, hl.TailStrategy.GuardWithIf)
    if parallel:
        output.parallel(task)
    for source in a, b:
        prefetch(output, source, task, 0, machine)
    machine.place(output)


@hl.generator(name="add")
@with_params(Shape, Addition)
class Add:
    """The generator of `add`."""

    a = hl.InputBuffer(hl.UInt(8), 4)
    b = hl.InputBuffer(hl.UInt(8), 4)
    output = hl.OutputBuffer(hl.UInt(8), 4)

    def generate(g: hl.Generator) -> None:
        shape, addition = read_params(g, Shape), read_params(g, Addition)
        add(g.a, g.b, g.output, shape, addition, Machine.of(g.target()))
        for buffer in g.a, g.b, g.output.output_buffer():
            require_dense(buffer, shape.extents)
