"""Any ONNX model as a workload."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import numpy as np

import hexrig
from hexrig import Array, Review, UsageError
from hexrig_kernels.networks import float_reference
from hexrig_kernels.networks.describing import describe
from hexrig_kernels.networks.graph import Graph, LayoutChoice
from hexrig_kernels.networks.onnx_binding import Binding, bind, find_input, model_inputs
from hexrig_kernels.networks.onnx_files import Model, read_model
from hexrig_kernels.networks.onnx_import import require_supported
from hexrig_kernels.networks.onnx_inputs import Input, Source, load_input, load_labels
from hexrig_kernels.networks.workload import Arrays, Calibration, Precision, default_precision, network_workload
from hexrig_kernels.window import require_at_least

_SHOWN_LABELS = 20
_SHOWN_CLASSES = 10


def onnx_model(
    model: Path | Model,
    /,
    target: hexrig.Target,
    images: Path | None = None,
    labels: Path | None = None,
    count: int | None = None,
    precision: Precision | None = None,
    calibration: Path | None = None,
    layout: LayoutChoice = "auto",
    normalize: Literal["unit", "imagenet"] = "unit",
    **files: Source,
) -> hexrig.Workload:
    """Run an ONNX model on IDX files, images or .npy files."""
    require_at_least(1, count=1 if count is None else count)
    model = model if isinstance(model, Model) else read_model(model)
    wanted, imagenet = model_inputs(model), normalize == "imagenet"
    sources = {find_input(wanted, name).name: source for name, source in files.items()}
    if images is not None:
        sources[_image_input(wanted, sources)] = images
    missing = [item for name, item in wanted.items() if name not in sources]
    if any(not item.is_float or not item.is_settled for item in missing):
        require_supported(model)
    if labels is not None and missing:
        raise UsageError(f"labels needs the inputs that it labels. Add images=FILE or {missing[0].name}=FILE.")
    notes = [f"'{item.name}' was not given, so it is random, from 0 to 1." for item in missing]
    values = {
        name: load_input(item, sources.get(name, "random"), count, imagenet=imagenet) for name, item in wanted.items()
    }
    samples = max(map(len, values.values()), default=1)
    if count is not None and count > samples:
        raise UsageError(f"count is {count}, but there are only {samples} inputs.")
    binding = bind(model, values)
    answers = None if labels is None else _answers(labels, binding, whole=count is None)

    def review(built: Graph, outputs: Arrays) -> Review:
        if answers is None:
            return Review(notes=notes, text=describe(built))
        name, tensor = next(iter(built.outputs.items()))
        scores = outputs[name].reshape(len(answers), -1)
        right = int((scores.argmax(1) == answers).sum())
        shown = scores[:_SHOWN_LABELS]
        lines = _beside(answers, shown if built.is_probabilities(tensor) else float_reference.softmax(shown, 1))
        text = "\n".join([describe(built), "", *lines, "", f"{right:,} of {len(answers):,} are right."])
        return Review({"accuracy": right / len(answers)}, notes, text)

    return network_workload(
        binding.graph,
        binding.inputs,
        target,
        precision or ("int8" if binding.graph.prescribes_steps else default_precision(target)),
        stacked=binding.calls > 1,
        layout=layout,
        calibration=None if calibration is None else _calibration(calibration, wanted, binding, imagenet),
        review=review,
    )


def _image_input(wanted: Mapping[str, Input], taken: Mapping[str, Source]) -> str:
    free = [name for name, item in wanted.items() if item.is_float and name not in taken]
    if "images" not in free and len(free) != 1:
        raise UsageError(f"images is for a model with one input left to fill. Give these by name: {', '.join(wanted)}.")
    return "images" if "images" in free else free[0]


def _answers(path: Path, binding: Binding, *, whole: bool) -> Array:
    """The first output holds the scores, with a row for each sample of a batch."""
    scores = binding.graph.tensors[next(iter(binding.graph.outputs.values()))]
    batch = scores.shape[0] if len(scores.shape) > 1 else 1
    samples, classes = binding.calls * batch, scores.size // batch
    answers = load_labels(path)[: None if whole else samples]
    if len(answers) != samples:
        raise UsageError(f"{path} has {len(answers):,} labels, but there are {samples:,} inputs.")
    if (outside := answers[(answers < 0) | (answers >= classes)]).size:
        raise UsageError(f"{path} has the label {outside[0]}, but the model's classes are 0 to {classes - 1}.")
    return answers


def _calibration(path: Path, wanted: Mapping[str, Input], binding: Binding, imagenet: bool) -> Calibration:
    """One input takes what it takes in a run. For several, `path` is a folder with NAME.npy for each."""
    inputs = {}
    for name, buffer in binding.names.items():
        shape = binding.inputs[buffer].shape[1:]
        source = path / f"{buffer}.npy" if len(binding.names) > 1 or (path / f"{buffer}.npy").is_file() else path
        inputs[buffer] = load_input(Input(name, shape, wanted[name].is_float), source, imagenet=imagenet)
    return Calibration(inputs, f"{min(map(len, inputs.values()), default=0)} input(s) from {path}")


def _beside(answers: Array, probabilities: Array) -> list[str]:
    """Every class's probability where there are few, and else the best classes'."""
    lines = []
    for answer, row in zip(answers, probabilities, strict=False):
        best = np.argsort(-row, kind="stable")[: _SHOWN_CLASSES // 2]
        cells = [f"{p:.4f}" for p in row] if len(row) <= _SHOWN_CLASSES else [f"{i}: {row[i]:.4f}" for i in best]
        lines.append(f"label: {answer} ----> {' '.join(cells)}" + ("" if best[0] == answer else " wrong"))
    return lines
