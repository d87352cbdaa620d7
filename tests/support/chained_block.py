"""A residual block in one pipeline: conv, depthwise, max_pool, add, and a conv that adds the pipeline's input.

With `blocked`, every tensor between the two convolutions is.
"""

from dataclasses import dataclass

import halide as hl

from hexrig_kernels.add.kernel import Addition, add
from hexrig_kernels.convolution.choice import choose_tiling
from hexrig_kernels.convolution.constants import Constants
from hexrig_kernels.convolution.kernel import ResidualInput, convolve
from hexrig_kernels.convolution.problem import Convolution, DotProduct
from hexrig_kernels.convolution.views import Flat
from hexrig_kernels.depthwise.kernel import depthwise
from hexrig_kernels.depthwise.layout import Layout
from hexrig_kernels.depthwise.packing import packed_extents
from hexrig_kernels.machine import require_dense
from hexrig_kernels.pooling.kernel import pool
from hexrig_kernels.pooling.reductions import Maximum
from hexrig_kernels.requantize import OutputRange, Residual
from hexrig_kernels.shape import Shape
from hexrig_kernels.window import Window

OUTER, INNER, SAME = Shape(24, 19, 10, 2), Shape(80, 19, 10, 2), Window.square(3, 1, 1)
RANGE, RESIDUAL = OutputRange(120), Residual(0.6, 120)
ADDITION = Addition(-0.7, 0.9, 170, 120, 120)


@dataclass
class Block:
    dot: DotProduct
    blocked: bool

    def __post_init__(self):
        self.expand = choose_tiling(Convolution(OUTER, INNER.channels, SAME, blocked_output=self.blocked), self.dot)
        self.filter = Layout(INNER, SAME, self.dot.machine, self.blocked)
        self.project = choose_tiling(Convolution(INNER, OUTER.channels, blocked_input=self.blocked), self.dot)


@hl.generator(name="chained_block")
class ChainedBlock:
    blocked = hl.GeneratorParam(False)

    input = hl.InputBuffer(hl.UInt(8), 4)
    expand_weights, project_weights = hl.InputBuffer(hl.UInt(8), 2), hl.InputBuffer(hl.UInt(8), 2)
    expand_offsets, project_offsets = hl.InputBuffer(hl.Int(32), 3), hl.InputBuffer(hl.Int(32), 3)
    expand_multipliers, project_multipliers = hl.InputBuffer(hl.Int(16), 3), hl.InputBuffer(hl.Int(16), 3)
    filter_weights, filter_scales = hl.InputBuffer(hl.Int(8), 3), hl.InputBuffer(hl.Int(32), 3)
    output = hl.OutputBuffer(hl.UInt(8), 4)

    def generate(g):
        block, zero = Block(DotProduct.of(g.target()), g.blocked), hl.u8(RANGE.zero)
        machine, inner = block.dot.machine, block.expand.conv.result
        expanded, filtered, pooled, added = hl.funcs("expanded filtered pooled added")
        source, result = Flat(g.input, OUTER.extents), Flat(g.output, OUTER.extents)
        expand = Constants(g.expand_weights, g.expand_offsets, g.expand_multipliers, zero)
        project = Constants(g.project_weights, g.project_offsets, g.project_multipliers, zero)
        residual = ResidualInput(source, hl.i16(RESIDUAL.multiplier), hl.i16(RESIDUAL.offset(RANGE)))

        convolve(source, Flat(expanded, inner.extents), block.expand, expand, RANGE)
        depthwise(expanded, g.filter_weights, g.filter_scales, zero, filtered, block.filter, RANGE)
        pool(filtered, pooled, inner, SAME, Maximum(), machine)
        add(pooled, expanded, added, inner, ADDITION, machine)
        convolve(Flat(added, inner.extents), result, block.project, project, RANGE, residual)
        for func in expanded, filtered, pooled:
            inner.keep(func)

        expand.require_layout(block.expand)
        project.require_layout(block.project)
        for table, extents in zip((g.filter_weights, g.filter_scales), packed_extents(block.filter), strict=True):
            require_dense(table, extents)
        for buffer in g.input, g.output.output_buffer():
            require_dense(buffer, OUTER.extents)
