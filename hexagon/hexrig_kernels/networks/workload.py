"""A model of any format as a workload. This is the path of one network: feed, passes, lowering, checks."""

import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

import hexrig
from hexrig import Array, Review, Target, Tolerance, UsageError
from hexrig_kernels.networks.binding import Binding, Model
from hexrig_kernels.networks.checking.classes import judge_outputs
from hexrig_kernels.networks.checking.layer_errors import layer_errors
from hexrig_kernels.networks.checking.rounding import rounding_tolerances
from hexrig_kernels.networks.codegen import program
from hexrig_kernels.networks.data.inputs import Source, is_images
from hexrig_kernels.networks.data.labels import load_labels, review_labels
from hexrig_kernels.networks.data.preprocessing import ChannelOrder, Fit, Normalization, Passing, Preprocessing
from hexrig_kernels.networks.feeding import OPTIONS, Feed, Options, Precision, feed, input_names
from hexrig_kernels.networks.graph.encoding import Encoding
from hexrig_kernels.networks.graph.evaluation import Arrays, evaluate, quantized_inputs
from hexrig_kernels.networks.graph.graph import Graph, Shape
from hexrig_kernels.networks.graph.table import describe
from hexrig_kernels.networks.ops.softmax import softmax
from hexrig_kernels.networks.passes.integer_outputs import with_rounded_outputs
from hexrig_kernels.networks.passes.layouts import LayoutChoice, choose_layouts
from hexrig_kernels.networks.passes.precision import choose_precision
from hexrig_kernels.networks.passes.trimming import trim_unread
from hexrig_kernels.networks.tensor_info import encodings_of, tensor_info

_MULTIPLY_ADDS_A_PACKET = 256


def model_format(read: Callable[[Path], Model]) -> Callable[..., hexrig.Workload]:
    """Turn a format's importer into the function that a `hexrig.model_formats` entry point names."""

    def workload(
        file: Path | Model,
        /,
        target: Target,
        images: Path | None = None,
        labels: Path | None = None,
        count: int | None = None,
        precision: Precision | None = None,
        calibration: Path | None = None,
        layout: LayoutChoice = "auto",
        normalize: Normalization = "unit",
        image_mean: str | None = None,
        image_std: str | None = None,
        channel_order: ChannelOrder | None = None,
        fit: Fit | None = None,
        crop_share: float | None = None,
        letterbox_fill: int | None = None,
        passed_as: Passing | None = None,
        wide: str | None = None,
        narrow: str | None = None,
        **inputs: Source,
    ) -> hexrig.Workload:
        """Run a model on IDX files, images or .npy files."""
        model = file if isinstance(file, Model) else read(file)
        sources = _sources(model, images, inputs)
        given = sources.values() or filter(None, [calibration])
        how = Preprocessing(normalize, image_mean, image_std, channel_order, fit, crop_share, letterbox_fill, passed_as)
        if how.changed and not any(map(is_images, given)):
            raise UsageError(f"{how.changed[0]} is for image files, and no input is given as such.")
        return network_workload(
            model, target, sources, Options(labels, count, precision, calibration, layout, how, wide, narrow)
        )

    return workload


def _sources(model: Model, images: Path | None, typed: Mapping[str, Source]) -> dict[str, Source]:
    """An input is named as the model names it or as its buffer is. `images` fills the one that is left."""
    names = input_names(model)
    known = {buffer: name for name, buffer in names.items()} | {name: name for name in names}
    if unknown := next((name for name in typed if name not in known), None):
        advice = hexrig.suggest(unknown, [*known, "images", *OPTIONS])
        raise UsageError(f"The model has no input or parameter '{unknown}'. {advice}")
    sources = {known[name]: source for name, source in typed.items()}
    if images is not None:
        free = [wanted.name for wanted in model.inputs if wanted.is_activation and wanted.name not in sources]
        if "images" not in free and len(free) != 1:
            listed = ", ".join(names.values())
            raise UsageError(f"images is for a model with one input left to fill. Give these by name: {listed}.")
        sources["images" if "images" in free else free[0]] = images
    return sources


