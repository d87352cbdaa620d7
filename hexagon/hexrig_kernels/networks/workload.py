"""A graph with its inputs as a workload, checked against its references."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Literal

import hexrig
from hexrig import Array, Review, Target, Tolerance
from hexrig_kernels.networks import float_reference, program
from hexrig_kernels.networks.distance import float_tolerances, judge_distance
from hexrig_kernels.networks.graph import Graph, LayoutChoice, Shape

Precision = Literal["int8", "float32"]
Arrays = Mapping[str, Array]

# Enough for stable ranges, and a few seconds' work for a large network.
CALIBRATION_INPUTS = 32
_MULTIPLY_ADDS_A_PACKET = 256


@dataclass(frozen=True)
class Calibration:
    inputs: Arrays
    origin: str  # for the record


def default_precision(target: Target) -> Precision:
    return "int8" if target.hvx else "float32"


def network_workload(
    graph: Graph,
    inputs: Arrays,
    target: Target,
    precision: Precision,
    *,
    stacked: bool = True,
    layout: LayoutChoice = "auto",
    calibration: Calibration | None = None,
    tolerance: Tolerance | None = None,
    review: Callable[[Graph, Arrays], Review] = lambda *_: Review(),
) -> hexrig.Workload:
    """Each of `inputs` has a first axis for separate calls, of length 1 unless `stacked`.

    `tolerance` is for float32. `review` gets the graph as it ran, and the outputs.
    """
    exact = cache(lambda: float_reference.evaluate(graph, inputs))
    if precision == "int8":
        from hexrig_kernels.networks import integer_reference

        built, notes = _quantized(graph, calibration or _first_inputs(inputs))
        given = {name: built.quantization(tensor).quantize(inputs[name]) for name, tensor in graph.inputs.items()}
        expected, tolerance = cache(lambda: integer_reference.evaluate(built, given)), Tolerance()
    elif calibration:
        raise hexrig.UsageError("calibration is for precision=int8, and this run is float32.")
    elif layout == "blocked":
        raise hexrig.UsageError("layout=blocked is for precision=int8, and this run is float32.")
    else:
        built, notes, given, expected = graph, [], dict(inputs), exact
    shapes = {name: _shown(graph.shape(tensor), stacked) for name, tensor in {**graph.inputs, **graph.outputs}.items()}
    with hexrig.progress("Packing the weights"):
        lowered = program.lower(built, target, shapes, layout)

    def shaped(arrays: Arrays) -> dict[str, Array]:
        return {name: array.reshape(array.shape[:stacked] + shapes[name]) for name, array in arrays.items()}

    def reference() -> dict[str, Array]:
        with hexrig.progress("Computing the reference"):
            return shaped(expected())

    def full_review(outputs: Arrays) -> Review:
        own = review(built, outputs)
        distance = judge_distance(graph, outputs, shaped(exact())) if built.quantized else Review()
        metrics = {**own.metrics, **distance.metrics, "arena_bytes": lowered.arena_bytes}
        return Review(metrics, [*notes, *own.notes], own.text, distance.failure or own.failure)

    return hexrig.Workload(
        lowered.entry.generator,
        params=lowered.entry.params,
        inputs={**shaped(given), "weights": lowered.weights},
        outputs={name: shapes[name][::-1] for name in graph.outputs},
        reference=reference,
        tolerance=tolerance or float_tolerances(graph, inputs, exact()),
        stacked=list(graph.inputs) if stacked else (),
        review=full_review,
        limit=sum(map(graph.multiply_adds, graph.layers)) // _MULTIPLY_ADDS_A_PACKET if built.quantized else None,
        parts=lowered.parts,
        layers=lowered.layers,
        c_sources=[lowered.driver],
        assets=_assets(built, lowered.weights),
    )


def _shown(shape: Shape, stacked: bool) -> Shape:
    """The calls take the place of a batch of one."""
    return shape[1:] if stacked and shape[:1] == (1,) else shape


def _first_inputs(inputs: Arrays) -> Calibration:
    count = min([CALIBRATION_INPUTS, *map(len, inputs.values())])
    origin = "the run's own input" if count == 1 else f"the run's first {count} inputs"
    return Calibration({name: array[:count] for name, array in inputs.items()}, origin)


def _quantized(graph: Graph, calibration: Calibration) -> tuple[Graph, list[str]]:
    from hexrig_kernels.networks.calibration import calibrate
    from hexrig_kernels.networks.quantizing import quantize

    built = quantize(graph, calibrate(graph, calibration.inputs))
    notes = [f"Calibrated on {calibration.origin}."]
    if graph.prescribes_steps:
        notes = [f"The scales are the model's own. Any that it leaves open were calibrated on {calibration.origin}."]
    for name, tensor in graph.inputs.items():
        steps = built.quantization(tensor)
        notes.append(f"'{name}' is passed as uint8, with scale {steps.scale:.9g} and zero point {steps.zero}.")
    return built, notes


def _assets(graph: Graph, weights: Array) -> dict[str, bytes | memoryview]:
    """An app passes the weights as they are, and must quantise its inputs as the calibration did."""
    if not graph.quantized:
        return {"weights": weights.data}
    steps = {name: vars(graph.quantization(tensor)) for name, tensor in graph.inputs.items()}
    return {"weights": weights.data, "inputs.json": json.dumps(steps, indent=2).encode()}
