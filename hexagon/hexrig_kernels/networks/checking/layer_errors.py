"""Measures how far each tensor of an integer graph is from float32's."""

import numpy as np

from hexrig_kernels.networks.checking.verdict import distance
from hexrig_kernels.networks.graph import evaluation
from hexrig_kernels.networks.graph.evaluation import Arrays
from hexrig_kernels.networks.graph.graph import Graph


def layer_errors(graph: Graph, quantized: Graph, inputs: Arrays) -> dict[str, float]:
    """Return each tensor's distance on the first few inputs. It includes the errors of the layers before it."""
    first = {name: array[: evaluation.calls_at_once(graph)] for name, array in inputs.items()}
    # Both graphs make their common tensors in the same order.
    integers, errors = evaluation.tensors(quantized, evaluation.quantized_inputs(quantized, first)), {}
    for name, exact in evaluation.tensors(graph, first):
        stored = next(values for own, values in integers if own == name)
        actual = stored if quantized.is_float(name) else quantized.quantization(name).dequantize(stored)
        with np.errstate(all="ignore"):
            errors[name] = distance(*(np.clip(each, *quantized.tensors[name].useful) for each in (actual, exact)))
    return errors
