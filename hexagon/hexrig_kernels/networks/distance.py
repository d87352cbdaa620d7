"""How far an int8 network's outputs lie from the float32 network's."""

from collections.abc import Mapping

import numpy as np

from hexrig import Array, Review
from hexrig_kernels.networks.graph import Graph

# Sound networks measure 0.01 to 0.25. Outputs that have nothing to do with the right ones measure 1 or more.
RUINED = 0.5
# Outputs that hardly vary are measured against this share of their size instead.
_LEAST_SPREAD = 0.05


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
