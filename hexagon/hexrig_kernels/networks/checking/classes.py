"""Judges an int8 network whose outputs may be classes, as an ArgMax gives them.

The distance between two classes' numbers means nothing, so the scores from which they were picked are judged instead.
"""

from dataclasses import replace

import numpy as np

from hexrig import Review
from hexrig_kernels.networks.checking.verdict import judge, with_examples
from hexrig_kernels.networks.graph.evaluation import Arrays, evaluate, quantized_inputs
from hexrig_kernels.networks.graph.graph import Graph
from hexrig_kernels.networks.ops.arg_max import ArgMax
from hexrig_kernels.networks.ops.clip import Clip

# With fewer classes than this in the run, close scores may all have traded places by chance.
_FEWEST_CLASSES = 8
_LEAST_AGREEMENT = 0.5


def judge_outputs(
    graph: Graph, quantized: Graph, inputs: Arrays, outputs: Arrays, examples: Arrays, *, on_noise: bool
) -> Review:
    """Give the verdict on a run, and on the `examples` if it has few values."""
    scores = score_tensors(graph)
    if not scores:
        verdict = judge(graph, quantized, inputs, outputs, on_noise=on_noise)
        return with_examples(verdict, graph, quantized, outputs, examples)
    exact = evaluate(graph, inputs)
    same = {name: float(np.mean(outputs[name].ravel() == exact[name].ravel())) for name in scores}
    graph, quantized = (replace(each, outputs={**each.outputs, **scores}) for each in (graph, quantized))
    # The device gave the integer reference's classes, and that reference has the scores behind them.
    given = quantized_inputs(quantized, inputs)
    review = judge_outputs(graph, quantized, inputs, evaluate(quantized, given), examples, on_noise=on_noise)
    lost = (name for name in scores if same[name] < _LEAST_AGREEMENT and exact[name].size >= _FEWEST_CLASSES)
    failure = next((f"Only {same[name]:.0%} of the classes in '{name}' are those of float32." for name in lost), None)
    metrics = {**review.metrics, "same_class": min(same.values())}
    return replace(review, metrics=metrics, failure=review.failure or failure)


def score_tensors(graph: Graph) -> dict[str, str]:
    """For each output that holds classes, the tensor of their scores."""
    return {name: found for name, tensor in graph.outputs.items() if (found := _scores(graph, tensor))}


def _scores(graph: Graph, tensor: str) -> str | None:
    """The tensor from which an ArgMax picked this one, which may since have been moved or cast."""
    layer = graph.maker(tensor)
    if layer is None or isinstance(layer.op, ArgMax):
        return layer.inputs[0] if layer else None
    passes_on = len(layer.inputs) == 1 and (layer.op.only_moves or isinstance(layer.op, Clip))
    return _scores(graph, layer.inputs[0]) if passes_on else None
