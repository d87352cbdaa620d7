"""The generators of `conv` and `matmul`, and their parameters."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import halide as hl

from hexrig_kernels.convolution.choice import BY_RULE, Overrides
from hexrig_kernels.convolution.constants import Constants
from hexrig_kernels.convolution.kernel import ResidualInput, convolve, finished
from hexrig_kernels.convolution.plane_kernel import convolve_planes
from hexrig_kernels.convolution.planes import Planes, Storage
from hexrig_kernels.convolution.plans import choose_plan
from hexrig_kernels.convolution.problem import Convolution, DotProduct, MatrixProduct
from hexrig_kernels.convolution.views import Flat
from hexrig_kernels.hvx.generating import params_of, read_params, with_params
from hexrig_kernels.machine import require_dense
from hexrig_kernels.requantize import Method, OutputRange


def conv_params(conv: Convolution, output: OutputRange, overrides: Overrides = BY_RULE) -> dict[str, int]:
    """The generator parameters that make `Conv` compute this layer."""
    return params_of(conv, output, overrides)


def _declare(g: hl.Generator, dimensions: int, with_residual: bool, wide: bool = False) -> None:
    g.add_input("input", hl.InputBuffer(hl.UInt(8), dimensions))
    g.add_input("packed_weights", hl.InputBuffer(hl.UInt(8), 2))
    g.add_input("packed_offsets", hl.InputBuffer(hl.Int(32), 3))
    g.add_input("packed_multipliers", hl.InputBuffer(hl.Int(16), 3))
    g.add_input("input_zero", hl.InputScalar(hl.UInt(8)))
    if with_residual:
        g.add_input("residual", hl.InputBuffer(hl.UInt(8), dimensions))
        g.add_input("residual_multiplier", hl.InputScalar(hl.Int(16)))
        g.add_input("residual_offset", hl.InputScalar(hl.Int(16)))
    g.add_output("output", hl.OutputBuffer(hl.UInt(16 if wide else 8), dimensions))


def _generate(
    g: hl.Generator, conv: Convolution, inputs: Sequence[int], outputs: Sequence[int], result: Flat, storage: Storage
) -> None:
    plan = choose_plan(conv, DotProduct.of(g.target()), storage, read_params(g, Overrides))
    residual = None
    if hasattr(g, "residual"):
        residual = ResidualInput(Flat(g.residual, outputs), hl.Expr(g.residual_multiplier), hl.Expr(g.residual_offset))
        require_dense(g.residual, outputs)
    packed = g.packed_weights, g.packed_offsets, g.packed_multipliers
    constants = Constants(*packed, hl.Expr(g.input_zero), storage.method)
    source, clamp = Flat(g.input, inputs), read_params(g, OutputRange)
    traced, wide = g.target().has_feature(hl.TargetFeature.TraceStores), g.output.type().bits() > 8
    if isinstance(plan, Planes):
        convolve_planes(source, result, plan, constants, partial(finished, clamp, residual, wide=wide), traced=traced)
        constants.require_extents(*plan.extents)
    else:
        convolve(source, result, plan, constants, clamp, residual, traced=traced, wide=wide)
        constants.require_layout(plan)
    require_dense(g.input, inputs)
    require_dense(g.output.output_buffer(), result.extents)


@hl.generator(name="conv")
@with_params(Convolution, OutputRange, Overrides)
class Conv:
    """The generator of `conv`. Its inputs are the image, the arrays of `packing.Packed` and any residual."""

    # Images of the output's buffer that are left as they are. Blocked, they are the other channels of a wider tensor.
    images_before, images_after = hl.GeneratorParam(0), hl.GeneratorParam(0)
    with_residual, wide, method = hl.GeneratorParam(False), hl.GeneratorParam(False), hl.GeneratorParam(0)
    planar_input, planar_output = hl.GeneratorParam(False), hl.GeneratorParam(False)

    def configure(g: hl.Generator) -> None:
        _declare(g, 4, g.with_residual, g.wide)

    def generate(g: hl.Generator) -> None:
        conv = read_params(g, Convolution)
        whole = replace(conv.result, batch=g.images_before + conv.result.batch + g.images_after)
        result = Flat(g.output, whole.extents, g.images_before * whole.size // whole.batch)
        _generate(
            g,
            conv,
            conv.source.extents,
            conv.result.extents,
            result,
            Storage(g.planar_input, g.planar_output, g.with_residual or g.wide, Method(g.method)),
        )


@hl.generator(name="matmul")
@with_params(MatrixProduct, OutputRange, Overrides)
class Matmul:
    """The generator of `matmul`, which is a 1x1 convolution of one column of pixels."""

    method = hl.GeneratorParam(0)

    def configure(g: hl.Generator) -> None:
        _declare(g, 2, with_residual=False)

    def generate(g: hl.Generator) -> None:
        conv, outputs = Convolution.matmul(g.rows, g.depth, g.columns), (g.columns, g.rows)
        _generate(g, conv, (g.depth, g.rows), outputs, Flat(g.output, outputs), Storage(method=Method(g.method)))
