"""Decides whether an int8 network's outputs still say what those of float32 say."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from hexrig import Array, Review
from hexrig_kernels.networks.checking.clipping import Clipping
from hexrig_kernels.networks.checking.probing import Probed, probe
from hexrig_kernels.networks.checking.variation import RUINED, SOUND, Variances, blind_spot, details, lost_detail
from hexrig_kernels.networks.graph import evaluation
from hexrig_kernels.networks.graph.evaluation import Arrays
from hexrig_kernels.networks.graph.graph import Graph, Layer
from hexrig_kernels.networks.graph.quantization import Quantization

# Outputs that hardly vary are measured against this share of their size instead.
_LEAST_SPREAD = 0.05
# Fewer values than this have no spread to speak of.
_FEWEST_VALUES = 8
# With fewer inputs than this, their own variation is too little to go by.
_ENOUGH_INPUTS = 8
_MOST_EXAMPLES = 32
# The losses that clipping may cause to an input, to any tensor, and to one call's input.
_INPUT_LOSS, _TENSOR_LOSS, _CALL_LOSS = 0.1, 0.25, 0.3
# Clipping does no harm while the outputs stay this near, as they do where a Sigmoid saturates anyway.
_HARMLESS, _HARMLESS_IN_ONE_CALL = 0.1, 0.25
# Rounding a smooth image to bytes already changes the differences between its neighbours.
_DETAIL_SHARE = 0.5


def distance(actual: Array, exact: Array) -> float:
    """Return the root mean square of the error, over the standard deviation of the exact values."""
    exact = exact.astype(np.float64)
    error, size = (np.sqrt(np.mean(np.square(values))) for values in (actual - exact, exact))
    return float(error / max(exact.std(), _LEAST_SPREAD * size, np.finfo(np.float32).tiny))


def loss(
    graph: Graph,
    actual: Arrays,
    exact: Arrays,
    parts: Mapping[str, Sequence[Array]],
    detail_share: float = _DETAIL_SHARE,
) -> float:
    """Measure how far outputs are from float32's: by their worst distance, or by a share of the detail that is lost."""
    found = []
    for name in exact:
        pair = [_comparable(graph, name, each[name]) for each in (actual, exact)]
        found.append(_worst_distance(pair[0], pair[1], parts[name]))
        for part in parts[name]:
            found += [detail_share * error / detail for _, error, detail in details(pair[0], pair[1], part)]
    return float(np.nan_to_num(np.max(found), nan=np.inf))


def is_sound(graph: Graph, quantized: Graph, inputs: Arrays, outputs: Arrays, exact: Arrays, *, on_noise: bool) -> bool:
    """Whether outputs keep their variation, with so little distance and lost detail that other inputs should too."""
    parts = output_parts(graph)
    if loss(graph, outputs, exact, parts, detail_share=1) > SOUND:
        return False
    with np.errstate(all="ignore"):
        pair = [{name: _comparable(graph, name, each[name]) for name in exact} for each in (outputs, exact)]
        return not any(_lost_variation(graph, quantized, inputs, pair[0], pair[1], parts, on_noise))


def judge(graph: Graph, quantized: Graph, inputs: Arrays, outputs: Arrays, *, on_noise: bool = False) -> Review:
    """Hold a quantised network's outputs against the float graph's on the same inputs."""
    clipping = Clipping(graph, quantized, inputs)
    with np.errstate(all="ignore"):
        exact = clipping.outputs
        actual = {name: _comparable(graph, name, outputs[name].reshape(array.shape)) for name, array in exact.items()}
        exact, parts = {name: _comparable(graph, name, array) for name, array in exact.items()}, output_parts(graph)
        distances = {name: _worst_distance(actual[name], exact[name], parts[name]) for name in exact}
        worst = float(np.max(list(distances.values())))
        failures = itertools.chain(
            _harmful_clipping(graph, clipping, worst, actual, exact),
            _too_far(distances, exact),
            _lost_variation(graph, quantized, inputs, actual, exact, parts, on_noise),
        )
        failure = next(failures, None)
        return Review({"float_distance": worst, "clipped": max(clipping.of_tensors().values())}, failure=failure)


def with_examples(review: Review, graph: Graph, quantized: Graph, outputs: Arrays, examples: Arrays) -> Review:
    """Where a run gave too few values to show a ruined network, judge the integer reference on `examples` as well."""
    few = min(array.size for array in outputs.values()) < _FEWEST_VALUES * _ENOUGH_INPUTS
    count = min(evaluation.count_calls(examples), _MOST_EXAMPLES)
    if review.failure or not few or count < _ENOUGH_INPUTS:
        return review
    inputs = {name: array[:count] for name, array in examples.items()}
    given = evaluation.quantized_inputs(quantized, inputs)
    failure = judge(graph, quantized, inputs, evaluation.evaluate(quantized, given)).failure
    return replace(review, failure=failure and f"On {count} of the calibration inputs: {failure}")


def _comparable(graph: Graph, name: str, values: Array) -> Array:
    """Probabilities go by their roots, as in Hellinger's distance, so two close classes may trade places."""
    values = values.astype(np.float64)
    return np.sqrt(values) if graph.is_probabilities(graph.outputs[name]) else values


