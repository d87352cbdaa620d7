"""Sums of products with constant weights, for the references. ONNX Runtime does them, since NumPy is far slower."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from hexrig import Array
from hexrig_kernels.window import Axis, Window

# One ONNX node: its operator, its inputs and its attributes.
Step = tuple[str, Sequence[str], Mapping[str, Any]]
Function = Callable[[Array, Array], Array]

_WEIGHT_OFFSET = 128


def float_convolution(weights: Array, window: Window, groups: int) -> Function:
    """Make the function of NHWC maps and a bias that convolves them with these (O, I / groups, H, W) weights."""
    x, y = window.x, window.y
    if groups == 1 and window == Window(Axis(1, x.stride), Axis(1, y.stride)):
        multiply = float_product(weights[:, :, 0, 0])
        return lambda maps, bias: multiply(maps[:, :: y.stride, :: x.stride].reshape(-1, maps.shape[-1]), bias)
    attributes = {
        "group": groups,
        "strides": (y.stride, x.stride),
        "dilations": (y.dilation, x.dilation),
        "pads": (y.before, x.before, y.after, x.after),
    }
    steps: list[Step] = [
        ("Transpose", ["values"], {"perm": (0, 3, 1, 2)}),
        ("Conv", ["1", "weights"], attributes),
        ("Transpose", ["2"], {"perm": (0, 2, 3, 1)}),
        ("Add", ["3", "other"], {}),
    ]
    return _function(steps, {"weights": weights.astype(np.float32, copy=False)}, np.float32, np.float32)


def float_product(weights: Array) -> Function:
    """Make the function of rows and a bias that multiplies them by these (O, I) weights."""
    steps: list[Step] = [("Gemm", ["values", "weights", "other"], {"transB": 1})]
    return _function(steps, {"weights": weights.astype(np.float32, copy=False)}, np.float32, np.float32)


def integer_product(weights: Array) -> Function:
    """Make the function of rows of bytes and their zero point that multiplies them by int8 matrices, exactly."""
    return _integer_product(weights, signed=_signed_weights_are_exact())


def _integer_product(weights: Array, *, signed: bool) -> Function:
    offset = np.array(0, np.int8) if signed else np.array(_WEIGHT_OFFSET, np.uint8)
    steps: list[Step] = [("MatMulInteger", ["values", "weights", "other", "offset"], {})]
    return _function(steps, {"weights": weights.view(offset.dtype) ^ offset, "offset": offset}, np.uint8, np.int32)


@cache
def _signed_weights_are_exact() -> bool:
    """They are twice as fast, but on some processors their partial sums saturate."""
    depth, weights = 64, np.array([-128, 127], np.int8).repeat(32)
    multiply = _integer_product(np.tile(weights, (depth, 1)), signed=True)
    # A single row has a kernel of its own.
    found = [multiply(np.full((rows, depth), 255, np.uint8), np.zeros(())) for rows in (1, 32)]
    return bool((np.concatenate(found) == 255 * depth * weights.astype(np.int32)).all())


def _function(steps: Sequence[Step], constants: Mapping[str, Array], takes: type, gives: type) -> Function:
    """The steps read `values`, `other`, the constants and each other's results, which are numbered from 1."""
    import onnxruntime
    from onnx import helper, numpy_helper

    def declared(name: str, dtype: type) -> Any:
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), None)

    graph = helper.make_graph(
        [helper.make_node(kind, inputs, [str(n)], **more) for n, (kind, inputs, more) in enumerate(steps, 1)],
        "products",
        [declared("values", takes), declared("other", takes)],
        [declared(str(len(steps)), gives)],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in constants.items())
    session = onnxruntime.InferenceSession(model.SerializeToString(), _options(), ["CPUExecutionProvider"])

    def run(values: Array, other: Array) -> Array:
        given: dict[str, Array] = {"values": np.ascontiguousarray(values, takes), "other": np.asarray(other, takes)}
        return np.asarray(session.run(None, given)[0])

    return run


@cache
def _options() -> Any:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    # All layers share one arena. One each would keep all their results, and with none, each result is paged in anew.
    kind, place = onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, onnxruntime.OrtMemType.DEFAULT
    onnxruntime.create_and_register_allocator(onnxruntime.OrtMemoryInfo("Cpu", kind, 0, place), None)
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.use_env_allocators", "1")
    # The evaluation has threads of its own.
    options.intra_op_num_threads, options.enable_mem_pattern = 1, False
    return options
