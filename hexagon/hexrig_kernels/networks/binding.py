"""A model of any format and the values of its inputs, as a graph and its calls."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from hexrig import Array, UsageError
from hexrig_kernels.networks.codegen.entry import buffer_names
from hexrig_kernels.networks.data.inputs import Input
from hexrig_kernels.networks.graph.encoding import Encoding
from hexrig_kernels.networks.graph.evaluation import Arrays, evaluate
from hexrig_kernels.networks.graph.graph import Graph, Shape
from hexrig_kernels.networks.passes.chains import join_chains
from hexrig_kernels.networks.passes.flattening import flatten_channels_last
from hexrig_kernels.networks.passes.fusion import fuse
from hexrig_kernels.networks.passes.normalization import find_layer_norms


@dataclass(frozen=True)
class Model:
    """What an importer makes of a file."""

    name: str
    inputs: Sequence[Input]
    graph: Callable[[Mapping[str, Shape], Arrays], Graph]
    """Makes the float graph, unfused and with the model's own names for its inputs and outputs.

    It gets each input's shape, and the values of those that are the same in every call and so may serve as weights.
    """
    require_supported: Callable[[], None] = lambda: None
    """Raises `UsageError` for what can be refused before the shapes are known."""
    always_stacked: bool = False
    """Whether the buffers lack the batch's axis even if there is only one call."""
    output_types: Mapping[str, str] = field(default_factory=dict)
    """The outputs that are integers. One of up to 16 bits stands for its tensor as the graph's quantisation says."""


@dataclass(frozen=True)
class Binding:
    """A fused graph whose buffers have names that Halide accepts. Each input has a first axis for separate calls."""

    graph: Graph
    inputs: dict[str, Array]
    encodings: Mapping[str, Encoding] = field(default_factory=dict)  # of the buffers that have integers of their own
    pixels: Mapping[str, str] = field(default_factory=dict)  # the order of the channels, where an input is an image

    @property
    def calls(self) -> int:
        """How often the network is called."""
        return max(map(len, self.inputs.values()), default=1)


def bind(model: Model, values: Arrays, names: Mapping[str, str]) -> Binding:
    """Make the graph that fits these values. `names` gives the buffer's name for each of the model's inputs.

    `values` goes by the model's names. Each has a first axis for separate calls; one of length 1 serves them all.
    """
    calls = max(map(len, values.values()), default=1)
    if uneven := [name for name, array in values.items() if len(array) not in (1, calls)]:
        raise UsageError(f"'{uneven[0]}' has {len(values[uneven[0]])} samples, but another input has {calls}.")
    graph, batched = None, [wanted.name for wanted in model.inputs if wanted.has_open_batch]
    if calls > 1 and all(len(array) == 1 or name in batched for name, array in values.items()):
        graph = _if_samples_are_independent(model, values)
        if graph is None:
            values = {name: _one_batch(array) for name, array in values.items()}
            calls = 1
    graph = graph or _graph_for(model, values)
    if values and not graph.inputs:
        raise UsageError(f"No output of {model.name} depends on the values of an input, so there is nothing to run.")
    outputs = buffer_names(graph.outputs, "output", names.values())
    renamed = replace(
        graph,
        inputs={names[name]: tensor for name, tensor in graph.inputs.items()},
        outputs={outputs[name]: tensor for name, tensor in graph.outputs.items()},
    )
    inputs = {names[name]: np.broadcast_to(values[name], (calls, *values[name].shape[1:])) for name in graph.inputs}
    encodings = {
        names[each.name]: each.encoding for each in model.inputs if each.encoding and each.name in graph.inputs
    }
    for name, dtype in model.output_types.items():
        whole = Encoding(dtype)
        encodings[outputs[name]] = (
            Encoding.of(graph.quantization(graph.outputs[name]), dtype) if whole.is_short else whole
        )
    return Binding(renamed, inputs, encodings)


def _one_batch(calls: Array) -> Array:
    return calls if len(calls) == 1 else calls.reshape(1, -1, *calls.shape[2:])


def _graph_for(model: Model, values: Arrays) -> Graph:
    shapes = {name: array.shape[1:] for name, array in values.items()}
    fixed = {name: np.asarray(array[0]) for name, array in values.items() if len(array) == 1}
    return flatten_channels_last(join_chains(fuse(find_layer_norms(model.graph(shapes, fixed)))))


def _if_samples_are_independent(model: Model, values: Arrays) -> Graph | None:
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
        joint = evaluate(_graph_for(model, together), together)
    except UsageError:
        # Its batch is open in name only: a Reshape, say, has a 1 written in.
        return single
    apart = evaluate(single, {name: np.resize(x, (2, *x.shape[1:])) for name, x in pair.items()})
    for name, expected in joint.items():
        actual = _one_batch(apart[name])
        if actual.shape != expected.shape or not np.allclose(actual, expected, 1e-3, 1e-4 * np.abs(expected).max()):
            return None
    return single
