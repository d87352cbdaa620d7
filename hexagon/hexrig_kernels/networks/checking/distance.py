"""How far a network's outputs may lie from those of the float32 reference."""

from collections.abc import Mapping

import numpy as np

from hexrig import Array, Review, Tolerance
from hexrig_kernels.networks.graph import evaluation
from hexrig_kernels.networks.graph.graph import Graph
from hexrig_kernels.networks.ops.concat import Concat

# Sound networks measure from 0.01 to about 0.3. Outputs that have nothing to do with the right ones measure 1 or more.
RUINED = 0.5
# Outputs that hardly vary are measured against this share of their size instead.
_LEAST_SPREAD = 0.05
# Fewer values than this have no spread to speak of.
_FEWEST_VALUES = 8
# Sums in another order differ by rounding, in proportion to the largest values, and deep networks add that up.
_FLOAT_ROUNDING = 3e-5
# Some networks magnify rounding, as a Softmax of large scores does. The reference's own error shows how much. It is
# measured on the first inputs only, and Winograd's algorithm rounds several times worse, so it is allowed many times.
_OWN_ERRORS = 32
_MEASURED_MULTIPLY_ADDS = 10**9


def distance(actual: Array, exact: Array) -> float:
    """The root mean square of the error, over the standard deviation of the exact values."""
    exact = exact.astype(np.float64)
    error, size = (np.sqrt(np.mean(np.square(values))) for values in (actual - exact, exact))
    return float(error / max(exact.std(), _LEAST_SPREAD * size, np.finfo(np.float32).tiny))


def judge_distance(graph: Graph, actual: Mapping[str, Array], exact: Mapping[str, Array]) -> Review:
    distances, origins = {}, _origins(graph)
    for name, tensor in graph.outputs.items():
        # Roots, as in Hellinger's distance, so that two close classes trading places is a small change.
        scale = np.sqrt if graph.is_probabilities(tensor) else np.asarray
        ours, theirs = (scale(arrays[name]).reshape(-1, origins[name].size) for arrays in (actual, exact))
        # A detector joins boxes of hundreds to scores below one, whose loss the boxes would hide.
        parts = [origins[name] == origin for origin in np.unique(origins[name])]
        apart = [distance(ours[:, part], theirs[:, part]) for part in parts if theirs[:, part].size >= _FEWEST_VALUES]
        distances[name] = float(np.max([distance(ours, theirs), *apart]))
    name, worst = max(distances.items(), key=lambda item: np.nan_to_num(item[1], nan=np.inf))
    failure = (
        f"Quantisation has ruined '{name}': its distance from float32 is {worst:.3g}, and the most is {RUINED}. "
        "Calibrate on inputs like those of the run, or use precision=float32."
    )
    return Review({"float_distance": worst}, failure=None if worst <= RUINED else failure)


def _origins(graph: Graph) -> dict[str, Array]:
    """For each value of each output, a number for the layer or input that it was moved there from."""
    if not any(isinstance(layer.op, Concat) for layer in graph.layers):
        return {name: np.zeros(graph.tensors[tensor].size) for name, tensor in graph.outputs.items()}
    numbers = {tensor: np.array(number + 1.0) for number, tensor in enumerate(graph.tensors)}
    inputs = {name: np.full((1, *graph.shape(tensor)), numbers[tensor]) for name, tensor in graph.inputs.items()}
    moved = evaluation.evaluate(
        graph,
        inputs,
        lambda g, layer, operands: (
            evaluation.reference(g, layer, operands) if layer.op.only_moves else numbers[layer.output]
        ),
    )
    return {name: array.reshape(-1) for name, array in moved.items()}


def float_tolerances(graph: Graph, inputs: Mapping[str, Array], exact: Mapping[str, Array]) -> dict[str, Tolerance]:
    count = max(1, _MEASURED_MULTIPLY_ADDS // max(1, graph.multiply_adds))
    precise = evaluation.evaluate(graph, {name: x[:count].astype(np.float64) for name, x in inputs.items()})
    return {
        name: Tolerance(
            max(_FLOAT_ROUNDING * _peak(array), _OWN_ERRORS * _peak(array[:count] - precise[name])), _FLOAT_ROUNDING
        )
        for name, array in exact.items()
    }


def _peak(values: Array) -> float:
    return float(np.abs(values[np.isfinite(values)]).max(initial=0))
