"""An ONNX model and the values of its inputs, as a graph and its calls."""

import keyword
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import onnx

import hexrig
from hexrig import Array, UsageError
from hexrig_kernels.networks import float_reference
from hexrig_kernels.networks.entry import Network
from hexrig_kernels.networks.graph import Graph
from hexrig_kernels.networks.onnx_files import Model, declared_shape
from hexrig_kernels.networks.onnx_import import import_graph
from hexrig_kernels.networks.onnx_inputs import Input

# The workload's own. An input called "images" may keep its name, since that parameter fills it.
PARAMETERS = ("images", "labels", "count", "precision", "calibration", "normalize")
_NOT_FOR_INPUTS = PARAMETERS[1:]


@dataclass(frozen=True)
class Binding:
    """The graph's buffers have names that Halide accepts. Each input has a first axis for separate calls."""

    graph: Graph
    inputs: dict[str, Array]
    names: dict[str, str]  # from each input's ONNX name to its buffer's

    @property
    def calls(self) -> int:
        return max(map(len, self.inputs.values()), default=1)


def model_inputs(model: Model) -> dict[str, Input]:
    return {
        name: Input(name, declared_shape(kind), kind.tensor_type.elem_type == onnx.TensorProto.FLOAT)
        for name, kind in model.inputs.items()
    }


def find_input(inputs: Mapping[str, Input], typed: str) -> Input:
    """By its ONNX name or by its buffer's."""
    known = {buffer: inputs[name] for name, buffer in buffer_names(inputs, "input", _NOT_FOR_INPUTS).items()} | dict(
        inputs
    )
    if typed not in known:
        raise UsageError(
            f"The model has no input or parameter '{typed}'. {hexrig.suggest(typed, [*known, *PARAMETERS])}"
        )
    return known[typed]


def buffer_names(names: Iterable[str], role: str, taken: Iterable[str] = ()) -> dict[str, str]:
    """Halide's are C identifiers that no member of a generator has."""
    used, chosen = {"weights", "generator_params", *dir(Network), *taken}, dict[str, str]()
    for name in names:
        plain = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")
        candidate = plain if plain[:1].isalpha() else f"{role}_{plain}".strip("_")
        while candidate in used or keyword.iskeyword(candidate):
            candidate = f"{candidate}_{role}"
        used.add(chosen.setdefault(name, candidate))
    return chosen


def bind(model: Model, values: Mapping[str, Array]) -> Binding:
    """`values` goes by ONNX name. Each has a first axis for separate calls; one of length 1 serves them all."""
    calls = max(map(len, values.values()), default=1)
    if uneven := [name for name, array in values.items() if len(array) not in (1, calls)]:
        raise UsageError(f"'{uneven[0]}' has {len(values[uneven[0]])} samples, but another input has {calls}.")
    graph = _graph_for(model, values) if calls == 1 else None
    batched = [name for name, wanted in model_inputs(model).items() if wanted.has_open_batch and name in values]
    if calls > 1 and all(len(array) == 1 or name in batched for name, array in values.items()):
        graph = _if_samples_are_independent(model, values)
        if graph is None:
            values = {name: _one_batch(array) for name, array in values.items()}
            calls = 1
    graph = graph or _graph_for(model, values)
    if values and not graph.inputs:
        raise UsageError(f"No output of {model.name} depends on a float32 input, so there is nothing to run.")
    names = buffer_names(model.inputs, "input", _NOT_FOR_INPUTS)
    outputs = buffer_names(graph.outputs, "output", names.values())
    renamed = replace(
        graph,
        inputs={names[name]: tensor for name, tensor in graph.inputs.items()},
        outputs={outputs[name]: tensor for name, tensor in graph.outputs.items()},
    )
    inputs = {names[name]: np.broadcast_to(values[name], (calls, *values[name].shape[1:])) for name in graph.inputs}
    return Binding(renamed, inputs, {name: names[name] for name in graph.inputs})


def _one_batch(calls: Array) -> Array:
    return calls if len(calls) == 1 else calls.reshape(1, -1, *calls.shape[2:])


def _graph_for(model: Model, values: Mapping[str, Array]) -> Graph:
    shapes = {name: array.shape[1:] for name, array in values.items()}
    return import_graph(
        model, shapes, {name: np.asarray(array[0]) for name, array in values.items() if len(array) == 1}
    )


def _if_samples_are_independent(model: Model, values: Mapping[str, Array]) -> Graph | None:
    """The graph for one sample, unless the model mixes the samples of a batch, as a Softmax along axis 0 does."""
    random = np.random.default_rng(0)
    # The run's own first samples might be equal, or all zero.
    pair = {
        name: array if len(array) == 1 else array[:2] + random.random(array[:2].shape, np.float32).astype(array.dtype)
        for name, array in values.items()
    }
    try:
        single = _graph_for(model, values)
    except UsageError:
        return None
    together = {name: _one_batch(array) for name, array in pair.items()}
    try:
        joint = float_reference.evaluate(_graph_for(model, together), together)
    except UsageError:
        # Its batch is open in name only: a Reshape, say, has a 1 written in.
        return single
    apart = float_reference.evaluate(single, {name: np.resize(x, (2, *x.shape[1:])) for name, x in pair.items()})
    for name, expected in joint.items():
        actual = _one_batch(apart[name])
        if actual.shape != expected.shape or not np.allclose(actual, expected, 1e-3, 1e-4 * np.abs(expected).max()):
            return None
    return single
