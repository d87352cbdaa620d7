"""The default tolerance of floats: which differences are rounding.

A value may always differ by a small share of itself. One that differs by more is a suspect. It is excused only on
evidence that it is what is left of larger terms, because a bound that is the same for the whole output would hide
every value below it. The evidence is the pattern of the suspects, or else the response to nudged inputs.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from itertools import combinations

import numpy as np

from hexrig.checking import nudges
from hexrig.checking.nudges import Nudges
from hexrig.checking.validation import CHUNK_CELLS, chunks, relative_rounding, valid_tolerance
from hexrig.model.workload import Array, Tolerance

# Values that fall near zero by chance are rare: at most this share is a suspect, and a tenth for each further digit.
_CHANCE = 0.1
_LOST = 0.1  # a value that is off by this share of itself has no digit left
_FAR_OFF = 50  # times the relative tolerance; chance hardly ever puts two such cells side by side
# A tail such as GELU's loses its digits evenly, so each of three decades of error has about as many suspects.
_TAIL_DECADES, _FEWEST_IN_DECADE, _TAIL_UNEVENNESS, _LONGEST_TAIL = 3, 20, 3, 100
_NEIGHBOURS = 16  # on each side; a long axis is also sampled further out, up to this fraction of it
_SHORTEST_LINE = 5  # a shorter axis holds channels, which are no measure of each other
# Where the true value is 0, as for cos(pi / 2), float32 leaves about 2**29 times the residue that float64 does.
_RESIDUE_RATIOS = (1e6, 1e12)
_FLOAT64_NOISE = 1e-14  # of the largest value
_NOISE_MARGIN = 8  # one draw of noise may be this many times smaller than another
# Nudging stops when it leaves this share of the suspects. The last twenty, or twentieth, get two more tries.
_PROGRESS, _FEW, _MOST_STALLS = 0.9, 20, 2


@dataclass(frozen=True)
class _Suspects:
    places: Array  # ascending indices into the flattened output
    errors: Array
    sizes: Array  # of the expected values

    def only(self, kept: Array) -> "_Suspects":
        return _Suspects(self.places[kept], self.errors[kept], self.sizes[kept])


def tolerance_for(
    asked: float | Tolerance | None, actual: Array, expected: Array, nudging: Nudges | None, name: str
) -> Tolerance:
    """The tolerance that was asked for. Where none was, integers are exact, and floats get the default."""
    if asked is not None:
        return valid_tolerance(asked, expected)
    return Tolerance() if actual.dtype.kind in "biu" else default_tolerance(actual, expected, nudging, name)


def default_tolerance(actual: Array, expected: Array, nudging: Nudges | None = None, name: str = "") -> Tolerance:
    """Work out how far a float output may differ where the workload gives no tolerance.

    The absolute part is 0 except at the cells whose error rounding explains. `name` is the output's.
    """
    relative = relative_rounding(actual.dtype)
    everyone = _suspects(actual, expected, relative, nudging)
    if not everyone.places.size:
        return Tolerance(0.0, relative)
    left = _unexplained(everyone.only(everyone.errors > _underflow(actual)), expected, relative)
    if nudging and left.places.size:
        largest = _largest(expected)
        for compute, usual, noise in (
            (nudging.expect, expected, _FLOAT64_NOISE),
            (nudging.run, actual, _inherited(relative) / _NOISE_MARGIN),
        ):
            if left.places.size:
                left = _unmoved(left, nudging.pairs(compute, name), usual, relative, noise * largest)
                left = _unexplained(left, expected, relative)
    allowed = np.zeros(actual.size, everyone.errors.dtype)
    allowed[everyone.places] = everyone.errors
    allowed[left.places] = 0
    return Tolerance(allowed.reshape(actual.shape), relative)


def _suspects(actual: Array, expected: Array, relative: float, nudging: Nudges | None) -> _Suspects:
    """The cells beyond the relative tolerance, except those that are too far off for any term to explain."""

    @cache
    def most() -> float:
        largest = _largest(expected, *(nudging.inputs.values() if nudging else ()))
        return max(relative * largest, _underflow(actual))

    kind = np.float64 if actual.itemsize == 8 else np.float32
    places, errors, sizes = [np.zeros(0, np.intp)], [np.zeros(0, kind)], [np.zeros(0, kind)]
    seen = 0
    for got, wanted in chunks(actual, expected):
        if (got != wanted).any():
            with np.errstate(invalid="ignore", over="ignore"):
                error = np.abs(np.subtract(got, wanted, dtype=np.float64))
                found = np.flatnonzero(error > relative * np.abs(wanted, dtype=np.float64))
                found = found[error[found] <= most()] if found.size else found
                places.append(found + seen)
                errors.append(np.nextafter(error[found].astype(kind), kind(np.inf)))
                sizes.append(np.abs(wanted[found].astype(kind)))
        seen += got.size
    return _Suspects(np.concatenate(places), np.concatenate(errors), np.concatenate(sizes))


def _inherited(relative: float) -> float:
    """The share of larger terms that their rounding may leave. The 16-bit types have few digits to spare."""
    return relative * (0.4 if relative >= relative_rounding(np.dtype(np.float16)) else 0.1)


def _largest(*arrays: Array) -> float:
    """The largest finite magnitude."""
    return max(float(_magnitudes(part).max()) for array in arrays for (part,) in chunks(array))


def _underflow(actual: Array) -> float:
    """Values below this may be flushed to zero. A float16 is not flushed, but has few digits there."""
    if actual.dtype == np.float16:
        return float(np.finfo(np.float16).smallest_subnormal)
    return float(np.finfo(np.float64 if actual.itemsize == 8 else np.float32).tiny)


def _magnitudes(values: Array) -> Array:
    sizes: Array = np.abs(values, dtype=np.float64)
    sizes[~np.isfinite(sizes)] = 0
    return sizes


def _unexplained(suspects: _Suspects, expected: Array, relative: float) -> _Suspects:
    """The suspects that the expected values around them do not excuse."""
    suspects = suspects.only(~_are_residues(suspects, expected, relative))
    with np.errstate(divide="ignore", over="ignore"):
        shares = suspects.errors / suspects.sizes
    # How many are off by more than the relative tolerance, ten times that, and so on until no digit is left.
    decades = round(np.log10(_LOST / relative)) + 1
    counts = np.array([np.count_nonzero(shares > relative * 10**decade) for decade in range(decades)])
    by_chance = (counts <= _CHANCE * expected.size / 10.0 ** np.arange(decades)).all()
    far_off = suspects.places[shares > min(_FAR_OFF * relative, _LOST)]
    if not _is_tail(counts) and (not by_chance or _any_touch(far_off, expected.shape)):
        return suspects
    # Among values of its own size along any one axis, a cell belongs to a small channel, line or region.
    long_axes = [axis for axis, extent in enumerate(expected.shape) if extent >= _SHORTEST_LINE]
    needed = suspects.errors / _inherited(relative)
    alone = np.zeros(len(needed), bool)
    for axis in long_axes or [axis for axis, extent in enumerate(expected.shape) if extent > 1]:
        alone |= ~_has_neighbour(suspects.places, needed, expected, axis)
    return suspects.only(alone)


def _are_residues(suspects: _Suspects, expected: Array, relative: float) -> Array:
    """Marks where each side holds its own precision's residue of a true zero, with larger values along some axis."""
    low, high = _RESIDUE_RATIOS
    marked: Array = (suspects.errors / low > suspects.sizes) & (suspects.errors / high < suspects.sizes)
    places = suspects.places[marked]
    needed = np.maximum(suspects.errors[marked] / _inherited(relative), suspects.sizes[marked] / _FLOAT64_NOISE)
    beside = np.zeros(len(places), bool)
    for axis in np.argsort(expected.shape).tolist():
        beside[~beside] = _has_neighbour(places[~beside], needed[~beside], expected, axis)
    marked[marked.copy()] = beside
    return marked


