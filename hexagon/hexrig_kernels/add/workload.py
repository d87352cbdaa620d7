"""The add workload."""

import hexrig
from hexrig_kernels.add.kernel import Add, Addition, add_reference
from hexrig_kernels.hvx.generating import params_of
from hexrig_kernels.machine import HVX_BYTES, ceil_div
from hexrig_kernels.shape import Shape
from hexrig_kernels.workloads.signature import by_field
from hexrig_kernels.workloads.tensors import random_tensor


@by_field
def add(
    shape: Shape = Shape(256, 56, 56),
    addition: Addition = Addition(0.61, 0.47, zero_a=119, zero_b=131, output_zero=124, output_min=3, output_max=250),
) -> hexrig.Workload:
    """Add two quantised tensors. A ratio is an input's scale over the output's."""
    return hexrig.Workload(
        Add,
        params=params_of(shape, addition),
        inputs={"a": random_tensor(shape), "b": random_tensor(shape, seed=1)},
        outputs={"output": shape.extents},
        reference=lambda a, b: add_reference(a, b, addition),
        limit=ceil_div(2 * shape.size, HVX_BYTES),
    )