def network_workload(
    model: Model,
    target: Target,
    sources: Mapping[str, Source],
    options: Options,
    show: Callable[[Arrays], Review] | None = None,
) -> hexrig.Workload:
    """Make the workload that runs a model on these inputs. `show` says more about the outputs."""
    fed = feed(model, sources, options)
    graph, inputs = fed.binding.graph, fed.binding.inputs
    labels = _labels(fed.binding, options)
    if _precision(graph, target, options) == "int8":
        built, notes, on_noise = _quantized(fed, options)
        given = quantized_inputs(built, inputs)
        # The references are spared these two passes, and so they check them.
        scheduled = trim_unread(choose_layouts(built, target, options.layout))
    else:
        graph = with_rounded_outputs(graph, fed.binding.encodings)
        built, scheduled, notes, on_noise, given = graph, graph, [], False, inputs
    encodings = encodings_of(built, fed.binding.encodings)
    notes += [
        f"'{name}' is {'passed' if name in inputs else 'returned'} as {each.dtype}, "
        f"with scale {each.scale:.9g} and zero point {each.zero}."
        for name, each in encodings.items()
        if not each.is_float and name not in fed.binding.pixels
    ]
    expected = cache(lambda: evaluate(built, given))
    stacked = fed.drops_batch or fed.binding.calls > 1
    buffers = {**graph.inputs, **graph.outputs}
    shapes = {name: _shown(graph.shape(tensor), fed.drops_batch) for name, tensor in buffers.items()}
    with hexrig.progress("Packing the weights"):
        lowered = program.lower(scheduled, target, shapes, encodings)

    def shaped(arrays: Arrays) -> dict[str, Array]:
        """Turn real values into the cells of the buffers. Photographs arrive transposed, so views will not do."""
        return {
            name: np.require(encodings[name].encode(array), requirements="C").reshape(
                array.shape[:stacked] + shapes[name]
            )
            for name, array in arrays.items()
        }

    def real(cells: Arrays) -> dict[str, Array]:
        return {name: encodings[name].decode(array) for name, array in cells.items()}

    def tolerances(cells: Arrays) -> dict[str, Tolerance]:
        found = rounding_tolerances(graph, inputs, expected(), real(cells))
        return {name: replace(each, absolute=each.absolute / encodings[name].scale) for name, each in found.items()}

    def reference() -> dict[str, Array]:
        with hexrig.progress("Computing the reference"):
            return shaped(expected())

    def review(cells: Arrays) -> Review:
        outputs = real(cells)
        reviews = [Review(notes=[*notes, *fed.notes])]
        if built.quantized or not show:
            reviews.append(
                Review(text=describe(built, layer_errors(graph, built, inputs) if built.quantized else None))
            )
        if show:
            reviews.append(show(outputs))
        if labels is not None:
            name, tensor = next(iter(graph.outputs.items()))
            scores = outputs[name].reshape(len(labels), -1)
            reviews.append(review_labels(labels, scores if graph.is_probabilities(tensor) else softmax(scores, 1)))
        if built.quantized:
            with hexrig.progress("Comparing with float32"):
                examples, all_noise = (
                    {} if fed.calibrates_on_noise else fed.calibration,
                    inputs.keys() <= set(fed.noise),
                )
                reviews.append(judge_outputs(graph, built, inputs, outputs, examples, on_noise=all_noise))
        return _joined([*reviews, Review({"arena_bytes": lowered.arena_bytes})])

    return hexrig.Workload(
        lowered.entry.generator,
        params=lowered.entry.params,
        inputs={**shaped(inputs), "weights": lowered.weights},
        outputs={name: shapes[name][::-1] for name in graph.outputs},
        reference=reference,
        tolerance=Tolerance() if built.quantized else tolerances,
        stacked=list(graph.inputs) if stacked else (),
        review=review,
        limit=graph.multiply_adds // _MULTIPLY_ADDS_A_PACKET if built.quantized else None,
        parts=lowered.parts,
        layers=lowered.layers,
        layer_info=lowered.layer_info,
        c_sources=[lowered.driver],
        assets=_assets(built, lowered.weights, encodings, fed.binding.pixels),
        tensors=tensor_info(built, shapes, encodings),
        constants=["weights"],
        cannot_export=_why_not_to_export(fed, on_noise),
    )


def _precision(graph: Graph, target: Target, options: Options) -> Precision:
    precision = options.precision or ("int8" if graph.prescribes_quantization or target.hvx else "float32")
    given = {name: getattr(options, name) for name in ("calibration", "wide", "narrow")}
    given["layout=blocked"] = options.layout == "blocked"
    if precision == "float32" and (culprit := next(filter(given.get, given), None)):
        raise UsageError(f"{culprit} is for precision=int8, and this run is float32.")
    return precision


def _labels(binding: Binding, options: Options) -> Array | None:
    """The first output holds the scores, with a row for each sample of a batch."""
    if options.labels is None:
        return None
    scores = binding.graph.tensors[next(iter(binding.graph.outputs.values()))]
    batch = scores.shape[0] if len(scores.shape) > 1 else 1
    return load_labels(options.labels, binding.calls * batch, scores.size // batch, may_have_more=bool(options.count))


def _shown(shape: Shape, drops_batch: bool) -> Shape:
    return shape[1:] if drops_batch and shape[:1] == (1,) else shape


def _quantized(fed: Feed, options: Options) -> tuple[Graph, list[str], bool]:
    """The int8 graph, notes on it, and whether noise settled any of its scales."""
    graph = fed.binding.graph
    built, calibrated, remarks = choose_precision(
        graph, fed.calibration, options.wide, options.narrow, on_noise=fed.calibrates_on_noise
    )
    notes = [f"Calibrated on {fed.origin}."]
    if graph.prescribes_quantization:
        notes = [
            "The scales are the model's own." + f" Those it leaves open were calibrated on {fed.origin}." * calibrated
        ]
    return built, [*notes, *remarks], calibrated and fed.calibrates_on_noise


def _why_not_to_export(fed: Feed, calibrated_on_noise: bool) -> str | None:
    if calibrated_on_noise:
        return (
            "The int8 scales would be calibrated on random numbers, and so be wrong for real inputs. "
            "Add calibration=FILE, with inputs like those that the app will see."
        )
    if built_in := [name for name in fed.noise if name not in fed.binding.inputs]:
        return f"The input '{built_in[0]}' is random, and would be built into the library. Add {built_in[0]}=FILE."
    return None


def _joined(reviews: list[Review]) -> Review:
    return Review(
        {name: value for each in reviews for name, value in each.metrics.items()},
        [note for each in reviews for note in each.notes],
        "\n\n".join(each.text for each in reviews if each.text),
        next((each.failure for each in reviews if each.failure), None),
    )


def _assets(
    graph: Graph, weights: Array, encodings: Mapping[str, Encoding], pixels: Mapping[str, str]
) -> dict[str, bytes | memoryview]:
    """An app passes the weights as they are, and must quantise its inputs as the calibration did."""
    if not graph.quantized:
        return {"weights": weights.data}
    inputs = {
        name: {"pixels": pixels[name]}
        if name in pixels
        else {"scale": encodings[name].scale, "zero": encodings[name].zero}
        for name in graph.inputs
    }
    return {"weights": weights.data, "inputs.json": json.dumps(inputs, indent=2).encode()}
