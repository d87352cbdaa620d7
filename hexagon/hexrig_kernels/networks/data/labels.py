"""Reads a classifier's right answers, and holds its scores against them."""

from pathlib import Path

import numpy as np

import hexrig
from hexrig import Array, Review, UsageError
from hexrig_kernels.networks.data.idx import read_idx
from hexrig_kernels.networks.data.inputs import ARRAY_SUFFIXES

_SHOWN_LABELS = 20
_SHOWN_CLASSES = 10


def load_labels(path: Path, samples: int, classes: int, *, may_have_more: bool) -> Array:
    """Read one class for each sample from an IDX or .npy file."""
    labels = hexrig.load_array(path) if path.suffix.lower() in ARRAY_SUFFIXES else read_idx(path)
    if labels.size != len(np.atleast_1d(labels)) or (labels % 1).any():
        raise UsageError(f"{path} must hold one whole number for each image, but its shape is {labels.shape}.")
    labels = labels.ravel().astype(np.int64)[: samples if may_have_more else None]
    if len(labels) != samples:
        raise UsageError(f"{path} has {len(labels):,} labels, but there are {samples:,} inputs.")
    if (outside := labels[(labels < 0) | (labels >= classes)]).size:
        raise UsageError(f"{path} has the label {outside[0]}, but the model's classes are 0 to {classes - 1}.")
    return labels


def review_labels(labels: Array, probabilities: Array) -> Review:
    """Count the right answers, and show the first labels beside the probabilities of all classes or of the best."""
    lines, right = [], int((probabilities.argmax(1) == labels).sum())
    for label, row in zip(labels[:_SHOWN_LABELS], probabilities, strict=False):
        best = np.argsort(-row, kind="stable")[: _SHOWN_CLASSES // 2]
        cells = [f"{p:.4f}" for p in row] if len(row) <= _SHOWN_CLASSES else [f"{i}: {row[i]:.4f}" for i in best]
        lines.append(f"label: {label} ----> {' '.join(cells)}" + ("" if best[0] == label else " wrong"))
    text = "\n".join([*lines, "", f"{right:,} of {len(labels):,} are right."])
    return Review({"accuracy": right / len(labels)}, text=text)
