"""Compares outputs with what they should be."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from hexrig.model.layouts import Region
from hexrig.model.results import Mismatch, Value
from hexrig.model.workload import Array, Tolerance
from hexrig_toolchain.errors import UsageError

# Small enough that the temporaries of a comparison never amount to another copy of the data.
CHUNK_CELLS = 1 << 16
_SAMPLE_CELLS = 1 << 16
# By bits of the type: room for another order of summation, fused multiply-adds and Halide's fast exp and log.
_FLOAT_ROUNDING = {16: 1e-2, 32: 1e-4, 64: 1e-9}
_SATURATED_SHARE = 0.99


def _sample(array: Array) -> Array:
    """Cells from all over the array. A fixed step could fall on one column."""
    if array.size <= _SAMPLE_CELLS:
        return np.asarray(array).reshape(-1)
    return np.asarray(array.flat[np.random.default_rng(0).integers(0, array.size, _SAMPLE_CELLS)])


def relative_rounding(dtype: np.dtype[Any]) -> float:
    """The share of itself by which a float of this type may always differ."""
    return _FLOAT_ROUNDING[dtype.itemsize * 8]


def valid_tolerance(asked: float | Tolerance, expected: Array) -> Tolerance:
    """The tolerance that was asked for, once it is found valid."""
    absolute, relative = (asked.absolute, asked.relative) if isinstance(asked, Tolerance) else (asked, 0.0)
    if isinstance(absolute, np.ndarray) and absolute.dtype.kind in "iuf" and (absolute >= 0).all():
        try:
            cells = np.broadcast_to(absolute, expected.shape)
        except ValueError:
            raise UsageError(f"A tolerance of shape {absolute.shape} does not fit one of {expected.shape}.") from None
        return Tolerance(cells, valid_tolerance(Tolerance(0.0, relative), expected).relative)
    if not all(isinstance(part, int | float | np.number) and part >= 0 for part in (absolute, relative)):
        raise UsageError(f"A tolerance must be a number that is not negative, unlike {asked!r}.")
    return Tolerance(float(absolute), float(relative))


def chunks(*arrays: Array) -> Iterator[tuple[Array, ...]]:
    """Walk several arrays together, a few cells at a time. The arrays are broadcast against each other."""
    flags: Any = ["external_loop", "buffered"]
    for parts in np.nditer(arrays, flags=flags, order="C", buffersize=CHUNK_CELLS):
        yield parts if isinstance(parts, tuple) else (parts,)


def _judged(actual: Array, expected: Array, tolerance: Tolerance) -> Iterator[tuple[Array, Array, Array]]:
    """For each chunk: the actual values, the expected ones, and which are wrong."""
    by_cell = [tolerance.absolute] if isinstance(tolerance.absolute, np.ndarray) else []
    is_integer = actual.dtype.kind in "biu"
    exact = is_integer and not by_cell and tolerance == Tolerance()
    # A float64 would round the low bits of a 64-bit integer away.
    wide = np.longdouble if is_integer and actual.itemsize == 8 else np.float64
    for got, wanted, *own in chunks(actual, expected, *by_cell):
        wrong = got != wanted
        if not exact and wrong.any():
            with np.errstate(invalid="ignore", over="ignore"):
                error = np.abs(np.subtract(got, wanted, dtype=wide))
                allowed = tolerance.relative * np.abs(wanted, dtype=wide) + (own[0] if own else tolerance.absolute)
                wrong &= ~((error <= allowed) & np.isfinite(wanted))
            if wrong.any():
                wrong &= (got == got) | (wanted == wanted)  # a NaN is right where one is expected
        yield got, wanted, wrong


def compare(
    name: str, actual: Array, expected: Array, tolerance: Tolerance, region: Region, unwritten: Array | None = None
) -> Mismatch | None:
    """Compare an output with the expected one, to find how many cells are wrong and which is the first.

    `unwritten` marks cells that are wrong whatever they hold.
    """
    never_written = None if unwritten is None else np.broadcast_to(unwritten, actual.shape).reshape(-1)
    count, first, seen, largest = 0, 0, 0, 0.0
    for got, wanted, wrong in _judged(actual, expected, tolerance):
        if never_written is not None:
            wrong |= never_written[seen : seen + got.size]
        if wrong.any():
            first = first if count else seen + int(wrong.argmax())
            count += int(np.count_nonzero(wrong))
            with np.errstate(invalid="ignore", over="ignore"):
                differences = np.abs(got[wrong].astype(np.float64) - wanted[wrong].astype(np.float64))
            largest = float(differences.max(initial=largest, where=np.isfinite(differences)))
        seen += got.size
    if not count:
        return None
    index = np.unravel_index(first, actual.shape)
    starts = [side.start for side in region] + [0] * (actual.ndim - len(region))
    coordinate = [int(position) + start for position, start in zip(index[::-1], starts, strict=True)]
    missing_count = 0 if unwritten is None else int(np.count_nonzero(unwritten))
    values = _plain(actual[index]), _plain(expected[index])
    return Mismatch(name, count, actual.size, coordinate, *values, missing_count, largest or None)


def _plain(value: Any) -> Value:
    return value.item() if value.dtype.kind in "biu" else float(value)


def describe_mismatch(mismatch: Mismatch) -> str:
    """Tell a user about a mismatch in a few sentences."""
    place = f"({', '.join(map(str, mismatch.first))})"
    text = f"{mismatch.count:,} of {mismatch.total:,} values of '{mismatch.output}' are wrong."
    if mismatch.unwritten == mismatch.count:
        return f"{text} They were never written. The first is at {place}."
    unwritten = f" {mismatch.unwritten:,} were never written." if mismatch.unwritten else ""
    largest = f" The largest difference is {mismatch.largest:g}." if mismatch.largest and not unwritten else ""
    first = f"The first is at {place}: {mismatch.actual}, where {mismatch.expected} is expected."
    return f"{text}{unwritten} {first}{largest}"


def weakness(name: str, output: Array) -> str | None:
    """Return a warning if the output is so flat or saturated that agreement on it proves little, or else None."""
    values = _sample(output)
    if values.size < 2:
        return None
    if values.dtype.kind in "iu":
        limits = np.iinfo(values.dtype)
        useless, what = (values == limits.min) | (values == limits.max), "saturated"
    else:
        useless, what = ~np.isfinite(values), "NaN or infinite"
    if useless.mean() < _SATURATED_SHARE:
        if (values != values[0]).any():
            return None
        what = f"{values[0]}"
    return f"Nearly every value of '{name}' is {what}, so the check proves nothing. Give inputs that spread the output."


def wrong_mask(actual: Array, expected: Array, tolerance: Tolerance) -> Array:
    """Marks the cells that are beyond the tolerance."""
    return np.concatenate([wrong for _, _, wrong in _judged(actual, expected, tolerance)]).reshape(actual.shape)
