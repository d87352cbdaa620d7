"""The im2col workload."""

import numpy as np

import hexrig
from hexrig_kernels.hvx.generating import Strip, params_of
from hexrig_kernels.im2col.kernel import Im2col, Patch, im2col_shape
from hexrig_kernels.machine import HVX_BYTES, ceil_div
from hexrig_kernels.shape import Shape
from hexrig_kernels.window import require_bytes
from hexrig_kernels.workloads.signature import by_field
from hexrig_kernels.workloads.tensors import STRIPS, random_tensor, taps


@by_field
def im2col(
    shape: Shape = Shape(64, 56, 56),
    patch: Patch = Patch(pad_width=1, pad_height=1, filter_width=3, filter_height=3),
    byte_zero: int = 0,
    strip: Strip = Strip(),
) -> hexrig.Workload:
    """Unfold every window of an image into the channels of one pixel."""
    require_bytes(byte_zero=byte_zero)
    result = im2col_shape(shape, patch.window)

    def reference(input: hexrig.Array, byte_zero: int) -> hexrig.Array:
        return np.concatenate(list(taps(input, patch.window, byte_zero)), axis=-1)

    return hexrig.Workload(
        Im2col,
        params=params_of(shape, patch, strip),
        inputs={"input": random_tensor(shape), "byte_zero": byte_zero},
        outputs={"output": result.extents},
        reference=reference,
        limit=ceil_div(result.size, HVX_BYTES),
        search=STRIPS,
    )
