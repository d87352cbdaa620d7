"""The depthwise workload."""

import halide as hl

import hexrig
from hexrig_kernels.blocked import SLAB, from_blocked, to_blocked
from hexrig_kernels.convolution.problem import Convolution
from hexrig_kernels.depthwise.arithmetic import Filters
from hexrig_kernels.depthwise.kernel import Depthwise, Storage
from hexrig_kernels.depthwise.layout import Layout
from hexrig_kernels.depthwise.packing import pack
from hexrig_kernels.hvx.generating import Strip, params_of
from hexrig_kernels.machine import VRMPY_PEAK, Machine, ceil_div
from hexrig_kernels.requantize import OutputRange
from hexrig_kernels.shape import Shape
from hexrig_kernels.window import Window
from hexrig_kernels.workloads.layer_data import INPUT_ZERO, OUTPUT, LayerData, LayerFiles
from hexrig_kernels.workloads.signature import by_field
from hexrig_kernels.workloads.tensors import STRIPS, random_tensor, taps


def expected(layout: Layout, filters: Filters, input: hexrig.Array, input_zero: int) -> hexrig.Array:
    """Compute in NumPy what the output's buffer should hold, from the input's buffer."""
    images = from_blocked(input, layout.slabs * SLAB) if layout.blocked else input
    result = filters.with_channels(images.shape[-1]).reference(list(taps(images, layout.window, input_zero)))
    return to_blocked(result) if layout.blocked else result


@by_field
def depthwise(
    target: hexrig.Target,
    shape: Shape = Shape(32, 112, 112),
    window: Window = Window.square(3),
    input_zero: int = INPUT_ZERO,
    output: OutputRange = OUTPUT,
    files: LayerFiles = LayerFiles(),
    storage: Storage = Storage(),
    strip: Strip = Strip(),
) -> hexrig.Workload:
    """A quantised convolution in which each channel has its own filter, with a fused clamp."""
    layout = Layout(shape, window, Machine.of(hl.Target(str(target))), storage.blocked)
    conv = Convolution(shape, shape.channels, window, groups=shape.channels)
    data = LayerData.load(conv, input_zero, files)
    filters = Filters.of(data.weights[..., 0], data.bias, data.multipliers, input_zero, output)
    packed = pack(layout, filters)
    return hexrig.Workload(
        Depthwise,
        params=params_of(shape, window, storage, strip) | filters.params,
        inputs={
            "input": random_tensor(layout.source),
            "packed_weights": packed.weights,
            "packed_scales": packed.scales,
            "input_zero": input_zero,
        },
        outputs={"output": layout.result.extents},
        reference=lambda input: expected(layout, filters, input, input_zero),
        assets={name: array.tobytes() for name, array in packed._asdict().items()},
        limit=ceil_div(conv.multiply_adds, VRMPY_PEAK),
        search=STRIPS,
    )
