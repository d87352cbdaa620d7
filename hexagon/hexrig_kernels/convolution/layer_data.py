"""The data and the check that the conv and matmul workloads share."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import hexrig
from hexrig_kernels.blocked import fill_slabs, from_blocked, to_blocked
from hexrig_kernels.convolution.choice import MOST_PIXELS, MOST_VECTORS, Overrides, choose_tiling, folds
from hexrig_kernels.convolution.packing import pack
from hexrig_kernels.convolution.problem import Convolution, DotProduct
from hexrig_kernels.convolution.reference import accumulators
from hexrig_kernels.machine import HVX_BYTES, ceil_div
from hexrig_kernels.requantize import OutputRange, Rescale, Residual, requantize_reference
from hexrig_kernels.tensors import STRIPS, random_tensor
from hexrig_kernels.window import require_bytes

MULTIPLY_ADDS_A_PACKET = 256
# Made-up layers spread their outputs by about this many steps, so that few saturate.
SPREAD = 45


@dataclass(frozen=True)
class LayerData:
    weights: hexrig.Array  # int8, of `Convolution.weights_shape`
    bias: hexrig.Array
    multipliers: hexrig.Array  # input scale * weight scale / output scale
    input_zero: int

    @classmethod
    def load(
        cls, conv: Convolution, input_zero: int, weights: Path | None, bias: Path | None, multipliers: Path | None
    ) -> "LayerData":
        """What has no file is made up."""
        require_bytes(input_zero=input_zero)
        random, each = np.random.default_rng(1), (conv.out_channels,)
        filters = (
            _read("weights", weights, conv.weights_shape, np.int8)
            if weights
            else random.integers(-128, 128, conv.weights_shape, np.int8)
        )
        flat = filters.reshape(conv.out_channels, -1).astype(np.float32)
        deviation = np.arange(256).std() * np.maximum(np.linalg.norm(flat, axis=1), 1)
        centring = np.rint((input_zero - 127.5) * flat.sum(axis=1) + deviation * random.uniform(-0.5, 0.5, each))
        spreading = SPREAD / deviation * random.uniform(0.4, 1.4, each)
        return cls(
            filters,
            _read("bias", bias, each, np.int32) if bias else centring.astype(np.int64),
            _read("multipliers", multipliers, each, np.float64) if multipliers else spreading,
            input_zero,
        )


def _read(name: str, path: Path, shape: tuple[int, ...], dtype: type[np.number]) -> hexrig.Array:
    array = hexrig.load_array(path)
    if np.squeeze(array).shape != tuple(extent for extent in shape if extent > 1):
        raise hexrig.UsageError(f"{name}: {path} has the shape {array.shape}, but this layer takes {shape}.")
    with np.errstate(invalid="ignore"):
        converted = array.astype(dtype)
    if not np.array_equal(converted, array):
        raise hexrig.UsageError(f"{name}: {path} holds values that are not {np.dtype(dtype)}.")
    return converted.reshape(shape)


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
    """`as_matrix` drops the input's and the output's width and batch, which are 1."""
    rescale = Rescale.of(data.multipliers, with_residual=residual is not None)
    tiling = choose_tiling(conv, DotProduct.of(target), overrides)
    packed = pack(tiling, data.weights, data.bias, rescale, data.input_zero)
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
        scales = Rescale(fill_slabs(rescale.shift), fill_slabs(rescale.multiplier))
        added = added and (added[0], from_blocked(added[1], len(scales.shift)))
        return to_blocked(requantize_reference(fill_slabs(total), scales, output, added))

    def plain(input: hexrig.Array) -> hexrig.Array:
        return expected(input, None)

    def with_residual(input: hexrig.Array, residual: hexrig.Array) -> hexrig.Array:
        return expected(input, (term, residual) if term else None)

    term = residual
    return hexrig.Workload(
        generator,
        params=params,
        inputs=inputs,
        outputs={"output": result[::-1]},
        reference=with_residual if term else plain,
        assets={name: array.tobytes() for name, array in packed._asdict().items()},
        limit=max(ceil_div(conv.multiply_adds, MULTIPLY_ADDS_A_PACKET), ceil_div(data.weights.size, HVX_BYTES)),
        search={
            "fold": (0, *folds(conv, tiling.dot)),
            "tile_vectors": range(min(ceil_div(tiling.channels, tiling.dot.lanes), MOST_VECTORS) + 1),
            "tile_pixels": range(MOST_PIXELS + 1),
            **STRIPS,
        },
    )
