"""A picture of where an output is wrong."""

import base64
import io

import numpy as np

from hexrig.model.layouts import Region
from hexrig.model.results import Picture
from hexrig.model.workload import Array

_LONGEST_SIDE = 512
_GREYS = 32
_PALETTE = [*(level for level in np.linspace(150, 235, _GREYS, dtype=int).tolist() for _ in "rgb"), 230, 30, 30]
# Fewer red pixels than this share are easily missed, so each group of them gets a frame of these sizes.
_FEW, _FRAME_INSIDE, _FRAME_OUTSIDE = 0.005, 6, 9


def difference_picture(expected: Array, wrong: Array, region: Region) -> Picture:
    """Draw the two longest dimensions: the expected values in grey, and red where any cell behind is wrong."""
    starts = [side.start for side in region] + [0] * (wrong.ndim - len(region))
    shown = sorted(np.argsort(wrong.shape, kind="stable")[-2:].tolist())
    spans, wrong_spans = [], []
    for axis, start in zip(reversed(range(wrong.ndim)), starts, strict=True):
        places = np.flatnonzero(_any_along(wrong, [axis]))
        spans.append((start, start + wrong.shape[axis] - 1))
        wrong_spans.append((start + int(places[0]), start + int(places[-1])))
    grey = expected[tuple(slice(None) if axis in shown else 0 for axis in range(wrong.ndim))]
    png = _draw(np.atleast_2d(grey), np.atleast_2d(_any_along(wrong, shown)))
    dimensions = [wrong.ndim - 1 - axis for axis in reversed(shown)]
    return Picture(base64.b64encode(png).decode(), dimensions, spans, wrong_spans)


def _any_along(marks: Array, axes: list[int]) -> Array:
    return np.asarray(marks.any(axis=tuple(axis for axis in range(marks.ndim) if axis not in axes)))


def _draw(grey: Array, red: Array) -> bytes:
    from PIL import Image

    for axis in (0, 1):
        starts = np.arange(0, red.shape[axis], -(-red.shape[axis] // _LONGEST_SIDE))
        red, grey = np.logical_or.reduceat(red, starts, axis), grey.take(starts, axis)
    levels = np.nan_to_num(grey.astype(np.float64), posinf=0, neginf=0) / 2  # halved, so that no range overflows
    levels = (levels - levels.min()) / (np.ptp(levels) or 1) * (_GREYS - 1)
    zoom = max(1, _LONGEST_SIDE // 2 // max(red.shape))
    levels, red = (cells.repeat(zoom, 0).repeat(zoom, 1) for cells in (levels.astype(np.uint8), red))
    if red.mean() < _FEW:
        red = red | (_grown(red, _FRAME_OUTSIDE) & ~_grown(red, _FRAME_INSIDE))
    image, file = Image.fromarray(np.where(red, np.uint8(_GREYS), levels)), io.BytesIO()
    image.putpalette(_PALETTE)
    image.save(file, "PNG")
    return file.getvalue()


def _grown(marks: Array, radius: int) -> Array:
    marks = np.pad(marks, radius)
    for axis in (0, 1):
        marks = np.asarray(np.lib.stride_tricks.sliding_window_view(marks, 2 * radius + 1, axis).any(axis=-1))
    return marks
