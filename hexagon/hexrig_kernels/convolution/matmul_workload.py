"""The matmul workload."""

from pathlib import Path

import hexrig
from hexrig_kernels.convolution.choice import Overrides
from hexrig_kernels.convolution.generators import Matmul, matmul_params
from hexrig_kernels.convolution.layer_data import LayerData, layer_workload
from hexrig_kernels.convolution.problem import Convolution
from hexrig_kernels.requantize import OutputRange


def matmul(
    target: hexrig.Target,
    rows: int = 512,
    depth: int = 512,
    columns: int = 512,
    input_zero: int = 119,
    output_zero: int = 125,
    output_min: int = 3,
    output_max: int = 251,
    weights: Path | None = None,
    bias: Path | None = None,
    multipliers: Path | None = None,
    fold: int = 0,
    tile_vectors: int = 0,
    tile_pixels: int = 0,
    strip: int = 0,
) -> hexrig.Workload:
    """A quantised matrix times constant weights, with a fused clamp."""
    problem = Convolution.matmul(rows, depth, columns)
    output = OutputRange(output_zero, output_min, output_max)
    overrides = Overrides(fold, tile_vectors, tile_pixels, strip)
    data = LayerData.load(problem, input_zero, weights, bias, multipliers)
    params = matmul_params(problem, output, overrides)
    return layer_workload(Matmul, params, problem, data, output, target, overrides, as_matrix=True)
