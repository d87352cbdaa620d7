"""The weights, the bias and the multipliers of a conv, matmul or depthwise workload: from files, or made up."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

import hexrig
from hexrig_kernels.convolution.problem import Convolution
from hexrig_kernels.requantize import OutputRange
from hexrig_kernels.window import require_bytes

# The workloads' defaults. None is a round number, so that a kernel that ignores one fails.
INPUT_ZERO = 119
OUTPUT = OutputRange(zero=125, low=3, high=251)
# Made-up layers spread their outputs by about this many steps, so that few saturate.
SPREAD = 45


@dataclass(frozen=True)
class LayerFiles:
    """The files that hold a layer's constants, where the user has any."""

    weights: Path | None = None
    bias: Path | None = None
    multipliers: Path | None = None


@dataclass(frozen=True)
class LayerData:
    """A layer's constants as the user gives them, before any packing."""

    weights: hexrig.Array  # int8, of `Convolution.weights_shape`
    bias: hexrig.Array
    multipliers: hexrig.Array  # input scale * weight scale / output scale
    input_zero: int

    @classmethod
    def load(cls, conv: Convolution, input_zero: int, files: LayerFiles) -> "LayerData":
        """Read the constants that have a file, and make up the others so that the outputs spread over their range."""
        require_bytes(input_zero=input_zero)
        random, each = np.random.default_rng(1), (conv.out_channels,)
        filters = (
            _read("weights", files.weights, conv.weights_shape, np.int8)
            if files.weights
            else random.integers(-128, 128, conv.weights_shape, np.int8)
        )
        flat = filters.reshape(conv.out_channels, -1).astype(np.float32)
        deviation = np.arange(256).std() * np.maximum(np.linalg.norm(flat, axis=1), 1)
        centring = np.rint((input_zero - 127.5) * flat.sum(axis=1) + deviation * random.uniform(-0.5, 0.5, each))
        spreading = SPREAD / deviation * random.uniform(0.4, 1.4, each)
        return cls(
            filters,
            _read("bias", files.bias, each, np.int32) if files.bias else centring.astype(np.int64),
            _read("multipliers", files.multipliers, each, np.float64) if files.multipliers else spreading,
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
