"""The conv and matmul workloads."""

from collections.abc import Mapping

import hexrig
from hexrig_kernels.blocked import SLAB, fill_slabs, from_blocked, to_blocked
from hexrig_kernels.convolution.choice import BY_RULE, MOST_PIXELS, MOST_VECTORS, Overrides, folds
from hexrig_kernels.convolution.generators import Conv, Matmul, conv_params
from hexrig_kernels.convolution.planes import Storage
from hexrig_kernels.convolution.plans import choose_plan, pack_for
from hexrig_kernels.convolution.problem import Convolution, DotProduct, MatrixProduct
from hexrig_kernels.convolution.reference import accumulators
from hexrig_kernels.convolution.tiling import Tiling
from hexrig_kernels.hvx.generating import params_of
from hexrig_kernels.machine import HVX_BYTES, VRMPY_PEAK, ceil_div, round_up
from hexrig_kernels.requantize import OutputRange, Residual, cheapest_rescale
from hexrig_kernels.requantize_reference import requantize_reference
from hexrig_kernels.shape import Shape
from hexrig_kernels.window import Window
from hexrig_kernels.workloads.layer_data import INPUT_ZERO, OUTPUT, LayerData, LayerFiles
from hexrig_kernels.workloads.signature import by_field
from hexrig_kernels.workloads.tensors import STRIPS, random_tensor


@by_field
def conv(
    target: hexrig.Target,
    layer: Convolution = Convolution(Shape(64, 56, 56), out_channels=64, window=Window.square(3)),
    input_zero: int = INPUT_ZERO,
    output: OutputRange = OUTPUT,
    residual_ratio: float = 0.0,
    residual_zero: int = 131,
    files: LayerFiles = LayerFiles(),
    overrides: Overrides = BY_RULE,
) -> hexrig.Workload:
    """A quantised convolution with a fused clamp, and optionally a fused residual add."""
    residual = Residual(residual_ratio, residual_zero) if residual_ratio else None
    params = conv_params(layer, output, overrides) | {"with_residual": residual is not None}
    data = LayerData.load(layer, input_zero, files)
    return layer_workload(Conv, params, layer, data, output, target, overrides, residual)


@by_field
def matmul(
    target: hexrig.Target,
    product: MatrixProduct = MatrixProduct(512, 512, 512),
    input_zero: int = INPUT_ZERO,
    output: OutputRange = OUTPUT,
    files: LayerFiles = LayerFiles(),
    overrides: Overrides = BY_RULE,
) -> hexrig.Workload:
    """A quantised matrix times constant weights, with a fused clamp."""
    layer = Convolution.matmul(product.rows, product.depth, product.columns)
    params, data = params_of(product, output, overrides), LayerData.load(layer, input_zero, files)
    return layer_workload(Matmul, params, layer, data, output, target, overrides, as_matrix=True)


def layer_workload(
    generator: type,
    params: Mapping[str, int],
    conv: Convolution,
    data: LayerData,
    output: OutputRange,
    target: hexrig.Target,
    overrides: Overrides,
    residual: Residual | None = None,
    *,
    as_matrix: bool = False,
) -> hexrig.Workload:
    """Pack a layer's constants, and give its generator an input and a reference.

    `as_matrix` drops the input's and the output's width and batch, which are 1.
    """
    rescale, output = cheapest_rescale(data.multipliers, output, with_residual=residual is not None)
    dot = DotProduct.of(target)
    plan = choose_plan(conv, dot, Storage(wide_results=bool(residual), method=rescale.method), overrides)
    lanes = plan.channels if isinstance(plan, Tiling) else conv.out_channels
    packed = pack_for(plan, data.weights, data.bias, rescale, data.input_zero)
    images = random_tensor(conv.source)
    result = (conv.output.height, conv.out_channels) if as_matrix else conv.result.extents[::-1]
    inputs: dict[str, hexrig.Array | int] = {
        "input": images[0, :, 0] if as_matrix else images,
        **{f"packed_{name}": array for name, array in packed._asdict().items()},
        "input_zero": data.input_zero,
    }
    if residual:
        inputs["residual"] = random_tensor(conv.result, seed=2)
        inputs |= {"residual_multiplier": residual.multiplier, "residual_offset": residual.offset(output)}

    def expected(input: hexrig.Array, added: tuple[Residual, hexrig.Array] | None) -> hexrig.Array:
        dense = from_blocked(input, conv.input.channels) if conv.blocked_input else input.reshape(images.shape)
        total = accumulators(conv, dense, data.input_zero, data.weights, data.bias)
        if not conv.blocked_output:
            return requantize_reference(total, rescale, output, added).reshape(result)
        scales = rescale.padded(round_up(conv.out_channels, SLAB))
        added = added and (added[0], from_blocked(added[1], len(scales.shift)))
        return to_blocked(requantize_reference(fill_slabs(total), scales, output, added))

    def plain(input: hexrig.Array) -> hexrig.Array:
        return expected(input, None)

    def with_residual(input: hexrig.Array, residual: hexrig.Array) -> hexrig.Array:
        return expected(input, (term, residual) if term else None)

    term = residual
    return hexrig.Workload(
        generator,
        params={**params, **params_of(output), "method": int(rescale.method)},
        inputs=inputs,
        outputs={"output": result[::-1]},
        reference=with_residual if term else plain,
        assets={name: array.tobytes() for name, array in packed._asdict().items()},
        limit=max(ceil_div(conv.multiply_adds, VRMPY_PEAK), ceil_div(data.weights.size, HVX_BYTES)),
        search={
            "fold": (0, *folds(conv, dot)),
            "tile_vectors": range(min(ceil_div(lanes, dot.lanes), MOST_VECTORS) + 1),
            "tile_pixels": range(MOST_PIXELS + 1),
            **STRIPS,
        },
    )
