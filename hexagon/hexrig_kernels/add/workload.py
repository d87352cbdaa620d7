"""The add workload."""

import hexrig
from hexrig_kernels.add.kernel import Add, Addition, add_reference
from hexrig_kernels.machine import HVX_BYTES, ceil_div
from hexrig_kernels.shape import Shape
from hexrig_kernels.tensors import random_tensor


def add(
    channels: int = 256,
    width: int = 56,
    height: int = 56,
    batch: int = 1,
    ratio_a: float = 0.61,
    ratio_b: float = 0.47,
    zero_a: int = 119,
    zero_b: int = 131,
    output_zero: int = 124,
    output_min: int = 3,
    output_max: int = 250,
) -> hexrig.Workload:
    """Add two quantised tensors. A ratio is an input's scale over the output's."""
    shape = Shape(channels, width, height, batch)
    addition = Addition(ratio_a, ratio_b, zero_a, zero_b, output_zero, output_min, output_max)
    return hexrig.Workload(
        Add,
        params=vars(shape) | vars(addition),
        inputs={"a": random_tensor(shape), "b": random_tensor(shape, seed=1)},
        outputs={"output": shape.extents},
        reference=lambda a, b: add_reference(a, b, addition),
        limit=ceil_div(2 * shape.size, HVX_BYTES),
    )
