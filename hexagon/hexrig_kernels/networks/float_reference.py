"""A float graph's results, in NumPy."""

from collections.abc import Mapping, Sequence

import numpy as np

from hexrig import Array
from hexrig_kernels.networks import evaluation
from hexrig_kernels.networks import graph as ops
from hexrig_kernels.networks.graph import Graph, Layer

_BINARY: dict[str, np.ufunc] = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide}


def evaluate(graph: Graph, inputs: Mapping[str, Array]) -> dict[str, Array]:
    """Inputs and outputs have a first axis for separate calls."""
    return evaluation.outputs(graph, inputs, arithmetic)


def arithmetic(graph: Graph, layer: Layer, operands: Sequence[Array]) -> Array:
    result = _unclamped(graph, layer, operands)
    return np.clip(result, np.float32(layer.low), np.float32(layer.high)) if layer.is_clamped else result


def _unclamped(graph: Graph, layer: Layer, operands: Sequence[Array]) -> Array:
    shape = graph.shape(layer.output)
    result: Array
    match layer.op:
        case ops.Conv():
            result = np.moveaxis(evaluation.products(layer, operands[0], layer.weights, shape) + layer.bias, -1, 2)
            for residual in operands[1:]:
                result += residual
        case ops.Dense():
            result = evaluation.products(layer, operands[0], layer.weights, shape) + layer.bias
        case ops.MatMul():
            result = operands[0] @ operands[1]
        case ops.Affine():
            result = operands[0] * layer.weights + layer.bias
        case ops.Binary(kind):
            result = _BINARY[kind](*operands)
        case ops.Map() as function:
            result = apply(function, operands[0])
        case ops.Pool(_, window):
            sums, counts = evaluation.window_sums(operands[0].astype(np.float64), window, shape)
            result = (sums / counts).astype(operands[0].dtype)
        case ops.Softmax(axis):
            result = softmax(operands[0], axis + 1)
        case _:
            result = layer.weights
    return result


def apply(function: ops.Map, x: Array) -> Array:
    match function.kind:
        case "clip":
            y = x
        case "leaky_relu":
            y = np.where(x < 0, x * function.alpha, x)
        case "sigmoid":
            y = 1 / (1 + np.exp(-x))
        case "hard_sigmoid":
            y = np.clip(x * function.alpha + function.beta, 0, 1)
        case "exp":
            y = np.exp(x)
    return x * y if function.gated else y


def softmax(x: Array, axis: int) -> Array:
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)  # type: ignore[no-any-return]
