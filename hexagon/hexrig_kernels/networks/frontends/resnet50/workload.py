"""ResNet-50 on photographs, or on the seeded noise of Halide's own ResNet-50 app."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

import hexrig
from hexrig import Array, Review, UsageError
from hexrig_kernels.networks.binding import Model
from hexrig_kernels.networks.data import photographs
from hexrig_kernels.networks.data.inputs import Input, Noise, Source
from hexrig_kernels.networks.data.preprocessing import Passing, Preprocessing
from hexrig_kernels.networks.feeding import Options, Precision
from hexrig_kernels.networks.frontends.resnet50 import weight_files
from hexrig_kernels.networks.frontends.resnet50.architecture import SIDE, resnet50_graph
from hexrig_kernels.networks.graph.evaluation import Arrays
from hexrig_kernels.networks.passes.layouts import LayoutChoice
from hexrig_kernels.networks.workload import network_workload

DEFAULT_WEIGHTS = "timm/resnet50.tv_in1k"
_SHOWN_CLASSES = 5
_SHOWN_IMAGES = 20


def resnet50(
    target: hexrig.Target,
    weights: str = DEFAULT_WEIGHTS,
    seed: int | None = None,
    images: Path | None = None,
    labels: Path | None = None,
    count: int | None = None,
    precision: Precision | None = None,
    calibration: Path | None = None,
    layout: LayoutChoice = "auto",
    raw_output: Path | None = None,
    passed_as: Passing | None = None,
    wide: str | None = None,
    narrow: str | None = None,
) -> hexrig.Workload:
    """ResNet-50 v1.5, from a 224x224 image to the probabilities of ImageNet's 1,000 classes."""
    if images and seed is not None:
        raise UsageError("Give seed or images, not both.")
    if raw_output and (raw_output.is_dir() or not raw_output.parent.is_dir()):
        raise UsageError(f"raw_output must name a file in a folder that exists, unlike '{raw_output}'.")
    # With neither images nor a seed, the run takes the calibration images.
    shown = images or (calibration if seed is None else None)
    sources: dict[str, Source] = {"input": images} if images else {}
    if not shown:
        sources["input"] = Noise(seeded_input(seed or 0))

    def review(outputs: Arrays) -> Review:
        probabilities = outputs["probabilities"]
        if raw_output:
            raw_output.write_bytes(probabilities.astype("<f4").tobytes())
        names, notes = _class_names() if shown else ([], [])
        titles = [f"input {index}" if shown else f"seed {seed or 0}" for index in range(len(probabilities))]
        if shown and photographs.holds_images(shown):
            titles = [file.name for file in photographs.image_files(shown)][: len(titles)]
        return Review(notes=notes, text=_best_classes(titles, probabilities, names))

    model = Model(
        "ResNet-50",
        [Input("input", (1, SIDE, SIDE, 3))],
        lambda *_: resnet50_graph(weight_files.open_weights(weights)),
        always_stacked=True,
    )
    options = Options(
        labels, count, precision, calibration, layout, Preprocessing("imagenet", passed_as=passed_as), wide, narrow
    )
    return network_workload(model, target, sources, options, review)


def seeded_input(seed: int) -> Array:
    """Draw one word of C++'s mt19937 for each value, over 2**32, with the channel fastest."""
    if not -(2**31) <= seed < 2**32:
        raise UsageError(f"seed must fit in 32 bits, unlike {seed}.")
    words = np.random.RandomState(seed % 2**32).randint(0, 2**32, (SIDE, SIDE, 3), np.uint32)
    return words.astype(np.float32) / np.float32(2**32)


def _class_names() -> tuple[list[str], list[str]]:
    try:
        return weight_files.imagenet_class_names(), []
    except UsageError:
        return [], ["The names of the classes could not be downloaded, so only their numbers are shown."]


def _best_classes(titles: Sequence[str], probabilities: Array, names: Sequence[str]) -> str:
    lines = []
    for title, row in zip(titles[:_SHOWN_IMAGES], probabilities, strict=False):
        lines.append(f"{title}:")
        for index in np.argsort(-row, kind="stable")[:_SHOWN_CLASSES]:
            lines.append(f"  {row[index]:.6f}  class {index:3} {names[index] if names else ''}".rstrip())
    if len(titles) > _SHOWN_IMAGES:
        lines.append(f"... and {len(titles) - _SHOWN_IMAGES} more images. --output saves them all.")
    return "\n".join(lines)
