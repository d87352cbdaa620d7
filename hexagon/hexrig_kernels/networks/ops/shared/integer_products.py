"""Exact products of byte matrices for the references. NumPy has none that is fast, so ONNX Runtime does them."""

from collections.abc import Callable

import numpy as np

from hexrig import Array

# With signed weights, ONNX Runtime saturates its partial sums on some processors. With unsigned ones it is exact.
_WEIGHT_OFFSET = 128


def multiplier_by(weights: Array) -> Callable[[Array, int], Array]:
    """Make the function that takes bytes and their zero point, and gives their product with these int8 weights."""
    import onnxruntime
    from onnx import TensorProto, helper, numpy_helper

    constants = {
        "weights": weights.view(np.uint8) ^ np.uint8(_WEIGHT_OFFSET),
        "offset": np.array(_WEIGHT_OFFSET, np.uint8),
    }
    graph = helper.make_graph(
        [helper.make_node("MatMulInteger", ["values", "weights", "zero", "offset"], ["sums"])],
        "product",
        [helper.make_tensor_value_info(name, TensorProto.UINT8, None) for name in ("values", "zero")],
        [helper.make_tensor_value_info("sums", TensorProto.INT32, None)],
        [numpy_helper.from_array(array, name) for name, array in constants.items()],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    # The evaluation has threads of its own, and an arena for each layer would keep all their results.
    options.intra_op_num_threads, options.enable_cpu_mem_arena = 1, False
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])

    def multiply(values: Array, zero: int) -> Array:
        return np.asarray(
            session.run(None, {"values": np.ascontiguousarray(values), "zero": np.array(zero, np.uint8)})[0]
        )

    return multiply
