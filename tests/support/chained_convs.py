"""Two convolutions in one pipeline. The second adds the pipeline's input as its residual."""

import halide as hl

from hexrig_kernels.convolution.choice import choose_tiling
from hexrig_kernels.convolution.constants import Constants
from hexrig_kernels.convolution.kernel import ResidualInput, convolve
from hexrig_kernels.convolution.problem import Convolution, DotProduct
from hexrig_kernels.convolution.views import Flat
from hexrig_kernels.machine import require_dense
from hexrig_kernels.requantize import OutputRange, Residual
from hexrig_kernels.shape import Shape
from hexrig_kernels.window import Window

FIRST = Convolution(Shape(96, 19, 10, 2), 40, Window.square(3, 1, 1))
SECOND = Convolution(FIRST.output, 96)
RANGE = OutputRange(120)
RESIDUAL = Residual(0.6, 120)


@hl.generator(name="chained_convs")
class ChainedConvs:
    input = hl.InputBuffer(hl.UInt(8), 4)
    weights0, weights1 = hl.InputBuffer(hl.UInt(8), 2), hl.InputBuffer(hl.UInt(8), 2)
    offsets0, offsets1 = hl.InputBuffer(hl.Int(32), 3), hl.InputBuffer(hl.Int(32), 3)
    multipliers0, multipliers1 = hl.InputBuffer(hl.Int(16), 3), hl.InputBuffer(hl.Int(16), 3)
    output = hl.OutputBuffer(hl.UInt(8), 4)

    def generate(g):
        source = Flat(g.input, FIRST.input.extents)
        middle, result = Flat(hl.Func("middle"), FIRST.output.extents), Flat(g.output, SECOND.output.extents)
        added = ResidualInput(source, hl.i16(RESIDUAL.multiplier), hl.i16(RESIDUAL.offset(RANGE)))
        for index, (conv, ends, residual) in enumerate(
            [(FIRST, (source, middle), None), (SECOND, (middle, result), added)]
        ):
            tiling = choose_tiling(conv, DotProduct.of(g.target()))
            buffers = (getattr(g, f"{name}{index}") for name in ("weights", "offsets", "multipliers"))
            constants = Constants(*buffers, hl.u8(RANGE.zero))
            convolve(*ends, tiling, constants, RANGE, residual)
            constants.require_layout(tiling)
        require_dense(g.input, source.extents)
        require_dense(g.output.output_buffer(), result.extents)
