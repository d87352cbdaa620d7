"""How far a network's outputs may lie from those of the float32 reference."""

from collections.abc import Mapping

import numpy as np

from hexrig import Array, Review, Tolerance
from hexrig_kernels.networks import float_reference
from hexrig_kernels.networks.graph import Graph

# Sound networks measure from 0.01 to about 0.3. Outputs that have nothing to do with the right ones measure 1 or more.
RUINED = 0.5
# Outputs that hardly vary are measured against this share of their size instead.
_LEAST_SPREAD = 0.05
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
    distances = {}
    for name, tensor in graph.outputs.items():
        # Roots, as in Hellinger's distance, so that two close classes trading places is a small change.
        scale = np.sqrt if graph.is_probabilities(tensor) else np.asarray
        distances[name] = distance(scale(actual[name]), scale(exact[name]))
    name, worst = max(distances.items(), key=lambda item: np.nan_to_num(item[1], nan=np.inf))
    failure = (
        f"Quantisation has ruined '{name}': its distance from float32 is {worst:.3g}, and the most is {RUINED}. "
        "Calibrate on inputs like those of the run, or use precision=float32."
    )
    return Review({"float_distance": worst}, failure=None if worst <= RUINED else failure)


def float_tolerances(graph: Graph, inputs: Mapping[str, Array], exact: Mapping[str, Array]) -> dict[str, Tolerance]:
    count = max(1, _MEASURED_MULTIPLY_ADDS // max(1, sum(map(graph.multiply_adds, graph.layers))))
    precise = float_reference.evaluate(graph, {name: x[:count].astype(np.float64) for name, x in inputs.items()})
    return {
        name: Tolerance(
            max(_FLOAT_ROUNDING * _peak(array), _OWN_ERRORS * _peak(array[:count] - precise[name])), _FLOAT_ROUNDING
        )
        for name, array in exact.items()
    }


def _peak(values: Array) -> float:
    return float(np.abs(values[np.isfinite(values)]).max(initial=0))