def output_parts(graph: Graph) -> dict[str, list[Array]]:
    """Each output's values, marked apart by the layer or input that they were moved there from."""
    numbers = {tensor: np.array(number + 1, np.float32) for number, tensor in enumerate(graph.tensors)}

    def number(graph: Graph, layer: Layer, operands: Sequence[Array]) -> Array:
        return evaluation.reference(graph, layer, operands) if layer.op.only_moves else numbers[layer.output]

    inputs = {name: np.full((1, *graph.shape(tensor)), numbers[tensor]) for name, tensor in graph.inputs.items()}
    moved = evaluation.evaluate(graph, inputs, number)
    return {name: [np.asarray(array[0] == origin) for origin in np.unique(array)] for name, array in moved.items()}


def _worst_distance(actual: Array, exact: Array, parts: Sequence[Array]) -> float:
    """A detector joins boxes of hundreds to scores below one, whose loss the boxes would hide."""
    apart = [distance(actual[:, part], exact[:, part]) for part in parts if len(exact) * part.sum() >= _FEWEST_VALUES]
    return float(np.max([distance(actual, exact), *apart]))


def _too_far(distances: Mapping[str, float], exact: Arrays) -> Iterator[str]:
    """A few values may lie near zero by chance, so those are left to the test of their variation."""
    for name, found in distances.items():
        if np.isnan(found) or (found > RUINED and exact[name].size >= _FEWEST_VALUES):
            yield _ruined(name, f"its distance from float32 is {found:.3g}")


def _harmful_clipping(graph: Graph, clipping: Clipping, worst: float, actual: Arrays, exact: Arrays) -> Iterator[str]:
    def message(what: str, loss: float) -> str:
        return (
            f"{what} lies outside the calibrated range: what is clipped amounts to {loss:.0%} of its deviation. "
            "Give calibration=FILE with inputs like those of the run, or use precision=float32."
        )

    for name, (loss, by_call) in clipping.of_inputs().items():
        if loss > _INPUT_LOSS and worst > _HARMLESS:
            yield message(f"The input '{name}'", loss)
        for call in np.flatnonzero(by_call > _CALL_LOSS):
            if any(distance(actual[output][call], exact[output][call]) > _HARMLESS_IN_ONE_CALL for output in exact):
                yield message(f"In call {call}, the input '{name}'", by_call[call])
    clipped = {tensor: loss for tensor, loss in clipping.of_tensors().items() if loss > _TENSOR_LOSS}
    if clipped and worst > _HARMLESS:
        # Rounding alone takes some sound networks that far, so the clipping is tried without it.
        alone, parts = clipping.outputs_if_clipped(clipped), output_parts(graph)
        if any(_worst_distance(_comparable(graph, x, alone[x]), exact[x], parts[x]) > _HARMLESS for x in exact):
            tensor, loss = next(iter(clipped.items()))
            yield message(f"The tensor '{tensor}'", loss)


def _lost_variation(
    graph: Graph,
    quantized: Graph,
    inputs: Arrays,
    actual: Arrays,
    exact: Arrays,
    parts: dict[str, list[Array]],
    on_noise: bool,
) -> Iterator[str]:
    calls = evaluation.count_calls(inputs)
    # A deep network gives nearly the same result for all noise, and that says nothing about it.
    differ = not on_noise and any((array != array[:1]).any() for array in inputs.values())
    for by_own_inputs in [True] * differ + [False] * (not differ or calls < _ENOUGH_INPUTS):
        for name, probed in probe(graph, inputs, vary_strength=not by_own_inputs).items():
            error, signal = _error_and_signal(graph, name, actual[name], exact[name], probed, by_own_inputs)
            shares, sizes = Variances.across_calls(probed.unsaturated), np.square(exact[name]).mean(0)
            for part in parts[name]:
                if found := blind_spot(error, signal, shares, sizes, part):
                    yield _ruined(name, found)
    for name, tensor in graph.outputs.items():
        unit = 0 if quantized.is_float(tensor) else _byte_step(quantized.quantization(tensor))
        for part in [] if graph.is_probabilities(tensor) else parts[name]:
            if found := lost_detail(actual[name], exact[name], part, unit):
                yield _ruined(name, found)


def _byte_step(output: Quantization) -> float:
    """The step that bytes would have. A wide range is up to four times as large as its values need."""
    return output.scale * (64 if output.is_wide else 1)


def _error_and_signal(
    graph: Graph, name: str, actual: Array, exact: Array, probed: Probed, by_own_inputs: bool
) -> tuple[Variances, Variances]:
    """Either the run's own inputs show what varies, or made-up ones do, and then the whole error counts."""
    if by_own_inputs:
        return Variances.across_calls(actual - exact), Variances.across_calls(exact)
    results = np.concatenate([exact[:1], _comparable(graph, name, probed.values)])
    signal = Variances.across_calls(results)
    # Real inputs may move a value far more than noise does, and its error grows with it.
    signal = replace(signal, values=np.maximum(signal.values, exact.var(0, np.float64)))
    return Variances(np.square(actual - exact).mean(0), len(exact)), signal


def _ruined(name: str, why: str) -> str:
    return (
        f"Quantisation has ruined '{name}': {why}, and the most is {RUINED}. "
        "Calibrate on inputs like those of the run, or use precision=float32."
    )
