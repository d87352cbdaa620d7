"""A picture of where an output is wrong."""

import io

import numpy as np

from hexrig.model.workload import Array

_LONGEST_SIDE = 512
_WRONG_COLOUR = (230, 30, 30)


def difference_picture(expected: Array, wrong: Array) -> bytes:
    """Draw the two longest axes as a PNG: the expected values in grey, and red where any cell behind is wrong."""
    from PIL import Image

    expected, wrong = np.atleast_2d(expected), np.atleast_2d(wrong)
    shown = sorted(np.argsort(wrong.shape, kind="stable")[-2:].tolist())
    red = np.asarray(wrong.any(axis=tuple(axis for axis in range(wrong.ndim) if axis not in shown)))
    grey = expected[tuple(slice(None) if axis in shown else 0 for axis in range(wrong.ndim))]
    for axis in (0, 1):
        starts = np.arange(0, red.shape[axis], -(-red.shape[axis] // _LONGEST_SIDE))
        red, grey = np.logical_or.reduceat(red, starts, axis), grey.take(starts, axis)
    levels = np.nan_to_num(grey.astype(np.float64), posinf=0, neginf=0)
    levels = 64 + 160 * (levels - levels.min()) / (np.ptp(levels) or 1)
    pixels = np.where(red[..., None], _WRONG_COLOUR, levels[..., None]).astype(np.uint8)
    zoom = max(1, _LONGEST_SIDE // 2 // max(red.shape))
    file = io.BytesIO()
    Image.fromarray(pixels.repeat(zoom, 0).repeat(zoom, 1)).save(file, "PNG")
    return file.getvalue()
