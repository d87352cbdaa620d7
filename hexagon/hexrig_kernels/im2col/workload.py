"""The im2col workload."""

import numpy as np

import hexrig
from hexrig_kernels.im2col.kernel import Im2col, im2col_shape, im2col_window
from hexrig_kernels.machine import HVX_BYTES, ceil_div
from hexrig_kernels.shape import Shape
from hexrig_kernels.tensors import STRIPS, random_tensor, taps
from hexrig_kernels.window import require_at_least, require_bytes


def im2col(
    channels: int = 64,
    width: int = 56,
    height: int = 56,
    batch: int = 1,
    stride: int = 1,
    pad_width: int = 1,
    pad_height: int = 1,
    filter_width: int = 3,
    filter_height: int = 3,
    byte_zero: int = 0,
    strip: int = 0,
) -> hexrig.Workload:
    """Unfold every window of an image into the channels of one pixel."""
    require_at_least(1, filter_width=filter_width, filter_height=filter_height)
    require_at_least(0, pad_width=pad_width, pad_height=pad_height, strip=strip)
    require_bytes(byte_zero=byte_zero)
    shape = Shape(channels, width, height, batch)
    window = im2col_window(stride, pad_width, pad_height, filter_width, filter_height)
    result = im2col_shape(shape, window)

    def reference(input: hexrig.Array, byte_zero: int) -> hexrig.Array:
        return np.concatenate(list(taps(input, window, byte_zero)), axis=-1)

    return hexrig.Workload(
        Im2col,
        params={
            **vars(shape),
            "stride": stride,
            "pad_width": pad_width,
            "pad_height": pad_height,
            "filter_width": filter_width,
            "filter_height": filter_height,
            "strip": strip,
        },
        inputs={"input": random_tensor(shape), "byte_zero": byte_zero},
        outputs={"output": result.extents},
        reference=reference,
        limit=ceil_div(result.size, HVX_BYTES),
        search=STRIPS,
    )