def _is_tail(counts: Array) -> bool:
    within = -np.diff(counts)[:_TAIL_DECADES]
    if len(within) < _TAIL_DECADES or within.min() < _FEWEST_IN_DECADE:
        return False
    return bool(within.max() <= _TAIL_UNEVENNESS * within.min() and counts[0] <= _LONGEST_TAIL * within.min())


def _strides(shape: tuple[int, ...]) -> list[int]:
    """For each axis, the distance between neighbours in the flattened array."""
    return [int(np.prod(shape[axis + 1 :])) for axis in range(len(shape))]


def _any_touch(places: Array, shape: tuple[int, ...]) -> bool:
    """Whether two of the cells are neighbours, along an axis or a diagonal."""
    strides = [stride for stride, extent in zip(_strides(shape), shape, strict=True) if extent > 1]
    diagonals = [a + sign * b for a, b in combinations(strides, 2) for sign in (1, -1)]
    return any(np.intersect1d(places, places + stride, assume_unique=True).size for stride in strides + diagonals)


def _has_neighbour(places: Array, needed: Array, expected: Array, axis: int) -> Array:
    """Marks the cells that have an expected value of at least the needed size near them along an axis."""
    stride, extent = _strides(expected.shape)[axis], expected.shape[axis]
    further = (1 << power for power in range(_NEIGHBOURS.bit_length(), (extent // _NEIGHBOURS).bit_length()))
    distances = [*range(1, min(_NEIGHBOURS + 1, extent)), *further]
    found = np.zeros(len(places), bool)
    for start in range(0, len(places), CHUNK_CELLS):
        searching = np.arange(start, min(start + CHUNK_CELLS, len(places)))
        for distance in distances:
            for offset in (distance, -distance):
                position = places[searching] // stride % extent + offset
                inside = searching[(position >= 0) & (position < extent)]
                found[inside] = _magnitudes(expected.flat[places[inside] + offset * stride]) >= needed[inside]
                searching = searching[~found[searching]]
    return found


def _unmoved(
    suspects: _Suspects, pairs: Iterable[tuple[Array, Array]], usual: Array, relative: float, most_noise: float
) -> _Suspects:
    """The suspects that nudges do not excuse. `pairs` are the output `usual` for opposite nudges of the inputs."""
    stalls, few = 0, max(_FEW, len(suspects.places) // _FEW)
    for pair in pairs:
        places, errors = suspects.places, suspects.errors
        with np.errstate(invalid="ignore", over="ignore"):
            up, down = (np.subtract(nudged.flat[places], usual.flat[places], dtype=np.float64) for nudged in pair)
            response, uneven = np.maximum(_magnitudes(up), _magnitudes(down)), _magnitudes(up + down)
        # Opposite nudges move a real value in opposite ways. What is left of a true zero changes at random.
        erratic = (2 * uneven >= response) & (_NOISE_MARGIN * uneven >= np.maximum(errors, suspects.sizes))
        noise = erratic & (up != 0) & (down != 0) & (errors <= most_noise)
        suspects = suspects.only((errors > response * (_inherited(relative) / nudges.SIZE)) & ~noise)
        # A random nudge may cancel out too, so try again while that helps, and a little longer for the last few.
        left = len(suspects.places)
        stalls = stalls + 1 if left > _PROGRESS * len(places) else 0
        if not left or stalls > (_MOST_STALLS if left <= few and response.any() else 0):
            break
    return suspects
