"""ResNet-50 on photographs, or on the seeded noise of Halide's own ResNet-50 app."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

import hexrig
from hexrig import Array, Review, UsageError
from hexrig_kernels.networks import photographs, weight_files
from hexrig_kernels.networks.graph import Graph, LayoutChoice
from hexrig_kernels.networks.resnet import SIDE, resnet50_graph
from hexrig_kernels.networks.workload import Arrays, Calibration, Precision, default_precision, network_workload

DEFAULT_WEIGHTS = "timm/resnet50.tv_in1k"
_SHOWN_CLASSES = 5
_SHOWN_IMAGES = 20


def resnet50(
    target: hexrig.Target,
    weights: str = DEFAULT_WEIGHTS,
    seed: int | None = None,
    images: Path | None = None,
    precision: Precision | None = None,
    calibration: Path | None = None,
    layout: LayoutChoice = "auto",
    raw_output: Path | None = None,
) -> hexrig.Workload:
    """ResNet-50 v1.5, from a 224x224 image to the probabilities of ImageNet's 1,000 classes."""
    if images and seed is not None:
        raise UsageError("Give seed or images, not both.")
    if raw_output and (raw_output.is_dir() or not raw_output.parent.is_dir()):
        raise UsageError(f"raw_output must name a file in a folder that exists, unlike '{raw_output}'.")
    files = photographs.image_files(images) if images else []
    inputs = _load(files) if files else seeded_input(seed or 0)[None]
    titles = [file.name for file in files] or [f"seed {seed or 0}"]
    samples = None
    if calibration:
        examples = _load(photographs.image_files(calibration))
        samples = Calibration({"input": examples}, f"{len(examples)} image(s) from {calibration}")

    def review(_: Graph, outputs: Arrays) -> Review:
        if raw_output:
            raw_output.write_bytes(outputs["probabilities"].astype("<f4").tobytes())
        names, notes = _class_names() if files else ([], [])
        return Review(notes=notes, text=_best_classes(titles, outputs["probabilities"], names))

    return network_workload(
        resnet50_graph(weight_files.open_weights(weights)),
        {"input": inputs},
        target,
        precision or default_precision(target),
        layout=layout,
        calibration=samples,
        tolerance=hexrig.Tolerance(absolute=1e-5),
        review=review,
    )


def seeded_input(seed: int) -> Array:
    """One word of C++'s mt19937 for each value, over 2**32, with the channel fastest."""
    if not -(2**31) <= seed < 2**32:
        raise UsageError(f"seed must fit in 32 bits, unlike {seed}.")
    words = np.random.RandomState(seed % 2**32).randint(0, 2**32, (SIDE, SIDE, 3), np.uint32)
    return words.astype(np.float32) / np.float32(2**32)


def _load(files: Sequence[Path]) -> Array:
    return photographs.load_images(files, SIDE, SIDE, 3, imagenet=True)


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
